"""Every way to hold windows out: the folds of an evaluation, and a data module's three parts."""
