"""Fit a model to labelled recordings."""

from dataclasses import replace
from enum import StrEnum, auto

import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import Preset
from torchentropy.backends.devices import Device
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.options import (
    Channels,
    Selection,
    WindowingOptions,
    check_seed,
)
from torchentropy.common.wording import listing
from torchentropy.data.discovery import Inputs
from torchentropy.data.pipeline.schema import Schema
from torchentropy.data.sources.selection import Where
from torchentropy.diagnosis.calibration import calibrate
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import DEFAULT_HEAD, Classifier, savable_head
from torchentropy.diagnosis.inputs import Loading, load_tables
from torchentropy.diagnosis.levels import Levels
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.screening import suspects


class TrainingNote(StrEnum):
    """The kinds of note on a model's limits."""

    CLASS_OF_ONE_RECORDING = auto()
    MODEL_WITHOUT_RATE = auto()


def train(
    inputs: Inputs | FeatureTable,
    *,
    head: str = DEFAULT_HEAD,
    seed: int = 0,
    screen: bool = True,
    preset: Preset | None = None,
    where: Where | None = None,
    label_by: str | None = None,
    include_withdrawn: bool = False,
    window: int | None = None,
    hop: int | None = None,
    channels: Channels | None = None,
    rate: float | None = None,
    resample: float | None = None,
    band: float | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
    progress: bool = False,
) -> Model:
    """Fit a model to labelled recordings, and calibrate its test for unknown ones.

    Args:
        inputs: Labelled folders, manifests or data sets; or one store or `FeatureTable`.
        head: "discriminant", "extension", "forest" or "tsne-forest".
        seed: Decides what is random in the head.
        screen: Leave out of the fit the recordings that seem misfiled, or from a faulty sensor.
        preset: A preset's name, a recipe's JSON file or an `Extractor`. The default is a store's
            own, or else "resonance", whose window is chosen from the rate unless you give one.
        where: Take only recordings with these conditions or labels, as in `{"load": [0, 1]}`.
        label_by: Take the classes from this condition, such as "fault", instead of the label.
        include_withdrawn: Keep a store's recordings whose files were deleted from their folder.
        window, hop, channels, rate, resample, band: How recordings become windows, as in `extract`.
        device, backend, readers, progress: Where the work is done, as in `extract`.

    Returns:
        The model. Its `notes` say what was left out, and what its limits are.

    Raises:
        ValueError: An option is unusable or is not the store's, or the input has fewer than two
            classes or would not fit in memory.
    """
    loading = Loading(
        WindowingOptions(window, hop, channels, rate, resample, band),
        Selection(where, label_by, include_withdrawn),
        Resources(device, readers, progress=progress, backend=backend),
    )
    return train_with_table(inputs, preset, head, seed, loading, screen)[0]


def train_with_table(
    inputs: Inputs | FeatureTable,
    preset: Preset | None,
    head: str,
    seed: int,
    loading: Loading,
    screen: bool = True,
) -> tuple[Model, FeatureTable]:
    """Return the model that `train` gives, and the features that it was fitted to."""
    head = savable_head(head)
    check_seed(seed)
    tables = load_tables(inputs, preset, loading)
    model = _fit(tables.first, head, seed, screen)
    if tables.short:
        model = replace(model, short=_fit(tables.short, head, seed, screen))
    return model, tables.first


def _fit(table: FeatureTable, head: str, seed: int, screen: bool) -> Model:
    examples = Examples.from_table(table)
    values, labels = examples.features, examples.labels
    causes = suspects(examples, np.arange(len(labels))) if screen else {}
    kept = ~np.isin(examples.owners, list(causes))
    classes, sizes = np.unique(labels[kept], return_counts=True)
    classifier = Classifier.fit(head, values[kept], labels[kept], seed)
    levels = table.marks["level"][examples.rows]
    members = {label: np.flatnonzero(kept & (labels == label)) for label in classes.tolist()}
    by_class = [examples.by_recording(rows) for rows in members.values()]
    families = examples.families[examples.owners]
    alone = [label for label, rows in members.items() if len(np.unique(families[rows])) == 1]
    file_rates = {record.file_rate for record in examples.records} - {None}
    spellings = {tuple(map(str.casefold, record.channels)) for record in examples.records}
    schema = Schema.of((record.header for record in examples.records), positional=True)
    assert schema
    return Model(
        settings=table.settings,
        rate=table.rate,
        file_rate=table.settings.rate or (file_rates.pop() if len(file_rates) == 1 else table.rate),
        channels=list(table.channels),
        named_channels=len(spellings) == 1,
        units=list(schema.units),
        head=head,
        windows=dict(zip(classes.tolist(), sizes.tolist(), strict=True)),
        notes=[
            *examples.notes,
            *causes.values(),
            *examples.undefined_notes(),
            *_limits(alone, table.rate),
        ],
        classifier=classifier,
        novelty=calibrate(examples, values.map(classifier.filler), kept),
        levels=Levels.fit([[levels[rows] for rows in own] for own in by_class]),
    )


def _limits(alone: list[str], rate: float | None) -> list[Note]:
    """Say what a model cannot do, given its classes of one recording and its rate."""
    notes = []
    if alone:
        text = (
            f"Only one recording shows {listing(alone)}, so the test for unknown faults cannot "
            "learn how recordings of such a class differ. Add some at other loads or speeds."
        )
        notes.append(Note(TrainingNote.CLASS_OF_ONE_RECORDING, text, classes=alone))
    if rate is None:
        text = (
            "No file states its sampling rate, so new files cannot be checked against it or "
            f"resampled. Give {option('rate')}, in Hz."
        )
        notes.append(Note(TrainingNote.MODEL_WITHOUT_RATE, text))
    return notes
