"""From a command line or a saved file to a checked config, and from that to the parts of a run.

Composing imports no torch. `check` and `build` do, so import them only when they are needed.
"""
