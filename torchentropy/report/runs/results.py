"""An evaluation as a row of TensorBoard's HParams table."""

from pathlib import Path

from torchentropy.archive import FeatureTable
from torchentropy.diagnosis.evaluation.scores import Evaluation
from torchentropy.report.findings.inputs import data_name
from torchentropy.report.tensorboard import BoardRun


def log_evaluation(logdir: Path, evaluation: Evaluation, table: FeatureTable) -> None:
    """Add an evaluation's row to the HParams table, as a new run in `logdir`."""
    # More columns would push the accuracy off a laptop's screen.
    settings = {"recipe": evaluation.recipe, "split": evaluation.split, "data": data_words(table)}
    with BoardRun(logdir, f"{evaluation.recipe} result") as run:
        run.add_result(settings, metrics_of(evaluation))


def data_words(table: FeatureTable) -> str:
    """Name a table's recordings, channels, rate and windows."""
    rate = f" at {table.rate:g} Hz" if table.rate else ""
    windows = f"windows of {table.settings.window} every {table.settings.step}"
    return f"{data_name(table)}: {', '.join(table.channels)}{rate}, {windows}"


def metrics_of(evaluation: Evaluation) -> dict[str, float | None]:
    """Return the figures by which TensorBoard compares runs, with None for a missing one."""
    baseline = evaluation.baseline
    return {
        "accuracy": evaluation.window_accuracy,
        "accuracy of recordings": evaluation.recording_accuracy,
        "mean recall": evaluation.balanced_accuracy,
        "F1": evaluation.macro_f1,
        "baseline accuracy": baseline.window_accuracy if baseline else None,
    }
