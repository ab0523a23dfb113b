"""From loaded recordings to a data module's parts: drawn, or as a checkpoint has them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.wording import listing
from torchentropy.data.pipeline.in_memory import LoadedRecordings
from torchentropy.data.pipeline.records import Record
from torchentropy.data.pipeline.schema import Header, Schema
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.splits.curation import Curated, RecordingWindows, curate
from torchentropy.data.splits.notes import SplitNote
from torchentropy.data.splits.parts import Parts, Shares, make_parts
from torchentropy.data.splits.saved import SavedSplit


class Partition(NamedTuple):
    """The windows of a data module, with their samples and their three parts.

    Attributes:
        samples: (channels, time) for each of `curated.records`, in the order of `saved.channels`.
        saved: What a checkpoint needs to make it again.
    """

    curated: Curated
    samples: list[np.ndarray]
    parts: Parts
    saved: SavedSplit


def partition(
    loaded: LoadedRecordings,
    windowing: Windowing,
    shares: Shares,
    choice: dict[str, Any],
    saved: SavedSplit | None = None,
) -> Partition:
    """Restore `saved` if it is of these recordings and of the same `choice`, or else draw anew.

    Args:
        choice: The options by which the user picks recordings, classes and units.
    """
    if saved is None:
        curated, samples = _curated(loaded, windowing)
        parts = make_parts(curated, samples, shares)
        classes = np.unique(curated.labels).tolist()
    else:
        classes = saved.classes
        loaded = _for_checkpoint(loaded, saved)
        known = saved.find(loaded.records) if choice == saved.choice else {}

        def is_wanted(record: Record) -> bool:
            return record.label in classes and (not known or record.name in known)

        curated, samples = _curated(loaded, windowing, is_wanted)
        if known:
            saved = replace(saved, channels=list(loaded.channels))
            return Partition(curated, samples, saved.parts(curated), saved)
        parts = saved.without_trained(curated, make_parts(curated, samples, shares))
    drawn = SavedSplit.of(curated, parts, classes, list(loaded.channels), choice)
    return Partition(curated, samples, parts, drawn)


def _for_checkpoint(loaded: LoadedRecordings, saved: SavedSplit) -> LoadedRecordings:
    """Order the channels as the checkpoint does, and ignore failures of classes that it lacks."""
    failed = {name: label for name, label in loaded.failed_labels.items() if label in saved.classes}
    return replace(_in_order(loaded, saved.channels), failed_labels=failed)


def _curated(
    loaded: LoadedRecordings,
    windowing: Windowing,
    is_wanted: Callable[[Record], bool] = lambda _: True,
) -> tuple[Curated, list[np.ndarray]]:
    """Curate the wanted recordings, and return the samples of those that are kept."""
    candidates, others, first = [], [], 0
    for record in loaded.records:
        numbers = np.arange(record.windows)
        rows, first = first + numbers, first + record.windows
        if record.label is None or is_wanted(record):
            starts, keys = numbers * windowing.step, np.zeros(len(rows), np.uint64)
            marks = loaded.marks[rows]
            candidates.append(RecordingWindows(record, rows, starts, record.flags(), marks, keys))
        else:
            others.append(record.name)
    if others and not candidates:
        raise ValueError(f"the checkpoint has none of the classes of {listing(others)}")
    curated = curate(
        candidates,
        loaded.failures,
        loaded.failed_labels,
        windowing.window,
        loaded.rate,
        needs_two_classes=False,
    )
    if others:
        text = f"Left out, as new to the checkpoint: {listing(others)}"
        curated.notes.append(Note(SplitNote.NEW_TO_CHECKPOINT, text, names=others))
    samples = dict(zip((record.name for record in loaded.records), loaded.samples, strict=True))
    return curated, [samples[record.name] for record in curated.records]


def _in_order(loaded: LoadedRecordings, channels: list[str]) -> LoadedRecordings:
    """Put the channels in a given order, since a file that was added may have set another."""
    header = Header(tuple(channels), None)
    order = Schema(header.channels).completed_by(header).order(loaded.channels)
    if order is None or list(order) == sorted(order):
        return loaded
    samples = [recording[list(order)] for recording in loaded.samples]
    return replace(loaded, samples=samples, channels=tuple(loaded.channels[at] for at in order))
