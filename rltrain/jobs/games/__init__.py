"""The parts of a job that differ for a game."""
