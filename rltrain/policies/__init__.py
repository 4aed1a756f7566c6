"""Using a trained policy: loading, evaluating and exporting it."""
