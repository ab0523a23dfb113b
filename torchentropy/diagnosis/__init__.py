"""Train a model on labelled recordings, measure its accuracy, and diagnose new recordings."""
