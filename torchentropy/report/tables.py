"""Tables of text, for a page or a TensorBoard run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TextTable:
    """Rows of plain text, under a title. Without a `header`, each row is a name and its value.

    One that `is_wordy` has sentences in its last column, and a phone shows its rows as paragraphs.
    One that `is_index` is for look-up and may have any length, so a page folds it away.
    """

    title: str
    rows: Sequence[Sequence[Any]]
    header: Sequence[str] = ()
    is_wordy: bool = False
    is_index: bool = False

    def pieces(self, size: int) -> Iterator[Sequence[Sequence[Any]]]:
        """Its rows, so many at a time."""
        return (self.rows[first : first + size] for first in range(0, len(self.rows), size))


def index_table(title: str, rows: Sequence[Sequence[Any]], header: Sequence[str]) -> TextTable:
    """A table for look-up, without its empty columns. A row starts with its number and its name."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    header, *kept = zip(*columns, strict=True)
    return TextTable(title, kept, header, is_index=True)
