"""How a landmark is stored, which its kernel and the search for copies must agree on."""

import numpy as np

#: The samples before a window's extreme, by which it is known again in another file. `place` is
#: the extreme's position in the window, or 0 for no landmark. `shape` has the signs of their noise,
#: which outlast a gain, an offset and rounding. `digest` is an exact hash.
LANDMARK = np.dtype([("place", "<u4"), ("shape", "<u4"), ("digest", "<u4")])
SHAPE_BITS = 32
