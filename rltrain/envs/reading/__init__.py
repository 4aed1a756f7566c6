"""Making sense of what an env returns or raises."""
