"""Write each kind of result as an HTML page and as TensorBoard runs, and say how to open them.

Matplotlib, TensorBoard and the classifiers are slow to import, so each function imports only what
its own result needs, once its destinations are checked.
"""

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torchentropy.common.outputs import LOGDIR, PAGE

if TYPE_CHECKING:
    from torchentropy.archive import FeatureTable
    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.diagnosis.evaluation.trials import Trials
    from torchentropy.diagnosis.model import Model
    from torchentropy.diagnosis.verdicts import Verdict
    from torchentropy.monitoring.bearing.verdict import BearingVerdict
    from torchentropy.monitoring.results import Fleet
    from torchentropy.report.pages.skeleton import Page
    from torchentropy.report.tensorboard import BoardRun


class _Run(NamedTuple):
    """The TensorBoard run that repeats a page: its name, and what adds its series."""

    name: str
    add_series: Callable[["BoardRun"], None]


class _Content(NamedTuple):
    """What there is to publish of one result. Each of `evaluations` is a row of HParams."""

    make_page: Callable[[], "Page"]
    run: _Run | None = None
    evaluations: Sequence[tuple["Evaluation", "FeatureTable"]] = ()


def publish(
    table: "FeatureTable | str | Path",
    evaluation: "Evaluation | None" = None,
    model: "Model | None" = None,
    logdir: str | Path | None = None,
    report: str | Path | None = None,
    note: str = "",
    title: str = "",
    links: Mapping[str, str] | None = None,
) -> None:
    """Write what `table` shows, and an evaluation or a model that was made from it.

    Args:
        table: From `read_store` or `compute_features`; or a store's path, which is then read a
            piece at a time. Every window is examined for changes.
        evaluation: Adds accuracies, errors and the confusion matrix, and a row of HParams.
        model: Adds its description.
        logdir: A folder that gets a new TensorBoard run.
        report: The HTML file to write.
        note: Words of your own to open with. Each line is a paragraph.
        title: A title of your own.
        links: Other pages to link to: their paths relative to `report`, by the words to show.

    Raises:
        ValueError: No recording was read, or a destination is unsuitable or lies in a store.
        OSError: A destination cannot be written, or `report` holds something other than a page.
    """

    def gather() -> _Content:
        from torchentropy.monitoring.inspection.overview import Overview
        from torchentropy.report.pages.features import features_page
        from torchentropy.report.runs.features import log_features, run_name

        overview = Overview(table)
        return _Content(
            partial(features_page, overview, evaluation, model),
            _Run(run_name(overview, evaluation, model), partial(log_features, overview)),
            [(evaluation, overview.table)] if evaluation else [],
        )

    _write(gather, logdir, report, note, title, links)


def publish_fleet(
    fleet: "Fleet",
    logdir: str | Path | None = None,
    report: str | Path | None = None,
    note: str = "",
    title: str = "",
    links: Mapping[str, str] | None = None,
) -> None:
    """Write what to do about each of `monitor`'s machines, with its trends, spectra and waveforms.

    The last two are read from the files of the recordings that they show, where those still exist.

    Args:
        fleet: From `monitor`.
        logdir: A folder that gets one new TensorBoard run.
        report: The HTML file to write.
        note: Words of your own to open with. Each line is a paragraph.
        title: A title of your own.
        links: Other pages to link to: their paths relative to `report`, by the words to show.

    Raises:
        ValueError: A destination is unsuitable, or lies in a store.
        OSError: A destination cannot be written, or `report` holds something other than a page.
    """

    def gather() -> _Content:
        from torchentropy.report.pages.fleet import fleet_page
        from torchentropy.report.runs.fleet import log_fleet

        return _Content(
            partial(fleet_page, fleet, has_wide_charts=report is not None),
            _Run("monitoring", partial(log_fleet, fleet)),
        )

    _write(gather, logdir, report, note, title, links)


def publish_verdicts(
    verdicts: Sequence["Verdict"], report: str | Path, model: "Model | None" = None
) -> None:
    """Write the page of `diagnose`'s verdicts.

    Args:
        verdicts: From `diagnose`.
        report: The HTML file to write.
        model: The one that gave them. The page then describes it, and lists loud classes first.

    Raises:
        ValueError: There is no verdict, or `report` is no page's name or lies in a store.
        OSError: `report` cannot be written, or holds something other than a page.
    """

    def gather() -> _Content:
        from torchentropy.report.pages.verdicts import verdicts_page

        return _Content(partial(verdicts_page, verdicts, model))

    _write(gather, None, report)


def publish_bearings(
    verdicts: Sequence["BearingVerdict"], report: str | Path, inputs: Sequence[str]
) -> None:
    """Write the page of a bearing analysis of `inputs`."""

    def gather() -> _Content:
        from torchentropy.report.pages.bearing import bearing_page

        return _Content(partial(bearing_page, verdicts, inputs))

    _write(gather, None, report)


def publish_comparison(
    trials: "Trials", logdir: str | Path | None = None, report: str | Path | None = None
) -> None:
    """Write a comparison's page to `report`, and its TensorBoard runs into `logdir`."""

    def gather() -> _Content:
        from torchentropy.report.pages.comparison import comparison_page
        from torchentropy.report.runs.comparison import log_comparison

        run = _Run("comparison", lambda run: log_comparison(run.folder.parent, trials))
        return _Content(partial(comparison_page, trials), run)

    _write(gather, logdir, report)


def how_to_open(logdir: str | Path | None, report: str | Path | None) -> str:
    """Tell the user how to see what `publish` wrote.

    Args:
        logdir: The folder of TensorBoard runs, or None.
        report: The HTML file, or None.

    Returns:
        Lines to print, with the page's address and the command that starts TensorBoard.
    """
    lines = []
    if report is not None:
        lines.append(f"Open the report in a browser:\n  {Path(report).resolve().as_uri()}")
    if logdir is not None:
        # By way of this Python, since its environment may not be on the PATH.
        folder = str(Path(logdir).resolve())
        command = shlex.join([sys.executable, "-m", "tensorboard.main", "--logdir", folder])
        lines.append(f"Start TensorBoard, and open the address it prints:\n  {command}")
    return "\n".join(lines)


def _write(
    gather: Callable[[], _Content],
    logdir: str | Path | None,
    report: str | Path | None,
    note: str = "",
    title: str = "",
    links: Mapping[str, str] | None = None,
) -> None:
    """Check both destinations before any work, and then gather, draw and write the content."""
    if logdir is None and report is None:
        return
    if logdir is not None:
        LOGDIR.check(logdir)
    if report is not None:
        PAGE.check(report)
    from torchentropy.report.plots.style import drawing

    content = gather()
    if report is not None or content.run:
        with drawing():
            page = content.make_page()
            answer = [*note.splitlines(), *page.answer]
            page = replace(page, title=title or page.title, answer=answer, links=links or {})
            if report is not None:
                page.write(Path(report))
            if logdir is not None and content.run:
                from torchentropy.report.tensorboard import BoardRun

                with BoardRun(Path(logdir), content.run.name) as run:
                    run.add_page(page)
                    content.run.add_series(run)
    if logdir is not None and content.evaluations:
        from torchentropy.report.runs.results import log_evaluation

        for evaluation, table in content.evaluations:
            log_evaluation(Path(logdir), evaluation, table)
