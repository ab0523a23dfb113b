"""Lempel-Ziv complexity (Lempel and Ziv 1976)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from torchentropy.methods.measure import SeriesMeasure
from torchentropy.methods.stopping import check_stop


@dataclass(frozen=True, kw_only=True)
class LempelZiv(SeriesMeasure):
    """Lempel-Ziv complexity: the phrases in the bits `x > median`, times log₂N / N.

    A constant has complexity 0. The phrases of a series on a GPU are counted on the host.
    """

    poolable: ClassVar[bool] = False

    @property
    def shortest_series(self) -> int:
        return 2

    def entropy(self, parts: Sequence[Tensor], reference: Tensor) -> Tensor:
        x = parts[0][:, 0]
        # No sample lies between the two middle ones, so the lower serves as the median.
        bits = (x > x.sort().values[:, (x.shape[1] - 1) // 2, None]).numpy(force=True)
        phrases = x.new_tensor([_count_phrases(row.tobytes()) for row in bits])
        return (phrases * (math.log2(x.shape[1]) / x.shape[1])).where(x.amin(1) < x.amax(1), 0.0)


def _count_phrases(text: bytes) -> int:
    """Count the phrases, each the shortest that does not also start at an earlier place."""
    phrases = start = 0
    while start < len(text):
        check_stop()
        stop = start + 1
        source = text.find(text[start:stop], 0, stop - 1)
        while source >= 0 and stop < len(text):
            stop += 1
            if text[source + stop - 1 - start] != text[stop - 1]:
                source = text.find(text[start:stop], source + 1, stop - 1)
        phrases, start = phrases + 1, stop
    return phrases
