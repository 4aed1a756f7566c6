"""`rltrain report`: comparing runs over seeds. Nothing here imports torch, or runs anything that a config names."""
