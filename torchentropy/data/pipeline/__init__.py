"""From sources to windows: one schema, resampling, windowing and the reader processes."""
