"""One account of a text file: where its table begins, its columns, and what is said of them."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import islice, zip_longest
from typing import NamedTuple

from torchentropy.common.notes import Note
from torchentropy.data.columns.column import DAMAGED, EMPTY, MISSING, NUMBER, STAMP, TEXT
from torchentropy.data.columns.rates import Rate, axis_unit, is_other_axis, named_rate
from torchentropy.data.formats.streams.stream import ReadingNote
from torchentropy.data.formats.text.cells import UNGROUP, Dialect, kind_of, kinds_of, may_be_grouped
from torchentropy.data.formats.text.header import ColumnTitles, read_header, template_header
from torchentropy.data.formats.text.settings import keyed_rows, read_settings, stated_rows
from torchentropy.data.formats.text.template import Template, find_template

COMMENT = re.compile(r"(#|%|//|```)(?!\S*[!?]|N/A)")
NO_TABLE = "holds no table of numbers"

_OTHER_TABLE = Note(ReadingNote.OTHER_TABLE, "Left out a short table that stands above the samples")
_LABVIEW_MARK = "***End_of_Header***"
_SAMPLED_ROWS, _MOST_LISTED = 10, 30
# Events or calibration points above the samples, or settings beside them, have no more rows.
_MOST_SIDE_ROWS = 64
_NOT_IN_WORDS = b'0123456789+-.,:;|/eE" \t\r'
# A line of words, in which no number stands first in a cell.
_TITLES = re.compile(r'(?![\s"]*[-+−\d])(?!.*[\t;|,]["\s]*[-+−]?\d).*[^\W\d].*')
_SPACED = re.compile(r'(?<!\S)(?:[-+−]|\S*:)?\d+,\d+(?:[eE][-+]?\d+|[Z"])?(?!\S)|"[^"]*"')
_LIST = re.compile(r"[\[({]?[-+\d.eE,;| ]+[\])}]?")
_BARE_DECIMAL = re.compile(r'(?<![^,| "])-?\d+[.,]\d+(?![^,| "\r])')
_DECIMAL = re.compile(r"\d[.,]\d")


class TextLayout(NamedTuple):
    """A text file's table.

    Attributes:
        dialect: How its rows divide into numbers, once `template` has made them plain.
        preamble: The lines above its first row.
        kinds: A letter for each column: NUMBER, STAMP, TEXT, or EMPTY if none has a value yet.
        header: The columns' names and units.
        rate: The rate that is stated above or beside it.
        stated_rows: How many rows it is said to have, or 0.
        keyed: The cells of each line such as "Unit,g,g", by the `letters` of its key.
        time_unit: What its settings say of the x axis.
        template: What surrounds the numbers in each row, if anything does.
        notes: What was passed over.
    """

    dialect: Dialect
    preamble: list[str]
    kinds: str
    header: ColumnTitles
    rate: Rate | None
    stated_rows: int
    keyed: dict[str, list[str]]
    time_unit: str
    template: Template | None = None
    notes: tuple[Note, ...] = ()

    @property
    def is_labview(self) -> bool:
        return any(_LABVIEW_MARK in line for line in self.preamble)

    def cells(self, row: str) -> list[str]:
        return self.dialect.cells(self.template.plain_row(row) if self.template else row)


def find_layout(lines: list[str], chunk: bytes) -> TextLayout:
    """Judge the table by the last of its first `lines`, then look for where such rows begin.

    `chunk` has these lines and more, for what they leave open.
    """
    filled = (line for line in reversed(lines) if line.strip(' \t\r,;|"'))
    sample = list(islice(filled, _SAMPLED_ROWS))
    # A short LabVIEW file has more header than samples.
    is_labview = lines[0].startswith("LabVIEW") or any(_LABVIEW_MARK in line for line in sample)
    if is_labview:
        sample = [line for line in sample if not line[0].isalpha() and line[0] != "*"]
    dialect, rows, kinds = _table(sample, lines)
    if sample and not is_labview and (template := find_template(sample, rows)):
        preamble = lines[: template.first_row(lines, dialect)]
        dialect, header = Dialect("\t", template.decimal), template_header(preamble, template)
        layout = _with_settings(dialect, preamble, template.kinds, header, [])
        return layout._replace(template=template)
    if not rows:
        raise ValueError(NO_TABLE)
    top = _first_row(lines, dialect, kinds)
    first = _below_other_tables(lines, top, dialect, kinds)
    notes = (_OTHER_TABLE,) if first > top else ()
    if numbered := _is_numbered_header(dialect.cells(lines[first]), rows[0]):
        first += 1
    preamble, early = lines[:first], [dialect.cells(line) for line in lines[first : first + 2]]
    if dialect.separator == "," and kinds == NUMBER * 2 and _is_one_column(preamble, lines[first:]):
        dialect, kinds, early = Dialect(";", ","), NUMBER, []
    else:
        if dialect.separator == "," and not re.search(r"(?m)^-?\d*\.\d+$", "\n".join(rows[0])):
            _refuse_decimal_commas(preamble, "\n".join(lines[first:]), len(kinds))
        dialect = _number_marks(dialect, rows + early, kinds, _marked_rows(chunk, first, dialect))
    header = read_header([] if numbered else preamble, dialect, kinds)
    if kinds == NUMBER and re.search(r" -?\d+[.,]\d{4,}$", "".join(filter(None, header.titles))):
        raise ValueError(f"line {first}: {header.titles[0]!r} may be a sample: correct it")
    # A sensor that drops out in the sampled rows is still a column.
    width = max(len(kinds), len(header.titles), *map(len, early))
    kinds, header = kinds.ljust(width, EMPTY), header.widened(width)
    if header.titles[-1] == "Comment":
        kinds = kinds[:-1] + TEXT
    kinds, beside = _settings_beside(lines[first : first + _MOST_SIDE_ROWS], dialect, kinds, header)
    return _with_settings(dialect, preamble, kinds, header, beside)._replace(notes=notes)


def _with_settings(
    dialect: Dialect, preamble: list[str], kinds: str, header: ColumnTitles, beside: list[str]
) -> TextLayout:
    if not preamble and not beside:
        return TextLayout(dialect, preamble, kinds, header, None, 0, {}, "")
    settings, keyed = read_settings(preamble + beside, dialect), keyed_rows(preamble, dialect)
    if is_other_axis(axis := axis_unit(settings)):
        raise ValueError("holds a spectrum, not a time signal: export the waveform")
    header, rate = header.completed_by(keyed, kinds), named_rate(settings)
    return TextLayout(dialect, preamble, kinds, header, rate, stated_rows(settings), keyed, axis)


def _separators(sample: list[str], lines: list[str]) -> list[str]:
    """List the marks that may divide the rows, from the likeliest. Refuse a list in a cell."""
    text, row = "\n".join(sample), "".join(sorted(sample, key=len)[len(sample) // 2 :][:1])
    # In this order, "1,5;2,5" is two numbers with decimal commas.
    marks = [mark for mark in "\t;|," if mark in text] + [" "]
    if len(marks) == 1 or (len(marks) == 2 and not re.search('[ "]', row)):
        return marks
    is_spaced = "," in marks and " " in row.strip() and "," not in _SPACED.sub("", row)
    if is_spaced and re.search(r"\s-0,\d|\d,0\d", "\n".join(lines)):
        marks[-2:] = " ", ","
    header = next(filter(_TITLES.fullmatch, reversed(lines[:_MOST_SIDE_ROWS])), "")
    for mark in marks:
        titles, cells = Dialect(mark).cells(header), Dialect(mark).cells(row)
        is_titled = len(titles) == len(cells) > 1
        # Unless a cell has just one title, only its length tells a list from more columns.
        most = 3 if is_titled and len(re.findall("[\t;|,]", header)) < len(cells) else _MOST_LISTED
        lists = (re.findall(r"\d[,;| ]+", cell) for cell in cells if _LIST.fullmatch(cell))
        if any(len(gaps) > most for gaps in lists) and cells != [row.strip()]:
            raise ValueError("has a list of samples in each row: save one sample a row")
        if is_titled:
            return [mark, *marks]
    return marks


def _table(sample: list[str], lines: list[str]) -> tuple[Dialect, list[list[str]], str]:
    """Return the dialect that reads most of the sample as numbers, and its rows and kinds."""
    best, dialect, found = 0.0, Dialect(" "), []
    for tried in map(Dialect, _separators(sample, lines)):
        split = map(tried.cells, sample)
        rows = [(row, kinds) for row in split if NUMBER in (kinds := kinds_of(row))]
        faults = [(kinds.count(TEXT) / 2 + kinds.count(DAMAGED)) / len(kinds) for _, kinds in rows]
        # Split at its semicolon, "0.3,0.5,a;1" would have one fixed number, and samples in a text.
        if tried.separator in ";|" and rows and rows[0][1].strip(NUMBER):
            fixed = {cell for row, _ in rows for cell in row if kind_of(cell) == NUMBER}
            if len(fixed) == 1 < len({(*_BARE_DECIMAL.findall(line),) for line in sample}):
                continue
        if (score := len(rows) - sum(faults)) > best and 3 * len(rows) >= len(sample):
            best, dialect, found = score, tried, rows
        if len(rows) == len(sample) and not any(DAMAGED in kinds for _, kinds in rows):
            break
    columns = zip_longest(*(kinds for _, kinds in found), fillvalue=EMPTY)
    return dialect, [row for row, _ in found], "".join(map(_column_kind, columns)).rstrip(EMPTY)


def _column_kind(cells: tuple[str, ...]) -> str:
    if 4 * (cells.count(NUMBER) + cells.count(DAMAGED)) >= len(cells) and NUMBER in cells:
        return NUMBER
    kind = max((STAMP, EMPTY, MISSING, DAMAGED, TEXT), key=cells.count)
    return {MISSING: EMPTY, DAMAGED: NUMBER}.get(kind, kind)


def _first_row(lines: list[str], dialect: Dialect, kinds: str) -> int:
    for number, line in enumerate(lines):
        # Above a header, "" is an empty row. Above samples, it is a missing value.
        rest = (below for below in islice(lines, number, None) if below.strip() != '""')
        if _is_samples(dialect.cells(next(rest, line)), kinds):
            following = dialect.cells(next(filter(str.strip, rest), line))
            # A year or a serial number on a line of its own, above the header.
            if not (line.strip().isdecimal() and set(kinds_of(following)) == {TEXT}):
                return number
    raise ValueError(NO_TABLE)


def _below_other_tables(lines: list[str], first: int, dialect: Dialect, kinds: str) -> int:
    """Find the first row after the last header that follows only a few rows and precedes many."""
    is_alike = kinds_of(dialect.cells(lines[first])).count(TEXT) <= kinds.count(TEXT)
    most = _MOST_SIDE_ROWS if is_alike else 32 * _MOST_SIDE_ROWS
    rows = lines[first : first + min(most, (len(lines) - first) // 2)]
    if not "".join(rows).encode().translate(None, _NOT_IN_WORDS):
        return first
    above = {line.strip() for line in lines[:first]}
    numeric = [at for at, kind in enumerate(kinds) if kind == NUMBER]
    for at in reversed(range(1, len(rows))):
        line = rows[at].strip()
        if _DECIMAL.search(line) or line in above or COMMENT.match(line):
            continue
        found = kinds_of(dialect.cells(rows[at])).ljust(len(kinds), EMPTY)
        # In one column, a header is told from a stray word by the blank line above it.
        is_apart = len(numeric) > 1 or not rows[at - 1].strip()
        if numeric and is_apart and all(found[column] == TEXT for column in numeric):
            return first + at + _first_row(lines[first + at :], dialect, kinds)
    return first


def _settings_beside(
    lines: list[str], dialect: Dialect, kinds: str, header: ColumnTitles
) -> tuple[str, list[str]]:
    """Take "Sample Interval,1e-3" from columns that are empty further down, and call those text."""
    spare = {at for at, kind in enumerate(kinds) if kind == EMPTY and not header.titles[at]}
    if not spare:
        return kinds, []
    marked, settings = list(kinds), []
    for cells in map(dialect.cells, lines):
        for at in spare:
            if at + 1 in spare and at + 1 < len(cells) and kind_of(cells[at]) == TEXT:
                end = next(end for end in range(at, len(kinds) + 1) if end not in spare)
                marked[at:end] = TEXT * (end - at)
                settings.append("\t".join(cells[at:end]))
    return "".join(marked), settings


def _is_samples(cells: list[str], kinds: str) -> bool:
    """Tell whether a line is a row of the table. One with a bad value is, so as to be reported."""
    found = kinds_of(cells)
    columns = list(zip(cells, found, kinds, strict=False))
    numeric = [(cell, kind) for cell, kind, wanted in columns if wanted == NUMBER]
    # A stamp, and any labels, show that it is a row even if its values are missing.
    if STAMP in kinds and 1 < len(cells) <= len(kinds):
        pairs = zip(found.ljust(len(kinds), EMPTY), kinds, strict=True)
        if all(
            kind in (wanted, EMPTY, MISSING) if wanted == NUMBER else kind == wanted
            for kind, wanted in pairs
        ):
            return True
    if all(kind in (TEXT, STAMP, EMPTY) or not cell.strip("-") for cell, kind in numeric):
        return False
    # A lone whole number above a wider table is a count or a rate.
    if len(cells) == 1 < len(kinds) and cells[0].isdecimal() and int(cells[0]) > 1:
        return False
    if len(numeric) > 1 and found.startswith(kinds + EMPTY + TEXT):
        return True
    if TEXT in found[len(kinds) :] and not any(_DECIMAL.search(cell) for cell, _ in numeric):
        return False
    if NUMBER not in found and not re.fullmatch(r"[me]+|d", found):
        return False
    # Beside a full row, text in a column that is otherwise empty is a setting or a remark.
    is_full = [kind for _, kind in numeric] == [NUMBER] * kinds.count(NUMBER)
    misfits = [
        cell
        for at, (cell, kind, wanted) in enumerate(columns)
        if kind in (TEXT, STAMP)
        and wanted not in (TEXT, kind)
        and not (is_full and wanted == EMPTY and 2 * EMPTY in kinds[max(at - 1, 0) : at + 2])
    ]
    if not misfits:
        return True
    measured = any(kind == NUMBER and not cell.isdecimal() for cell, kind in numeric)
    has_digits = all(_DECIMAL.search(cell) for cell in misfits)
    return len(cells) == len(kinds) and (has_digits or (measured and found[0] == kinds[0] != TEXT))


def _is_numbered_header(cells: list[str], row: list[str]) -> bool:
    """Tell whether the first row is "0,1,2", as pandas writes above unnamed columns."""
    numbers = cells[1:] if not cells[0] else cells
    counting = [str(position) for position in range(len(numbers) + 1)]
    if numbers not in (counting[:-1], counting[1:]):
        return False
    has_whole = any(cell.lstrip("-").isdecimal() for cell in row)
    return not cells[0] or (len(cells) > 1 and not has_whole)


def _is_one_column(preamble: list[str], body: list[str]) -> bool:
    """Tell whether rows such as "1,25" are one number each, rather than two."""
    rows = [line.strip() for line in body if line.strip()]
    if not all(re.fullmatch(r"[-+−]?\d+(,\d+([eE][-+]?\d+)?)?|[A-Za-z]+", row) for row in rows):
        return False
    if any(re.search(r"^-0,|,0\d|\d[eE]", row) for row in rows):
        return True
    if header := next(filter(str.strip, reversed(preamble)), None):
        return "," not in header
    firsts = [row.partition(",")[0] for row in rows]
    if all(map(str.isdecimal, firsts)) and sorted(set(firsts), key=int) == firsts:
        return False
    cause = f"has rows such as {rows[0]!r}, which may be one decimal number or two whole ones"
    raise ValueError(f"{cause}: add a header row that names each column")


def _refuse_decimal_commas(preamble: list[str], body: str, width: int) -> None:
    """Refuse rows such as "-0,5,1,02" on two signs: a "-0", a leading zero, too few titles."""
    titles = len(Dialect(",").cells(next(filter(_TITLES.fullmatch, reversed(preamble)), "")))
    signs = ["-0," in body, re.search(r",0\d++(?![-:./])", body) is not None, titles > 1]
    if titles < width and sum(signs) > 1:
        raise ValueError("has commas both in and between its numbers: save it with semicolons")


def _marked_rows(chunk: bytes, first: int, dialect: Dialect) -> Iterator[list[str]]:
    """Yield the rows of the chunk that have a point or comma in a number."""
    body = chunk.split(b"\n", first)[-1]
    marks = [mark for mark in (b".", b",") if mark != dialect.separator.encode() and mark in body]
    for line in (line for mark in marks for line in BytesIO(body) if mark in line):
        yield dialect.cells(line.decode(errors="replace").rstrip("\r\n"))


def _number_marks(
    dialect: Dialect, rows: list[list[str]], kinds: str, more: Iterator[list[str]]
) -> Dialect:
    """Give a dialect its decimal mark. "1,234" may be thousands, so other numbers speak first."""
    spelt = [cell for cell, kind in zip(rows[0], kinds, strict=False) if kind == NUMBER]
    if "," not in "".join(map("".join, rows)) and (
        dialect.separator == "," or any("." in cell and not may_be_grouped(cell) for cell in spelt)
    ):
        return dialect
    for extra in (0, 100):
        rows = rows + list(islice(more, extra))
        columns = [
            [cell for cell in cells if cell[-1:].isdecimal()]
            for cells, kind in zip(zip_longest(*rows, fillvalue=""), kinds, strict=False)
            if kind == NUMBER
        ]
        marked = [cell for cells in columns for cell in cells if "," in cell or "." in cell]
        if clear := [cell for cell in marked if not may_be_grouped(cell)]:
            break
    commas = [cell.rfind(",") > cell.rfind(".") for cell in clear or marked]
    mark, other = ",." if 2 * sum(commas) > len(commas) else ".,"
    if marked and not clear:
        # Decimals would not all have three places where others in their column have none.
        mixed = [cells for cells in columns if any(map(may_be_grouped, cells))]
        whole = {cell for cells in mixed for cell in cells if re.fullmatch(r"\D?\d{1,3}", cell)}
        is_large = any(len(cell.lstrip("+-−")) == 3 for cell in whole)
        if (is_large and len(whole) >= 4) or any(cell.count(mark) > 1 for cell in marked):
            return Dialect(dialect.separator, other, grouped=True)
        if is_large:
            doubt = "whose mark may be decimal or mark thousands"
            raise ValueError(f"has numbers such as {marked[0]!r}, {doubt}: {UNGROUP}")
    return Dialect(dialect.separator, mark)
