"""One account of a file's column, vector or channel, whatever the format."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchentropy.common.option_names import option
from torchentropy.data.columns.rates import Rate

#: The kinds of a column or cell. Only text files have the last three.
NUMBER, STAMP, TEXT, EMPTY, MISSING, DAMAGED = "nstemd"

#: Yields, a block at a time, the values of the columns at these positions.
ReadColumns = Callable[[list[int]], Iterator[np.ndarray | list[np.ndarray]]]

# Values that are held at once, where a table cannot be read in order.
_MOST_HELD = 1 << 26


class FileColumn(NamedTuple):
    """What a file says of a column, and its first values.

    Attributes:
        name: Its title, if it has one.
        head: Its first values, or None to take it for a signal unseen.
        kind: NUMBER, STAMP (dates and times, as seconds) or TEXT (a code for each text).
        unit: The unit, where the file states it apart from the name.
        rate: The rate that the file states for it.
        start: The time of its first sample in seconds, where the file states one.
        path: Its place in the file, such as "bearing/gs".
        row: Its row, if it is one of the matrix at `path`.
        length: Its samples, where columns may differ in that.
        breaks: The first sample of each segment that does not follow on from the last.
        time_unit: The unit that the file states for time, apart from any column.
        other_axis: What it is a function of, if that is not time.
        fault: Why it cannot be read.
        is_renamed: Its name was found far from it, so `ch0` and the like choose it too.
    """

    name: str | None
    head: np.ndarray | None = None
    kind: str = NUMBER
    unit: str = ""
    rate: Rate | None = None
    start: float | None = None
    path: str = ""
    row: int | None = None
    length: int | None = None
    breaks: Sequence[int] = ()
    time_unit: str = ""
    other_axis: str = ""
    fault: str = ""
    is_renamed: bool = False

    @property
    def group(self) -> str:
        return self.path.rpartition("/")[0]


def lists_refusal(name: str) -> ValueError:
    """Return the error for a column that has a list in each row."""
    return ValueError(
        f"has a list in each row of {name!r}, which may be a waveform of its own: "
        f"save one sample a row, or choose other columns with {option('channels')}"
    )


def read_whole(blocks: Iterator[np.ndarray | list[np.ndarray]], refusal: str) -> list[np.ndarray]:
    """Join the blocks into one array a column, or raise the `refusal` if they are too large."""
    held, size = [], 0
    for block in blocks:
        held.append(block)
        if (size := size + len(block) * len(block[0])) > _MOST_HELD:
            raise ValueError(refusal)
    return [np.concatenate(pieces) for pieces in zip(*held, strict=True)]
