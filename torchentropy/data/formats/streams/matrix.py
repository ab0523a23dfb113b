"""One unnamed array. Most are plainly signals, and need none of the rules for columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from torchentropy.data.columns.axes import HEAD, all_oscillate
from torchentropy.data.columns.channels import channel_names
from torchentropy.data.columns.pulses import are_pulses
from torchentropy.data.formats.streams.stream import BLOCK, Stream, Wanted, choose, is_series


def stream_matrix(array: np.ndarray, wanted: Wanted) -> Stream:
    """Stream one unnamed array, by a short cut if it is plainly signals."""
    if is_series(array) and array.ndim <= 2:
        samples = _in_rows(array)
        heads = samples[:, :HEAD]
        if len(samples) == 1 or (all_oscillate(heads) and not any(map(are_pulses, heads))):
            names = channel_names([None] * len(samples))
            chosen = choose(names, wanted)
            rows, step = slice(None) if wanted is None else chosen, max(1, BLOCK // len(samples))

            def blocks() -> Iterator[np.ndarray]:
                return (samples[rows, at : at + step] for at in range(0, samples.shape[1], step))

            return Stream(tuple(names[at] for at in chosen), None, blocks)
    return stream_named({"": array}, wanted)


def _in_rows(array: np.ndarray) -> np.ndarray:
    if array.ndim == 1:
        return array[None]
    return array.T if len(array) >= array.shape[1] else array


def stream_named(variables: Mapping[str, Any], wanted: Wanted) -> Stream:
    """Stream named arrays by the rules for variables, which are imported only when needed."""
    from torchentropy.data.formats.streams.variables import stream_variables

    return stream_variables(variables, wanted)
