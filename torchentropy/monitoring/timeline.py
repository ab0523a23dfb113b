"""Find when each of a machine's files was recorded, and put them in that order."""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.folders import natural_keys
from torchentropy.data.sources.times import TwoWayDateError, read_times, seconds_of, stated_time
from torchentropy.monitoring.machines import MachineInput

#: Recordings, each with the time at which it was made if that is known.
Timeline = list[tuple[Source, datetime | None]]


def in_time_order(
    sources: Sequence[Source],
    records: Mapping[str, Record],
    dates: str | None,
    lent: Container[str] = (),
) -> Timeline:
    """Return the recordings from first to last, with any undated one after its neighbour.

    If most have no time, the few that seem to have one lose it too.

    Args:
        sources: One machine's recordings.
        records: By name, those that were read, whose contents may state a time.
        dates: The order of day, month and year, for dates that can be read two ways.
        lent: The names of those that only serve as its baseline, and so have no say in that.
    """
    timeline = [*zip(sources, times_of(sources, records, dates), strict=True)]
    undated = [source for source, time in timeline if time is None]
    moments = [seconds_of(time) for _, time in timeline if time]
    if not undated and len(set(moments)) == len(timeline):
        return _sorted_by(timeline, moments)

    timeline.sort(key=lambda pair: path_key(pair[0].name))
    if sum(source.name not in lent for source in undated) > len(moments):
        return [(source, None) for source, _ in timeline]
    places, place = [], min(moments, default=0.0)
    for _, time in timeline:
        if time:
            place = seconds_of(time)
        places.append(place)
    return _sorted_by(timeline, places)


def path_key(name: str) -> str:
    """Return the key that sorts paths in natural order."""
    return "\1".join(natural_keys(name.replace(os.sep, "/").split("/")))


def check_times(machine: MachineInput, dates: str | None) -> None:
    """Refuse what can be refused before any file is read, so that it never enters a store."""
    with suppress(TwoWayDateError):  # The files' contents, or earlier dates, may yet settle it.
        times = times_of(machine.sources, {}, dates)
        if machine.home:
            refuse_interleaving(machine.name, zip(machine.sources, times, strict=True))


def refuse_interleaving(name: str, timeline: Iterable[tuple[Source, datetime | None]]) -> None:
    """Refuse a machine whose folders were recorded side by side, as several machines are."""
    moments: dict[str, list[float]] = {}
    for source, time in timeline:
        if time:
            moments.setdefault(_folder(source), []).append(seconds_of(time))
    spans = sorted((min(seconds), max(seconds), folder) for folder, seconds in moments.items())
    for (_, end, first), (start, _, second) in pairwise(spans):
        if start < end:
            raise ValueError(
                f"the recordings in {first} and {second} interleave in time, so they are not of "
                f"the one machine {name!r}; give each folder as an input, as in "
                f"{Path(os.path.commonpath([first, second]), '*')}, or list them in a manifest "
                "with a `machine` column"
            )


def times_of(
    sources: Sequence[Source], records: Mapping[str, Record], dates: str | None
) -> list[datetime | None]:
    """Return each recording's time: from its manifest, or else its contents, or else its name."""
    times = _manifest_times(sources, dates)
    starts = [records[source.name].started if source.name in records else "" for source in sources]
    # Files that share a start were cut from one recording, or made from one template.
    stated = [start for start in starts if start]
    if len(set(stated)) > len(stated) / 2:
        times = _filled_in(times, starts, dates, in_names=False)
    if None in times:
        times = _filled_in(times, [source.path.name for source in sources], dates)
    if None in times:
        times = _filled_in(times, [_below_origin(source) for source in sources], dates)
    return times


def _manifest_times(sources: Sequence[Source], dates: str | None) -> list[datetime | None]:
    cells = [stated_time(source.groups) if source.groups else None for source in sources]
    times = read_times(cells, dates)
    for source, cell, time in zip(sources, cells, times, strict=True):
        if cell and not time:
            raise ValueError(
                f"{source.origin} gives {source.path.name} the time {cell!r}, which is no date; "
                "write it as 2024-01-31 14:30"
            )
    return times


def _filled_in(
    times: list[datetime | None], texts: Sequence[str], dates: str | None, in_names: bool = True
) -> list[datetime | None]:
    """Return the times, with each missing one read from its text where that holds a date."""
    wanted = [None if time else text for time, text in zip(times, texts, strict=True)]
    found = read_times(wanted, dates, in_names)
    return [time or other for time, other in zip(times, found, strict=True)]


def _sorted_by(timeline: Timeline, places: Sequence[float]) -> Timeline:
    return [timeline[at] for at in sorted(range(len(timeline)), key=places.__getitem__)]


def _folder(source: Source) -> str:
    return source.name.rpartition(os.sep)[0]


def _below_origin(source: Source) -> str:
    """Return a file's path within its machine's folder, or "" if that is only its name."""
    below = source.name.removeprefix(f"{source.origin}{os.sep}")
    return below.replace(os.sep, "/") if below != source.name and os.sep in below else ""
