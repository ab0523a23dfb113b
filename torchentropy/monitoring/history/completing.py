"""Give the log's entries what they lack, from the files that still exist."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record
from torchentropy.data.pipeline.schema import Schema
from torchentropy.data.pipeline.spans import read_spans
from torchentropy.data.sources.conditions import signal_unit
from torchentropy.data.sources.taps import NamedUnits
from torchentropy.monitoring.history.entries import Entry
from torchentropy.monitoring.history.logbook import Logbook
from torchentropy.monitoring.history.stored import Stored, digest_of
from torchentropy.monitoring.rotor.gauges import GaugeTap


def tapped(source: Source, like: NamedUnits, options: dict[str, Any], rate: float | None) -> Source:
    """Return a source that is gauged as it is read, in the machine's units and with its rate."""
    tap = GaugeTap(like, signal_unit(source.groups) or options.get("signal_unit", ""))
    return replace(source, rate=source.rate or rate, tap=tap)


def is_stored(entry: Entry, stored: Stored) -> bool:
    """Tell whether an entry's file had its samples when it was last read."""
    recording = stored.recordings.get(entry.name)
    return recording is not None and digest_of(recording.record) == entry.digest


def still_held(entries: Sequence[Entry], stored: Stored) -> Iterator[Entry]:
    """Yield the entries whose file still has their samples."""
    for entry in entries:
        if is_stored(entry, stored) and stored.is_current(entry.name):
            yield entry


def enter_gauges(book: Logbook, stored: Stored, extracted: Sequence[Record]) -> None:
    """Enter the gauges of the recordings that were just read, and read any others that lack theirs.

    Those are from an earlier release or an interrupted run.
    """
    records = {digest_of(record): record for record in extracted}
    for entry in book.entries:
        if record := records.get(entry.digest):
            entry.take_gauges(record)
    for entry in still_held([entry for entry in book.entries if not entry.gauges], stored):
        source = tapped(stored.sources[entry.name], book.named_units, book.options, book.rate)
        if record := read_again(source, stored):
            # Only the store's record says which sensors are broken.
            entry.take_gauges(replace(stored.recordings[entry.name].record, tapped=record.tapped))


def read_again(source: Source, stored: Stored) -> Record | None:
    """Read a stored recording as its store did, for the sake of its tap. None if that fails."""
    assert stored.windowing
    header = stored.recordings[source.name].record.header
    schema = Schema.of([header], positional=bool(stored.windowing.channels))
    with suppress(Exception):  # Parsers raise all kinds.
        for item in read_spans(source, stored.windowing, schema, None):
            if isinstance(item, Record):
                return item
    return None
