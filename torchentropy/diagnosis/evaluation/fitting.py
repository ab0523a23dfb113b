"""Fit one recipe's features and one head in each fold, and test them at each noise level."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchentropy.common.lazy_rows import LazyRows
from torchentropy.data.splits.folds import Fold
from torchentropy.diagnosis.evaluation.choices import naming_failure
from torchentropy.diagnosis.evaluation.feature_sets import FeatureSet
from torchentropy.diagnosis.evaluation.own_features import OwnFeatures
from torchentropy.diagnosis.evaluation.scores import Tally
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import (
    MAX_CLASS_WINDOWS,
    AnyHead,
    Classifier,
    evenly_by_class,
)

#: A row keeps the features of about so many windows, for a figure.
SAMPLE_WINDOWS = 1000


class Sample(NamedTuple):
    """The features and the labels of some windows of each class."""

    features: np.ndarray
    labels: np.ndarray


@dataclass
class Outcome:
    """What one head did at one level of test noise, and how long it took over all folds."""

    tally: Tally
    transform_seconds: float = 0
    fit_seconds: float = 0
    predict_seconds: float = 0


def run_folds(
    examples: Examples,
    name: str,
    trained: FeatureSet,
    tested: dict[float | None, FeatureSet],
    heads: dict[str, AnyHead],
    folds: list[Fold],
    seed: int,
) -> tuple[dict[tuple[str, float | None], Outcome], dict[float | None, Sample]]:
    """Return the outcome of each head at each level, and a sample of each level's features.

    A head is fitted once for all levels, and a transformer once for all heads.
    """
    labels, families = examples.labels, examples.families[examples.owners]
    outcomes = {(head, snr): Outcome(Tally(examples)) for head in heads for snr in tested}
    transformer = None
    for fold in folds:
        # In the order of the input, which a head's random draws depend on.
        train = fold.train[examples.rows[fold.train].argsort()]
        train = train[evenly_by_class(labels[train], MAX_CLASS_WINDOWS)]
        training = trained.examples.features[train]
        tests = {snr: own.examples.features[fold.test] for snr, own in tested.items()}
        if trained.transformer:
            with naming_failure(f"{name} failed in {fold.name}"):
                began = time.perf_counter()
                transformer, values = trained.transformer.fitted(
                    training.read(), labels[train], seed
                )
                training, fitting = LazyRows.of(values), time.perf_counter() - began
                for snr in tests:
                    began = time.perf_counter()
                    tests[snr] = LazyRows.of(tests[snr].map(transformer).read())
                    for head in heads:
                        seconds = fitting + time.perf_counter() - began
                        outcomes[head, snr].transform_seconds += seconds
        for head, given in heads.items():
            with naming_failure(f"{name} + {head} failed in {fold.name}"):
                began = time.perf_counter()
                classifier = Classifier.fit(given, training, labels[train], seed, families[train])
                fitting = time.perf_counter() - began
                for snr, test in tests.items():
                    outcome, began = outcomes[head, snr], time.perf_counter()
                    scores = classifier.scores(test)
                    outcome.predict_seconds += time.perf_counter() - began
                    outcome.fit_seconds += fitting
                    outcome.tally.add(fold, classifier.classes, scores)
    return outcomes, {snr: _sample(own, transformer) for snr, own in tested.items()}


def _sample(features: FeatureSet, transformer: OwnFeatures | None) -> Sample:
    labels = features.examples.labels
    chosen = evenly_by_class(labels, max(2, SAMPLE_WINDOWS // len(np.unique(labels))))
    rows = features.examples.features[chosen]
    return Sample((rows.map(transformer) if transformer else rows).read(), labels[chosen])
