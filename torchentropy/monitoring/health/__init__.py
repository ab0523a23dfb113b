"""A machine's state, from its log alone: baselines, indicators, alarms and renewals."""
