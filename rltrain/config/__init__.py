"""From a command line or a stored file to a checked config.

Composing imports no torch. Checking does, since it imports the classes that the config names.
"""
