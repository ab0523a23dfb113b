"""From recordings to a data module's parts: drawn, or as a checkpoint has them."""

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


class Offer(NamedTuple):
    """Recordings to be divided, with what `curate` takes.

    Attributes:
        complete: Adds to what was curated any windows that `candidates` left out.
    """

    candidates: list[RecordingWindows]
    failures: dict[str, str]
    failed_labels: dict[str, str]
    channels: tuple[str, ...]
    rate: float | None
    window: int
    complete: Callable[[Curated], Curated] = lambda curated: curated


class Partition(NamedTuple):
    """The windows of a data module, their three parts, and what a checkpoint needs of those."""

    curated: Curated
    parts: Parts
    saved: SavedSplit


def offer_loaded(loaded: LoadedRecordings, windowing: Windowing) -> Offer:
    """Offer every window of recordings in memory."""
    candidates, first = [], 0
    for record in loaded.records:
        numbers = np.arange(record.windows)
        rows, first = first + numbers, first + record.windows
        starts, keys = numbers * windowing.step, np.zeros(len(rows), np.uint64)
        marks = loaded.marks[rows]
        candidates.append(RecordingWindows(record, rows, starts, record.flags(), marks, keys))
    failures = loaded.failures, loaded.failed_labels
    return Offer(candidates, *failures, loaded.channels, loaded.rate, windowing.window)


def partition(
    offer: Offer, shares: Shares, choice: dict[str, Any], saved: SavedSplit | None = None
) -> Partition:
    """Restore `saved` if it is of these recordings and of the same `choice`, or else draw anew.

    Args:
        choice: The options by which the user picks recordings, classes and units.
    """
    if saved is None:
        curated = _curated(offer)
        parts = make_parts(curated, shares)
        classes = sorted({str(record.label) for record in curated.records})
    else:
        classes, records = saved.classes, [windows.record for windows in offer.candidates]
        known = saved.find(records) if choice == saved.choice else {}

        def is_wanted(record: Record) -> bool:
            return record.label in classes and (not known or record.name in known)

        failed = {name: label for name, label in offer.failed_labels.items() if label in classes}
        curated = _curated(offer._replace(failed_labels=failed), is_wanted)
        if known:
            saved = replace(saved, channels=list(offer.channels))
            return Partition(curated, saved.parts(curated), saved)
        parts = saved.without_trained(curated, make_parts(curated, shares))
    drawn = SavedSplit.of(curated, parts, classes, list(offer.channels), choice)
    return Partition(curated, parts, drawn)


def in_order(loaded: LoadedRecordings, channels: list[str]) -> LoadedRecordings:
    """Put the channels in a given order, since a file that was added may have set another."""
    order = _order(loaded.channels, channels)
    if order == sorted(order):
        return loaded
    samples = [recording[order] for recording in loaded.samples]
    return replace(loaded, samples=samples, channels=tuple(loaded.channels[at] for at in order))


def is_same_order(channels: tuple[str, ...], wanted: list[str]) -> bool:
    """Tell whether channels are in the wanted order, or are other channels altogether."""
    order = _order(channels, wanted)
    return order == sorted(order)


def _order(channels: tuple[str, ...], wanted: list[str]) -> list[int]:
    header = Header(tuple(wanted), None)
    return list(Schema(header.channels).completed_by(header).order(channels) or ())


def _curated(offer: Offer, is_wanted: Callable[[Record], bool] = lambda _: True) -> Curated:
    candidates, others = [], []
    for windows in offer.candidates:
        if windows.record.label is None or is_wanted(windows.record):
            candidates.append(windows)
        else:
            others.append(windows.record.name)
    if others and not candidates:
        raise ValueError(f"the checkpoint has none of the classes of {listing(others)}")
    curated = curate(
        candidates,
        offer.failures,
        offer.failed_labels,
        offer.window,
        offer.rate,
        needs_two_classes=False,
    )
    if others:
        text = f"Left out, as new to the checkpoint: {listing(others)}"
        curated.notes.append(Note(SplitNote.NEW_TO_CHECKPOINT, text, names=others))
    return offer.complete(curated)
