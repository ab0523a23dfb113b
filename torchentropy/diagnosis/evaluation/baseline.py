"""What a plain spectrum scores on the same folds."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from torchentropy import features
from torchentropy.archive.variants import Variant
from torchentropy.data.splits.folds import Split
from torchentropy.diagnosis.evaluation.choices import Noise
from torchentropy.diagnosis.evaluation.feature_sets import FeatureSets
from torchentropy.diagnosis.evaluation.scores import Scores, Tally
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.heads.classifier import MAX_CLASS_WINDOWS, evenly_by_class


def score_baseline(sets: FeatureSets, split: Split, noise: Noise) -> dict[float | None, Scores]:
    """Score the baseline at each level of test noise, for which the recordings are read again."""
    spectrum, examples = features.preset("spectrum"), sets.examples
    spectrum(np.empty((0, 1, examples.window)))  # Refuses a window that is too short.
    computed = sets.compute([Variant(spectrum, snr) for snr in noise.levels])
    spectra = dict(zip(noise.levels, computed, strict=True))
    tallies = {snr: Tally(examples) for tested in noise.tests.values() for snr in tested}
    for trained, tested in noise.tests.items():
        for fold in split.folds:
            lda = _fitted(spectra[trained], fold.train)
            for snr in tested:
                test = spectra[snr].features[fold.test].map(lambda rows: rows.astype(np.float64))
                scores = test.map(lda.decision_function).read()
                if len(lda.classes_) <= 2:  # scikit-learn then gives one column.
                    scores = np.stack([-scores, scores], axis=1)
                tallies[snr].add(fold, lda.classes_, scores)
    return {snr: tally.scores(split) for snr, tally in tallies.items()}


def _fitted(spectra: Examples, train: np.ndarray) -> LinearDiscriminantAnalysis:
    labels = spectra.labels
    classes, sizes = np.unique(labels[train], return_counts=True)
    if sizes.min() < 2:
        raise ValueError(f"it needs two training windows of {classes[sizes.argmin()]}")
    train = train[evenly_by_class(labels[train], MAX_CLASS_WINDOWS)]
    priors = np.full(len(classes), 1 / len(classes))
    lda = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=priors)
    return lda.fit(spectra.features[train].read().astype(np.float64), labels[train])
