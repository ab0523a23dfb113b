"""Score each recipe with each head at each noise level, all on the same windows and folds."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from torchentropy.archive import FeatureTable
from torchentropy.archive.computing import Resources
from torchentropy.archive.variants import Variant
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.options import SplitOptions
from torchentropy.common.wording import listing, sentence
from torchentropy.data.discovery import Input, Inputs
from torchentropy.data.splits.folds import Fold, Split, make_split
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
    Loading,
    load_tables,
    table_or_inputs,
    window_from_rate,
)
from torchentropy.diagnosis.screening import screen_folds

# A recipe's name, and a noise level.
_Key = tuple[str, float | None]


class TrialNote(StrEnum):
    """The kinds of note on how a row was scored."""

    NOISE_ADDED = auto()
    NO_BASELINE = auto()
    SHARED_WINDOW = auto()
    COUNTED_AS_MISSED = auto()


_NOISE_NOTE = Note(
    TrialNote.NOISE_ADDED,
    "White Gaussian noise was added to training and test windows alike, at the stated ratio to "
    "each window's own power.",
)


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
        """The time for the features, the fitting and the predictions together."""
        return (self.feature_seconds or 0) + self.fit_seconds + self.predict_seconds

    @property
    def fold_mean(self) -> float:
        """The mean of the folds' window accuracies, in which a small fold weighs as a large one."""
        return (1 - sum(self.untested.values())) * float(np.mean(list(self.folds.values())))

    def figures(self) -> dict[str, Any]:
        """Return the values of this trial's row of a table, by column."""
        return {name: getattr(self, name) for name in _COLUMNS}

    def to_dict(self) -> dict[str, Any]:
        """Return plain values for JSON: its row, and all that an `Evaluation` has."""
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
        fold_kind: "fold", or "repeat" for random draws.
    """

    rows: list[Trial]
    table: FeatureTable
    windows: int
    fold_kind: str = "fold"

    @property
    def notes(self) -> list[Note]:
        """The notes of all rows, once each. One that holds for only some of them says which."""
        holders: dict[Note, list[Trial]] = {}
        for row in self.rows:
            for note in row.notes:
                holders.setdefault(note, []).append(row)
        notes = []
        for note, rows in holders.items():
            if len(rows) == len(self.rows) or note.kind == TrialNote.NOISE_ADDED:
                notes.append(note)
            else:
                names = dict.fromkeys(row.preset + noise_words(row.snr) for row in rows)
                notes.append(note.reworded(f"For {listing(names)}: {note}"))
        return notes


def run_trials(
    inputs: Inputs | FeatureTable,
    presets: Several,
    heads: Several,
    snr: Several,
    options: SplitOptions,
    loading: Loading,
    baseline: bool,
) -> Trials:
    """Score the rows of `compare`. Its arguments are all checked before any work."""
    named_heads, levels = heads_of(heads), levels_of(snr)
    seed, resources = options.seed, loading.resources
    given = table_or_inputs(inputs, to_learn=True)
    if presets is None:
        presets = given.settings if isinstance(given, FeatureTable) else DEFAULT_PRESET
    recipes = recipes_of(presets, resources.backend, loading.windowing)

    if isinstance(given, FeatureTable):
        examples = Examples.from_table(load_tables(given, loading=loading).first)
        sets = _from_store(examples, recipes, levels, seed, resources)
    else:
        examples, sets = _from_recordings(given, recipes, levels, seed, loading)
    split = _testable_split(examples, options)

    baselines: dict[float | None, Scores] = {}
    remarks = []
    if baseline:
        try:
            baselines = score_baseline(examples, split.folds, levels, seed, resources)
        except ValueError as error:
            text = f"There is no spectrum baseline: {error}"
            remarks.append(Note(TrialNote.NO_BASELINE, text, cause=str(error)))

    rows = {}
    is_hidden = None if resources.progress else True  # None shows the bar on a terminal only.
    for key, features in tqdm(sets.items(), unit="set", leave=False, disable=is_hidden):
        for row in _rows(features, key, named_heads, split, seed):
            row = replace(row, baseline=baselines.get(row.snr), notes=[*row.notes, *remarks])
            rows[row.preset, row.head, row.snr] = row
    ordered = [rows[key] for key in product(recipes, named_heads, levels)]
    return Trials(ordered, examples.table, len(examples.rows), split.folds[0].kind)


def _from_recordings(
    inputs: list[Input],
    recipes: dict[str, Recipe],
    levels: list[float | None],
    seed: int,
    loading: Loading,
) -> tuple[Examples, dict[_Key, Examples]]:
    """Read once for the clean windows that decide what is used, and for each set of features."""
    first_name, first = next(iter(recipes.items()))
    check_window(recipes, first.settings.window)
    wanted = list(product(recipes, levels))
    keys = list(dict.fromkeys([(first_name, None), *wanted]))
    variants = [Variant(recipes[name].settings.module, snr) for name, snr in keys]
    defaults = [name for name, recipe in recipes.items() if recipe.is_default]
    # All rows share one window, so it follows the rate only if every recipe's would.
    follows_rate = len(defaults) == len(recipes)
    preset = DEFAULT_PRESET if follows_rate else first.settings
    tables = load_tables(inputs, preset, loading, variants, seed)
    examples = Examples.from_table(tables.first)
    if defaults and not follows_rate and loading.leaves_window_open:
        examples.notes.extend(_shared_window_notes(tables.first, defaults[0]))
    by_key = dict(zip(keys, tables.variants, strict=True))
    return examples, {key: replace(examples, table=by_key[key]) for key in wanted}


def _shared_window_notes(table: FeatureTable, default: str) -> list[Note]:
    """Say so if the default recipe would have had longer windows without the others."""
    window, longer = table.settings.window, window_from_rate(table)
    if longer is None:
        return []
    text = (
        f"All rows have windows of {window} samples. Alone, {default} would take up to {longer} "
        f"at this rate; {option('window', longer)} gives those to all."
    )
    return [Note(TrialNote.SHARED_WINDOW, text, window=window, longer=longer)]


def _from_store(
    examples: Examples,
    recipes: dict[str, Recipe],
    levels: list[float | None],
    seed: int,
    resources: Resources,
) -> dict[_Key, Examples]:
    """Take the stored features where they are wanted, and the rest from the store's recordings."""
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


def _testable_split(examples: Examples, options: SplitOptions) -> Split:
    split = make_split(examples, options)
    if not split.folds:
        refusal = (
            f"nothing can be tested when {split.description}: no class has windows on both sides; "
            f"add recordings, or choose another {option('hold_out')} or a shorter "
            f"{option('window')}"
        )
        raise ValueError(" ".join(map(sentence, [refusal, *split.notes])))
    return split


def _rows(
    examples: Examples, key: _Key, heads: dict[str, AnyHead], split: Split, seed: int
) -> Iterator[Trial]:
    """Yield a row for each head. They share the screening of each fold's training recordings."""
    preset, snr = key
    folds, left_out = screen_folds(examples, split.folds)
    notes = [*examples.notes, *left_out, *examples.undefined_notes(), *split.notes]
    if snr is not None:
        notes.append(_NOISE_NOTE)
    for name, head in heads.items():
        recipe, seconds = recipe_name(preset, name, snr), np.zeros(2)
        scores = score_folds(examples, _results(examples, head, recipe, folds, seed, seconds))
        yield Trial(
            **vars(scores),
            recipe=recipe,
            split=split.description,
            baseline=None,
            notes=[*notes, *_untested_notes(scores)],
            snr=snr,
            preset=preset,
            head=name,
            features=len(examples.table.feature_names),
            feature_seconds=examples.table.seconds,
            fit_seconds=float(seconds[0]),
            predict_seconds=float(seconds[1]),
        )


def _untested_notes(scores: Scores) -> list[Note]:
    if not scores.untested:
        return []
    classes = list(scores.untested)
    text = f"Counted as missed, since never tested: {listing(classes)}"
    return [Note(TrialNote.COUNTED_AS_MISSED, text, classes=classes)]


def _results(
    examples: Examples,
    head: AnyHead,
    recipe: str,
    folds: list[Fold],
    seed: int,
    seconds: np.ndarray,
) -> Iterator[FoldResult]:
    """Yield each fold's scores. The times to fit and to predict are added to `seconds`."""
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
