"""The order in which a page shows recordings, and what it calls them."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from os.path import basename, commonpath, dirname
from pathlib import Path
from typing import NamedTuple

from torchentropy.archive import FeatureTable, Record
from torchentropy.data import Source
from torchentropy.data.sources.conditions import machine_name
from torchentropy.monitoring.results import to_the_minute
from torchentropy.monitoring.timeline import Timeline, in_time_order, path_key, refuse_interleaving

UNLABELLED = "(no label)"
_FEWEST_A_FOLDER = 6
# A folder of a year, a month or a day makes a label, but is no class.
_PERIOD = re.compile(r"(19|20)\d\d([-_./ ]?\d\d?){0,2}")


class SeriesEntry(NamedTuple):
    """A recording's place in a series, and the name that a page calls it by.

    Attributes:
        name: Its file's name, with as much of its path as tells it from the others.
        record: None if it could not be read.
        series: Its label and machine, or its folder. No change is sought across two.
    """

    source: str
    name: str
    record: Record | None
    series: str
    time: datetime | None
    label: str | None = None

    @property
    def group(self) -> str:
        """The class, or else the series, by which the recording is compared with others."""
        return self.label or self.series

    @property
    def moment(self) -> str:
        """The recording's time to the minute, or "" if that is not known."""
        return to_the_minute(self.time) if self.time else ""

    def __str__(self) -> str:
        is_spelt = re.sub(r"\D", "", self.moment) in re.sub(r"\D", "", self.name)
        return self.name if is_spelt else f"{self.name} ({self.moment})"


def entries_of(table: FeatureTable) -> list[SeriesEntry]:
    """Return a table's recordings series by series, in time order where they are dated."""
    records = table.recordings
    failed = [name for name in table.failures if name not in records]
    sources = [record.to_source() for record in records.values()]
    sources = _with_failed(sources, failed, table.failed_labels)
    if _are_labelled_by_period(sources, records):
        sources = [replace(source, label=None) for source in sources]
    paths = [source.name for source in sources]
    names = dict(zip(paths, short_names(paths), strict=True))
    entries = []
    for series, timeline in _each_series(sources, records):
        for source, time in timeline:
            name, record = names[source.name], records.get(source.name)
            entries.append(SeriesEntry(source.name, name, record, series, time, source.label))
    return entries


def dated(sources: Sequence[Source], records: Mapping[str, Record] | None = None) -> Timeline:
    """Return one machine's recordings in time order, or as given if their dates are unusable.

    Args:
        sources: The recordings.
        records: By name, those that were read, whose contents may state a time.
    """
    with suppress(ValueError):
        timeline = in_time_order(sources, records or {}, None)
        refuse_interleaving("", timeline)
        if any(time for _, time in timeline):
            return timeline
    return [(source, None) for source in sources]


def short_names(sources: Sequence[str]) -> list[str]:
    """Return the files' names or, if those repeat, their `short_paths`."""
    names = [*map(basename, sources)]
    return names if len(set(names)) == len(set(sources)) else short_paths(sources)


def short_paths(sources: Sequence[str]) -> list[str]:
    """Return the paths below the folder that they share, since a sub-folder may name a machine."""
    if len({*map(dirname, sources)}) == 1:
        return [*map(basename, sources)]
    if folder := shared_folder(sources):
        return [source[len(folder) + 1 :] for source in sources]
    return list(sources)


def shared_folder(sources: Iterable[str]) -> str:
    """Return the folder that holds all the files, or "" if they share no more than a root."""
    with suppress(ValueError):
        folder = commonpath([*{*map(dirname, sources)}])
        if Path(folder).name:
            return folder
    return ""


def _are_labelled_by_period(sources: list[Source], records: Mapping[str, Record]) -> bool:
    if not all(_PERIOD.fullmatch(source.label or "") for source in sources):
        return False
    # A speed may look like a year, so the files' own dates must agree.
    return all(
        time is not None and str(source.label)[:4] == str(time.year)
        for source, time in dated(sources, records)
    )


def _each_series(
    sources: list[Source], records: Mapping[str, Record]
) -> Iterator[tuple[str, Timeline]]:
    """Yield each series' name and recordings.

    Unlabelled folders are a series each, unless they are small or their dates join them.
    """
    for name, members in _grouped(sources, _series_name).items():
        timeline = dated(members, records)
        folders = _grouped(members, lambda source: str(source.path.parent))
        is_dated = any(time for _, time in timeline)
        are_small = len(members) < _FEWEST_A_FOLDER * len(folders)
        if name != UNLABELLED or is_dated or are_small or len(folders) == 1:
            yield name, timeline
            continue
        for folder, files in zip(short_names([*folders]), folders.values(), strict=True):
            yield folder, dated(files, records)


def _grouped(sources: list[Source], key: Callable[[Source], str]) -> dict[str, list[Source]]:
    groups: dict[str, list[Source]] = {}
    for source in sources:
        groups.setdefault(key(source), []).append(source)
    return groups


def _series_name(source: Source) -> str:
    parts = dict.fromkeys(filter(None, [source.label, machine_name(source.groups)]))
    return ", ".join(parts) or UNLABELLED


def _with_failed(sources: list[Source], failed: list[str], labels: dict[str, str]) -> list[Source]:
    """Put each failed file after its neighbour by name, since a table keeps no place for it."""
    if not failed:
        return sources
    by_name = sorted((path_key(source.name), at) for at, source in enumerate(sources))
    placed = [(float(at), source) for at, source in enumerate(sources)]
    for name in sorted(failed, key=path_key):
        rank = bisect(by_name, (path_key(name), -1))
        neighbour = by_name[max(rank - 1, 0)][1]
        machine = machine_name(sources[neighbour].groups)
        groups = {"machine": machine} if machine else {}
        place = neighbour + 0.5 if rank else neighbour - 0.5
        placed.append((place, Source(Path(name), name, labels.get(name), groups=groups)))
    return [source for _, source in sorted(placed, key=lambda pair: pair[0])]
