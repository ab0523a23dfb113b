"""Print the seconds for a window that the manual's two classes take under `RefinedComposite(20)`.

`benchmark_views.py` runs this on two commits, so it imports nothing else from this folder.
"""

import sys
import time
from dataclasses import dataclass
from functools import partial
from timeit import repeat

import numpy as np

import torchentropy as te
import torchentropy.functional as F
from torchentropy.methods import HistogramMeasure


@dataclass(frozen=True, kw_only=True)
class Signs(HistogramMeasure):
    dimension: int = 4

    @property
    def symbols(self):
        return 2**self.dimension

    def encode(self, x, reference):
        bits = [(column > 0).long() << j for j, column in enumerate(self.coordinates(x))]
        return sum(bits), None


@dataclass(frozen=True, kw_only=True)
class SymbolicDynamic(HistogramMeasure):
    dimension: int = 3
    classes: int = 4

    @property
    def symbols(self):
        return self.classes**self.dimension

    def encode(self, x, reference):
        low, high = reference.aminmax(dim=-1, keepdim=True)
        letters = ((x - low) / (high - low) * self.classes).nan_to_num().long()
        return self.words(letters.clamp(0, self.classes - 1), self.classes, self.dimension), None


if __name__ == "__main__":
    windows = np.random.default_rng(0).standard_normal((256, 1, 2048), np.float32)
    for measure in (Signs(), SymbolicDynamic()):
        call = partial(F.entropies, windows, te.RefinedComposite(20), measure)
        seconds = repeat(call, timer=time.process_time, repeat=int(sys.argv[1]) + 1, number=1)
        print(type(measure).__name__, min(seconds) / len(windows))
