"""Write a report of features, and say how to open it."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchentropy.archive import FeatureTable
from torchentropy.common.outputs import LOGDIR, PAGE

if TYPE_CHECKING:
    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.diagnosis.model import Model


def publish(
    table: FeatureTable | str | Path,
    evaluation: "Evaluation | None" = None,
    model: "Model | None" = None,
    logdir: str | Path | None = None,
    report: str | Path | None = None,
    note: str = "",
) -> None:
    """Write what `table` shows, and an evaluation or a model that was made from it.

    Args:
        table: From `read_store` or `compute_features`; or a store's path, which is then read a
            piece at a time. Every window is examined for changes.
        evaluation: Adds accuracies, errors and the confusion matrix, and a row of HParams.
        model: Adds its description.
        logdir: A folder that gets a new TensorBoard run.
        report: The HTML file to write.
        note: A sentence of your own to open with.
    """
    if logdir is None and report is None:
        return
    check_destinations(logdir, report)
    from torchentropy.monitoring.inspection.overview import Overview
    from torchentropy.report.pages.features import features_page
    from torchentropy.report.plots.style import drawing

    overview = Overview(table)
    with drawing():
        page = features_page(overview, evaluation, model)
        page = replace(page, answer=[note, *page.answer]) if note else page
        if report is not None:
            page.write(Path(report))
        if logdir is not None:
            from torchentropy.report.feature_run import write_run

            result, preset = evaluation or model, overview.table.settings.extractor["name"]
            kind = "evaluation" if evaluation else "model" if model else "features"
            name = f"{result.recipe if result else preset or 'custom'} {kind}"
            write_run(Path(logdir), name, page, overview)
    if logdir is not None and evaluation:
        from torchentropy.report.pages.results import log_evaluation

        log_evaluation(Path(logdir), evaluation, overview.table)


def how_to_open(logdir: str | Path | None, report: str | Path | None) -> str:
    """Lines that tell the user how to see what `publish` wrote."""
    lines = []
    if report is not None:
        lines.append(f"Open the report in a browser:\n  {Path(report).resolve().as_uri()}")
    if logdir is not None:
        # By way of this Python, since its environment may not be on the PATH.
        command = [
            sys.executable,
            "-m",
            "tensorboard.main",
            "--logdir",
            str(Path(logdir).resolve()),
        ]
        lines.append(f"Start TensorBoard, and open the address it prints:\n  {shlex.join(command)}")
    return "\n".join(lines)


def check_destinations(logdir: str | Path | None, report: str | Path | None) -> None:
    """Refuse either destination before anything is drawn, or written to the other."""
    if logdir is not None:
        LOGDIR.check(logdir)
    if report is not None:
        PAGE.check(report)
