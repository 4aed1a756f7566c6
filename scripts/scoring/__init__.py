"""The parts of scores.py."""
