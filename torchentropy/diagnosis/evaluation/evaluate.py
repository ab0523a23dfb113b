"""Accuracy on held-out data, with everything fitted inside the fold."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from torchentropy.archive import FeatureTable
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import Preset
from torchentropy.backends.devices import Device
from torchentropy.common.options import (
    Channels,
    Selection,
    SplitOptions,
    WindowingOptions,
)
from torchentropy.data.discovery import Inputs
from torchentropy.data.sources.selection import Where
from torchentropy.diagnosis.evaluation.arrays import Arrays, default_hold_out, is_arrays
from torchentropy.diagnosis.evaluation.choices import Noise, noise_of
from torchentropy.diagnosis.evaluation.gaps import Gap
from torchentropy.diagnosis.evaluation.own_features import is_own
from torchentropy.diagnosis.evaluation.scores import BASELINE, Evaluation, Scores
from torchentropy.diagnosis.evaluation.trials import run_trials
from torchentropy.diagnosis.heads.classifier import DEFAULT_HEAD, AnyHead, check_head
from torchentropy.diagnosis.inputs import Loading, require_stored, table_or_inputs

__all__ = ["BASELINE", "Evaluation", "Gap", "Scores", "evaluate", "evaluate_with_table"]


def evaluate(
    inputs: Inputs | FeatureTable | Arrays,
    *,
    head: AnyHead = DEFAULT_HEAD,
    preset: Preset | Callable[..., Any] | None = None,
    snr: float | None = None,
    test_snr: float | None = None,
    screen: bool = True,
    baseline: bool = True,
    hold_out: str | None = None,
    train_on_one: bool = False,
    repeats: int | None = None,
    train_share: float | None = None,
    seed: int = 0,
    where: Where | None = None,
    label_by: str | None = None,
    include_withdrawn: bool = False,
    window: int | None = None,
    hop: int | None = None,
    channels: Channels | None = None,
    rate: float | None = None,
    resample: float | None = None,
    band: float | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Measure how a recipe does on data that it was not fitted to.

    Args:
        inputs: Labelled folders, manifests or data sets; one store or `FeatureTable`; or
            `(windows, labels, groups)` in memory, whose groups are held out.
        head: "discriminant", "extension", "forest" or "tsne-forest", which `train` takes too;
            "svm", "knn", "lda", "logistic", "mlp", "tree" or "bayes"; or any scikit-learn
            classifier, which is cloned for each fold.
        preset: A preset's name, a recipe's JSON file or an `Extractor`. The default is a store's
            own, or else "resonance", whose window is chosen from the rate unless you give one.
            It may also be a function, a torch module or a scikit-learn transformer of windows.
        snr: Add white noise to training and test windows, at this signal-to-noise ratio in dB.
        test_snr: Give the test windows this noise instead. Training is clean, or at `snr`.
        screen: Leave out of the fit the recordings that seem misfiled, or from a faulty sensor.
        baseline: Also score a plain spectrum, which reads the recordings again.
        hold_out: "recording", a group such as "load", "time", or "random" for the papers'
            optimistic split. The default is a column that names units, such as `group`, `machine`
            or `bearing`, and otherwise whole recordings. Recordings that share samples or a unit
            stay together. A class with one recording gives up blocks of time.
        train_on_one: Train on each value of the group in turn, and test on all the others.
        repeats: How often a random split is drawn; by default 5.
        train_share: The share of each class that trains in a random split; by default half.
        seed: Decides a random split, the noise, and what is random in the head.
        where: Take only recordings with these conditions or labels, as in `{"load": [0, 1]}`.
        label_by: Take the classes from this condition, such as "fault", instead of the label.
        include_withdrawn: Keep a store's recordings whose files were deleted from their folder.
        window, hop, channels, rate, resample, band: How recordings become windows, as in `extract`.
        device, backend, readers, progress: Where the work is done, as in `extract`.

    Returns:
        The accuracies and the confusion matrix, with notes on what this test cannot show.

    Raises:
        ValueError: An option is unusable or is not the store's, the input would not fit in memory,
            or the split leaves nothing to test.
    """
    noise = one_noise(snr, test_snr)
    split = SplitOptions(
        default_hold_out(inputs, hold_out), train_on_one, repeats, train_share, seed
    )
    loading = Loading(
        WindowingOptions(window, hop, channels, rate, resample, band),
        Selection(where, label_by, include_withdrawn),
        Resources(device, readers, progress=progress, backend=backend),
    )
    return evaluate_with_table(inputs, preset, head, noise, split, loading, baseline, screen)[0]


def one_noise(snr: float | None, test_snr: float | None) -> Noise:
    """Check the noise of one evaluation."""
    return noise_of([snr], None if test_snr is None else [test_snr])


def evaluate_with_table(
    inputs: Any,
    preset: Any,
    head: AnyHead,
    noise: Noise,
    split: SplitOptions,
    loading: Loading,
    baseline: bool = True,
    screen: bool = True,
) -> tuple[Evaluation, FeatureTable]:
    """Return the evaluation that `evaluate` gives, and the recipe's features without noise."""
    check_head(head)
    given = inputs if is_arrays(inputs) else table_or_inputs(inputs, to_learn=True)
    if isinstance(given, FeatureTable) and not is_own(preset):
        require_stored(given, preset)
        preset = None
    presets = None if preset is None else [preset]
    trials = run_trials(given, presets, [head], noise, split, loading, baseline, screen)
    shared = {field.name: getattr(trials.rows[0], field.name) for field in fields(Evaluation)}
    return Evaluation(**shared), trials.table
