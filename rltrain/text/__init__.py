"""Turning numbers and strangers' text into what is shown."""
