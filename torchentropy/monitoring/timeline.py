"""Put a machine's recordings in time order."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from torchentropy.data import Source
from torchentropy.data.sources.folders import natural_key
from torchentropy.data.sources.times import TwoWayDateError, read_times, seconds_of, stated_time
from torchentropy.monitoring.history import Capture
from torchentropy.monitoring.machines import Delivery


class Timed(NamedTuple):
    """A recording, and when it was made if that is known."""

    capture: Capture
    time: datetime | None


def in_time_order(captures: Sequence[Capture], dates: str | None) -> tuple[list[Timed], list[str]]:
    """The recordings from first to last, and notes on any that have no time."""
    timed = [*map(Timed, captures, times_of(captures, dates))]
    undated = [one for one in timed if one.time is None]
    moments = [seconds_of(one.time) for one in timed if one.time]
    if not undated and len(set(moments)) == len(timed):
        return [timed[at] for at in sorted(range(len(timed)), key=moments.__getitem__)], []
    timed.sort(key=lambda one: path_key(one.capture.source.name))
    if 2 * len(undated) > len(timed):
        folders = len({_folder(one.source) for one in captures})
        note = "Its recordings have no times, so they are in the natural order of their names"
        if folders > 1:
            note += f", and all {folders} folders count as one machine"
        return [Timed(one.capture, None) for one in timed], [f"{note}."]
    places, place = [], min(moments, default=0.0)
    for one in timed:
        places.append(place := seconds_of(one.time) if one.time else place)
    notes = [
        f"{len(undated):,} recordings, such as {one.capture.source.path.name}, have no time, so "
        "they follow their neighbours in the natural order of the names."
        for one in undated[:1]
    ]
    return [timed[at] for at in sorted(range(len(timed)), key=places.__getitem__)], notes


def path_key(name: str) -> list[Any]:
    """Sorts paths in natural order."""
    return natural_key(name.replace(os.sep, "\0"))[0]


def times_of(captures: Sequence[Capture], dates: str | None) -> list[datetime | None]:
    """Each one's time: from its manifest, or else its contents, or else its name."""
    sources = [capture.source for capture in captures]
    cells = [stated_time(source.groups) if source.groups else None for source in sources]
    times = read_times(cells, dates)
    for source, cell, time in zip(sources, cells, times, strict=True):
        if cell and not time:
            raise ValueError(
                f"{source.origin} gives {source.path.name} the time {cell!r}, which is no date; "
                "write it as 2024-01-31 14:30"
            )
    starts = [capture.record.started if capture.record else "" for capture in captures]
    # Files that share a start were cut from one recording, or made from one template.
    if len(set(filter(None, starts))) > sum(map(bool, starts)) / 2:
        times = _filled_in(times, starts, dates, in_names=False)
    if None in times:
        times = _filled_in(times, [one.path.name for one in sources], dates)
    if None in times:
        times = _filled_in(times, [*map(_below_origin, sources)], dates)
    return times


def _filled_in(
    times: list[datetime | None], texts: Sequence[str], dates: str | None, in_names: bool = True
) -> list[datetime | None]:
    wanted = [None if time else text for time, text in zip(times, texts, strict=True)]
    found = read_times(wanted, dates, in_names)
    return [time or other for time, other in zip(times, found, strict=True)]


def check_times(delivery: Delivery, dates: str | None) -> None:
    """Refuse what can be refused before any file is read, so that it never enters a store."""
    captures = [*map(Capture, delivery.sources)]
    with suppress(TwoWayDateError):  # The files' contents, or earlier dates, may yet settle it.
        timed = [*map(Timed, captures, times_of(captures, dates))]
        if delivery.home:
            refuse_interleaving(delivery.name, timed)


def refuse_interleaving(name: str, timed: Sequence[Timed]) -> None:
    """Refuse a machine whose folders were recorded side by side, as several machines are."""
    moments: dict[str, list[float]] = {}
    for capture, time in timed:
        if time:
            folder = _folder(capture.source)
            moments.setdefault(folder, []).append(seconds_of(time))
    spans = sorted((min(own), max(own), folder) for folder, own in moments.items())
    for (_, end, first), (start, _, second) in pairwise(spans):
        if start < end:
            raise ValueError(
                f"the recordings in {first} and {second} interleave in time, so they are not of "
                f"the one machine {name!r}; give each folder as an input, as in "
                f"{Path(os.path.commonpath([first, second]), '*')}, or list them in a manifest "
                "with a `machine` column"
            )


def _folder(source: Source) -> str:
    return source.name.rpartition(os.sep)[0]


def _below_origin(source: Source) -> str:
    """Its path within its machine's folder, if that has more than its name."""
    below = source.name.removeprefix(f"{source.origin}{os.sep}")
    return below.replace(os.sep, "/") if below != source.name and os.sep in below else ""
