"""Delimited text and LabVIEW LVM files."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO

import numpy as np

from torchentropy.data.axes import HEAD, find_signals
from torchentropy.data.formats.stream import MOST_CHANNELS, Stream, Wanted, channel_names, choose
from torchentropy.data.formats.text_layout import EMPTY, NUMBER, STAMP, Layout, find_layout
from torchentropy.data.formats.text_rows import RowParser
from torchentropy.data.formats.variables import stream_variables
from torchentropy.data.rates import Rate, rate_from_times

_CHUNK = 1 << 20
_PROBE = 1 << 14
_LONGEST_LINE = 1 << 26
_TIME_OF_DAY = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


@contextmanager
def open_text(opener: Callable[[], IO[bytes]], wanted: Wanted) -> Iterator[Stream]:
    """`opener` opens the file's bytes, which may come out of a zip or gzip file."""
    with opener() as file:
        chunks = _chunks(file)
        start = next(chunks, b"")
        layout, lines = _probe(start)
        preamble = lines[: layout.first_row]
        # Empty columns with a title are parsed too: their sensor may start late.
        columns = [
            column
            for column, (kind, title) in enumerate(zip(layout.kinds, layout.titles, strict=True))
            if kind == NUMBER or (kind == EMPTY and title not in (None, "Comment", "X_Value"))
        ]

        def parse(chunks: Iterator[bytes], start: bytes) -> Iterator[np.ndarray]:
            body = start.split(b"\n", layout.first_row)[-1]
            return RowParser(layout, columns, preamble).parse(chain([body], chunks))

        blocks = parse(chunks, start)
        head = next(blocks)
        if len(columns) > 2 * MOST_CHANNELS:
            # Signals saved as rows.
            yield stream_variables({"": np.concatenate([head, *blocks], axis=1)}, wanted)
            return
        if not head.shape[1]:
            raise ValueError("holds no samples")
        filled = [
            at
            for at, c in enumerate(columns)
            if layout.kinds[c] == NUMBER or not np.isnan(head[at]).all()
        ]
        titles = [layout.titles[columns[at]] for at in filled]
        labels = [
            title and f"{title} {layout.units[columns[at]]}"
            for at, title in zip(filled, titles, strict=True)
        ]
        signals, rate = find_signals(labels, [head[at, :HEAD] for at in filled])
        names = channel_names([titles[position] for position in signals])
        chosen = choose(names, wanted)
        rows = [filled[signals[position]] for position in chosen]
        unread = [chain([head], blocks)]

        def chosen_blocks() -> Iterator[np.ndarray]:
            if unread:
                yield from (block[rows] for block in unread.pop())
                return
            with opener() as again:
                rest = _chunks(again)
                yield from (block[rows] for block in parse(rest, next(rest)))

        rate = _better(layout.rate, rate or _stamp_rate(layout, start))
        yield Stream(tuple(names[position] for position in chosen), rate, chosen_blocks)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Pieces that end at the end of a line, but for the last."""
    held = file.read(_CHUNK).removeprefix(codecs.BOM_UTF8)
    if b"\0" in held[:_PROBE].rstrip(b"\0"):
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


def _probe(start: bytes) -> tuple[Layout, list[str]]:
    """The layout, from the first few lines or, below a long header, from many more."""
    for size in (_PROBE, 16 * _PROBE):
        end = start.find(b"\n", size)
        lines = start[: end if end > 0 else None].decode(errors="replace").split("\n")
        try:
            return find_layout(lines), lines
        except ValueError:
            if end < 0 or size > _PROBE:
                raise
    raise AssertionError


def _stamp_rate(layout: Layout, start: bytes) -> Rate | None:
    """The rate from a column of dates and times, by its times of day alone."""
    if STAMP not in layout.kinds:
        return None
    lines = start[: 8 * _PROBE].decode(errors="replace").split("\n")[layout.first_row : -1]
    stamps = [stamp for line in lines if (stamp := _TIME_OF_DAY.search(line))]
    decimal = "." if layout.dialect.separator == "," else ","
    seconds = [
        int(s[1] or 0) * 3600 + int(s[2]) * 60 + float(s[3].replace(decimal, ".").partition(",")[0])
        for s in stamps
    ]
    return rate_from_times(np.array(seconds), 1.0)


def _better(stated: Rate | None, measured: Rate | None) -> Rate | None:
    """A header's step is rounded, so a time column that agrees with it is more exact."""
    if stated and measured and abs(measured.hz / stated.hz - 1) < 0.03:
        return Rate(measured.hz) if stated.hz % 1 or not measured.hz % 1 else stated
    return stated or measured
