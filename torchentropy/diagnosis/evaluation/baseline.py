"""What a plain spectrum scores on the same folds."""

from collections.abc import Iterator

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from torchentropy import features
from torchentropy.archive.computing import Resources
from torchentropy.archive.variants import Variant
from torchentropy.data.splits.folds import Fold
from torchentropy.diagnosis.evaluation.scores import FoldResult, Scores, score_folds
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import MAX_CLASS_WINDOWS, evenly_by_class


def score_baseline(
    examples: Examples,
    folds: list[Fold],
    levels: list[float | None],
    seed: int,
    resources: Resources,
) -> dict[float | None, Scores]:
    """Score the baseline at each noise level, for which the recordings are read again."""
    spectrum = features.preset("spectrum")
    spectrum(np.empty((0, 1, examples.window)))  # Refuses a window that is too short.
    spectra = examples.read_again([Variant(spectrum, snr) for snr in levels], seed, resources)
    scores = (score_folds(at_level, _results(at_level, folds)) for at_level in spectra)
    return dict(zip(levels, scores, strict=True))


def _results(examples: Examples, folds: list[Fold]) -> Iterator[FoldResult]:
    spectra, labels = examples.features.map(lambda rows: rows.astype(np.float64)), examples.labels
    for fold in folds:
        classes, sizes = np.unique(labels[fold.train], return_counts=True)
        if sizes.min() < 2:
            raise ValueError(f"it needs two training windows of {classes[sizes.argmin()]}")
        train = fold.train[evenly_by_class(labels[fold.train], MAX_CLASS_WINDOWS)]
        priors = np.full(len(classes), 1 / len(classes))
        lda = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=priors)
        lda.fit(spectra[train].read(), labels[train])
        scores = spectra[fold.test].map(lda.decision_function).read()
        if len(classes) <= 2:  # scikit-learn then gives one column.
            scores = np.stack([-scores, scores], axis=1)
        yield fold, classes, scores
