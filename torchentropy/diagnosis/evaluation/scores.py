"""How a recipe did on held-out windows."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from torchentropy.common.notes import Note
from torchentropy.data.splits.folds import Fold
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import rank_classes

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
        """The share of each tested class's held-out windows that got that class."""
        rows = zip(self.classes, self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return {label: float(right / count) for label, right, count in rows if count}

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall, which a large class cannot inflate."""
        return sum(self.recall.values()) / len(self.classes)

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
        return asdict(self) | {
            "confusion": self.confusion.tolist(),
            "window_accuracy": self.window_accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "recall": self.recall,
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
        snr: The noise that was added, as a signal-to-noise ratio in dB, or None.
    """

    recipe: str
    split: str
    baseline: Scores | None
    notes: list[Note]
    snr: float | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result for JSON.

        Returns:
            Its fields and accuracies as plain values, with the baseline's under "baseline".
        """
        baseline = self.baseline.to_dict() | {"recipe": BASELINE} if self.baseline else None
        return super().to_dict() | {"baseline": baseline}

    def __str__(self) -> str:
        by_fold = "; ".join(f"{name}: {accuracy:.1%}" for name, accuracy in self.folds.items())
        sections = [
            f"Accuracy, {self.split}:\n{self._headline_text()}",
            f"By fold: {by_fold}",
            f"Windows by true class (rows) and chosen class (columns):\n{self._confusion_text()}",
            "\n".join(self.notes),
        ]
        return "\n\n".join(sections).rstrip()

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
        return matrix.to_string()


#: A fold, the classes it trained on, and its test windows' scores for them.
FoldResult = tuple[Fold, np.ndarray, np.ndarray]


def score_folds(examples: Examples, results: Iterable[FoldResult]) -> Scores:
    """Count what was right over all folds."""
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


def percent(share: float) -> str:
    """Write a share as a percentage, which is 100% only for a perfect score."""
    if share != 1:
        share = min(share, 0.999)
    return f"{share:.1%}"
