"""Delimited text and LabVIEW LVM files."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO

import numpy as np

from torchentropy.data.axes import HEAD, find_signals
from torchentropy.data.formats.stream import MOST_CHANNELS, Stream, Wanted, channel_names, choose
from torchentropy.data.formats.text_cells import EMPTY, STAMP
from torchentropy.data.formats.text_header import stated_rate
from torchentropy.data.formats.text_layout import TextLayout, find_layout
from torchentropy.data.formats.text_rows import RowParser
from torchentropy.data.formats.variables import stream_matrix
from torchentropy.data.rates import Rate, rate_from_times

_CHUNK = 1 << 20
_PROBE = 1 << 14
_LONGEST_LINE = 1 << 26
_TIME_OF_DAY = r"(?:(\d+):)?(\d+):(\d\d)(?:[.{comma}](\d+))?"


@contextmanager
def open_text(opener: Callable[[], IO[bytes]], wanted: Wanted) -> Iterator[Stream]:
    """`opener` opens the file's bytes, which may come out of a zip or gzip file."""
    with opener() as file:
        chunks = _chunks(file)
        start = next(chunks)
        layout = _probe(start)
        columns, blocks = _parse(layout, chain([start], chunks))
        head = next(blocks)
        if not head.shape[1]:
            raise ValueError("holds no samples")
        blocks = chain([head], blocks)
        if len(columns) > 2 * MOST_CHANNELS and not any(layout.titles):
            yield stream_matrix(_signals_as_rows(blocks), wanted)
            return
        empty = [
            row
            for row, column in enumerate(columns)
            if layout.kinds[column] == EMPTY and np.isnan(head[row]).all()
        ]
        filled = [(row, column) for row, column in enumerate(columns) if row not in empty]
        labels = [f"{layout.titles[at] or ''} {layout.units[at]}".strip() for _, at in filled]
        signals, rate = find_signals(labels, [head[row, :HEAD] for row, _ in filled])
        names = channel_names([layout.titles[filled[position][1]] for position in signals])
        chosen = choose(names, wanted)
        rows = [filled[signals[position]][0] for position in chosen]
        unread = [blocks]

        def chosen_blocks() -> Iterator[np.ndarray]:
            with opener() as again:
                for block in unread.pop() if unread else _parse(layout, _chunks(again))[1]:
                    if wanted is None and empty and not np.isnan(block[empty]).all():
                        raise ValueError(
                            "has a column that is empty for its first megabyte but not later: "
                            "choose the others with --channels, or fill it with NaN"
                        )
                    yield block[rows]

        stated = stated_rate(layout.preamble, layout.dialect)
        rate = _better(stated, rate or _stamp_rate(layout, start))
        yield Stream(tuple(names[position] for position in chosen), rate, chosen_blocks)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Pieces that end at the end of a line, but for the last."""
    held = file.read(_CHUNK).removeprefix(codecs.BOM_UTF8)
    if held[:_PROBE].rstrip(b"\0").count(b"\0") > 2:
        raise ValueError("is neither UTF-8 text nor a known binary format: export it as UTF-8 CSV")
    old_mac = b"\n" not in held and b"\r" in held
    while True:
        more = file.read(_CHUNK)
        held = held.replace(b"\r", b"\n") if old_mac else held
        if not more:
            # A logger that lost power leaves zero bytes after its last line.
            yield held.rstrip(b"\0\x1a")
            return
        if end := held.rfind(b"\n") + 1:
            yield held[:end]
        held = held[end:] + more
        if len(held) > _LONGEST_LINE:
            raise ValueError("has a line of over 64 MB: save one sample a line")


def _probe(start: bytes) -> TextLayout:
    """The layout, from the first few lines or, below a long header, from all of the chunk."""
    end = start.find(b"\n", _PROBE)
    if end > 0:
        with suppress(ValueError):
            return find_layout(start[:end].decode(errors="replace").split("\n"))
    return find_layout(start.decode(errors="replace").split("\n"))


def _parse(layout: TextLayout, chunks: Iterator[bytes]) -> tuple[list[int], Iterator[np.ndarray]]:
    parser, first, body = RowParser(layout), next(chunks), 0
    for _ in layout.preamble:
        body = first.find(b"\n", body) + 1 or len(first)
    return parser.columns, chain([parser.parse(first, body)], map(parser.parse, chunks))


def _signals_as_rows(blocks: Iterator[np.ndarray]) -> np.ndarray:
    held: list[np.ndarray] = []
    for block in blocks:
        held.append(block)
        if sum(piece.size for piece in held) > _LONGEST_LINE:
            raise ValueError("is too large for a table this wide: save one signal a column")
    return np.concatenate(held, axis=1).T


def _stamp_rate(layout: TextLayout, start: bytes) -> Rate | None:
    """The rate from a column of dates and times, by its times of day alone."""
    if STAMP not in layout.kinds:
        return None
    pattern = re.compile(_TIME_OF_DAY.format(comma="" if layout.dialect.separator == "," else ","))
    lines = start[: 8 * _PROBE].decode(errors="replace").split("\n")[len(layout.preamble) : -1]
    seconds = [
        int(stamp[1] or 0) * 3600 + int(stamp[2]) * 60 + float(f"{stamp[3]}.{stamp[4] or 0}")
        for stamp in map(pattern.search, lines)
        if stamp
    ]
    return rate_from_times(np.array(seconds), 1.0)


def _better(stated: Rate | None, measured: Rate | None) -> Rate | None:
    """A header's step is rounded, so a time column that nearly agrees may be more exact."""
    if stated and measured and stated.rounded and abs(measured.hz / stated.hz - 1) < 0.03:
        return Rate(measured.hz) if not measured.hz % 1 else stated
    return stated or measured
