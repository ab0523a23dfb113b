"""Read a machine's store as one profile for each recording, from the windows that show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from torchentropy.archive.contents import is_store
from torchentropy.archive.parts import OpenPart
from torchentropy.archive.store import StoreState
from torchentropy.common.checked_json import DamageError
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.flags import BLINDING_FLAGS, FLAGS
from torchentropy.features.bands import BANDS
from torchentropy.monitoring.features import SCALES

#: The share of its windows that a recording may lose, to anything but a dead sensor.
MOST_LOST = 0.1
_BLANK_ROW = -1


@dataclass(frozen=True, eq=False)
class Profiles:
    """The mean features of some recordings.

    Attributes:
        levels: In dB, (recordings, channels, bands). NaN for a channel that shows nothing.
        entropies: (recordings, channels, scales).
        windows: How many windows each is the mean of.
    """

    levels: np.ndarray
    entropies: np.ndarray
    windows: np.ndarray

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, chosen: np.ndarray | Sequence[int] | slice) -> "Profiles":
        return Profiles(self.levels[chosen], self.entropies[chosen], self.windows[chosen])

    @classmethod
    def joined(cls, parts: Sequence["Profiles"]) -> "Profiles":
        """Return the profiles of all the parts, one part after another."""
        return cls(
            np.concatenate([part.levels for part in parts]),
            np.concatenate([part.entropies for part in parts]),
            np.concatenate([part.windows for part in parts]),
        )


@dataclass(frozen=True, eq=False)
class History:
    """All that a machine's store holds, deleted recordings included. Each is known by its name.

    Attributes:
        sources: Every recording, whether or not it could be read.
        records: Those that could be read.
        defects: For each that cannot vouch for the machine, why not.
        rows: The place of each of `records` in `profiles`.
        profiles: With a last row of NaN, for the recordings that could not be read.
    """

    sources: dict[str, Source]
    records: dict[str, Record]
    defects: dict[str, str]
    rows: dict[str, int]
    profiles: Profiles
    channels: tuple[str, ...]

    @property
    def rate(self) -> float | None:
        """The machine's sampling rate in Hz, if any recording states it."""
        return next((record.rate for record in self.records.values() if record.rate), None)

    def profiles_of(self, names: Sequence[str]) -> Profiles:
        """Return the profiles of these recordings, in their order."""
        return self.profiles[np.array([self.rows.get(name, _BLANK_ROW) for name in names], int)]

    def unfitness(self, name: str) -> str | None:
        """Say why a recording cannot show the machine healthy: a defect, or else clipping."""
        if defect := self.defects.get(name):
            return defect
        if name in self.records and "clipped" in self.records[name].flagged:
            return f"it has {FLAGS['clipped']}"
        return None

    def digest(self, name: str) -> str:
        """Return the hash of the samples of a recording that could be read."""
        return "".join(self.records[name].digests)


def read_history(store: Path, refused: Sequence[Source] = (), cause: str = "") -> History:
    """Read a machine's store, a part at a time.

    Args:
        store: Its folder, which need not exist.
        refused: Recordings that it would not take. Those that it lacks count as failures.
        cause: Why it would not.

    Raises:
        DamageError: A part of it is missing or damaged.
    """
    sources = {source.name: source for source in refused}
    records: dict[str, Record] = {}
    rows: dict[str, int] = {}
    failures: dict[str, str] = {}
    profiles: list[Profiles] = []
    channels: tuple[str, ...] = ()
    if is_store(store):
        state, profiles = _read_profiles(store)
        listed, failures = state.contents.sources, state.contents.failures
        for row, record in enumerate(record for part in state.parts for record in part.records):
            sources[record.name] = listed.get(record.name) or record.to_source()
            if record.name not in failures:
                records[record.name], rows[record.name] = record, row
        sources |= {name: listed[name] for name in failures}
        if profiles:
            channels = state.parts[-1].channels
    defects = {name: failures.get(name, cause) for name in sources if name not in records}
    defects |= {name: defect for name, record in records.items() if (defect := _defect(record))}
    profiles.append(_blank_profile(len(channels) or 1))
    return History(sources, records, defects, rows, Profiles.joined(profiles), channels)


def _read_profiles(store: Path) -> tuple[StoreState, list[Profiles]]:
    profiles: list[Profiles] = []

    def visit(opened: OpenPart) -> None:
        if opened.part.records:
            profiles.append(_part_profiles(opened))

    state = StoreState.read(store, visit)
    if state.damage:
        raise DamageError(
            f"{store} is incomplete: {next(iter(state.damage.values()))}; to mend it, run "
            "monitor on that machine's recordings"
        )
    return state, profiles


def _part_profiles(opened: OpenPart) -> Profiles:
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
    return Profiles(levels, entropies, counts)


def _blank_profile(channels: int) -> Profiles:
    levels, entropies = (np.full((1, channels, size), np.nan) for size in (BANDS, SCALES))
    return Profiles(levels, entropies, np.zeros(1, int))


def _defect(record: Record) -> str | None:
    """Say what spoils a recording: a dead sensor, or too many windows that show no machine."""
    if not record.flagged:
        return None
    flags = [flag for flag in record.flagged if flag in BLINDING_FLAGS]
    if "dead" not in flags and sum(map(record.count, flags)) <= MOST_LOST * record.windows:
        return None
    flag = max(flags, key=record.count)
    return f"{', '.join(record.sensors.get(flag, ())) or 'it'} has {FLAGS[flag]}"
