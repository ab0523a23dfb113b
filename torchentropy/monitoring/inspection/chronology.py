"""The order in which a page shows recordings, and what it calls them."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from os.path import basename, commonpath, dirname
from pathlib import Path
from typing import NamedTuple

from torchentropy.archive import FeatureTable, Record
from torchentropy.data import Source
from torchentropy.monitoring.history import Capture
from torchentropy.monitoring.machines import stated_machine
from torchentropy.monitoring.timeline import in_time_order, path_key, refuse_interleaving

UNLABELLED = "(no label)"
_FEWEST_A_FOLDER = 6
# A folder of a year, a month or a day makes a label, but is no class.
_PERIOD = re.compile(r"(19|20)\d\d([-_./ ]?\d\d?){0,2}")

_Timed = Sequence[tuple[Capture, datetime | None]]


class Entry(NamedTuple):
    """A recording's place in a page.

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
        """What it is compared by: its class, or else its series."""
        return self.label or self.series

    @property
    def moment(self) -> str:
        """Its time to the minute, or ""."""
        return f"{self.time:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if self.time else ""

    def __str__(self) -> str:
        is_spelt = re.sub(r"\D", "", self.moment) in re.sub(r"\D", "", self.name)
        return self.name if is_spelt else f"{self.name} ({self.moment})"


def entries_of(table: FeatureTable) -> list[Entry]:
    """Each series in turn: in time order if its recordings are dated, or else as given."""
    captures = [Capture(record.to_source(), record) for record in table.recordings.values()]
    failed = [name for name in table.failures if name not in table.recordings]
    captures = _with_failed(captures, failed, table.failed_labels)
    sources = [capture.source.name for capture in captures]
    labels = {one.source.name: one.source.label or "" for one in captures}
    if all(map(_PERIOD.fullmatch, labels.values())):
        # A speed may look like a year, so the files' own dates must agree.
        bare = [replace(one, source=replace(one.source, label=None)) for one in captures]
        if all(str(time or "")[:4] == labels[one.source.name][:4] for one, time in dated(bare)):
            captures = bare
    names = dict(zip(sources, short_names(sources), strict=True))
    return [
        Entry(one.source.name, names[one.source.name], one.record, series, time, one.source.label)
        for name, members in _grouped(captures, _series).items()
        for series, timed in _by_folder(name, members)
        for one, time in timed
    ]


def _by_folder(name: str, captures: list[Capture]) -> Iterator[tuple[str, _Timed]]:
    """Unlabelled folders are a series each, unless they are small or their dates join them."""
    timed, folders = dated(captures), _grouped(captures, lambda source: str(source.path.parent))
    is_joined = any(time for _, time in timed) or len(captures) < _FEWEST_A_FOLDER * len(folders)
    if name != UNLABELLED or is_joined or len(folders) == 1:
        yield name, timed
    else:
        yield from zip(short_names([*folders]), map(dated, folders.values()), strict=True)


def _grouped(captures: list[Capture], key: Callable[[Source], str]) -> dict[str, list[Capture]]:
    groups: dict[str, list[Capture]] = {}
    for capture in captures:
        groups.setdefault(key(capture.source), []).append(capture)
    return groups


def dated(captures: Sequence[Capture]) -> _Timed:
    """One machine's recordings in time order. If `monitor` would refuse their dates, as given."""
    with suppress(ValueError):
        timed, _ = in_time_order(captures, None)
        refuse_interleaving("", timed)
        if any(one.time for one in timed):
            return timed
    return [(capture, None) for capture in captures]


def short_names(sources: Sequence[str]) -> list[str]:
    """The files' names or, if those repeat, their `short_paths`."""
    names = [*map(basename, sources)]
    return names if len(set(names)) == len(set(sources)) else short_paths(sources)


def short_paths(sources: Sequence[str]) -> list[str]:
    """The paths below the folder that they share. A sub-folder may be all that names a machine."""
    if len({*map(dirname, sources)}) == 1:
        return [*map(basename, sources)]
    folder = shared_folder(sources)
    return [source[len(folder) + bool(folder) :] for source in sources]


def shared_folder(sources: Iterable[str]) -> str:
    """The folder that holds them all, or "" if they share only a root, or not even that."""
    with suppress(ValueError):
        if Path(folder := commonpath([*{*map(dirname, sources)}])).name:
            return folder
    return ""


def _series(source: Source) -> str:
    parts = dict.fromkeys(filter(None, [source.label, stated_machine(source)]))
    return ", ".join(parts) or UNLABELLED


def _with_failed(
    captures: list[Capture], failed: list[str], labels: dict[str, str]
) -> list[Capture]:
    """A table keeps no place for a file that failed, so it follows its neighbour by name."""
    if not failed:
        return captures
    known = sorted((path_key(one.source.name), at) for at, one in enumerate(captures))
    places = [float(at) for at in range(len(captures))]
    for name in sorted(failed, key=path_key):
        rank = bisect(known, (path_key(name), -1))
        neighbour = known[max(rank - 1, 0)][1]
        machine = stated_machine(captures[neighbour].source)
        groups = {"machine": machine} if machine else {}
        captures.append(Capture(Source(Path(name), name, labels.get(name), groups=groups)))
        places.append(neighbour + (0.5 if rank else -0.5))
    return [captures[at] for at in sorted(range(len(places)), key=places.__getitem__)]
