"""The classifiers that choose a window's class from its features."""
