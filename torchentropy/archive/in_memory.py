"""Compute features into a table, with no store."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise

import numpy as np

from torchentropy.archive.calls import list_sources, sparing_collector
from torchentropy.archive.computing import Resources, open_pipeline
from torchentropy.archive.rows import read_all
from torchentropy.archive.settings import Preset, Settings, settings_for
from torchentropy.archive.table import FeatureTable, describe_rows
from torchentropy.archive.variants import Variant, VariantFeeder
from torchentropy.backends.devices import Device, resolve_devices
from torchentropy.common.memory import free_memory, require_memory
from torchentropy.common.option_names import option
from torchentropy.common.options import Channels, WindowingOptions
from torchentropy.data import Source
from torchentropy.data.discovery import Inputs
from torchentropy.data.pipeline.batches import SLOT_WINDOWS
from torchentropy.data.pipeline.reader_pool import file_size
from torchentropy.data.pipeline.records import Failure, RecordRows, conditions_of, labels_of
from torchentropy.data.pipeline.runner import Pipeline
from torchentropy.data.pipeline.survey import estimate_windows
from torchentropy.data.quality.marks import marks_type
from torchentropy.data.sources.selection import Where
from torchentropy.features import Extractor

_ROWS_AT_ONCE = 1 << 10
# What a window takes beside its features: its marks, source and label, and the search for copies.
_ROW_BYTES = 500
# In a compressed file, or after resampling to a higher rate.
_MOST_SAMPLES_A_BYTE = 4
# What any run comes to hold: the kernels, the readers' slots and the libraries' own buffers.
_FIXED_BYTES = 300e6
# A batch's features are copied as blocks, then variants, then marks are joined to them.
_BATCH_COPIES = 3

#: The bytes that a caller's work on a table takes, from its numbers of windows and features.
Work = Callable[[float, int], float]


def compute_features(
    inputs: Inputs,
    preset: Preset = "mhde",
    device: Device = None,
    progress: bool = False,
    *,
    backend: str | None = None,
    readers: int | None = None,
    where: Where | None = None,
    window: int | None = None,
    hop: int | None = None,
    channels: Channels | None = None,
    rate: float | None = None,
    resample: float | None = None,
    band: float | None = None,
) -> FeatureTable:
    """Compute in memory the features that `extract` would store.

    Args:
        inputs: Files, folders, manifests, data sets such as "cwru:DIR", or `Source`s.
        preset: A preset's name, a recipe's JSON file, an `Extractor`, or `Settings`.
        where: Take only recordings with these conditions or labels, as in `{"load": [0, 1]}`.
        window, hop, channels, rate, resample, band: How recordings become windows, as in `extract`.
        device, backend, readers, progress: Where the work is done, as in `extract`.

    Returns:
        A row for each window. A recording that cannot be read, is too short or is unlike the rest
        goes into its `failures`.

    Raises:
        ValueError: The recordings have no common rate and channels, or would not fit in memory.
    """
    windowing = WindowingOptions(window, hop, channels, rate, resample, band)
    resources = Resources(device, readers, progress=progress, backend=backend)
    settings = settings_for(preset, backend, windowing)
    return compute_tables(list_sources(inputs, where), settings, resources)[0]


@sparing_collector()
def compute_tables(
    sources: Sequence[Source],
    settings: Settings,
    resources: Resources,
    work: Work = lambda windows, features: 0,
    variants: Sequence[Variant] = (),
    seed: int = 0,
) -> list[FeatureTable]:
    """Compute a table for each of `variants`, or else that of `settings`, in one reading.

    They must fit in memory with the `work` on one of them. Flags and marks never see any noise,
    which `seed` decides.
    """
    done: list[RecordRows] = []
    failures = {}
    extractors = [variant.extractor for variant in variants] or [settings.module]
    feeder = VariantFeeder(variants, seed, resolve_devices(resources.device)) if variants else None
    with open_pipeline(sources, settings, resources, variants=feeder) as (pipeline, compute):
        _require_room(pipeline, extractors, work)
        for outcome in chain.from_iterable(compute(None)):
            if isinstance(outcome, Failure):
                failures[outcome.name] = outcome.cause
            else:
                done.append(outcome)
    schema = pipeline.schema if done else None
    channels = schema.channels if schema else ()
    names = [extractor.feature_names(channels) if schema else [] for extractor in extractors]
    records = [item.record for item in done]
    rows, flags = describe_rows(records, settings.step)
    values, marks = _gather(done, [len(own) for own in names], len(channels))
    table = FeatureTable(
        rows=rows,
        values=values[0],
        flags=flags,
        feature_names=names[0],
        channels=channels,
        rate=schema.rate if schema else None,
        settings=replace(settings, band=pipeline.windowing.band),
        recordings={record.name: record for record in records},
        failures=failures,
        failed_labels=labels_of(sources, failures),
        marks=marks,
        failed_conditions=conditions_of(sources, failures),
    )
    if not feeder:
        return [table]
    return [
        replace(
            table,
            values=values[number],
            feature_names=names[number],
            settings=replace(table.settings, extractor=extractor),
            seconds=feeder.seconds[number],
        )
        for number, extractor in enumerate(extractors)
    ]


def tables_bytes(windows: float, widths: Sequence[int]) -> float:
    """Estimate the most memory that tables of these widths take: each is held twice at first."""
    rows_held = 2 * windows + _BATCH_COPIES * min(windows, SLOT_WINDOWS)
    return _FIXED_BYTES + rows_held * 4 * sum(widths) + windows * _ROW_BYTES


def _gather(
    done: Sequence[RecordRows], widths: Sequence[int], channels: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Copy the recordings' rows into an array of features for each width, and one of marks."""
    windows = sum(item.record.windows for item in done)
    values = [np.empty((windows, width), np.float32) for width in widths]
    marks = np.empty(windows, marks_type(channels))
    columns = list(pairwise(accumulate(widths, initial=0)))
    for number, block in enumerate(read_all(done, _ROWS_AT_ONCE)):
        rows = slice(number * _ROWS_AT_ONCE, (number + 1) * _ROWS_AT_ONCE)
        marks[rows] = block["marks"]
        for features, (first, stop) in zip(values, columns, strict=True):
            features[rows] = block["values"][:, first:stop]
    return values, marks


def _require_room(pipeline: Pipeline, extractors: Sequence[Extractor], work: Work) -> None:
    """Refuse tables that would not fit in memory, together with the work on one of them."""

    def widths_of(channels: Sequence[str]) -> list[int]:
        return [len(extractor.columns(channels or ["one"])) for extractor in extractors]

    # Only counting the windows takes time, so first see whether they could be too many. No
    # window adds more work than the first.
    sizes = [*map(file_size, pipeline.sources)]
    most = sum(sizes) * _MOST_SAMPLES_A_BYTE / pipeline.windowing.step
    widths = widths_of([])
    if tables_bytes(most, widths) + most * work(1, max(widths)) <= free_memory():
        return
    windows, channels = estimate_windows(
        pipeline.sources, sizes, pipeline.windowing, pipeline.readers
    )
    widths = widths_of(channels)
    require_memory(
        tables_bytes(windows, widths) + work(windows, max(widths)),
        f"the features of about {windows:,.0f} windows",
        f"use a longer {option('hop')}, or fewer recordings",
    )
