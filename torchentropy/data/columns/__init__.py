"""Which of a file's columns is what: time axes, side channels, rates, units and breaks."""
