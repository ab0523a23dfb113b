"""Take a few of many things."""

import numpy as np


def evenly_spaced(total: int, most: int) -> np.ndarray:
    """Choose up to `most` evenly spaced positions below `total`, with the first and the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.int64)
