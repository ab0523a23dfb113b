"""What every format gives, and how the user's choice of channels applies to it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import MANY, listing
from torchentropy.data.columns.rates import Rate

#: Values read at a time, over all of a file's columns.
BLOCK = 1 << 21
#: Values that are converted, hashed, examined and copied together, while they are in cache.
PIECE = 1 << 18
#: A table with more columns than this is more likely windows or a spectrogram than sensors.
MOST_CHANNELS = 64
NO_SIGNAL = "holds no signal, only times, counts or text"

Wanted = Sequence[str | int] | None
#: Given channels and a number of samples, gives float32 memory with contiguous rows for the next
#: so many, or fewer.
Room = Callable[[int, int], np.ndarray]


class ReadingNote(StrEnum):
    """The kinds of note on how a file was read."""

    CUT_SHORT = "cut_short"
    UNFINISHED_HEADER = "unfinished_header"
    NEVER_CLOSED = "never_closed"
    #: Its fact `cause` says why what the file states gives no rate.
    NO_RATE = "no_rate"
    TIME_BACKWARDS = "time_backwards"
    #: Its fact `channels` says what each one is, by its name.
    SIDE_CHANNELS = "side_channels"
    #: Its fact `count` says how many were left out.
    DERIVED_FUNCTIONS = "derived_functions"
    OTHER_TABLE = "other_table"
    #: Its fact `parts` says what each one is, by its name.
    UNREAD = "unread"
    #: Its fact `channels` lists the data sets that were unpacked to physical values.
    SCALED = "scaled"


CUT_SHORT = Note(
    ReadingNote.CUT_SHORT, "It holds fewer samples than it states, so it was cut short"
)


class OtherFormatError(ValueError):
    """A file lacks the signature of the format that its name promises."""


class Stream(NamedTuple):
    """The chosen channels of an open file, as every format gives them.

    Attributes:
        channels: Their names.
        rate: Their rate, as far as the file gives one.
        blocks: Yields (channels, n) arrays in order, which may be read-only views of any real type.
        breaks: The first sample after each jump in time. It may grow as the blocks are read.
        notes: What was assumed or left out.
        blocks_into: Yields the same samples in the caller's memory, where a format can.
        units: A text for each channel, or none at all.
        left_out: The name of each other column, and what it is.
        settings: Gives the values that the file states beside its samples, by name.
        started: When it began, as the file spells that.
    """

    channels: tuple[str, ...]
    rate: Rate | None
    blocks: Callable[[], Iterator[np.ndarray]]
    breaks: Sequence[int] = ()
    notes: Sequence[Note] = ()
    blocks_into: Callable[[Room], Iterator[np.ndarray]] | None = None
    units: tuple[str, ...] = ()
    left_out: Sequence[tuple[str, str]] = ()
    settings: Callable[[], Mapping[str, Any]] = dict
    started: str = ""


def filling(stream: Stream, blocks_into: Callable[[Room], Iterator[np.ndarray]]) -> Stream:
    """Return the stream with all of its blocks read by `blocks_into`."""
    return stream._replace(blocks=partial(blocks_into, new_room), blocks_into=blocks_into)


def new_room(channels: int, most: int) -> np.ndarray:
    """Allocate fresh memory for a block, as a `Room` does."""
    return np.empty((channels, min(most, PIECE // channels or 1)), np.float32)


def check_count(channels: int) -> None:
    """Refuse to read more channels unasked than a file has sensors."""
    if channels > MOST_CHANNELS:
        raise ValueError(
            f"has {channels} columns, too many to take for sensors: "
            f"choose some with {option('channels')}, or save one signal a column"
        )


def choose(names: Sequence[str], wanted: Wanted, aliases: Sequence[str] = ()) -> list[int]:
    """Return the positions of the wanted channels. An alias, as of a matrix, may cover many."""
    if not names:
        raise ValueError(NO_SIGNAL)
    if wanted is None:
        check_count(len(names))
        return list(range(len(names)))
    chosen = [position for item in wanted for position in _find(item, names, aliases)]
    if len(set(chosen)) < len(chosen):
        asked = ", ".join(map(str, wanted))
        raise ValueError(f"{option('channels')} names a channel twice: {asked}")
    return chosen


def _find(item: str | int, names: Sequence[str], aliases: Sequence[str]) -> list[int]:
    text = str(item)
    if isinstance(item, str):
        for known in (names, aliases):
            for fold in (str.strip, lambda name: name.strip().casefold()):
                if found := [at for at, name in enumerate(known) if fold(name) == fold(text)]:
                    return found
    if text.strip().isdecimal() and int(text) < len(names):
        return [int(text)]
    choices = listing([f"{name} ({position})" for position, name in enumerate(names)], MANY)
    raise ValueError(
        f"has no channel {item!r}; {option('channels')} takes a name or position of: {choices}"
    )


def is_series(value: Any) -> bool:
    """Tell whether a value is a real vector or matrix."""
    shape = getattr(value, "shape", None)
    if not shape or value.dtype.kind not in "fiu" or 0 in shape:
        return False
    return 1 <= len(shape) - shape.count(1) <= 2
