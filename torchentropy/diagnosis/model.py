"""A trained model: how to make the features, and everything that was fitted to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from torchentropy.archive import Settings
from torchentropy.archive.migrations import levels_in, upgraded_settings
from torchentropy.archive.settings import check_unedited
from torchentropy.data.columns.units import unit_of
from torchentropy.diagnosis import modelfile
from torchentropy.diagnosis.examples import features_name, recipe_name
from torchentropy.diagnosis.heads.classifier import HEADS, Classifier, savable_head
from torchentropy.diagnosis.levels import Levels
from torchentropy.diagnosis.novelty import Novelty
from torchentropy.diagnosis.stretches import SCALES
from torchentropy.features import Extractor
from torchentropy.features.filling import Filler


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` returns and `diagnose` takes.

    Attributes:
        settings: The extractor's config, the window and the hop.
        rate: The sampling rate of the windows in Hz, if it was known.
        file_rate: The rate taken for a file that states none, before any resampling.
        channels: The channels it reads.
        named_channels: Whether all training files had those names for them.
        units: Each channel's unit, or "" where no training file states one.
        head: The head's name.
        windows: The number of training windows of each class.
        notes: What training left out, and what the model's limits are.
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
    notes: list[str]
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
        """The names of those features."""
        return self.extractor.feature_names(self.channels)

    def for_window(self, window: int) -> "Model":
        """The `short` model if it has windows of that length, and otherwise this one."""
        return self.short if self.short and self.short.settings.window == window else self

    def predict(self, windows: np.ndarray) -> np.ndarray:
        """The nearest class of each of (windows, channels, time), with no test for the unknown."""
        model, channels = self.for_window(windows.shape[-1]), len(self.channels)
        if tuple(windows.shape[1:]) != (channels, model.settings.window) or not len(windows):
            lengths = (one.settings.window for one in (self, self.short) if one)
            shapes = " or ".join(f"(n, {channels}, {length})" for length in lengths)
            raise ValueError(f"windows must have the shape {shapes}, n above 0")
        check_unedited(model.settings)
        features = model.extractor(windows).float().cpu().numpy()
        if np.isnan(features).all(axis=1).any():
            raise ValueError("a window holds NaN or infinity; leave it out")
        return model.classifier.classes[model.classifier.scores(features).argmax(axis=1)]

    def save(self, path: str | Path) -> None:
        """Write the model file. It replaces an older model at `path`, but no other file."""
        modelfile.write(Path(path), *self._contents(""))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file. No code from the file is run.

        Raises:
            ValueError: The file is damaged, is no model, or is from a newer release.
        """
        with modelfile.reading(Path(path)) as (header, arrays):
            if header["format_version"] == 1:
                header, arrays = _from_format_1(header, arrays)
            return cls._restore(header, arrays, "")

    def _contents(self, prefix: str) -> tuple[dict[str, Any], dict[str, Any]]:
        header = {name: vars(self)[name] for name in _HEADER_FIELDS}
        header |= {"classes": self.classes, "settings": self.settings.to_config()}
        parts: dict[str, Any] = {"filler": self.classifier.filler, "head": self.classifier.head}
        parts |= {"novelty": self.novelty, "levels": self.levels}
        header["short"], more = (
            self.short._contents(f"{prefix}short.") if self.short else (None, {})
        )
        return header, {prefix + name: part for name, part in parts.items()} | more

    @classmethod
    def _restore(
        cls, header: dict[str, Any], arrays: Mapping[str, np.ndarray], prefix: str
    ) -> Self:
        def part(kind: Any, name: str) -> Any:
            return modelfile.restore(kind, prefix + name, arrays)

        classes, head = np.array(header["classes"], dtype=str), HEADS[savable_head(header["head"])]
        model = cls(
            settings=Settings.from_config(header["settings"]),
            classifier=Classifier(classes, part(Filler, "filler"), part(head, "head")),
            novelty=part(Novelty, "novelty"),
            levels=part(Levels, "levels"),
            short=header["short"] and cls._restore(header["short"], arrays, f"{prefix}short."),
            **{name: header[name] for name in _HEADER_FIELDS},
        )
        model._check_shapes()
        return model

    def _check_shapes(self) -> None:
        classes, features = len(self.classes), len(self.feature_names)
        scores = self.classifier.scores(np.zeros((1, features)))
        self.novelty.distance(np.zeros(features), 1, classes - 1)
        self.levels.is_outside(np.zeros((1, len(self.channels))), classes - 1)
        shapes = scores.shape, self.novelty.means.shape, self.novelty.swings.shape
        if shapes != ((1, classes), (classes, features), (classes, SCALES)):
            raise ValueError("its arrays do not match its header")


_HEADER_FIELDS = (
    "rate",
    "file_rate",
    "channels",
    "named_channels",
    "units",
    "head",
    "windows",
    "notes",
)


def _from_format_1(
    header: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Add what format 1 lacks, as far as its arrays show it. The head and the radii are kept."""
    means, radii = arrays["novelty.means"], arrays["novelty.radii"]
    usual, noise = arrays["novelty.usual_windows"], arrays["novelty.window_noise"]
    header = header | {"settings": upgraded_settings(header["settings"])}
    extractor = Settings.from_config(header["settings"]).module
    levels = Levels.around(levels_in(means, extractor, header["channels"]))
    scatter = np.full(len(means), noise) if usual > 1 else radii**2
    # Nothing shows how steady a class is, so a stretch must stray by a whole radius.
    added = {
        "filler.undefined": arrays["filler.median"],
        "novelty.usual_windows": np.full(len(means), usual),
        "novelty.window_noise": np.full(len(means), noise),
        "novelty.scatter": scatter,
        "novelty.gains": np.zeros((0, len(arrays["novelty.columns"]))),
        "novelty.swings": np.outer(radii, np.ones(SCALES)),
    }
    added |= {f"levels.{name}": array for name, array in vars(levels).items()}
    return header | {"short": None, "units": [*map(unit_of, header["channels"])]}, {
        **arrays,
        **added,
    }
