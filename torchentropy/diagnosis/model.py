"""A trained model: how to make the features, and everything that was fitted to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from torchentropy.archive import Settings
from torchentropy.archive.settings import check_unedited
from torchentropy.common.notes import Note
from torchentropy.diagnosis import modelfile
from torchentropy.diagnosis.examples import features_name, recipe_name
from torchentropy.diagnosis.heads.classifier import HEADS, Classifier, savable_head
from torchentropy.diagnosis.levels import Levels
from torchentropy.diagnosis.novelty import Novelty
from torchentropy.diagnosis.stretches import SCALES
from torchentropy.features import Extractor
from torchentropy.features.filling import Filler

# The fields that the file's header holds as they are.
_PLAIN_FIELDS = ("rate", "file_rate", "channels", "named_channels", "units", "head", "windows")


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model, which `train` returns and `diagnose` takes.

    Attributes:
        settings: The extractor's config, the window and the hop.
        rate: The sampling rate of the windows in Hz, if it was known.
        file_rate: The rate taken for a file that states none, before any resampling.
        channels: The channels it reads.
        named_channels: Whether all training files had those names for them.
        units: Each channel's unit, or "" where no training file states one.
        head: The head's name.
        windows: The number of training windows of each class.
        notes: What training left out, and the model's limits. Each has a `kind` and `facts`.
        classifier: The fitted head.
        novelty: The calibrated test for recordings that fit no class.
        levels: How loud each class's training recordings were.
        short: If a longer window was chosen from the rate, the same recipe fitted to windows of
            2048 samples. It judges such windows, and recordings too short for the longer ones.
    """

    settings: Settings
    rate: float | None
    file_rate: float | None
    channels: list[str]
    named_channels: bool
    units: list[str]
    head: str
    windows: dict[str, int]
    notes: list[Note]
    classifier: Classifier
    novelty: Novelty
    levels: Levels
    short: "Model | None" = None

    @property
    def classes(self) -> list[str]:
        """The labels, sorted."""
        return self.classifier.classes.tolist()

    @property
    def recipe(self) -> str:
        """The features and the head, such as "mhde + extension"."""
        return recipe_name(features_name(self.settings), self.head)

    @property
    def extractor(self) -> Extractor:
        """The module that makes its features."""
        return self.settings.module

    @property
    def feature_names(self) -> list[str]:
        """The names of the features that it reads."""
        return self.extractor.feature_names(self.channels)

    def for_window(self, window: int) -> "Model":
        """Choose the model that judges windows of a length.

        Args:
            window: The length in samples.

        Returns:
            The `short` model if it has windows of that length, and otherwise this one.
        """
        if self.short and self.short.settings.window == window:
            return self.short
        return self

    def predict(self, windows: np.ndarray) -> np.ndarray:
        """Name the nearest class of each window, with no test for the unknown.

        Args:
            windows: Samples at the model's rate, (windows, channels, time).

        Returns:
            Each window's label.

        Raises:
            ValueError: The shape is not the model's, or a window holds NaN or infinity.
        """
        model = self.for_window(windows.shape[-1])
        expected = (len(self.channels), model.settings.window)
        if tuple(windows.shape[1:]) != expected or not len(windows):
            raise ValueError(f"windows must have the shape {self._window_shapes()}, n above 0")
        check_unedited(model.settings)
        features = model.extractor(windows).float().cpu().numpy()
        if np.isnan(features).all(axis=1).any():
            raise ValueError("a window holds NaN or infinity; leave it out")
        return model.classifier.classes[model.classifier.scores(features).argmax(axis=1)]

    def save(self, path: str | Path) -> None:
        """Write the model file.

        Args:
            path: Where to write it. An older model there is replaced.

        Raises:
            FileExistsError: Another kind of file is at `path`.
        """
        modelfile.write(Path(path), self._header(), self._parts())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file. No code from the file is run.

        Args:
            path: A file that `save` or the `train` command wrote, in this or an earlier release.

        Returns:
            The model.

        Raises:
            ValueError: The file is damaged, is no model, or is from a newer release.
        """
        with modelfile.reading(Path(path)) as (header, arrays):
            return cls._restore(header, arrays)

    def _window_shapes(self) -> str:
        lengths = [model.settings.window for model in (self, self.short) if model]
        return " or ".join(f"(n, {len(self.channels)}, {length})" for length in lengths)

    def _header(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PLAIN_FIELDS} | {
            **modelfile.notes_to_header(self.notes),
            "classes": self.classes,
            "settings": self.settings.to_config(),
            "short": self.short._header() if self.short else None,
        }

    def _parts(self) -> dict[str, Any]:
        """Return the dataclasses of arrays, by their names in the file."""
        parts = {
            "filler": self.classifier.filler,
            "head": self.classifier.head,
            "novelty": self.novelty,
            "levels": self.levels,
        }
        if self.short:
            parts |= {f"short.{name}": part for name, part in self.short._parts().items()}
        return parts

    @classmethod
    def _restore(
        cls, header: dict[str, Any], arrays: Mapping[str, np.ndarray], prefix: str = ""
    ) -> Self:
        def part(kind: Any, name: str) -> Any:
            return modelfile.restore(kind, prefix + name, arrays)

        classes, head = np.array(header["classes"], dtype=str), HEADS[savable_head(header["head"])]
        short = None
        if header["short"]:
            short = cls._restore(header["short"], arrays, f"{prefix}short.")
        model = cls(
            settings=Settings.from_config(header["settings"]),
            notes=modelfile.notes_from_header(header),
            classifier=Classifier(classes, part(Filler, "filler"), part(head, "head")),
            novelty=part(Novelty, "novelty"),
            levels=part(Levels, "levels"),
            short=short,
            **{name: header[name] for name in _PLAIN_FIELDS},
        )
        model._check_shapes()
        return model

    def _check_shapes(self) -> None:
        """Use each part once, so that a damaged file fails at load and not in a verdict."""
        classes, features = len(self.classes), len(self.feature_names)
        scores = self.classifier.scores(np.zeros((1, features)))
        self.novelty.distance(np.zeros(features), 1, classes - 1)
        self.levels.is_outside(np.zeros((1, len(self.channels))), classes - 1)
        shapes = scores.shape, self.novelty.means.shape, self.novelty.swings.shape
        if shapes != ((1, classes), (classes, features), (classes, SCALES)):
            raise ValueError("its arrays do not match its header")
