"""How a recipe did on held-out windows."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from torchentropy.common.notes import Note
from torchentropy.data.splits.folds import Fold, Split
from torchentropy.diagnosis.evaluation.gaps import Gap, measure_gap
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import rank_classes

BASELINE = "log spectrum + shrinkage LDA"
#: A class with a lower recall is mostly missed.
MOSTLY_MISSED = 0.5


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
        predictions: A row for each tested window in each fold: its `recording` and `start`, its
            `window` (its position in the arrays or the table), its `unit`, the `fold`, and the
            `true` and `chosen` class.
    """

    classes: list[str]
    confusion: np.ndarray
    recording_accuracy: float
    folds: dict[str, float]
    untested: dict[str, float] = field(default_factory=dict, kw_only=True)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True, repr=False)

    @property
    def window_accuracy(self) -> float:
        """The share of the held-out windows that got their own class."""
        tested_share = 1 - sum(self.untested.values())
        return float(tested_share * self.confusion.trace() / self.confusion.sum())

    @property
    def recall(self) -> dict[str, float]:
        """The share of each tested class's held-out windows that got that class."""
        rows = zip(self.classes, self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return {label: float(right / count) for label, right, count in rows if count}

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall, which a large class cannot inflate."""
        return sum(self.recall.values()) / len(self.classes)

    @property
    def precision(self) -> dict[str, float]:
        """Of the windows that got each class, the share that had it; 0 if none got it."""
        shares = self.confusion.diagonal() / np.maximum(1, self.confusion.sum(axis=0))
        return dict(zip(self.classes, shares.tolist(), strict=True))

    @property
    def f1(self) -> dict[str, float]:
        """Each class's harmonic mean of precision and recall."""
        counts = self.confusion.sum(axis=0) + self.confusion.sum(axis=1)
        shares = 2 * self.confusion.diagonal() / np.maximum(1, counts)
        return dict(zip(self.classes, shares.tolist(), strict=True))

    @property
    def macro_precision(self) -> float:
        """The mean of the classes' precisions."""
        return sum(self.precision.values()) / len(self.classes)

    @property
    def macro_f1(self) -> float:
        """The mean of the classes' F1."""
        return sum(self.f1.values()) / len(self.classes)

    @property
    def missed(self) -> list[str]:
        """The tested classes that fewer than half of their windows got."""
        return [label for label, share in self.recall.items() if share < MOSTLY_MISSED]

    @property
    def fold_std(self) -> float:
        """The standard deviation of the folds' window accuracies, dividing by their number."""
        return float(np.std(list(self.folds.values())))

    def headline(self) -> dict[str, str]:
        """Give the main figures as text. The folds' are withheld if a class was never tested."""
        if self.untested:
            worst = best = "-"
        else:
            worst, best = percent(min(self.folds.values())), percent(max(self.folds.values()))
        return {
            "windows": percent(self.window_accuracy),
            "recordings": percent(self.recording_accuracy),
            "mean recall": percent(self.balanced_accuracy),
            "worst fold": worst,
            "best fold": best,
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the fields and the accuracies as plain values for JSON."""
        plain = {
            own.name: deepcopy(getattr(self, own.name))
            for own in fields(self)
            if own.repr and own.name != "baseline"
        }
        return plain | {
            "confusion": self.confusion.tolist(),
            "window_accuracy": self.window_accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "recall": self.recall,
            "precision": self.precision,
            "f1": self.f1,
            "macro_precision": self.macro_precision,
            "macro_f1": self.macro_f1,
            "fold_std": self.fold_std,
        }


@dataclass(frozen=True, eq=False)
class Evaluation(Scores):
    """The `Scores` of a recipe, and how they were obtained. `print` shows it all.

    Attributes:
        recipe: The features and the head.
        split: What was held out, in words.
        baseline: The scores of a plain spectrum on the same folds, if the recordings are at hand.
        notes: What was left out, and what this test cannot show. Each has a `kind` and `facts`.
        snr: The noise in the training windows, as a signal-to-noise ratio in dB, or None.
        test_snr: The noise in the test windows, which is the same unless another was asked for.
        baseline_gap: How far the accuracy lies above the baseline's, and whether that is chance.
    """

    recipe: str
    split: str
    baseline: Scores | None
    notes: list[Note]
    snr: float | None = field(default=None, kw_only=True)
    test_snr: float | None = field(default=None, kw_only=True)
    baseline_gap: Gap | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result for JSON.

        Returns:
            Its fields and accuracies as plain values, with the baseline's under "baseline".
        """
        baseline = self.baseline.to_dict() | {"recipe": BASELINE} if self.baseline else None
        return super().to_dict() | {
            "baseline": baseline,
            "baseline_gap": gap_dict(self.baseline_gap),
        }

    def baseline_words(self) -> str:
        """Say how the recipe does against the baseline.

        Returns:
            Two sentences, or "" if there is no baseline.
        """
        if not (self.baseline and self.baseline_gap):
            return ""
        gap, accuracy = self.baseline_gap, percent(self.baseline.window_accuracy)
        if gap.significant:
            how = "worse" if gap.difference > 0 else "better"
            opening = f"A plain spectrum does {how} in the same test, with {accuracy}."
        else:
            opening = f"A plain spectrum gets {accuracy} in the same test."
        return f"{opening} The recipe's gap to it is {gap}."

    def __str__(self) -> str:
        by_fold = "; ".join(f"{name}: {accuracy:.1%}" for name, accuracy in self.folds.items())
        sections = [
            f"Accuracy, {self.split}:\n{self._headline_text()}",
            self.baseline_words(),
            f"By fold: {by_fold}",
            f"Windows by true class (rows) and chosen class (columns):\n{self._confusion_text()}",
            "\n".join(self.notes),
        ]
        return "\n\n".join(filter(None, sections))

    def _headline_text(self) -> str:
        headlines = {self.recipe: self.headline()}
        if self.baseline:
            headlines[f"{BASELINE} (baseline)"] = self.baseline.headline()
        return pd.DataFrame(headlines).T.to_string()

    def _confusion_text(self) -> str:
        numbers = range(1, len(self.classes) + 1)
        rows = [f"{number} {label}" for number, label in enumerate(self.classes, 1)]
        matrix = pd.DataFrame(self.confusion, rows, numbers)
        recalls = {label: f"{share:.1%}" for label, share in self.recall.items()}
        matrix["recall"] = [recalls.get(label, "-") for label in self.classes]
        matrix["precision"] = [f"{share:.1%}" for share in self.precision.values()]
        matrix["F1"] = [f"{share:.1%}" for share in self.f1.values()]
        return matrix.to_string()


class Tally:
    """Gathers what one recipe chose in each fold."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._classes, self._targets = np.unique(
            [str(record.label) for record in examples.records], return_inverse=True
        )
        self._folds: list[Fold] = []
        self._chosen: list[np.ndarray] = []
        self._votes: list[bool] = []

    def add(self, fold: Fold, trained: np.ndarray, scores: np.ndarray) -> None:
        """Count a fold's test windows, given their scores for the classes that it trained on."""
        examples, numbers = self._examples, self._classes.searchsorted(trained)
        self._folds.append(fold)
        self._chosen.append(numbers[scores.argmax(axis=1)])
        for windows in examples.by_recording(fold.test):
            ranking, _ = rank_classes(scores[fold.test.searchsorted(windows)])
            self._votes.append(numbers[ranking[0]] == self._targets[examples.owners[windows[0]]])

    def scores(self, split: Split) -> Scores:
        """Count what was right over all folds."""
        classes, targets = self._classes, self._targets[self._examples.owners]
        confusion, folds = np.zeros((len(classes), len(classes)), int), {}
        for fold, chosen in zip(self._folds, self._chosen, strict=True):
            np.add.at(confusion, (targets[fold.test], chosen), 1)
            folds[fold.name] = float(np.mean(chosen == targets[fold.test]))
        never = np.flatnonzero(confusion.sum(axis=1) == 0)
        untested = {str(classes[number]): float(np.mean(targets == number)) for number in never}
        by_vote = float(np.mean(~np.isin(self._targets, never)) * np.mean(self._votes))
        predictions = self._predictions(split)
        return Scores(
            classes.tolist(), confusion, by_vote, folds, untested=untested, predictions=predictions
        )

    def _predictions(self, split: Split) -> pd.DataFrame:
        examples = self._examples
        windows = np.concatenate([fold.test for fold in self._folds])
        owners, sizes = examples.owners[windows], list(map(len, self._chosen))
        classes = pd.Categorical(self._classes)
        return pd.DataFrame(
            {
                "recording": pd.Categorical([record.name for record in examples.records])[owners],
                "start": examples.starts[windows],
                "window": examples.rows[windows],
                "unit": pd.Categorical(split.units)[owners],
                "fold": pd.Categorical([fold.name for fold in self._folds]).repeat(sizes),
                "true": classes[self._targets[owners]],
                "chosen": classes[np.concatenate(self._chosen)],
            }
        )


def gap_between(scores: Scores, other: Scores, rows: int, unit: str) -> Gap:
    """Test how far `scores` lie above others of the same folds, as one pair among `rows` rows."""
    ours, theirs = scores.predictions, other.predictions
    leads = (ours["true"] == ours["chosen"]).astype(int) - (theirs["true"] == theirs["chosen"])
    by_unit = leads.groupby(ours["unit"], observed=True)
    # Classes that were never tested dilute both accuracies alike.
    sizes = by_unit.size().to_numpy() / (1 - sum(scores.untested.values()))
    return measure_gap(by_unit.sum().to_numpy(), sizes, rows, unit)


def gap_dict(gap: Gap | None) -> dict[str, Any] | None:
    """Return a gap as plain values for JSON."""
    return None if gap is None else asdict(gap) | {"significant": gap.significant}


def percent(share: float) -> str:
    """Write a share as a percentage, which is 100% only for a perfect score."""
    if share != 1:
        share = min(share, 0.999)
    return f"{share:.1%}"
