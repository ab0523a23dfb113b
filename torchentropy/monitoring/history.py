"""One profile for each recording in a machine's store, from those of its windows that are valid."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from torchentropy.archive.contents import is_store
from torchentropy.archive.parts import OpenPart
from torchentropy.archive.store import StoreState
from torchentropy.common.checked_json import DamageError
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.flags import FLAGS
from torchentropy.features.bands import BANDS
from torchentropy.monitoring.features import SCALES

#: Windows with these flags still show the machine. Clipping is often its failure.
_TELLING = ("", "clipped", "break")
#: The share of its windows that a recording may lose, to anything but a dead sensor.
MOST_LOST = 0.1


@dataclass(frozen=True, eq=False)
class Profiles:
    """Recordings' mean features.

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
        """The parts, one after another."""
        return cls(
            *(np.concatenate([vars(part)[one.name] for part in parts]) for one in fields(cls))
        )


@dataclass(frozen=True, eq=False, slots=True)
class Capture:
    """A recording of a machine, whether or not it could be read.

    Attributes:
        row: Its place in the machine's profiles.
        defect: Why it cannot vouch for the machine, if it cannot.
    """

    source: Source
    record: Record | None = None
    row: int = -1
    defect: str | None = None

    @property
    def is_clipped(self) -> bool:
        return self.record is not None and "clipped" in self.record.flagged


@dataclass(frozen=True, eq=False)
class History:
    """All that a machine's store holds, deleted recordings included.

    Attributes:
        profiles: With a last row of NaN, for the recordings that could not be read.
    """

    captures: list[Capture]
    profiles: Profiles
    channels: tuple[str, ...] = ()
    rate: float | None = None


def read_history(store: Path, refused: Sequence[Source] = (), cause: str = "") -> History:
    """Read a store a part at a time. The `refused` sources count as failures, for this `cause`."""
    captures: dict[str, Capture] = {}
    parts: list[Profiles] = []
    channels: tuple[str, ...] = ()
    if is_store(store):
        state = StoreState.read(store, lambda opened: parts.extend(_profiles(opened)))
        if state.damage:
            raise DamageError(
                f"{store} is incomplete: {next(iter(state.damage.values()))}; to mend it, run "
                "monitor on that machine's recordings"
            )
        sources, failures = state.contents.sources, state.contents.failures
        for row, record in enumerate(one for part in state.parts for one in part.records):
            source = sources.get(record.name) or record.to_source()
            captures[record.name] = Capture(source, record, row, _defect(record))
        captures |= {name: Capture(sources[name], defect=why) for name, why in failures.items()}
        channels = state.parts[-1].channels if parts else ()
    captures = {one.name: Capture(one, defect=cause) for one in refused} | captures
    levels, entropies = (np.full((1, len(channels) or 1, n), np.nan) for n in (BANDS, SCALES))
    parts.append(Profiles(levels, entropies, np.zeros(1, int)))
    rates = (one.record.rate for one in captures.values() if one.record and one.record.rate)
    return History([*captures.values()], Profiles.joined(parts), channels, next(rates, None))


def _profiles(opened: OpenPart) -> list[Profiles]:
    records, channels = opened.part.records, len(opened.part.channels)
    if not records:
        return []
    edges = np.cumsum([0, *(record.windows for record in records)])
    values = opened.read(0, edges[-1])["values"]
    used, blind = np.isfinite(values).all(axis=1), np.zeros((len(records), channels), bool)
    for at, record in enumerate(records):
        if record.flagged:
            is_telling = np.isin(record.flags(), _TELLING)
            if is_telling.any():
                used[edges[at] : edges[at + 1]] &= is_telling
            else:  # The other sensors may yet show a fault.
                broken = {name for flag in _losses(record) for name in record.sensors.get(flag, ())}
                blind[at] = [name in broken for name in record.channels]
    counts = np.add.reduceat(used, edges[:-1], dtype=int)
    sums = np.add.reduceat(np.where(used[:, None], values, 0), edges[:-1], dtype=float)
    means = sums / np.where(counts, counts, np.nan)[:, None]
    levels = means[:, : channels * BANDS].reshape(-1, channels, BANDS)
    entropies = means[:, channels * BANDS :].reshape(-1, channels, SCALES)
    levels[blind] = entropies[blind] = np.nan
    return [Profiles(levels, entropies, counts)]


def _losses(record: Record) -> list[str]:
    return [flag for flag in record.flagged if flag not in _TELLING]


def _defect(record: Record) -> str | None:
    if not record.flagged:
        return None
    flags = _losses(record)
    if "dead" not in flags and sum(map(record.count, flags)) <= MOST_LOST * record.windows:
        return None
    flag = max(flags, key=record.count)
    return f"{', '.join(record.sensors.get(flag, ())) or 'it'} has {FLAGS[flag]}"
