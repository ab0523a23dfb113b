"""From new recordings to their verdicts."""
