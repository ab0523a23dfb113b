"""Read a machine's store as one profile for each file, from the windows that show the machine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from torchentropy.archive.contents import is_store
from torchentropy.archive.parts import OpenPart
from torchentropy.archive.store import StoreState
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record, fingerprint
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.quality.flags import BLINDING_FLAGS, FLAGS
from torchentropy.features.bands import BANDS
from torchentropy.monitoring.features import SCALES
from torchentropy.monitoring.history.entries import Profiles

#: The share of its windows that a recording may lose, to anything but a dead sensor.
MOST_LOST = 0.1


class StoredRecording(NamedTuple):
    """What a file last held: its record, its `row` of `profiles`, and its first window's hash."""

    record: Record
    profiles: Profiles
    row: int
    opening: str


@dataclass
class Stored:
    """What a machine's store holds, by the names of the files.

    Attributes:
        sources: Every file, whether or not it could be read.
        recordings: Those that ever could.
        failures: The cause, for those that could not when they were last tried.
        windowing: How they were read. None if there is no store.
    """

    sources: dict[str, Source] = field(default_factory=dict)
    recordings: dict[str, StoredRecording] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    windowing: Windowing | None = None

    def is_current(self, name: str) -> bool:
        """Tell whether a recording's file is still as it was read."""
        source = self.sources[name]
        try:
            return (
                fingerprint(source, source.path.stat()) == self.recordings[name].record.fingerprint
            )
        except OSError:
            return False


def digest_of(record: Record) -> str:
    """Return the hash by which a recording's samples are known."""
    return "".join(record.digests)


def read_stored(store: Path) -> Stored:
    """Read the parts of a machine's store that are whole. The store need not exist."""
    stored = Stored()
    if not is_store(store):
        return stored

    def visit(opened: OpenPart) -> None:
        if opened.part.records:
            stored.recordings |= {item.record.name: item for item in _part_recordings(opened)}
            stored.channels = opened.part.channels

    contents = StoreState.read(store, visit).contents
    for name, recording in stored.recordings.items():
        stored.sources[name] = contents.sources.get(name) or recording.record.to_source()
    stored.failures, stored.windowing = dict(contents.failures), contents.settings.windowing
    stored.sources |= {name: contents.sources[name] for name in contents.failures}
    return stored


def _part_recordings(opened: OpenPart) -> list[StoredRecording]:
    records, channels = opened.part.records, len(opened.part.channels)
    edges = np.cumsum([0, *(record.windows for record in records)])
    values = opened.read(0, edges[-1])["values"]
    is_used = np.isfinite(values).all(axis=1)
    is_blind = np.zeros((len(records), channels), bool)
    for at, record in enumerate(records):
        if not record.flagged:
            continue
        shows_machine = ~np.isin(record.flags(), BLINDING_FLAGS)
        if shows_machine.any():
            is_used[edges[at] : edges[at + 1]] &= shows_machine
        else:  # The other sensors may yet show a fault.
            broken = {name for flag in BLINDING_FLAGS for name in record.sensors.get(flag, ())}
            is_blind[at] = [name in broken for name in record.channels]
    counts = np.add.reduceat(is_used, edges[:-1], dtype=int)
    sums = np.add.reduceat(np.where(is_used[:, None], values, 0), edges[:-1], dtype=float)
    means = sums / np.where(counts, counts, np.nan)[:, None]
    levels = means[:, : channels * BANDS].reshape(-1, channels, BANDS)
    entropies = means[:, channels * BANDS :].reshape(-1, channels, SCALES)
    levels[is_blind] = entropies[is_blind] = np.nan
    profiles = Profiles(levels, entropies, counts)
    return [
        StoredRecording(record, profiles, row, xxhash.xxh3_64_hexdigest(values[first].tobytes()))
        for row, (record, first) in enumerate(zip(records, edges, strict=False))
    ]


def defect_of(record: Record) -> str | None:
    """Say what spoils a recording: a dead sensor, or too many windows that show no machine."""
    if not record.flagged:
        return None
    flags = [flag for flag in record.flagged if flag in BLINDING_FLAGS]
    if "dead" not in flags and sum(map(record.count, flags)) <= MOST_LOST * record.windows:
        return None
    flag = max(flags, key=record.count)
    return f"{', '.join(record.sensors.get(flag, ())) or 'it'} has {FLAGS[flag]}"


def dead_channels(record: Record) -> list[str]:
    """Return the channels of a recording that do not change, or only flicker."""
    dead = {name for flag in ("dead", "flicker") for name in record.sensors.get(flag, ())}
    return [name for name in record.channels if name in dead]
