"""The encoder of phase entropy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.backends.cpu.elementary import turns_of_slope
from torchentropy.backends.cpu.encoders import Encoded
from torchentropy.backends.cpu.symbols import tally_of
from torchentropy.backends.cpu.tallies import Kernel, Reads
from torchentropy.compiled.lanes import (
    Lanes,
    Vector,
    convert,
    larger,
    load_wide,
    magnitude,
    select,
    smaller,
    store,
    widest,
)
from torchentropy.compiled.memory import padded, scratch
from torchentropy.methods import Phase

# Keeps the slope of the origin finite.
_TINY = 1e-37


class PhaseEncoder(NamedTuple):
    """The sector of each pair of steps, weighted by its angle in turns."""

    lanes: Lanes
    delay: int
    sectors: int
    edge_width: float
    margin: float
    #: The angle of each point, in the dtype of the weights.
    turns: NDArray
    #: The size of its larger step.
    sizes: NDArray

    def prepare(self, x: NDArray, length: int, stride: int, statistics: NDArray) -> None:
        gap, lanes = self.delay * stride, self.lanes
        for t in range(0, length - 2 * gap, len(lanes)):
            middle = load_wide(x, t + gap, lanes)
            across = convert(middle - load_wide(x, t, lanes), self.turns)
            up = convert(load_wide(x, t + 2 * gap, lanes) - middle, self.turns)
            width, height = magnitude(across), magnitude(up)
            sizes = larger(larger(width, height), _TINY)
            turns = turns_of_slope(smaller(width, height) / sizes)
            turns = select(height > width, 0.25 - turns, turns)
            turns = select(across < 0, 0.5 - turns, turns)
            store(self.turns, t, select(up < 0, 1 - turns, turns))
            store(self.sizes, t, sizes)

    def encode(self, x: NDArray, t: int, stride: int, like: Vector) -> Encoded:
        turns = load_wide(self.turns, t, self.lanes)
        places = turns * self.sectors
        sectors = smaller(convert(places, np.int32), self.sectors - 1)
        inside = places - convert(sectors, places)
        clearance = smaller(inside, 1 - inside) * (1 / self.sectors) - self.edge_width
        is_inside = clearance * load_wide(self.sizes, t, self.lanes) > self.margin
        return convert(sectors, like), select(is_inside, turns, 0)


def _encoder(measure: Phase, length: int, weights: type) -> PhaseEncoder:
    settings = measure.delay, measure.sectors, measure.edge_width, measure.margin
    return PhaseEncoder(widest(), *settings, *scratch((2, padded(length)), weights))


PHASE = Kernel(tally_of(_encoder), Reads.VALUES)
