"""Diagnosis without labelled faults: health trends and bearing analysis."""
