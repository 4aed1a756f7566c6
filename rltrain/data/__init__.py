"""Logged episodes in Minari's format. Only `settings` can be imported without the data extra."""
