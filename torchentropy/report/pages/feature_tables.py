"""The tables of a page of features: its changes, classes, settings and recordings."""

from collections.abc import Iterator

import numpy as np

from torchentropy.common.wording import decibels
from torchentropy.data.quality.flags import FLAGS
from torchentropy.monitoring.inspection.chronology import UNLABELLED, SeriesEntry
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings.changes import change_words, companion_words
from torchentropy.report.sections import TextTable, index_table


def change_tables(overview: Overview) -> Iterator[TextTable]:
    """List the changes, if there are any, numbered as in the figures."""
    time_series = overview.time_series
    rows = []
    for number, change in enumerate(overview.changes, 1):
        text, others = change_words(overview, change), companion_words(overview, change)
        step = time_series.steps(change.mark)
        rows.append((f"No. {number}", f"{step:,}", f"{text} {others}".strip()))
    if rows:
        header = ("Change", f"{time_series.unit.capitalize()} number", "What happens")
        yield TextTable("Largest changes", rows, header, is_wordy=True)


def class_tables(overview: Overview) -> Iterator[TextTable]:
    """List the size of each class, if there are labels."""
    if overview.classes == [UNLABELLED]:
        return
    counts = {label: np.zeros(3, int) for label in overview.classes}
    for entry in overview.entries:
        if record := entry.record:
            counts[entry.group] += 1, record.windows, sum(map(record.count, record.flagged))
    rows = [
        (label, f"#{number}", *(f"{count:,}" for count in own))
        for number, (label, own) in enumerate(counts.items(), 1)
    ]
    yield TextTable("Classes", rows, ("Class", "Number", "Recordings", "Windows", "Flagged"))


def settings_table(overview: Overview) -> TextTable:
    """List how the features were made."""
    table, settings = overview.table, overview.table.settings
    seconds = f" ({settings.window / table.rate:.3g} s)" if table.rate else ""
    rows = [
        ("Preset", settings.extractor["name"] or "custom"),
        ("Features", f"{len(table.feature_names):,}"),
        ("Channels", ", ".join(table.channels)),
        ("Window", f"{settings.window:,} samples{seconds}, every {settings.step:,}"),
        ("Windows examined", f"{overview.examined:,} of {overview.total:,}"),
    ]
    return TextTable("Features", rows)


def recording_table(overview: Overview) -> TextTable:
    """List every recording, by the number that it has in the figures and in TensorBoard."""
    firsts, failures = overview.time_series.firsts.tolist(), overview.table.failures
    levels = np.fmax.reduce(overview.mean_levels, axis=1)
    is_by_window = overview.time_series.unit == "window"
    rows = [
        (
            f"{firsts[at] + 1}–{firsts[at + 1]}" if is_by_window else at + 1,
            entry.name,
            entry.moment,
            "" if entry.series == UNLABELLED else entry.series,
            "" if np.isnan(levels[at]) else decibels(levels[at]),
            failures.get(entry.source) or _flags(entry),
        )
        for at, entry in enumerate(overview.entries)
    ]
    numbers = "Window numbers" if is_by_window else "Recording number"
    header = (numbers, "File", "Time", "Class", "Level of its loudest channel", "Problem")
    return index_table("Recordings", rows, header)


def _flags(entry: SeriesEntry) -> str:
    if not (record := entry.record) or not record.flagged:
        return ""
    flags = (flag for flag in FLAGS if flag in record.flagged)
    return ", ".join(f"{flag} in {record.count(flag):,} of {record.windows:,}" for flag in flags)
