"""One module a file format. Each `open_*` is a context manager that gives a `Stream`."""
