"""The features of new recordings, as a model needs them: from their files, or from a store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from torchentropy.archive import FeatureTable, Record, Settings
from torchentropy.archive.computing import Resources, open_pipeline
from torchentropy.archive.migrations import with_levels
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Failure
from torchentropy.data.pipeline.schema import Expectation, are_unnamed
from torchentropy.diagnosis.model import Model


class Features(NamedTuple):
    """A recording, and the features and marks of each of its windows."""

    record: Record
    values: np.ndarray
    marks: np.ndarray


def from_files(
    model: Model, sources: Sequence[Source], wanted: Settings, resources: Resources
) -> Iterator[Features | Failure]:
    """Each source at the model's rate and channels. `wanted` has the user's own choice of those."""
    expectation, trained = _expectation(model, wanted.channels is not None), model.settings.channels
    if wanted.channels is None and trained and are_unnamed(trained):
        wanted = replace(wanted, channels=trained)
    # The model decides these, and not a data set.
    sources = [replace(source, channels=None, resample=None) for source in sources]
    with open_pipeline(sources, wanted, resources, expectation) as (_, compute):
        for outcome in chain.from_iterable(compute(None)):
            if isinstance(outcome, Failure):
                yield outcome
            else:
                rows = outcome.read()
                yield Features(outcome.record, rows["values"], rows["marks"])


def from_table(model: Model, table: FeatureTable) -> Iterator[Features | Failure]:
    """Each recording of a table, which must hold the very features that the model needs."""
    table = with_levels(table)
    notes = _check_table(model, table) if table.recordings else []
    first = 0
    for name, rows in groupby(table.rows["source"]):
        own = slice(first, first + sum(1 for _ in rows))
        record, first = table.recordings[name], own.stop
        if len(table.flags[own]) != record.windows:
            raise ValueError("this table holds a sample of the windows; read the store whole")
        # Rows of a file that has since become unreadable say nothing of it now.
        if name not in table.failures:
            gone = ["Its file was deleted from its folder"] * (name in table.withdrawn)
            record = replace(record, notes=[*record.notes, *notes, *gone])
            yield Features(record, table.values[own], table.marks[own])
    yield from (Failure(name, cause) for name, cause in table.failures.items())


def _expectation(model: Model, is_chosen: bool) -> Expectation:
    channels = tuple(model.channels)
    is_named = not is_chosen and not are_unnamed(channels)
    names = channels if is_named and model.named_channels else None
    return Expectation(
        channels,
        model.rate,
        names,
        units=tuple(model.units),
        file_rate=model.file_rate,
        band=model.settings.band,
        picks=is_named,
    )


def _check_table(model: Model, table: FeatureTable) -> list[str]:
    """Refuse features that are not the model's, and return notes on what is assumed of them."""

    def refusal(difference: str) -> ValueError:
        return ValueError(
            f"the stored features are not the model's: {difference}; give the recordings in place "
            "of the store, or extract them with the model's settings"
        )

    needed, stored = (replace(one, band=one.band or 0) for one in (model.settings, table.settings))
    for name in needed.differences(stored):
        if name in ("extractor", "window", "band"):
            raise refusal(f"it needs {needed.option(name)}")
    expectation, channels = _expectation(model, False), table.channels
    units = next((one.units for one in table.recordings.values() if one.units), ())
    notes = expectation.channel_notes(channels, units)
    if expectation.order(channels) != tuple(range(len(channels))):
        raise refusal(f"it needs --channels {','.join(model.channels)}")
    if not expectation.has_rate(table.rate or model.file_rate):
        raise refusal(f"it needs --resample {model.rate:g}")
    return notes + expectation.rates(table.rate or None)[2]
