"""Diagnosis without labelled faults: health trends, bearing analysis and changes in time."""
