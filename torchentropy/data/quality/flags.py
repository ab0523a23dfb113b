"""The flags that mark a window as unfit to use."""

import numpy as np

#: Why a window is not fit to learn from or to judge. A window has the first that applies.
FLAGS = {
    "gap": "missing samples (NaN or infinity)",
    "dead": "a dead sensor (a channel that does not change)",
    "filled": "filled-in samples (zeros, a held value, or a code such as -9999)",
    "clipped": "clipping (the signal is beyond the sensor's range)",
    "flicker": "a sensor that only flickers between two or three values",
    "break": "a break in time",
}
#: Their numbers in arrays, where 0 is no flag.
FLAG_CODES = {flag: code for code, flag in enumerate(FLAGS, 1)}
#: No flag, but a sign that a channel's two-valued windows are noise under its resolution.
COARSE = len(FLAGS) + 1
FLAG_TYPE = np.array(list(FLAGS)).dtype

#: Windows with these flags show the sensor and not the machine. Clipped ones still show it, since
#: clipping is often its failure, and so do those with a break in time.
BLINDING_FLAGS = ("gap", "dead", "filled", "flicker")
#: Windows with these flags have lost samples, in which a failure may hide.
LOSSY_FLAGS = (*BLINDING_FLAGS, "clipped")
