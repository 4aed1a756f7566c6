"""What rltrain needs from the operating system: paths, signals, worker processes and the size of RAM."""
