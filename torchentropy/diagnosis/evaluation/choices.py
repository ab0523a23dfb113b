"""The recipes, heads and noise levels that a user asks for: checked, and each with its own name."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchentropy import features
from torchentropy.archive.settings import Preset, Settings, settings_for
from torchentropy.common.option_names import option
from torchentropy.common.options import WindowingOptions
from torchentropy.data.pipeline.noise import check_snr
from torchentropy.diagnosis.evaluation.own_features import is_own, own_name
from torchentropy.diagnosis.examples import features_name
from torchentropy.diagnosis.heads.classifier import DEFAULT_HEAD, AnyHead, check_head
from torchentropy.diagnosis.heads.estimators import head_name
from torchentropy.diagnosis.inputs import is_default
from torchentropy.features.companions import TimeStatistics
from torchentropy.features.recipe_files import extractor_of, is_recipe_file

#: One, a list, or a mapping from the names to show.
Several = Any


class Recipe(NamedTuple):
    """How a row's features are made.

    Attributes:
        settings: What makes them. Beside `own`, only their windowing counts.
        is_default: Whether it is the recipe whose window follows the rate.
        own: The user's function, module or transformer, if it is one.
    """

    settings: Settings
    is_default: bool
    own: Any = None


class Noise(NamedTuple):
    """For each level of noise in the training windows, the levels that it is tested at."""

    tests: dict[float | None, list[float | None]]

    @property
    def tested(self) -> list[float | None]:
        """The levels of the test windows, in the order given."""
        return list(chain.from_iterable(self.tests.values()))

    @property
    def levels(self) -> list[float | None]:
        """Every level that features are needed at."""
        return list(dict.fromkeys([*self.tests, *self.tested]))


def recipes_of(
    presets: Several, backend: str | None, windowing: WindowingOptions
) -> dict[str, Recipe]:
    """Return the recipes by name. They must all cut recordings alike."""
    if isinstance(presets, Mapping) and isinstance(presets.get("blocks"), list):
        presets = [presets]  # It is one recipe's config, and no mapping from names.
    recipes = _by_name(presets, "preset", lambda preset: _recipe(preset, backend, windowing))
    if len({recipe.settings.windowing for recipe in recipes.values()}) > 1:
        raise ValueError(
            "the presets' Settings cut recordings differently, so no folds could be shared; give "
            "their extractors, and one window, hop and choice of channels for all"
        )
    return recipes


def check_window(recipes: Mapping[str, Recipe], window: int) -> None:
    """Refuse, by its name, a recipe that needs longer windows."""
    for name, recipe in recipes.items():
        if recipe.own is not None:
            continue
        try:
            recipe.settings.module(np.empty((0, 1, window)))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error


def heads_of(heads: Several) -> dict[str, AnyHead]:
    """Return the checked heads by name."""
    return _by_name(DEFAULT_HEAD if heads is None else heads, "head", _head)


def noise_of(snr: Several, test_snr: Several) -> Noise:
    """Pair the checked noise levels of training and test. By default a test has training's."""
    trained = _levels(snr, "snr")
    if test_snr is None:
        return Noise({level: [level] for level in trained})
    if len(trained) > 1:
        raise ValueError(
            f"with {option('test_snr')}, {option('snr')} is the noise of the training windows, "
            "and takes one level"
        )
    return Noise({trained[0]: _levels(test_snr, "test_snr")})


@contextmanager
def naming_failure(words: str) -> Iterator[None]:
    """Have any error of a user's preset or head say which it was."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{words}: {error}") from error
    except Exception as error:
        error.add_note(words)
        raise


def _levels(given: Several, name: str) -> list[float | None]:
    return list(dict.fromkeys(check_snr(level, name) for level in _listed(given, name)))


def _recipe(preset: Preset, backend: str | None, windowing: WindowingOptions) -> tuple[str, Recipe]:
    if is_own(preset):
        plain = settings_for(features.Extractor([TimeStatistics()]), None, windowing)
        return own_name(preset), Recipe(plain, False, preset)
    if isinstance(preset, Mapping):
        preset = extractor_of(dict(preset))
    if not (isinstance(preset, str | features.Extractor | Settings) or is_recipe_file(preset)):
        raise ValueError(
            "a preset is a name, a .json file, an Extractor, a function, a torch module or a "
            f"scikit-learn transformer, not {preset!r}"
        )
    settings = settings_for(preset, backend, windowing)
    name = features_name(settings)
    # A file goes by its own name if its recipe has none, or that of a preset which it is not.
    if is_recipe_file(preset) and name != settings.extractor["name"]:
        name = features_name(Settings(settings.extractor | {"name": Path(preset).stem}))
    return name, Recipe(settings, is_default(preset))


def _head(head: AnyHead) -> tuple[str, AnyHead]:
    head = check_head(head)
    return head_name(head), head


def _by_name(
    given: Several, what: str, resolve: Callable[[Any], tuple[str, Any]]
) -> dict[str, Any]:
    """Resolve each item under a name of its own. An item that a list repeats counts once."""
    named: dict[str, Any] = {}
    if isinstance(given, Mapping):
        for key, item in _listed(given.items(), what):
            named[_unused(str(key), named)] = resolve(item)[1]
        return named
    seen: set[object] = set()
    for item in _listed(given, what):
        name, value = resolve(item)
        if (identity := _identity(item, name)) not in seen:
            named[_unused(name, named)] = value
            seen.add(identity)
    return named


def _identity(item: Any, name: str) -> object:
    if not isinstance(item, str):
        return id(item)
    return item if is_recipe_file(item) else name


def _unused(name: str, taken: Container[str]) -> str:
    """Return the name, with a number after it if it is taken."""
    numbered = (f"{name} ({number})" for number in count(2))
    return next(spelling for spelling in chain([name], numbered) if spelling not in taken)


def _listed(given: Several, what: str) -> list[Any]:
    # A pipeline, an ensemble and a sequence of modules can be iterated over.
    is_single = isinstance(given, str) or hasattr(given, "fit") or callable(given)
    items = list(given) if isinstance(given, Iterable) and not is_single else [given]
    if not items:
        raise ValueError(f"give at least one {what}")
    return items
