"""The data sets of a Universal File, of which 58 and 58b are read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple, TypeVar

import numpy as np

from torchentropy.data.formats.streams.losses import PADDING

_Number = TypeVar("_Number", int, float)

_LINE = rb"[^\r\n]*(?:\r\n|\r|\n)"
_OPENING = re.compile(rb"-1[ \t]*[\r\n]+ *(?P<kind>\d+)(?P<binary>[bB]?)(?P<rest>%s)" % _LINE)
_RECORDS = re.compile(rb"(?:%s){11}" % _LINE)
_CLOSING = re.compile(rb"    -1(?=[ \t]*(?:[\r\n\0\x1a]|\Z))")
_BETWEEN = re.compile(rb"(?:\xef\xbb\xbf|[%s])*" % re.escape(PADDING))
_SINGLE, _DOUBLE = 2, 4
_IEEE = 2
# The columns that a value takes in text. An abscissa beside it is single.
_WIDTHS = {_SINGLE: 13, _DOUBLE: 20}
_FORTRAN_EXPONENTS = bytes.maketrans(b"Dd", b"Ee")
_TRUNCATED = "is truncated: its last data set does not end"


class Axis(NamedTuple):
    """The type of an axis's quantity, its label and its unit."""

    kind: int
    label: str
    unit: str


class Function(NamedTuple):
    """A data set 58, which is a function at one point and direction.

    Attributes:
        entity: The name of the point.
        stated: How many values it says that it has.
        start: Its first abscissa, in the abscissa's unit.
        step: The abscissa's increment.
        times: Each value's abscissa, if they are not evenly spaced.
        values: All that it holds, or None if they are complex.
    """

    title: str
    date: str
    kind: int
    entity: str
    node: int
    direction: int
    abscissa: Axis
    ordinate: Axis
    stated: int
    start: float
    step: float
    times: np.ndarray | None
    values: np.ndarray | None


def read_functions(content: bytes) -> tuple[list[Function], int]:
    """Return each data set 58 of a file, and where its last data set of any kind ends."""
    functions, end = [], 0
    while opening := _OPENING.match(content, start := _after_padding(content, end)):
        if int(opening["kind"]) == 58:
            function, end = _read_function(content, opening)
            functions.append(function)
        else:
            end = _closing(content, opening.end()).end()
    if content.startswith(b"-", start):
        raise ValueError(_TRUNCATED)
    return functions, end


def _after_padding(content: bytes, start: int) -> int:
    between = _BETWEEN.match(content, start)
    return between.end() if between else start


def _closing(content: bytes, start: int) -> re.Match[bytes]:
    if not (closing := _CLOSING.search(content, start)):
        raise ValueError(_TRUNCATED)
    return closing


def _read_function(content: bytes, opening: re.Match[bytes]) -> tuple[Function, int]:
    """Read the data set 58 after an opening, and return it with where it ends."""
    if not (records := _RECORDS.match(content, opening.end())):
        raise ValueError(_TRUNCATED)
    closing = _closing(content, records.end())
    if opening["binary"] and _whole(opening["rest"][6:12].decode("latin-1")) not in (0, _IEEE):
        raise ValueError("holds numbers in a format other than IEEE 754: export it as text")
    return _function(opening, records, content[records.end() : closing.start()]), closing.end()


def _function(opening: re.Match[bytes], records: re.Match[bytes], body: bytes) -> Function:
    lines = [line.decode(errors="replace") for line in records[0].splitlines()]
    point, form = lines[5:7]
    precision, stated, is_even = (_number(int, form[at : at + 10]) for at in (0, 10, 20))
    start, step = (_number(float, form[at : at + 13].upper().replace("D", "E")) for at in (30, 43))
    times = values = None
    if precision in (_SINGLE, _DOUBLE):
        if opening["binary"]:
            times, values = _unpack(body, opening["rest"], precision, bool(is_even), stated)
        elif is_even:
            values = _parse(body, [_WIDTHS[precision]])
        else:
            numbers = _parse(body, [_WIDTHS[_SINGLE], _WIDTHS[precision]])
            times, values = numbers[:-1:2], numbers[1::2]
    return Function(
        title=lines[0][:80].strip(),
        date=lines[2][:80].strip(),
        kind=_number(int, point[:5]),
        entity=point[30:41].strip(),
        node=_whole(point[41:51]),
        direction=_whole(point[51:55]),
        abscissa=_axis(lines[7]),
        ordinate=_axis(lines[8]),
        stated=stated,
        start=start if times is None or not len(times) else float(times[0]),
        step=step,
        times=None if times is None else times[:stated],
        values=values,
    )


def _number(kind: type[_Number], field: str) -> _Number:
    with suppress(ValueError):
        return kind(field)
    raise ValueError(f"is damaged: a data set 58 has {field.strip()!r} in place of a number")


def _whole(field: str) -> int:
    """Read an optional integer, which is 0 if the field holds anything else."""
    return int(field) if re.fullmatch(r"\s*[-+]?\d+\s*", field) else 0


def _axis(record: str) -> Axis:
    return Axis(_number(int, record[:10]), record[25:46].strip(), record[46:67].strip())


def _parse(body: bytes, widths: list[int]) -> np.ndarray:
    body = body.translate(_FORTRAN_EXPONENTS)
    # Numbers that fill their columns have no blank between them.
    with suppress(ValueError):
        return np.array(body.split(), np.float64)
    return np.array([_number(float, field) for field in _fixed_fields(body, widths)])


def _fixed_fields(body: bytes, widths: list[int]) -> Iterator[str]:
    width = cycle(widths)
    for line in map(bytes.rstrip, body.splitlines()):
        start = 0
        while start < len(line):
            yield line[start : (start := start + next(width))].decode("latin-1")


def _unpack(
    body: bytes, form: bytes, precision: int, is_even: bool, stated: int
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the abscissas, if they are uneven, and the values of a data set 58b."""
    order = "<" if _number(int, form[:6].decode("latin-1")) == 1 else ">"
    value = np.dtype(order + ("f4" if precision == _SINGLE else "f8"))
    if is_even and precision == _SINGLE and len(body) // 8 == stated > 2:
        raise ValueError("states single precision, but has the size of double: export it again")
    if is_even:
        return None, np.frombuffer(body, value, len(body) // value.itemsize).astype(np.float64)
    # The standard has a single abscissa beside a double, but some writers make both doubles.
    abscissa = value if len(body) >= 2 * stated * value.itemsize else np.dtype(order + "f4")
    pair = np.dtype([("time", abscissa), ("value", value)])
    pairs = np.frombuffer(body, pair, len(body) // pair.itemsize)
    return pairs["time"].astype(np.float64), pairs["value"].astype(np.float64)
