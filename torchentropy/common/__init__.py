"""What every layer shares: notes, options, wording, outputs and memory. It imports no torch."""
