"""The figures of the pages and of TensorBoard."""
