"""Settle a new machine's units and window, from a look at its first files."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from torchentropy.data import Source
from torchentropy.data.pipeline.conforming import ConformedRecording
from torchentropy.data.pipeline.schema import Header
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.monitoring.features import SHORTEST_WINDOW

_FILES = 8


def first_look(
    sources: Sequence[Source], options: dict[str, Any]
) -> tuple[Header | None, int | None]:
    """Return the header of the first file that can be read, and any window that they need.

    Snapshots that are all shorter than the usual window get the largest power of two that fits.
    """
    windowing = Windowing(channels=options.get("channels"), resample=options.get("resample"))
    header, longest = None, 0
    for source in sources[:_FILES]:
        # One that cannot be read is met again, and reported then.
        with suppress(Exception), ConformedRecording(source, windowing) as recording:
            header = header or recording.header
            longest = max(longest, recording.length(windowing.window))
        if longest >= windowing.window:
            break
    if SHORTEST_WINDOW <= longest < windowing.window:
        return header, 1 << (longest.bit_length() - 1)
    return header, None
