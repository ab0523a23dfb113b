"""How the features of a store run through time, and where they change, for `inspect`."""
