"""Score each recipe with each head at each noise level, all on the same windows and folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from torchentropy.archive import FeatureTable
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.options import SplitOptions
from torchentropy.common.wording import listing, sentence
from torchentropy.data.discovery import Inputs
from torchentropy.data.splits.folds import Split, make_split
from torchentropy.diagnosis.evaluation.arrays import Arrays, LabelledWindows, is_arrays
from torchentropy.diagnosis.evaluation.baseline import score_baseline
from torchentropy.diagnosis.evaluation.choices import Noise, Several, heads_of, recipes_of
from torchentropy.diagnosis.evaluation.feature_sets import FeatureSet, compute_sets
from torchentropy.diagnosis.evaluation.fitting import Sample, run_folds
from torchentropy.diagnosis.evaluation.gaps import Gap
from torchentropy.diagnosis.evaluation.scores import Evaluation, Scores, gap_between
from torchentropy.diagnosis.evaluation.settings import Setting, head_settings, preset_settings
from torchentropy.diagnosis.examples import Examples, noise_words, recipe_name
from torchentropy.diagnosis.heads.classifier import MAX_CLASS_WINDOWS, AnyHead
from torchentropy.diagnosis.inputs import DEFAULT_PRESET, Loading, table_or_inputs
from torchentropy.diagnosis.screening import screen_folds


class TrialNote(StrEnum):
    """The kinds of note on how a row was scored."""

    NOISE_ADDED = auto()
    NO_BASELINE = auto()
    COUNTED_AS_MISSED = auto()
    MOSTLY_MISSED = auto()
    FITTED_TO_SAMPLE = auto()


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
        has_kernel: Whether compiled kernels computed the features. None if they came from a store.
        settings: Those of the preset and the head, by names such as "measure.classes".
        sample: The features and labels of about a thousand windows, as the tests saw them.
        is_best: Whether no row has a higher window accuracy at this noise level.
        gap: How far it lies behind the best row, and whether that is chance. None for that row.
    """

    preset: str
    head: str
    features: int
    feature_seconds: float | None
    fit_seconds: float
    predict_seconds: float
    has_kernel: bool | None
    sample: Sample = field(repr=False)
    settings: dict[str, Setting] = field(default_factory=dict)
    is_best: bool = True
    gap: Gap | None = None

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
        own = {name: getattr(self, name) for name in _COLUMNS}
        gap = {column: getattr(self.gap, name, None) for column, name in _GAP_COLUMNS.items()}
        return own | gap | {"missed": "; ".join(self.missed)}

    def to_dict(self) -> dict[str, Any]:
        """Return plain values for JSON: its row, and all that an `Evaluation` has."""
        return super().to_dict() | self.figures() | {"missed": self.missed}


_COLUMNS = (
    *("preset", "head", "snr", "window_accuracy", "fold_mean", "fold_std"),
    *("recording_accuracy", "balanced_accuracy", "features", "seconds"),
    *("feature_seconds", "fit_seconds", "predict_seconds", "split"),
    *("test_snr", "macro_precision", "macro_f1", "has_kernel", "is_best"),
)
_GAP_COLUMNS = {
    "gap": "difference",
    "gap_low": "low",
    "gap_high": "high",
    "p_value": "p_value",
    "significant": "significant",
}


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
                notes.append(note.reworded(f"For {self._names(rows)}: {note}"))
        return notes

    def _names(self, rows: list[Trial]) -> str:
        """Name some rows, without their heads where all of a preset's are among them."""
        heads, names = {row.head for row in self.rows}, []
        for row in rows:
            alike = [
                own for own in rows if (own.preset, own.test_snr) == (row.preset, row.test_snr)
            ]
            is_whole = len(alike) == len(heads)
            names.append(
                row.preset + noise_words(row.snr, row.test_snr) if is_whole else row.recipe
            )
        return listing(dict.fromkeys(names), len(names))


def run_trials(
    inputs: Inputs | FeatureTable | Arrays,
    presets: Several,
    heads: Several,
    noise: Noise,
    options: SplitOptions,
    loading: Loading,
    baseline: bool,
    screen: bool,
) -> Trials:
    """Score the rows of `compare`. Its arguments are all checked before any work."""
    named_heads, seed = heads_of(heads), options.seed
    given: Any = inputs
    if is_arrays(given):
        given = LabelledWindows.of(given, loading)
    else:
        given = table_or_inputs(given, to_learn=True)
    if presets is None:
        presets = given.settings if isinstance(given, FeatureTable) else DEFAULT_PRESET
    recipes = recipes_of(presets, loading.resources.backend, loading.windowing)
    features = compute_sets(given, recipes, noise.levels, seed, loading)
    examples, sets = features.examples, features.sets
    split = _testable_split(examples, options)
    if isinstance(given, LabelledWindows) and given.groups is None:
        split, screen = _without_groups(split), False

    baselines: dict[float | None, Scores] = {}
    remarks = _sampling_notes(examples, split)
    if baseline:
        try:
            baselines = score_baseline(features, split, noise)
        except ValueError as error:
            text = f"There is no spectrum baseline: {error}"
            remarks.append(Note(TrialNote.NO_BASELINE, text, cause=str(error)))
    trainings, notes = list(product(recipes, noise.tests)), examples.notes
    if screen:
        views = [sets[key].examples for key in trainings if not sets[key].is_own]
        folds, left_out = screen_folds(examples, views, split.folds)
        split, notes = replace(split, folds=folds), notes + left_out

    rows = {}
    is_hidden = None if loading.resources.progress else True  # None shows it on a terminal only.
    for name, snr in tqdm(trainings, unit="set", leave=False, disable=is_hidden):
        tested = {level: sets[name, level] for level in noise.tests[snr]}
        for row in _rows(examples, name, snr, sets[name, snr], tested, named_heads, split, seed):
            plain = baselines.get(row.test_snr)
            rows[name, row.head, row.test_snr] = replace(
                row,
                baseline=plain,
                baseline_gap=gap_between(row, plain, 2, split.unit) if plain else None,
                notes=[*notes, *row.notes, *remarks],
                settings=preset_settings(recipes[name]) | head_settings(named_heads[row.head]),
            )
    ordered = [rows[key] for key in product(recipes, named_heads, noise.tested)]
    ranked = [_against_best(row, ordered, split.unit) for row in ordered]
    return Trials(ranked, examples.table, len(examples.rows), split.folds[0].kind)


def _against_best(row: Trial, rows: list[Trial], unit: str) -> Trial:
    """Give a row its gap to the first of the best rows at its noise level."""
    rivals = [rival for rival in rows if rival.test_snr == row.test_snr]
    best = max(rivals, key=lambda rival: rival.window_accuracy)
    if row is best:
        return row
    gap = gap_between(row, best, len(rivals), unit)
    return replace(row, is_best=gap.difference == 0, gap=gap)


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


def _without_groups(split: Split) -> Split:
    """Count no window as independent or as a new recording, since nothing says which are."""
    if split.folds[0].kind != "repeat":
        split = replace(split, description="held out by window, without groups (optimistic)")
    return replace(split, unit="", units=["all"] * len(split.units))


def _rows(
    examples: Examples,
    preset: str,
    snr: float | None,
    trained: FeatureSet,
    tested: dict[float | None, FeatureSet],
    heads: dict[str, AnyHead],
    split: Split,
    seed: int,
) -> Iterator[Trial]:
    """Yield a row for each head at each level of test noise."""
    outcomes, samples = run_folds(examples, preset, trained, tested, heads, split.folds, seed)
    undefined = {level: own.examples.undefined_notes() for level, own in tested.items()}
    for (head, level), outcome in outcomes.items():
        scores, seconds = outcome.tally.scores(split), tested[level].examples.table.seconds
        notes = [*undefined[level], *split.notes, *_noise_notes(snr, level), *_class_notes(scores)]
        yield Trial(
            **vars(scores),
            recipe=recipe_name(preset, head) + noise_words(snr, level),
            split=split.description,
            baseline=None,
            notes=notes,
            snr=snr,
            test_snr=level,
            preset=preset,
            head=head,
            features=samples[level].features.shape[1],
            feature_seconds=None if seconds is None else seconds + outcome.transform_seconds,
            fit_seconds=outcome.fit_seconds,
            predict_seconds=outcome.predict_seconds,
            has_kernel=tested[level].has_kernel,
            sample=samples[level],
        )


def _noise_notes(snr: float | None, test_snr: float | None) -> list[Note]:
    if snr is None and test_snr is None:
        return []
    if snr is None:
        where = "the test windows only"
    else:
        where = "training and test windows alike" if snr == test_snr else "the windows"
    text = (
        f"White Gaussian noise was added to {where}, at the stated ratio to each window's own "
        "power."
    )
    return [Note(TrialNote.NOISE_ADDED, text)]


def _class_notes(scores: Scores) -> Iterator[Note]:
    if classes := list(scores.untested):
        text = f"Counted as missed, since never tested: {listing(classes)}"
        yield Note(TrialNote.COUNTED_AS_MISSED, text, classes=classes)
    if classes := scores.missed:
        text = f"Mostly missed, with under half the windows right: {listing(classes, len(classes))}"
        yield Note(TrialNote.MOSTLY_MISSED, text, classes=classes)


def _sampling_notes(examples: Examples, split: Split) -> list[Note]:
    targets = np.unique([str(record.label) for record in examples.records], return_inverse=True)[1]
    largest = max(np.bincount(targets[examples.owners[fold.train]]).max() for fold in split.folds)
    if largest <= MAX_CLASS_WINDOWS:
        return []
    text = f"Each fold is fitted to at most {MAX_CLASS_WINDOWS:,} evenly spaced windows a class."
    return [Note(TrialNote.FITTED_TO_SAMPLE, text, windows=MAX_CLASS_WINDOWS)]
