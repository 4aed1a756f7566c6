"""The parts of compare_commit.py."""
