"""Accuracy on held-out data, with everything fitted inside the fold."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from torchentropy import features
from torchentropy.archive import FeatureTable, compute_features
from torchentropy.data.curation import some
from torchentropy.data.discovery import Inputs
from torchentropy.data.splits.folds import Fold, make_split
from torchentropy.diagnosis.examples import Examples, recipe_name
from torchentropy.diagnosis.heads import (
    DEFAULT_HEAD,
    MAX_CLASS_WINDOWS,
    evenly_by_class,
    head_type,
    rank_classes,
)
from torchentropy.diagnosis.inputs import load_tables
from torchentropy.diagnosis.screening import fit_screened, suspects

BASELINE = "log spectrum + shrinkage LDA"


@dataclass(frozen=True, eq=False)
class Scores:
    """How one recipe did on the held-out windows. Accuracies are shares from 0 to 1.

    A class that was never tested counts as missed in the window, recording and balanced accuracies.

    Attributes:
        classes: The labels, in the order of the matrix.
        confusion: Windows by true class (rows) and chosen class (columns), summed over folds.
        recording_accuracy: How often the vote of a recording's held-out windows was right.
        folds: Each fold's window accuracy, by its name.
        untested: The share of all windows that each class has that was never tested.
    """

    classes: list[str]
    confusion: np.ndarray
    recording_accuracy: float
    folds: dict[str, float]
    untested: dict[str, float] = field(default_factory=dict, kw_only=True)

    @property
    def window_accuracy(self) -> float:
        """The share of the held-out windows that got their own class."""
        tested_share = 1 - sum(self.untested.values())
        return float(tested_share * self.confusion.trace() / self.confusion.sum())

    @property
    def recall(self) -> dict[str, float]:
        """The same for each class that was tested."""
        rows = zip(self.classes, self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return {label: float(right / count) for label, right, count in rows if count}

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall, which a large class cannot inflate."""
        return sum(self.recall.values()) / len(self.classes)

    def headline(self) -> dict[str, str]:
        """The main figures as text. The folds' are withheld if they lack a class."""
        worst, best = (
            "-" if self.untested else _percent(f(self.folds.values())) for f in (min, max)
        )
        return {
            "windows": _percent(self.window_accuracy),
            "recordings": _percent(self.recording_accuracy),
            "mean recall": _percent(self.balanced_accuracy),
            "worst fold": worst,
            "best fold": best,
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return asdict(self) | {
            "confusion": self.confusion.tolist(),
            "window_accuracy": self.window_accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "recall": self.recall,
            "fold_std": float(np.std(list(self.folds.values()))),
        }


@dataclass(frozen=True, eq=False)
class Evaluation(Scores):
    """The `Scores` of a recipe, and how they were obtained. `print` shows it all.

    Attributes:
        recipe: The features and the head.
        split: What was held out, in words.
        baseline: The scores of a plain spectrum on the same folds, if the recordings are at hand.
        notes: What was left out, and what this test cannot show.
    """

    recipe: str
    split: str
    baseline: Scores | None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        baseline = self.baseline.to_dict() | {"recipe": BASELINE} if self.baseline else None
        return super().to_dict() | {"baseline": baseline}

    def __str__(self) -> str:
        recipes = {self.recipe: self, BASELINE + " (baseline)": self.baseline}
        summary = pd.DataFrame({name: s.headline() for name, s in recipes.items() if s}).T
        numbers = range(1, len(self.classes) + 1)
        rows = [f"{number} {label}" for number, label in enumerate(self.classes, 1)]
        matrix = pd.DataFrame(self.confusion, rows, numbers)
        matrix["recall"] = [
            f"{self.recall[c]:.1%}" if c in self.recall else "-" for c in self.classes
        ]
        return "\n\n".join(
            [
                f"Accuracy, {self.split}:\n{summary.to_string()}",
                "By fold: " + "; ".join(f"{name}: {a:.1%}" for name, a in self.folds.items()),
                f"Windows by true class (rows) and chosen class (columns):\n{matrix.to_string()}",
                "\n".join(self.notes),
            ]
        ).rstrip()


def evaluate(
    inputs: Inputs | FeatureTable,
    *,
    head: str = DEFAULT_HEAD,
    hold_out: str | None = None,
    train_on_one: bool = False,
    baseline: bool = True,
    progress: bool = False,
    **options: Any,
) -> Evaluation:
    """Measure how a recipe does on data that it was not fitted to.

    Args:
        inputs: Labelled folders, manifests or data sets; or one store or `FeatureTable`.
        head: "discriminant", "extension", "forest" or "tsne-forest".
        hold_out: "recording", a group such as "load", "time", or "random" for the papers'
            optimistic split. The default is a column that names units, such as `group`, `machine`
            or `bearing`, and otherwise whole recordings. Recordings that share samples or a unit
            stay together. A class with one recording gives up blocks of time.
        train_on_one: Train on each value of the group in turn, and test on all the others.
        baseline: Also score a plain spectrum, which reads the recordings again.
        progress: Show a progress bar on stderr.
        **options: `preset`, `window`, `hop`, `channels`, `rate`, `resample` and `device`.
    """
    head_type(head)
    table = load_tables(inputs, progress=progress, **options)[0]
    examples = Examples.from_table(table)
    split = make_split(examples, hold_out, train_on_one)
    if not split.folds:
        raise ValueError(
            f"nothing can be tested when {split.description}: no class has windows on both sides; "
            "add recordings, or choose another --hold-out or a shorter --window"
            + "".join(f". {note.rstrip('.')}" for note in split.notes)
        )
    values = examples.values
    fitted = (fit_screened(examples, head, fold.train) for fold in split.folds)
    results = (
        (fold, classifier.classes, classifier.scores(values[fold.test]))
        for fold, classifier in zip(split.folds, fitted, strict=True)
    )
    scores = _score(examples, results)
    causes = suspects(examples, np.arange(len(values)))
    notes, plain = [*examples.notes, *causes.values(), *split.notes], None
    if causes:
        notes.append("What is left out of the fit is still tested, under the label that it has.")
    if scores.untested:
        notes.append(f"Counted as missed, since never tested: {some(list(scores.untested))}")
    if baseline:
        try:
            plain = _score(examples, _baseline_results(examples, split.folds, progress))
        except ValueError as error:
            notes.append(f"There is no spectrum baseline: {error}")
    return Evaluation(
        **vars(scores),
        recipe=recipe_name(table.settings, head),
        split=split.description,
        baseline=plain,
        notes=notes,
    )


# A fold, the classes it trained on, and its test windows' scores for them.
_Result = tuple[Fold, np.ndarray, np.ndarray]


def _score(examples: Examples, results: Iterator[_Result]) -> Scores:
    labels = examples.labels
    classes = np.unique(labels)
    confusion = np.zeros((len(classes), len(classes)), int)
    folds, votes = {}, []
    for fold, trained, scores in results:
        chosen, true = trained[scores.argmax(axis=1)], labels[fold.test]
        np.add.at(confusion, (classes.searchsorted(true), classes.searchsorted(chosen)), 1)
        folds[fold.name] = float(np.mean(chosen == true))
        for windows in examples.by_recording(fold.test):
            ranking, _ = rank_classes(scores[fold.test.searchsorted(windows)])
            votes.append(trained[ranking[0]] == labels[windows[0]])
    never = classes[confusion.sum(axis=1) == 0].tolist()
    untested = {label: float(np.mean(labels == label)) for label in never}
    tested_share = np.mean([record.label not in untested for record in examples.records])
    by_vote = float(tested_share * np.mean(votes))
    return Scores(classes.tolist(), confusion, by_vote, folds, untested=untested)


def _baseline_results(examples: Examples, folds: list[Fold], progress: bool) -> Iterator[_Result]:
    spectra, labels = _spectra(examples, progress), examples.labels
    for fold in folds:
        classes, sizes = np.unique(labels[fold.train], return_counts=True)
        if sizes.min() < 2:
            raise ValueError(f"it needs two training windows of {classes[sizes.argmin()]}")
        train = fold.train[evenly_by_class(labels[fold.train], MAX_CLASS_WINDOWS)]
        priors = np.full(len(classes), 1 / len(classes))
        lda = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=priors)
        scores = lda.fit(spectra[train], labels[train]).decision_function(spectra[fold.test])
        yield fold, classes, scores if len(classes) > 2 else np.stack([-scores, scores], axis=1)


def _spectra(examples: Examples, progress: bool) -> np.ndarray:
    """The log spectrum of each of the examples' windows, from their files."""
    sources = [record.to_source() for record in examples.records]
    settings = replace(examples.table.settings, extractor=features.preset("spectrum").to_config())
    table = compute_features(sources, settings, progress=progress)
    for record in examples.records:
        again = table.recordings.get(record.name)
        if again is None or again.digests != record.digests:
            raise ValueError(f"{record.name} has moved or changed since its features were made")
    firsts = np.cumsum([0, *(record.windows for record in examples.records)])
    rows = firsts[examples.owners] + examples.starts // settings.step
    return table.values[rows].astype(np.float64)


def _percent(share: float) -> str:
    """Only a perfect score rounds to 100%."""
    return f"{share if share == 1 else min(share, 0.999):.1%}"
