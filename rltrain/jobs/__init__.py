"""One training job from start to end: which run it is, building and restoring it, and reporting how it went."""
