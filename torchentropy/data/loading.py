"""Load the windows of recordings into memory, as the samples under them."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from torchentropy.data.batches import Batch
from torchentropy.data.intake import Intake, Taken, storable
from torchentropy.data.marks import marks_type
from torchentropy.data.readers import open_readers
from torchentropy.data.reading import Channels, read
from torchentropy.data.recording import Recording, Source
from torchentropy.data.records import Failure, Record
from torchentropy.data.resampling import resample
from torchentropy.data.windows import Cutting

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Loaded:
    """Recordings at one rate, with their channels in one order.

    Attributes:
        samples: For each record, (channels, time) from its first window to the end of its last,
            with NaN between windows that lie apart. Float32, unless that would damage a window.
        marks: The key and levels of each window of each record, in order.
        failures: The cause, for each source that gave no windows.
    """

    records: list[Record]
    samples: list[np.ndarray]
    marks: np.ndarray
    failures: dict[str, str]
    channels: tuple[str, ...]
    rate: float | None


def load_recordings(
    sources: Sequence[Source], cutting: Cutting, readers: int | None = None
) -> Loaded:
    """Read the very windows that `extract` computes features of."""
    records, samples, marks, failures = [], [], [], {}
    with Intake(storable(sources), cutting, partial(open_readers, count=readers)) as intake:
        for outcomes in intake.jobs(list[Batch], _keep):
            for outcome in outcomes:
                if isinstance(outcome, Failure):
                    failures[outcome.name] = outcome.cause
                else:
                    records.append(outcome.record)
                    samples.append(_samples(outcome, cutting))
                    marks += [batch.marks[part] for batch, part in _parts(outcome)]
    standard = intake.standard
    channels, rate = (standard.channels, standard.rate) if standard else ((), None)
    joined = np.concatenate([np.empty(0, marks_type(len(channels))), *marks])
    return Loaded(records, samples, joined, failures, channels, rate)


def _keep(batches: list[Batch], batch: Batch) -> None:
    batches.append(batch._replace(samples=batch.samples.copy()))


def _parts(taken: Taken[list[Batch]]) -> list[tuple[Batch, slice]]:
    """The batches that hold a recording's windows, and which of their windows those are."""
    parts, first = [], taken.first
    for batch in taken.sink:
        part = slice(max(first, 0), min(first + taken.record.windows, len(batch.starts)))
        if part.start < part.stop:
            parts.append((batch, part))
        first -= len(batch.starts)
    return parts


def _samples(taken: Taken[list[Batch]], cutting: Cutting) -> np.ndarray:
    parts, record = _parts(taken), taken.record
    dtype = np.result_type(*{batch.samples.dtype for batch, _ in parts})
    samples = np.full((len(record.channels), cutting.samples(record.windows)), np.nan, dtype)
    pieces = [
        batch.samples[:, start : start + cutting.window]
        for batch, part in parts
        for start in batch.starts[part].tolist()
    ]
    # Where windows overlap, unrounded samples go over rounded ones.
    for number in sorted(range(len(pieces)), key=lambda number: pieces[number].itemsize):
        samples[:, number * cutting.step :][:, : cutting.window] = pieces[number]
    return samples


def load_labelled(
    sources: Iterable[Source], channels: Channels, rate: float | None, to_rate: float | None
) -> list[tuple[Source, Recording]]:
    """Read the sources. A second copy of a recording is left out, since it would leak."""
    loaded: list[tuple[Source, Recording]] = []
    originals: dict[bytes, Source] = {}
    for source in sources:
        if source.label is None:
            raise ValueError(
                f"{source.path} has no label: put it in a sub-folder named for its class, "
                "or list it in a manifest"
            )
        wanted = source.channels if channels is None else channels
        recording = read(source.path, wanted, source.rate or rate)
        if target := to_rate or source.resample:
            if recording.rate is None:
                raise ValueError(f"{source.path} states no rate to resample from: pass rate=")
            recording = resample(recording, target)
        if loaded:
            recording = _aligned(source, recording, *loaded[0], by_name=wanted is None)
        samples = recording.samples.astype("float32", copy=False)
        original = originals.setdefault(hashlib.sha256(samples.tobytes()).digest(), source)
        if original is source:
            loaded.append((source, replace(recording, samples=samples)))
        elif original.label == source.label:
            logger.warning(
                "Skipped %s: it holds the same samples as %s", source.path, original.path
            )
        else:
            raise ValueError(
                f"{original.path} ({original.label}) and {source.path} ({source.label}) hold the "
                "same samples under two labels: remove one"
            )
    rates = {recording.rate: source for source, recording in loaded if recording.rate}
    if len(rates) > 1:
        found = " and ".join(f"{hz:g} Hz ({source.path.name})" for hz, source in rates.items())
        raise ValueError(f"the recordings differ in rate, {found}: pass resample= for one rate")
    return loaded


def _aligned(
    source: Source, recording: Recording, first_source: Source, first: Recording, by_name: bool
) -> Recording:
    """The recording with its channels in the first one's order."""
    if not by_name and len(recording.channels) == len(first.channels):
        return recording
    if sorted(recording.channels) != sorted(first.channels):
        raise ValueError(
            f"{source.path} has the channels {', '.join(recording.channels)}, but "
            f"{first_source.path} has {', '.join(first.channels)}: choose with channels="
        )
    order = [recording.channels.index(name) for name in first.channels]
    return Recording(recording.samples[order], first.channels, recording.rate)
