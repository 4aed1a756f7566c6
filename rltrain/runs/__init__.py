"""The run directory and all that is written to it or shown about it."""
