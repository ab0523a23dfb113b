"""TensorBoard runs, written so that they read well with its default settings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.histogram.metadata import create_summary_metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.util.tensor_util import make_tensor_proto
from torch.utils.tensorboard import SummaryWriter

from torchentropy.common.sampling import evenly_spaced
from torchentropy.data.sources.times import seconds_of
from torchentropy.report.names import short, tag_names, tag_text
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.style import DOTS_AN_INCH, render
from torchentropy.report.sections import Chart, Gallery, Group, TextTable

#: TensorBoard keeps 1,000 steps of a series, and drops others at random.
MOST_STEPS = 1_000
ROWS_A_TEXT = 500
#: TensorBoard scales a chart to the middle nine tenths of the points. So a line at each extreme, in
#: a run of its own, has more than a twentieth of them.
_BOUND_SHARE = 1 / 12
_BINS = 30
_COUNTDOWN = 100_000
# A file's name has at most 255 bytes, and a letter up to three.
_FOLDER_LETTERS = 76


class BoardRun:
    """A new TensorBoard run beside any earlier ones in a folder. Use it in a `with` statement."""

    def __init__(self, logdir: Path, name: str) -> None:
        (self.folder, self._number), self._stack = _new_folder(logdir, name), ExitStack()
        self.writer = self._open("")
        # By a run's suffix, step and date, since one event for many values is far quicker to write.
        self._values: dict[str, dict[tuple[int, float | None], list[Summary.Value]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for run, events in self._values.items():
                writer = self._open(run) if run else self.writer
                for step, time in sorted(events, key=lambda key: key[0]):
                    _add(writer, Summary(value=events[step, time]), step, time)

    def ordered(self, place: int, title: str) -> str:
        """Return a tag that TensorBoard lists at this place, and before those of earlier runs.

        It sorts the tags of all runs together, and opens the first. So from a name's second run on,
        a tag begins with a number that counts down.
        """
        tag = f"{place:02} {title}"
        if self._number == 1:
            return tag
        return f"0 {_COUNTDOWN - self._number} run {self._number}: {tag}"

    def add_page(self, page: Page) -> None:
        """Add a page's words and figures, each under a tag that is numbered to keep their order."""
        opening = [(text,) for text in (*page.answer, *page.cautions, page.imprint)]
        self.writer.add_text(self.ordered(0, "Answer"), _as_html((), opening))
        titles = tag_names([section.title for section in page.sections])
        captions = []
        for number, section in enumerate(page.sections, 1):
            tag = self.ordered(number, titles[section.title])
            if isinstance(section, Group):
                self._add_group(tag, section)
                continue
            self._add_section(tag, section)
            if section.caption:
                captions.append((section.title, section.caption))
        if captions:
            self.writer.add_text(self.ordered(99, "Figures"), _as_html((), captions))

    def _add_group(self, tag: str, group: Group) -> None:
        captions = (f"{part.title}: {part.caption}" for part in group.parts if part.caption)
        texts = [(text,) for text in (*group.paragraphs, group.caution, *captions) if text]
        self.writer.add_text(f"{tag}/0 {group.badge}", _as_html((), texts))
        titles = tag_names([part.title for part in group.parts])
        for number, part in enumerate(group.parts, 1):
            self._add_section(f"{tag}/{number} {titles[part.title]}", part)

    def _add_section(self, tag: str, section: TextTable | Chart | Gallery) -> None:
        if isinstance(section, TextTable):
            self._add_table(tag, section)
        elif isinstance(section, Gallery):
            for name, text in tag_names([*section.tiles]).items():
                self._add_figure(f"{tag}/{text}", section.tiles[name])
        else:  # TensorBoard's cards are as narrow as a phone.
            self._add_figure(f"{tag}/figure", section.narrow or section.figure)

    def _add_figure(self, tag: str, figure: Figure) -> None:
        width, height = (round(side * DOTS_AN_INCH) for side in figure.get_size_inches())
        data = render(figure, "png")
        image = Summary.Image(height=height, width=width, colorspace=4, encoded_image_string=data)
        _add(self.writer, Summary(value=[Summary.Value(tag=tag, image=image)]))

    def add_series(
        self,
        tag: str,
        steps: np.ndarray,
        values: np.ndarray,
        times: Sequence[datetime | None] = (),
        limits: Mapping[str, np.ndarray | float] | None = None,
    ) -> None:
        """Add a scalar whose extremes outlast TensorBoard's sampling and scaling. NaN is a gap.

        Each of `limits` is a value, or one for each step. It is drawn in the same chart, as a run.
        """
        if np.isnan(values).all():
            return

        def queue(run: str, line: np.ndarray, places: np.ndarray) -> None:
            events = self._values.setdefault(run, defaultdict(list))
            for at, value in zip(places.tolist(), line[places].tolist(), strict=True):
                seconds = seconds_of(time) if times and (time := times[at]) else None
                events[int(steps[at]), seconds].append(Summary.Value(tag=tag, simple_value=value))

        kept = _kept_steps(values)
        queue("", values, kept)
        low, high = np.nanmin(values), np.nanmax(values)
        bounds = {"lowest": low, "highest": high} if low < high else {}
        for name, line in {**bounds, **(limits or {})}.items():
            line = np.broadcast_to(line, values.shape)
            if len(known := np.flatnonzero(~np.isnan(line))):
                places = evenly_spaced(len(known), int(len(kept) * _BOUND_SHARE) + 2)
                queue(f"-{name}", line, known[places])

    def add_histograms(self, samples: Mapping[str, np.ndarray]) -> None:
        """Add a histogram for each tag, all with the same bins, so that they can be compared."""
        edges = np.histogram_bin_edges(np.concatenate([*samples.values()]), _BINS)
        # TensorBoard would trim the empty bins from a histogram of torch's older format.
        metadata = create_summary_metadata(None, None)
        for tag, values in samples.items():
            bins = make_tensor_proto(np.c_[edges[:-1], edges[1:], np.histogram(values, edges)[0]])
            _add(
                self.writer, Summary(value=[Summary.Value(tag=tag, metadata=metadata, tensor=bins)])
            )

    def add_result(self, settings: Mapping[str, Any], metrics: Mapping[str, float | None]) -> None:
        """Make this run a row of the HParams table. What is None is left out."""
        # No columns are declared: TensorBoard would take one run's, and now it joins them all.
        stated = {name: value for name, value in settings.items() if value is not None}
        _add(self.writer, hparams_pb(stated, trial_id=self.folder.name))
        for metric, value in metrics.items():
            if value is not None:
                self.writer.add_scalar(metric, value, 0)

    def _add_table(self, tag: str, table: TextTable) -> None:
        is_long = len(table.rows) > ROWS_A_TEXT
        for rows in table.pieces(ROWS_A_TEXT):
            own_tag = f"{tag}/from {tag_text(str(rows[0][0]))}" if is_long else tag
            if table.is_wordy:  # Beside a sentence, a column is squeezed to a few letters.
                html = _as_html((), [[_as_paragraph(table.header, row)] for row in rows])
            else:
                html = _as_html(table.header, rows)
            self.writer.add_text(own_tag, html)

    def _open(self, suffix: str) -> SummaryWriter:
        return self._stack.enter_context(SummaryWriter(f"{self.folder}{suffix}", max_queue=10_000))


def _kept_steps(values: np.ndarray) -> np.ndarray:
    """Choose up to `MOST_STEPS` positions: the ends, and each stretch's extremes and first gap."""
    if len(values) <= MOST_STEPS:
        return np.arange(len(values))
    width = ceil(len(values) / (MOST_STEPS // 3 - 1))
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    is_gap = np.isnan(stretches)
    highest = np.where(is_gap, -np.inf, stretches).argmax(axis=1)
    lowest = np.where(is_gap, np.inf, stretches).argmin(axis=1)
    gaps = np.where(is_gap.any(axis=1), is_gap.argmax(axis=1), highest)
    places = np.array([highest, lowest, gaps]) + width * np.arange(len(stretches))
    return np.union1d(places, [0, len(values) - 1])


def _add(writer: SummaryWriter, summary: Any, step: int = 0, time: float | None = None) -> None:
    assert writer.file_writer
    writer.file_writer.add_summary(summary, step, time)


def _new_folder(logdir: Path, name: str) -> tuple[Path, int]:
    """Make a run's folder, with a number above all earlier ones even if some were deleted."""
    logdir.mkdir(parents=True, exist_ok=True)
    stem = _folder_name(name)
    runs = (re.match(rf"{re.escape(stem)}-(\d+)($|-\D)", path.name) for path in logdir.iterdir())
    number = max((int(found[1]) for found in runs if found), default=0)
    while True:
        number += 1
        with suppress(FileExistsError):
            (run := logdir / f"{stem}-{number}").mkdir()
            return run, number


def _folder_name(name: str) -> str:
    """Keep a name's words, in any script, and the signs of its numbers."""
    name = re.sub(r"(?<!\w)[-−](?=\.?\d)", "minus ", name)
    kept = (sign if unicodedata.category(sign)[0] in "LMN" else " " for sign in name)
    return short("-".join("".join(kept).split()), _FOLDER_LETTERS)


def _as_paragraph(header: Sequence[str], row: Sequence[Any]) -> str:
    return " · ".join(f"{name}: {cell}" for name, cell in zip(header, row, strict=True) if cell)


def _as_html(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Write a table as a block of HTML, which TensorBoard's Markdown leaves alone."""

    def line(tag: str, cells: Iterable[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_escaped(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def _escaped(text: Any) -> str:
    """Write a text's signs as character references, since TensorBoard reads it as Markdown."""
    text = str("" if text is None else text).encode(errors="replace").decode()
    return re.sub(r"[^\w .,:-]|_", lambda sign: f"&#{ord(sign[0])};", text)
