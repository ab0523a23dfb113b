"""National Instruments TDMS files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.data.formats.stream import BLOCK, Stream, Wanted, optional
from torchentropy.data.formats.variables import Signal, stream_signals
from torchentropy.data.rates import Rate, named_rate, rate_from_times


class _Channel:
    """A channel's first `length` samples, read on demand."""

    def __init__(self, channel: Any, length: int) -> None:
        self._channel, self.shape = channel, (length,)

    def __getitem__(self, span: slice) -> np.ndarray:
        return self._channel.read_data(span.start, span.stop - span.start)


@contextmanager
def open_tdms(path: Path, wanted: Wanted) -> Iterator[Stream]:
    with optional("nptdms").TdmsFile.open(path) as file:
        signals = []
        for group in file.groups():
            filled = [channel for channel in group.channels() if len(channel) > 1]
            shared = named_rate(group.properties) or named_rate(file.properties) or _clock(filled)
            channels = [channel for channel in filled if channel.dtype.kind in "fiu"]
            rates = [_rate(channel) or shared for channel in channels]
            for channel, rate in zip(channels, rates, strict=True):
                length = len(channel)
                if file.file_status.incomplete_final_segment:
                    # Writing stopped midway, so some channels got further than others.
                    length = min(len(c) for c, r in zip(channels, rates, strict=True) if r == rate)
                place = f"{group.name}/{channel.name.replace('/', '_')}"
                signals.append(Signal(place, channel.name, _Channel(channel, length), None, rate))
        yield stream_signals(signals, wanted)


def _rate(channel: Any) -> Rate | None:
    properties = dict(channel.properties)
    if str(properties.get("wf_xunit_string")).lower() == "hz":
        raise ValueError(f"{channel.name} is a spectrum, not a time signal")
    # LabVIEW writes an increment of 1 for an array that has no timing.
    if properties.get("wf_increment") == 1:
        del properties["wf_increment"]
    return named_rate(properties)


def _clock(channels: list[Any]) -> Rate | None:
    for channel in channels:
        if channel.dtype.kind == "M":
            stamps = channel.read_data(0, BLOCK)
            return rate_from_times((stamps - stamps[0]) / np.timedelta64(1, "s"), 1.0)
    return None
