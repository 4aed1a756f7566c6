"""Stepping many copies of an env as one: in this process, in subprocesses, or as a vector env."""
