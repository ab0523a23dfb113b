"""Classifiers, evaluation without leaks, and the model file."""
