"""A trained model: how to make the features, and everything that was fitted to them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from torchentropy.archive import FeatureTable, Settings
from torchentropy.data.curation import some
from torchentropy.data.discovery import Inputs
from torchentropy.diagnosis import modelfile
from torchentropy.diagnosis.examples import Examples, recipe_name
from torchentropy.diagnosis.heads import DEFAULT_HEAD, Classifier, Filler, head_type
from torchentropy.diagnosis.inputs import load_table
from torchentropy.diagnosis.novelty import Novelty
from torchentropy.features import Extractor


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` returns and `diagnose` takes.

    Attributes:
        settings: The extractor's config, the window and the hop.
        rate: The sampling rate of the windows in Hz, if it was known.
        file_rate: The rate taken for a file that states none, before any resampling.
        channels: The channels it reads.
        named_channels: Whether all training files had those names for them.
        head: The head's name.
        windows: The number of training windows of each class.
        notes: What training left out, and what the model's limits are.
        classifier: The fitted head.
        novelty: The calibrated test for recordings that fit no class.
    """

    settings: Settings
    rate: float | None
    file_rate: float | None
    channels: list[str]
    named_channels: bool
    head: str
    windows: dict[str, int]
    notes: list[str]
    classifier: Classifier
    novelty: Novelty

    @property
    def classes(self) -> list[str]:
        """The labels, sorted."""
        return self.classifier.classes.tolist()

    @property
    def recipe(self) -> str:
        """The features and the head, such as "mhde + extension"."""
        return recipe_name(self.settings, self.head)

    @property
    def extractor(self) -> Extractor:
        """The module that makes its features."""
        return self.settings.module

    @property
    def feature_names(self) -> list[str]:
        """The names of those features."""
        return self.extractor.feature_names(self.channels)

    def predict(self, windows: np.ndarray) -> np.ndarray:
        """The nearest class of each of (windows, channels, time), with no test for the unknown."""
        shape = (len(self.channels), self.settings.window)
        if tuple(windows.shape[1:]) != shape or not len(windows):
            raise ValueError(f"windows must have the shape (n, {shape[0]}, {shape[1]}), n above 0")
        features = self.extractor(windows).float().cpu().numpy()
        if np.isnan(features).all(axis=1).any():
            raise ValueError("a window holds NaN or infinity; leave it out")
        return self.classifier.classes[self.classifier.scores(features).argmax(axis=1)]

    def save(self, path: str | Path) -> None:
        """Write the model file. It replaces an older model at `path`, but no other file."""
        header = {name: vars(self)[name] for name in _HEADER_FIELDS}
        header |= {"classes": self.classes, "settings": self.settings.to_config()}
        parts = {"filler": self.classifier.filler, "head": self.classifier.head}
        modelfile.write(Path(path), header, parts | {"novelty": self.novelty})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file. No code from the file is run.

        Raises:
            ValueError: The file is damaged, is no model, or is from a newer release.
        """
        with modelfile.reading(Path(path)) as (header, arrays):
            classifier = Classifier(
                np.array(header["classes"], dtype=str),
                modelfile.restore(Filler, "filler", arrays),
                modelfile.restore(head_type(header["head"]), "head", arrays),
            )
            model = cls(
                settings=Settings.from_config(header["settings"]),
                classifier=classifier,
                novelty=modelfile.restore(Novelty, "novelty", arrays),
                **{name: header[name] for name in _HEADER_FIELDS},
            )
            model._check_shapes()
        return model

    def _check_shapes(self) -> None:
        classes, features = len(self.classes), len(self.feature_names)
        scores = self.classifier.scores(np.zeros((1, features)))
        self.novelty.distance(np.zeros(features), 1, classes - 1)
        if scores.shape != (1, classes) or self.novelty.means.shape != (classes, features):
            raise ValueError("its arrays do not match its header")


_HEADER_FIELDS = ("rate", "file_rate", "channels", "named_channels", "head", "windows", "notes")


def train(inputs: Inputs | FeatureTable, *, head: str = DEFAULT_HEAD, **options: Any) -> Model:
    """Fit a model to labelled recordings, and calibrate its test for unknown ones.

    Args:
        inputs: Labelled folders, manifests or data sets; or one store or `FeatureTable`.
        head: "discriminant", "extension", "forest" or "tsne-forest".
        **options: `preset`, `window`, `hop`, `channels`, `rate`, `resample`, `device`, `progress`.
    """
    head_type(head)
    table = load_table(inputs, **options)
    examples = Examples.from_table(table)
    classes, sizes = np.unique(examples.labels, return_counts=True)
    classifier = Classifier.fit(head, examples.values, examples.labels)
    file_rates = {record.file_rate for record in examples.records} - {None}
    spellings = {tuple(map(str.casefold, record.channels)) for record in examples.records}
    return Model(
        settings=table.settings,
        rate=table.rate,
        file_rate=table.settings.rate or (file_rates.pop() if len(file_rates) == 1 else table.rate),
        channels=list(table.channels),
        named_channels=len(spellings) == 1,
        head=head,
        windows=dict(zip(classes.tolist(), sizes.tolist(), strict=True)),
        notes=examples.notes + _limits(examples),
        classifier=classifier,
        novelty=Novelty.fit(examples, classifier.filler(examples.values)),
    )


def _limits(examples: Examples) -> list[str]:
    counts = Counter(str(record.label) for record in examples.records)
    notes = []
    if alone := [label for label, count in counts.items() if count == 1]:
        notes.append(
            f"Only one recording shows {some(alone)}, so the test for unknown faults cannot learn "
            "how recordings of such a class differ. Add some at other loads or speeds."
        )
    if examples.table.rate is None:
        notes.append(
            "No file states its sampling rate, so new files cannot be checked against it or "
            "resampled. Give --rate HZ."
        )
    return notes
