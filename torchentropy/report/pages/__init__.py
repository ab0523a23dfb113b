"""The HTML pages: one skeleton, and one module for each kind of page."""
