"""Compute features into a table, with no store."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from torchentropy.archive.calls import list_sources, sparing_collector, with_synonyms
from torchentropy.archive.computing import Resources, open_intake
from torchentropy.archive.rows import Extracted, read_all, row_type
from torchentropy.archive.settings import Preset, Settings, settings_for
from torchentropy.archive.table import FeatureTable, describe_rows
from torchentropy.backends.devices import Device
from torchentropy.data import Source
from torchentropy.data.discovery import Inputs
from torchentropy.data.intake import Intake
from torchentropy.data.memory import free_memory, require_memory
from torchentropy.data.records import Failure, labels_of
from torchentropy.data.survey import estimate_windows

_ROWS_AT_ONCE = 1 << 12
# What a window takes beside its features: its marks, source and label, and the search for copies.
_ROW_BYTES = 500
# In a compressed file, or after resampling to a higher rate.
_MOST_SAMPLES_A_BYTE = 4


@with_synonyms
def compute_features(
    inputs: Inputs,
    preset: Preset = "mhde",
    device: Device = None,
    progress: bool = False,
    *,
    backend: str | None = None,
    readers: int | None = None,
    **options: Any,
) -> FeatureTable:
    """The features that `extract` would store, in memory. The arguments are its own.

    A recording that cannot be read, is too short or is unlike the rest goes into `failures`.

    Raises:
        ValueError: The recordings have no common rate and channels, or would not fit in memory.
    """
    settings = settings_for(preset, backend, **options)
    return compute_table(list_sources(inputs), settings, Resources(device, readers, None, progress))


@sparing_collector()
def compute_table(
    sources: Sequence[Source], settings: Settings, resources: Resources, copies: float = 2
) -> FeatureTable:
    """The features of `sources`, if so many `copies` of them would fit in memory."""
    done: list[Extracted] = []
    failures = {}
    with open_intake(sources, settings, resources) as (intake, compute):
        _require_room(intake, settings, copies)
        for outcome in chain.from_iterable(compute(None)):
            if isinstance(outcome, Failure):
                failures[outcome.name] = outcome.cause
            else:
                done.append(outcome)
    standard = intake.standard if done else None
    channels = standard.channels if standard else ()
    names = settings.module.feature_names(channels) if standard else []
    records = [item.record for item in done]
    rows, flags = describe_rows(records, settings.step)
    kind = row_type(len(names), len(channels))
    values, marks = np.empty(len(rows), kind["values"]), np.empty(len(rows), kind["marks"])
    for number, some in enumerate(read_all(done, _ROWS_AT_ONCE)):
        here = slice(number * _ROWS_AT_ONCE, (number + 1) * _ROWS_AT_ONCE)
        values[here], marks[here] = some["values"], some["marks"]
    return FeatureTable(
        rows=rows,
        values=values,
        flags=flags,
        feature_names=names,
        channels=channels,
        rate=standard.rate if standard else None,
        settings=replace(settings, band=intake.cutting.band),
        recordings={record.name: record for record in records},
        failures=failures,
        failed_labels=labels_of(sources, failures),
        marks=marks,
    )


def _require_room(intake: Intake, settings: Settings, copies: float) -> None:
    def size(windows: float, channels: Sequence[str]) -> float:
        return windows * (copies * 4 * len(settings.module.columns(channels)) + _ROW_BYTES)

    # Only counting the windows takes time, so first see whether they could be too many.
    if size(sum(intake.sizes) * _MOST_SAMPLES_A_BYTE / settings.step, ["one"]) > free_memory():
        windows, channels = estimate_windows(
            intake.sources, intake.sizes, intake.cutting, intake.readers
        )
        what = f"the features of about {windows:,.0f} windows"
        require_memory(
            size(windows, channels or ["one"]), what, "use a longer --hop, or fewer recordings"
        )
