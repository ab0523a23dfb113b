"""The features of new recordings, as a model needs them: from their files, or from a store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from torchentropy.archive import FeatureTable, Record, Settings
from torchentropy.archive.computing import Resources, open_pipeline
from torchentropy.archive.migrations import with_levels
from torchentropy.archive.settings import setting_words
from torchentropy.archive.table import TableNote
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import listing
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Failure
from torchentropy.data.pipeline.schema import Schema, are_unnamed
from torchentropy.diagnosis.model import Model


class RecordFeatures(NamedTuple):
    """A record, with the features and marks of each of its windows in memory."""

    record: Record
    values: np.ndarray
    marks: np.ndarray


def from_files(
    model: Model, sources: Sequence[Source], wanted: Settings, resources: Resources
) -> Iterator[RecordFeatures | Failure]:
    """Compute the features of each source, at the model's rate and channels.

    `wanted` has the user's own choice of channels, and of a rate for files that state none.
    """
    schema = _schema_of(model, user_chose_channels=wanted.channels is not None)
    trained = model.settings.channels
    if wanted.channels is None and trained and are_unnamed(trained):
        wanted = replace(wanted, channels=trained)
    # The model decides these, and not a data set.
    sources = [replace(source, channels=None, resample=None) for source in sources]
    with open_pipeline(sources, wanted, resources, schema) as (_, compute):
        for outcome in chain.from_iterable(compute(None)):
            if isinstance(outcome, Failure):
                yield outcome
            else:
                rows = outcome.read()
                yield RecordFeatures(outcome.record, rows["values"], rows["marks"])


def from_table(model: Model, table: FeatureTable) -> Iterator[RecordFeatures | Failure]:
    """Yield each recording of a table, which must hold the very features that the model needs."""
    table = with_levels(table)
    table_notes = _check_table(model, table) if table.recordings else []
    first = 0
    for name, rows in groupby(table.rows["source"]):
        record, count = table.recordings[name], sum(1 for _ in rows)
        own, first = slice(first, first + count), first + count
        if count != record.windows:
            raise ValueError("this table holds a sample of the windows; read the store whole")
        if name in table.failures:  # Its file has become unreadable, so its rows are out of date.
            continue
        notes = [*record.notes, *table_notes]
        if name in table.withdrawn:
            notes.append(Note(TableNote.WITHDRAWN, "Its file was deleted from its folder"))
        yield RecordFeatures(replace(record, notes=notes), table.values[own], table.marks[own])
    for name, cause in table.failures.items():
        yield Failure(name, cause)


def _schema_of(model: Model, user_chose_channels: bool = False) -> Schema:
    channels = tuple(model.channels)
    is_named = not user_chose_channels and not are_unnamed(channels)
    return Schema(
        channels,
        model.rate,
        names=channels if is_named and model.named_channels else None,
        units=tuple(model.units),
        is_fixed=True,
        file_rate=model.file_rate,
        band=model.settings.band,
        picks_by_name=is_named,
        has_closing_window=True,
    )


def _check_table(model: Model, table: FeatureTable) -> list[Note]:
    """Refuse features that are not the model's, and return notes on what is assumed of them."""
    needed = replace(model.settings, band=model.settings.band or 0)
    stored = replace(table.settings, band=table.settings.band or 0)
    schema, channels = _schema_of(model), table.channels
    needs = [
        setting_words(needed, name)
        for name in needed.differences(stored)
        if name in ("extractor", "window", "band")
    ]
    if schema.order(channels) != tuple(range(len(channels))):
        needs.append(option("channels", model.channels))
    if not schema.has_rate(table.rate or model.file_rate):
        needs.append(option("resample", model.rate))
    if needs:
        raise ValueError(
            f"the stored features are not the model's: it needs {listing(needs, len(needs))}; give "
            "the recordings in place of the store, or extract them with the model's settings"
        )
    units = next((record.units for record in table.recordings.values() if record.units), ())
    channel_notes = schema.match_channels(channels, units)
    _, _, rate_notes = schema.plan_rate(table.rate or None)
    return channel_notes + rate_notes
