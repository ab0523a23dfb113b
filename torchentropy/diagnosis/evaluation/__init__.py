"""Accuracy on held-out recordings, for `evaluate` and `compare`."""
