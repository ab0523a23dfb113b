"""Fit a model to labelled recordings."""

from typing import Any

import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.common.wording import listing
from torchentropy.data.discovery import Inputs
from torchentropy.data.pipeline.schema import Schema
from torchentropy.data.splits.folds import check_seed
from torchentropy.diagnosis.calibration import calibrate
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import DEFAULT_HEAD, Classifier, savable_head
from torchentropy.diagnosis.inputs import load_tables
from torchentropy.diagnosis.levels import Levels
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.screening import suspects


def train(
    inputs: Inputs | FeatureTable, *, head: str = DEFAULT_HEAD, seed: int = 0, **options: Any
) -> Model:
    """Fit a model to labelled recordings, and calibrate its test for unknown ones.

    Args:
        inputs: Labelled folders, manifests or data sets; or one store or `FeatureTable`.
        head: "discriminant", "extension", "forest" or "tsne-forest".
        seed: Decides what is random in the head.
        **options: `preset`, `where`, `label_by`, `progress` and the other options of `evaluate`
            that say what to read and compute.
    """
    head = savable_head(head)
    check_seed(seed)
    return fit_model(load_tables(inputs, **options), head, seed)


def fit_model(tables: list[FeatureTable], head: str, seed: int = 0) -> Model:
    """The model of the first of `load_tables`, with that of any other as its `short` one."""
    table, *shorter = tables
    examples = Examples.from_table(table)
    values, labels = examples.features, examples.labels
    causes = suspects(examples, np.arange(len(labels)))
    kept = ~np.isin(examples.owners, list(causes))
    classes, sizes = np.unique(labels[kept], return_counts=True)
    classifier = Classifier.fit(head, values[kept], labels[kept], seed)
    levels = table.marks["level"][examples.rows]
    by_class = [examples.by_recording(np.flatnonzero(kept & (labels == one))) for one in classes]
    families = examples.families[examples.owners]
    alone = [one for one in classes if len(np.unique(families[kept & (labels == one)])) == 1]
    file_rates = {record.file_rate for record in examples.records} - {None}
    spellings = {tuple(map(str.casefold, record.channels)) for record in examples.records}
    schema = Schema.of((record.form for record in examples.records), positional=True)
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
        short=fit_model(shorter, head, seed) if shorter else None,
    )


def _limits(alone: list[str], rate: float | None) -> list[str]:
    notes = []
    if alone:
        notes.append(
            f"Only one recording shows {listing(alone)}, so the test for unknown faults "
            "cannot learn "
            "how recordings of such a class differ. Add some at other loads or speeds."
        )
    if rate is None:
        notes.append(
            "No file states its sampling rate, so new files cannot be checked against it or "
            "resampled. Give --rate HZ."
        )
    return notes
