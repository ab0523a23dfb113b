"""Accuracy on held-out data, with everything fitted inside the fold."""

from dataclasses import fields
from typing import Any

from torchentropy.archive import FeatureTable
from torchentropy.archive.settings import Preset
from torchentropy.data.discovery import Inputs
from torchentropy.diagnosis.evaluation.scores import BASELINE, Evaluation, Scores
from torchentropy.diagnosis.evaluation.trials import run_trials
from torchentropy.diagnosis.heads.classifier import DEFAULT_HEAD, AnyHead, check_head
from torchentropy.diagnosis.inputs import require_stored, table_or_inputs

__all__ = ["BASELINE", "Evaluation", "Scores", "evaluate", "evaluate_with_table"]


def evaluate(
    inputs: Inputs | FeatureTable,
    *,
    head: AnyHead = DEFAULT_HEAD,
    hold_out: str | None = None,
    train_on_one: bool = False,
    baseline: bool = True,
    progress: bool = False,
    **options: Any,
) -> Evaluation:
    """Measure how a recipe does on data that it was not fitted to.

    Args:
        inputs: Labelled folders, manifests or data sets; or one store or `FeatureTable`.
        head: "discriminant", "extension", "forest" or "tsne-forest", which `train` takes too;
            "svm", "knn", "lda", "logistic", "mlp", "tree" or "bayes"; or any scikit-learn
            classifier, which is cloned for each fold.
        hold_out: "recording", a group such as "load", "time", or "random" for the papers'
            optimistic split. The default is a column that names units, such as `group`, `machine`
            or `bearing`, and otherwise whole recordings. Recordings that share samples or a unit
            stay together. A class with one recording gives up blocks of time.
        train_on_one: Train on each value of the group in turn, and test on all the others.
        baseline: Also score a plain spectrum, which reads the recordings again.
        progress: Show a progress bar on stderr.
        **options: Those below, and the `window`, `hop`, `channels`, `rate`, `resample`, `band`,
            `device`, `backend` and `readers` of `extract`.

    Options:
        preset: A preset's name, a recipe's JSON file or an `Extractor`; by default "resonance".
        where: Take only recordings with these conditions or labels, as in `{"load": [0, 1]}`.
        label_by: Take the classes from this condition, such as "fault", instead of the label.
        snr: Add white noise to training and test windows, at this signal-to-noise ratio in dB.
        repeats: How often a random split is drawn; by default 5.
        train_share: The share of each class that trains in a random split; by default half.
        seed: Decides a random split, the noise, and what is random in the head; by default 0.
        include_withdrawn: Keep a store's recordings whose files were deleted from their folder.
    """
    options |= {"hold_out": hold_out, "train_on_one": train_on_one, "progress": progress}
    return evaluate_with_table(inputs, head=head, baseline=baseline, **options)[0]


def evaluate_with_table(
    inputs: Inputs | FeatureTable,
    *,
    head: AnyHead,
    preset: Preset | None = None,
    snr: float | None = None,
    baseline: bool = True,
    **options: Any,
) -> tuple[Evaluation, FeatureTable]:
    """What `evaluate` gives, and the recipe's features without noise."""
    check_head(head)
    if several := options.keys() & {"presets", "heads"}:
        raise TypeError(f"evaluate takes one preset= and one head=; compare takes {min(several)}=")
    given = table_or_inputs(inputs, to_learn=True)
    if isinstance(given, FeatureTable):
        require_stored(given, preset)
        preset = None
    presets = None if preset is None else [preset]
    trials = run_trials(given, presets, [head], [snr], baseline=baseline, **options)
    own = {field.name: getattr(trials.rows[0], field.name) for field in fields(Evaluation)}
    return Evaluation(**own), trials.table
