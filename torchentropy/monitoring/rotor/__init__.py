"""A recording's velocity, peak and lines, their severity, and their likely cause."""
