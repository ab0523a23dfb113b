"""The tables of text that go with the figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from torchentropy.archive import FeatureTable, Record
from torchentropy.data.records import FLAGS
from torchentropy.report.excerpt import UNLABELLED, Excerpt, spread

LISTED_ROWS = 100


@dataclass(frozen=True)
class TextTable:
    """Rows of plain text, under a title. Without a `header`, each row is a name and its value.

    One that `is_wordy` has sentences in its last column, and a phone shows its rows as paragraphs.
    """

    title: str
    rows: Sequence[Sequence[Any]]
    header: Sequence[str] = ()
    is_wordy: bool = False


def extraction_settings(table: FeatureTable) -> dict[str, Any]:
    """How the features were made, as names and plain values."""
    return {
        "preset": table.settings.extractor["name"] or "custom",
        "features": len(table.feature_names),
        "channels": ", ".join(table.channels),
        "window": table.settings.window,
        "hop": table.settings.step,
        "rate": f"{table.rate:g} Hz" if table.rate else "not stated",
    }


def feature_tables(excerpt: Excerpt) -> Iterator[TextTable]:
    """What was extracted and how, the classes, and the files that failed."""
    table = excerpt.table
    records = list(table.recordings.values())
    settings = [(name.capitalize(), value) for name, value in extraction_settings(table).items()]
    shown = f"{len(excerpt.rows):,} of {sum(record.windows for record in records):,}"
    yield TextTable("Features", [*settings, ("Windows shown", shown)])

    members: dict[str, list[Record]] = defaultdict(list, {label: [] for label in excerpt.classes})
    for record in records:
        members[UNLABELLED if record.label is None else record.label].append(record)
    rows = [
        (number, label, *_counts(group)) for number, (label, group) in enumerate(members.items())
    ]
    yield listed(
        "Classes", rows, ("Number", "Label", "Recordings", "Windows", *map(str.capitalize, FLAGS))
    )
    if table.failures:
        yield listed("Files that failed", list(table.failures.items()), ("Source", "Cause"))


def recording_table(excerpt: Excerpt) -> TextTable:
    """Which file stands where in the trends."""
    records = excerpt.table.recordings.values()
    firsts = accumulate((record.windows for record in records), initial=0)
    rows = [
        (number, first, record.label or "", record.name)
        for number, (record, first) in enumerate(zip(records, firsts, strict=False))
    ]
    return listed("Recordings", rows, ("Recording", "First window", "Label", "Source"))


def listed(title: str, rows: Sequence[Sequence[Any]], header: Sequence[str]) -> TextTable:
    """A table of at most `LISTED_ROWS` evenly spaced rows, whose title says if there were more."""
    if len(rows) > LISTED_ROWS:
        title += f" ({LISTED_ROWS} of {len(rows):,})"
    return TextTable(title, [rows[index] for index in spread(len(rows), LISTED_ROWS)], header)


def _counts(records: Sequence[Record]) -> list[str]:
    flagged = [sum(record.count(flag) for record in records) for flag in FLAGS]
    counts = [len(records), sum(record.windows for record in records), *flagged]
    return [f"{count:,}" for count in counts]
