"""Which of the two tallies of symbols counts for an encoder."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torchentropy.backends.cpu import counting, histograms
from torchentropy.backends.cpu.tallies import Setup
from torchentropy.compiled.lanes import widest
from torchentropy.methods import HistogramMeasure


def tally_of(encoder_for: Callable[[Any, int, type], Any]) -> Callable[[Any, Setup], Any]:
    """A `Kernel.tally` for the measure that has this encoder.

    `encoder_for` makes a fresh one from the measure, the most samples that it will get at once,
    and the dtype of any weights.
    """

    def tally_for(measure: HistogramMeasure, setup: Setup) -> Any:
        # A histogram takes all offsets of a scale at once, which is better than many short series.
        is_few = measure.symbols <= counting.MOST_SYMBOLS and not measure.has_weights
        if not is_few or setup.derivation.all_offsets:
            return histograms.tally_for(measure, setup, partial(encoder_for, measure))
        span = measure.shortest_series - 1
        counter = counting.counter_for(measure.symbols, span)
        encoder = encoder_for(measure, len(counter.symbols), setup.dtype)
        return counting.tally_for(
            measure, setup, counting.Encoding(widest(), encoder, span), counter
        )

    return tally_for
