"""Each machine's log: what was seen, when it arrived, and which recordings make each baseline."""
