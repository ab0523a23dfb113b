"""Delimited text and LabVIEW LVM files."""

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import IO

import numpy as np

from torchentropy.common.option_names import option
from torchentropy.data.columns.axes import HEAD
from torchentropy.data.columns.column import EMPTY, NUMBER, STAMP, TEXT, FileColumn, read_whole
from torchentropy.data.columns.rates import settle
from torchentropy.data.formats.streams.long_table import stream_table
from torchentropy.data.formats.streams.matrix import stream_matrix
from torchentropy.data.formats.streams.starts import start_in_lines
from torchentropy.data.formats.streams.stream import MOST_CHANNELS, Stream, Wanted
from torchentropy.data.formats.text.kernel import parse_cell
from torchentropy.data.formats.text.labview import column_starts
from torchentropy.data.formats.text.layout import TextLayout, find_layout
from torchentropy.data.formats.text.rows import RowParser
from torchentropy.data.formats.text.settings import column_rates, every_setting
from torchentropy.data.sources.times import stated_time

_CHUNK = 1 << 20
_PROBE = 1 << 14
_LONGEST_LINE = 1 << 26


@contextmanager
def open_text(opener: Callable[[], IO[bytes]], wanted: Wanted) -> Iterator[Stream]:
    """Open a text table from the bytes that `opener` gives, perhaps out of an archive."""
    with closing(_chunks(opener)) as chunks:
        start = next(chunks)
        layout = _probe(start)
        segments: dict[int, bool] = {}
        notes = list(layout.notes)
        blocks = RowParser(layout, segments, notes).blocks(chain([start], chunks))
        # A small file is read to its end, so that all of its notes are there at once.
        first = list(islice(blocks, 1 if len(start) > _CHUNK - _PROBE else 2))
        head, unread = first[0], [chain(first, blocks)]
        if not head.shape[1]:
            raise ValueError("holds no samples")
        numeric = [at for at, kind in enumerate(layout.kinds) if kind not in (STAMP, TEXT)]
        if len(numeric) > 2 * MOST_CHANNELS and not any(layout.header.titles):
            refusal = "is too large for a table this wide: save one signal a column"
            rows = read_whole((block[numeric] for block in unread[0]), refusal)
            stream = stream_matrix(np.array(rows).T, wanted)
            yield stream._replace(rate=settle([layout.rate, stream.rate]))
            return
        kinds = enumerate(layout.kinds)
        blank = [at for at, kind in kinds if kind != NUMBER and np.isnan(head[at]).all()]
        filled = [at for at in range(len(head)) if at not in blank]
        empty = [at for at in blank if layout.kinds[at] == EMPTY and wanted is None]

        def read(positions: list[int]) -> Iterator[np.ndarray]:
            again = RowParser(layout, segments, notes).blocks(_chunks(opener))
            for block in unread.pop() if unread else again:
                if empty and not np.isnan(block[empty]).all():
                    fix = f"choose the others with {option('channels')}, or fill it with NaN"
                    raise ValueError(f"has a column empty for its first megabyte only: {fix}")
                if positions == [*range(len(block))]:
                    yield block
                else:  # Indexing by a list would copy under the lock that other readers need.
                    yield np.stack([block[filled[position]] for position in positions])

        def spell(position: int, codes: list[float]) -> list[str]:
            return _spellings(layout, _chunks(opener), filled[position], codes)

        stream = stream_table(_columns(layout, head, filled), read, wanted, spell, segments)
        notes += stream.notes
        settings = partial(every_setting, layout.preamble, layout.dialect)
        started = _first_stamp(layout, start) or stream.started or start_in_lines(layout.preamble)
        yield stream._replace(notes=notes, settings=settings, started=started)


def _first_stamp(layout: TextLayout, chunk: bytes) -> str:
    """Return the first row's date and time, if it has both."""
    if STAMP not in layout.kinds:
        return ""
    *_, rest = chunk[: 4 * _PROBE].split(b"\n", len(layout.preamble))
    cells = layout.cells(rest.partition(b"\n")[0].decode(errors="replace"))
    stamps = [cell for cell, kind in zip(cells, layout.kinds, strict=False) if kind == STAMP]
    text = stated_time(dict(zip(("date", "time"), stamps, strict=False))) or ""
    return text if ":" in text and re.search(r"\d[-/.]\w+[-/.]\d|\d{4} ", text) else ""


def _columns(layout: TextLayout, head: np.ndarray, filled: list[int]) -> list[FileColumn]:
    header, starts = layout.header, column_starts(layout)
    rates = column_rates(layout.keyed, layout.dialect, layout.rate, len(layout.kinds))
    return [
        FileColumn(
            header.titles[at],
            head[at, :HEAD],
            layout.kinds[at].replace(EMPTY, NUMBER),
            header.units[at],
            rates[at],
            starts.get(at),
            time_unit=layout.time_unit,
            is_renamed=header.is_distant,
        )
        for at in filled
    ]


def _spellings(
    layout: TextLayout, chunks: Iterator[bytes], column: int, codes: list[float]
) -> list[str]:
    """Find the texts in a column that the parser gave these codes."""
    found: dict[str, float] = {}
    lines = (line for chunk in chunks for line in chunk.decode(errors="replace").split("\n"))
    for cells in map(layout.cells, islice(lines, len(layout.preamble), None)):
        if column < len(cells) and cells[column] not in found:
            found[cells[column]] = parse_cell(cells[column], TEXT)
            if set(codes) <= set(found.values()):
                break
    texts = {code: text for text, code in found.items()}
    return [texts.get(code, f"sensor {at}") for at, code in enumerate(codes)]


def _chunks(opener: Callable[[], IO[bytes]]) -> Generator[bytes, None, None]:
    """Yield a file in pieces that end at the end of a line, but for the last."""
    with opener() as file:
        piece = file.read(_CHUNK).removeprefix(codecs.BOM_UTF8)
        if piece[:_PROBE].rstrip(b"\0").count(b"\0") > 2:
            raise ValueError("is neither UTF-8 text nor a known binary format: export UTF-8 CSV")
        old_mac, held = b"\n" not in piece and b"\r" in piece, b""
        while True:
            piece = piece.replace(b"\r", b"\n") if old_mac else piece
            if not (more := file.read(_CHUNK)):
                break
            if end := piece.rfind(b"\n") + 1:
                yield held + memoryview(piece)[:end]
                held = b""
            held, piece = held + piece[end:], more
            if len(held) > _LONGEST_LINE:
                raise ValueError("has a line of over 64 MB: save one sample a line")
    # A logger that lost power leaves zero bytes after its last line.
    yield (held + piece).rstrip(b"\0\x1a")


def _probe(start: bytes) -> TextLayout:
    """Find the layout from the first few lines or, below a long header, from all of the chunk."""
    if (end := start.find(b"\n", _PROBE)) > 0:
        with suppress(ValueError):
            return find_layout(start[:end].decode(errors="replace").split("\n"), start)
    return find_layout(start.decode(errors="replace").split("\n"), start)
