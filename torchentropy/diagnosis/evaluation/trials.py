"""Score each recipe with each head at each noise level, all on the same windows and folds."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from torchentropy.archive import FeatureTable
from torchentropy.archive.computing import Resources
from torchentropy.archive.variants import Variant
from torchentropy.common.options import WindowingOptions
from torchentropy.common.wording import listing
from torchentropy.data.discovery import Input, Inputs
from torchentropy.data.splits.folds import Draws, Fold, Split, make_split
from torchentropy.diagnosis.evaluation.baseline import score_baseline
from torchentropy.diagnosis.evaluation.choices import (
    Recipe,
    Several,
    check_window,
    heads_of,
    levels_of,
    recipes_of,
)
from torchentropy.diagnosis.evaluation.scores import Evaluation, FoldResult, Scores, score_folds
from torchentropy.diagnosis.examples import Examples, noise_words, recipe_name
from torchentropy.diagnosis.heads.classifier import AnyHead, Classifier
from torchentropy.diagnosis.inputs import (
    DEFAULT_PRESET,
    load_by_window,
    load_table,
    table_or_inputs,
    window_from_rate,
)
from torchentropy.diagnosis.screening import screen_folds

NOISE_NOTE = (
    "White Gaussian noise was added to training and test windows alike, at the stated ratio to "
    "each window's own power."
)
# A recipe's name, and a noise level.
_Key = tuple[str, float | None]


@dataclass(frozen=True, eq=False)
class Trial(Evaluation):
    """The `Evaluation` of one row of a comparison. Times leave out reading and compiling.

    Attributes:
        preset: The name of the features.
        head: The name of the head.
        features: How many features a window has.
        feature_seconds: Computing the features of all windows. None if they came from a store.
        fit_seconds: Fitting the head, summed over the folds.
        predict_seconds: Classifying the held-out windows, summed over the folds.
    """

    preset: str
    head: str
    features: int
    feature_seconds: float | None
    fit_seconds: float
    predict_seconds: float

    @property
    def seconds(self) -> float:
        """The sum of those three."""
        return (self.feature_seconds or 0) + self.fit_seconds + self.predict_seconds

    @property
    def fold_mean(self) -> float:
        """The mean of the folds' window accuracies, in which a small fold weighs as a large one."""
        return (1 - sum(self.untested.values())) * float(np.mean(list(self.folds.values())))

    def figures(self) -> dict[str, Any]:
        """Its row of a table."""
        return {name: getattr(self, name) for name in _COLUMNS}

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON: its row, and all that an `Evaluation` has."""
        return self.figures() | super().to_dict()


_COLUMNS = (
    *("preset", "head", "snr", "window_accuracy", "fold_mean", "fold_std"),
    *("recording_accuracy", "balanced_accuracy", "features", "seconds"),
    *("feature_seconds", "fit_seconds", "predict_seconds", "split"),
)


@dataclass(frozen=True, eq=False)
class Trials:
    """Rows that were scored on the same folds.

    Attributes:
        rows: By preset, then by head, then by noise level, each in the order given.
        table: The first preset's features without noise, or the store's.
        windows: How many of its windows were fit to use.
    """

    rows: list[Trial]
    table: FeatureTable
    windows: int

    @property
    def notes(self) -> list[str]:
        """The notes of all rows, once each. One that holds for only some of them says which."""
        holders: dict[str, list[Trial]] = {}
        for row in self.rows:
            for note in row.notes:
                holders.setdefault(note, []).append(row)
        return [
            note
            if len(rows) == len(self.rows) or note == NOISE_NOTE
            else f"For {listing([*dict.fromkeys(map(_features_of, rows))])}: {note}"
            for note, rows in holders.items()
        ]


def _features_of(row: Trial) -> str:
    return row.preset + noise_words(row.snr)


def run_trials(
    inputs: Inputs | FeatureTable,
    presets: Several,
    heads: Several,
    snr: Several,
    *,
    hold_out: str | None = None,
    train_on_one: bool = False,
    repeats: int | None = None,
    train_share: float | None = None,
    seed: int = 0,
    baseline: bool = False,
    **options: Any,
) -> Trials:
    """The rows of `compare`, whose arguments these are. All are checked before any work."""
    named_heads, levels = heads_of(heads), levels_of(snr)
    draws = Draws(repeats, train_share, seed)
    draws.require_random(hold_out)
    progress = options.get("progress", False)
    resources = Resources(options.get("device"), options.get("readers"), progress=progress)
    given = table_or_inputs(inputs, to_learn=True)
    if presets is None:
        presets = given.settings if isinstance(given, FeatureTable) else DEFAULT_PRESET
    windowing = {name: options.get(name) for name in WindowingOptions.names()}
    recipes = recipes_of(presets, options.get("backend"), **windowing)

    if isinstance(given, FeatureTable):
        examples = Examples.from_table(load_table(given, **options))
        sets = _from_store(examples, recipes, levels, seed, resources)
    else:
        examples, sets = _from_recordings(given, recipes, levels, seed, options)
    split = _testable_split(examples, hold_out, train_on_one, draws)
    baselines: dict[float | None, Scores] = {}
    remarks = []
    if baseline:
        try:
            baselines = score_baseline(examples, split.folds, levels, seed, resources)
        except ValueError as error:
            remarks.append(f"There is no spectrum baseline: {error}")

    rows = {}
    # None shows the bar on a terminal only.
    for key, own in tqdm(sets.items(), unit="set", leave=False, disable=not progress or None):
        for row in _rows(own, key, named_heads, split, seed):
            row = replace(row, baseline=baselines.get(row.snr), notes=[*row.notes, *remarks])
            rows[row.preset, row.head, row.snr] = row
    ordered = [rows[key] for key in product(recipes, named_heads, levels)]
    return Trials(ordered, examples.table, len(examples.rows))


def _from_recordings(
    inputs: list[Input],
    recipes: dict[str, Recipe],
    levels: list[float | None],
    seed: int,
    options: dict[str, Any],
) -> tuple[Examples, dict[_Key, Examples]]:
    """The clean windows that decide what is used, and each set of features, from one reading."""
    name, first = next(iter(recipes.items()))
    check_window(recipes, first.settings.window)
    wanted = list(product(recipes, levels))
    keys = list(dict.fromkeys([(name, None), *wanted]))
    variants = [Variant(recipes[name].settings.module, snr) for name, snr in keys]
    defaults = [name for name, recipe in recipes.items() if recipe.is_default]
    # `Settings` have their hop filled in, which must follow a window from the rate.
    preset = DEFAULT_PRESET if first.is_default else first.settings
    own = options | {"preset": preset, "seed": seed}
    tables = load_by_window(inputs, len(defaults) == len(recipes), variants, **own)[0]
    examples = Examples.from_table(tables[0])
    is_open = not (options.get("window") or options.get("hop"))
    if is_open and 0 < len(defaults) < len(recipes) and (longer := window_from_rate(tables[0])):
        examples.notes.append(
            f"All rows have windows of {examples.window} samples. Alone, {defaults[0]} would take "
            f"up to {longer} at this rate; --window {longer} gives those to all."
        )
    by_key = dict(zip(keys, tables, strict=True))
    return examples, {key: replace(examples, table=by_key[key]) for key in wanted}


def _from_store(
    examples: Examples,
    recipes: dict[str, Recipe],
    levels: list[float | None],
    seed: int,
    resources: Resources,
) -> dict[_Key, Examples]:
    """The stored features where they are wanted, and the rest from the store's recordings."""
    stored = examples.table.settings
    sets: dict[_Key, Examples] = {}
    check_window(recipes, stored.window)
    for name, recipe in recipes.items():
        if None in levels and "extractor" not in stored.differences(recipe.settings):
            sets[name, None] = examples
    if keys := [key for key in product(recipes, levels) if key not in sets]:
        variants = [Variant(recipes[name].settings.module, snr) for name, snr in keys]
        try:
            sets.update(zip(keys, examples.read_again(variants, seed, resources), strict=True))
        except ValueError as error:
            raise ValueError(
                f"noise and other presets need the store's recordings, but {error}"
            ) from error
    return sets


def _testable_split(
    examples: Examples, hold_out: str | None, train_on_one: bool, draws: Draws
) -> Split:
    split = make_split(examples, hold_out, train_on_one, draws)
    if not split.folds:
        raise ValueError(
            f"nothing can be tested when {split.description}: no class has windows on both sides; "
            "add recordings, or choose another --hold-out or a shorter --window"
            + "".join(f". {note.rstrip('.')}" for note in split.notes)
        )
    return split


def _rows(
    examples: Examples, key: _Key, heads: dict[str, AnyHead], split: Split, seed: int
) -> Iterator[Trial]:
    """A row for each head. They share the screening of each fold's training recordings."""
    preset, snr = key
    folds, left_out = screen_folds(examples, split.folds)
    notes = [*examples.notes, *left_out, *examples.undefined_notes(), *split.notes]
    if snr is not None:
        notes.append(NOISE_NOTE)
    for name, head in heads.items():
        recipe, seconds = recipe_name(preset, name, snr), np.zeros(2)
        scores = score_folds(examples, _results(examples, head, recipe, folds, seed, seconds))
        missed = f"Counted as missed, since never tested: {listing(list(scores.untested))}"
        yield Trial(
            **vars(scores),
            recipe=recipe,
            split=split.description,
            baseline=None,
            notes=notes + [missed] * bool(scores.untested),
            snr=snr,
            preset=preset,
            head=name,
            features=len(examples.table.feature_names),
            feature_seconds=examples.table.seconds,
            fit_seconds=float(seconds[0]),
            predict_seconds=float(seconds[1]),
        )


def _results(
    examples: Examples,
    head: AnyHead,
    recipe: str,
    folds: list[Fold],
    seed: int,
    seconds: np.ndarray,
) -> Iterator[FoldResult]:
    """Each fold's scores. The times to fit and to predict are added to `seconds`."""
    values, labels = examples.features, examples.labels
    families = examples.families[examples.owners]
    for fold in folds:
        began, train = time.perf_counter(), fold.train
        try:
            classifier = Classifier.fit(head, values[train], labels[train], seed, families[train])
            fitted = time.perf_counter()
            scores = classifier.scores(values[fold.test])
        except ValueError as error:
            raise ValueError(f"{recipe} failed in {fold.name}: {error}") from error
        except Exception as error:
            error.add_note(f"{recipe} failed in {fold.name}")
            raise
        seconds += fitted - began, time.perf_counter() - fitted
        yield fold, classifier.classes, scores
