"""The sections of a page or a TensorBoard run: tables of text, charts, galleries and groups."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.figure import Figure


class Link(NamedTuple):
    """A table's cell that leads to the group with this `anchor`."""

    text: str
    anchor: str

    def __str__(self) -> str:
        return self.text


class Badge(NamedTuple):
    """A machine's state, which a page gives a colour and a sign as well."""

    state: str

    def __str__(self) -> str:
        return self.state


@dataclass(frozen=True)
class TextTable:
    """Rows of plain text under a title.

    Attributes:
        header: The columns' names. Without them, each row is a name and its value.
        is_wordy: Its last column has sentences, so a phone shows its rows as paragraphs.
        is_index: It is for look-up and may have any length, so a page folds it away.
        is_numeric: A name is followed by numbers, whose columns stay lined up on a phone.
        bold: The row and column of each cell that a page emphasises.
        caption: What explains a numeric table.
    """

    title: str
    rows: Sequence[Sequence[Any]]
    header: Sequence[str] = ()
    is_wordy: bool = False
    is_index: bool = False
    is_numeric: bool = False
    bold: Collection[tuple[int, int]] = ()
    caption: str = ""

    def pieces(self, size: int) -> Iterator[Sequence[Sequence[Any]]]:
        """Yield the rows, `size` at a time."""
        return (self.rows[first : first + size] for first in range(0, len(self.rows), size))

    def longest(self, column: int) -> int:
        """Count the letters in a column's longest cell."""
        return max((len(str(row[column])) for row in self.rows), default=0)


@dataclass(frozen=True)
class Chart:
    """A figure with the words that explain it. A phone shows the `narrow` one, if there is one."""

    title: str
    caption: str
    figure: Figure
    narrow: Figure | None = None


@dataclass(frozen=True)
class Gallery:
    """Phone-wide figures by name, which a wide page sets side by side."""

    title: str
    caption: str
    tiles: dict[str, Figure]


@dataclass(frozen=True)
class Group:
    """All that a page shows of one of many things, such as machines. A table's `Link` leads to it.

    Attributes:
        title: The thing's name, which each of its figures repeats.
        paragraphs: What it opens with, the conclusion first.
        caution: What limits that conclusion.
    """

    title: str
    anchor: str
    badge: Badge
    paragraphs: Sequence[str]
    parts: Sequence[TextTable | Chart | Gallery]
    caution: str | None = None


Section = TextTable | Chart | Gallery | Group


def index_table(title: str, rows: Sequence[Sequence[Any]], header: Sequence[str]) -> TextTable:
    """Make a table for look-up, without its empty columns. A row starts with a number and name."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    header, *kept = zip(*columns, strict=True)
    return TextTable(title, kept, header, is_index=True)
