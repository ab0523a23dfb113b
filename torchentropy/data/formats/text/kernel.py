"""A compiled parser for regular rows of numbers. It stops at any other line.

Arrow's and pandas' parsers run at about the same speed, which leaves no time to work out a file's
layout, and Arrow cannot split at runs of blanks. This one rounds exactly as `float` does.
"""

from fractions import Fraction

import numba
import numpy as np

from torchentropy.compiled.jit import kernel
from torchentropy.data.columns.column import EMPTY, NUMBER, STAMP, TEXT
from torchentropy.data.formats.text.cells import OVERLOADS

_TAB, _NEWLINE, _RETURN, _BLANK, _QUOTE, _PLUS, _MINUS, _ZERO, _NINE = b'\t\n\r "+-09'
_A, _E, _N, _COLON, _POINT, _COMMA = b"aen:.,"
# Compiled code may use no constant from outside this folder, on which its cache is keyed.
_NUMBER, _STAMP, _TEXT = range(3)
_CODES = str.maketrans({NUMBER: _NUMBER, EMPTY: _NUMBER, STAMP: _STAMP, TEXT: _TEXT})
_LOWER_CASE = 32
_DIGITS, _REACH = 18, 200
_EXACT_POWERS = [Fraction(10) ** exponent for exponent in range(-_REACH, _REACH + 1)]
_POWERS = np.array([float(power) for power in _EXACT_POWERS])
_POWER_ERRORS = np.array([float(power - Fraction(float(power))) for power in _EXACT_POWERS])


@numba.njit(inline="always")
def _at(text: np.ndarray, position: int) -> int:
    # Unsigned, so that numba adds no test for a negative index.
    return text[np.uint64(position)]


@numba.njit(inline="always")
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@numba.njit
def _long_product(mantissa: int, exponent: int, doubt: float) -> float:
    """Return mantissa × 10^exponent in twice the precision (Dekker). NaN if in doubt."""
    if abs(exponent) > _REACH:
        return np.nan
    head, power = float(mantissa), _POWERS[_REACH + exponent]
    product = head * power
    (a, b), (c, d) = _halves(head), _halves(power)
    rest = ((a * c - product) + a * d + b * c) + b * d
    rest += (mantissa - np.int64(head)) * power + head * _POWER_ERRORS[_REACH + exponent]
    margin = product * 1e-29
    low, high = product + (rest - margin), product + (rest + margin + doubt * power)
    return low if low == high else np.nan


@numba.njit(inline="always")
def _exponent(text: np.ndarray, at: int) -> tuple[int, int]:
    """Parse the exponent after an "e", and say where it ends: -1 if there is none."""
    sign = _at(text, at)
    at += int(sign == _MINUS) + int(sign == _PLUS)
    first, value = at, 0
    while _ZERO <= _at(text, at) <= _NINE and value < 10_000:
        value = value * 10 + (_at(text, at) - _ZERO)
        at += 1
    return -value if sign == _MINUS else value, at if at > first else -1


@numba.njit
def _leading_digits(text: np.ndarray, at: int, end: int) -> tuple[int, int, float]:
    """Return a long mantissa's first digits, how many follow, and 1.0 unless those are zeros."""
    mantissa, dropped, doubt = 0, 0, 0.0
    for position in range(at, end):
        digit = _at(text, position) - _ZERO
        if 0 <= digit <= 9:
            if mantissa < 9 * 10 ** (_DIGITS - 1):
                mantissa = mantissa * 10 + digit
            else:
                dropped += 1
                doubt = 1.0 if digit else doubt
    return mantissa, dropped, doubt


@numba.njit(inline="always")
def _number(text: np.ndarray, start: int, decimal: int) -> tuple[float, int]:
    """Parse the number at `start`, and find its end. An empty cell is NaN; others end at -1."""
    sign = _at(text, start)
    first = start + int(sign == _MINUS) + int(sign == _PLUS)
    at, mantissa, exponent = first, 0, 0
    while _ZERO <= _at(text, at) <= _NINE:
        mantissa = mantissa * 10 + (_at(text, at) - _ZERO)
        at += 1
    digits = at - first
    if _at(text, at) == decimal:
        at += 1
        while _ZERO <= _at(text, at) <= _NINE:
            mantissa = mantissa * 10 + (_at(text, at) - _ZERO)
            at += 1
            exponent -= 1
        digits -= exponent
    if digits == 0:
        if (
            _at(text, first) | _LOWER_CASE == _N
            and _at(text, first + 1) | _LOWER_CASE == _A
            and _at(text, first + 2) | _LOWER_CASE == _N
        ):
            return np.nan, first + 3
        return np.nan, at if at == start else -1
    doubt = 0.0
    if digits > _DIGITS:
        mantissa, dropped, doubt = _leading_digits(text, first, at)
        exponent += dropped
    if _at(text, at) | _LOWER_CASE == _E:
        written, at = _exponent(text, at + 1)
        exponent += written
    # Both factors are exact here, so one operation rounds correctly (Clinger).
    if mantissa < 2**53 and -22 <= exponent <= 0:
        value = mantissa / _POWERS[np.uint64(_REACH - exponent)]
    else:
        value = _long_product(mantissa, exponent, doubt)
        at = -1 if np.isnan(value) or value in OVERLOADS else at
    return value * (1 - 2 * int(sign == _MINUS)), at


@numba.njit(inline="always")
def _skip_padding(text: np.ndarray, at: int, separator: int) -> int:
    while True:
        byte = _at(text, at)
        if byte != _BLANK and byte != _RETURN and (byte != _TAB or separator == _TAB):
            return at
        at += 1


@numba.njit(inline="always")
def _cell_end(text: np.ndarray, at: int, closer: int) -> int:
    while True:
        byte = _at(text, at)
        if byte == closer or byte == _NEWLINE or (byte == _TAB and closer == _BLANK):  # noqa: SIM109
            return at
        at += 1


@numba.njit
def _code(text: np.ndarray, at: int, end: int) -> float:
    """Return a number that stands for a text, whatever its blanks. NaN for none."""
    code = 0
    for position in range(at, end):
        if _at(text, position) > _BLANK:
            code = (code * 257 + _at(text, position)) & (2**52 - 1)
    return code if code else np.nan


@numba.njit(inline="always")
def _whole(text: np.ndarray, at: int) -> tuple[float, int]:
    value = 0.0
    while _ZERO <= _at(text, at) <= _NINE:
        value = value * 10 + (_at(text, at) - _ZERO)
        at += 1
    return value, at


@numba.njit(inline="always")
def _digit_follows(text: np.ndarray, at: int, end: int) -> bool:
    return at + 1 < end and _ZERO <= _at(text, at + 1) <= _NINE


@numba.njit
def _seconds(text: np.ndarray, at: int, end: int) -> float:
    """Parse a time of day into seconds, or NaN if the cell has no digit.

    A date before it adds whole days: not the true count, which needs the order of day and month,
    but one that changes with the date.
    """
    days = np.nan
    while at < end:
        seconds, after = _whole(text, at)
        if after > at:
            days = 0.0 if np.isnan(days) else days
            if _at(text, after) == _COLON and _digit_follows(text, after, end):
                for _ in range(2):
                    if _at(text, after) == _COLON and _digit_follows(text, after, end):
                        field, after = _whole(text, after + 1)
                        seconds = seconds * 60 + field
                mark = _at(text, after)
                if mark in (_POINT, _COMMA, _COLON) and _digit_follows(text, after, end):
                    fraction, last = _whole(text, after + 1)
                    seconds += fraction / _POWERS[_REACH + min(last - after - 1, _REACH)]
                return days % 32 * 86_400 + seconds
            days += seconds
        at = after + 1
    return days % 32 * 86_400


@kernel
def parse_rows(
    text: np.ndarray,
    start: int,
    separator: int,
    decimal: int,
    kinds: np.ndarray,
    needed: int,
    out: np.ndarray,
    row: int,
) -> tuple[int, int]:
    """Fill `out[:, row:]` from the lines at `start`. Returns the next line's start and next row.

    `text` ends with a newline. `kinds` has the `kind_codes` of the rows of `out`, all NaN so far.
    A regular line has at least `needed` cells, and something in at least one.
    """
    while start < len(text) and row < out.shape[1]:
        at, column, filled = _skip_padding(text, start, separator), 0, False
        while _at(text, at) != _NEWLINE:
            quoted = _at(text, at) == _QUOTE
            if quoted:
                at = _skip_padding(text, at + 1, separator)
            if column >= len(kinds):
                end = at
            elif _at(kinds, column) == _NUMBER:
                plain = decimal if quoted or decimal != separator else -1
                out[np.uint64(column), np.uint64(row)], end = _number(text, at, plain)
                filled |= end > at
            else:
                end = _cell_end(text, at, _QUOTE if quoted else separator)
                is_stamp = _at(kinds, column) == _STAMP
                value = _seconds(text, at, end) if is_stamp else _code(text, at, end)
                out[np.uint64(column), np.uint64(row)] = value
                end = -1 if is_stamp and end > at and np.isnan(value) else end
            if end < 0 or (quoted and _at(text, end) != _QUOTE):
                return start, row
            end += quoted
            column += 1
            at = end + 1
            if _at(text, end) != separator:
                at = _skip_padding(text, end, separator)
                if _at(text, at) == separator:
                    at += 1
                elif _at(text, at) != _NEWLINE and (separator != _BLANK or at == end):
                    return start, row
            at = _skip_padding(text, at, separator)
        if column and (column < needed or not filled):
            return start, row
        start, row = at + 1, row + int(column > 0)
    return start, row


def kind_codes(kinds: str) -> np.ndarray:
    """Turn the letters of a table's columns into the codes that `parse_rows` takes."""
    return np.frombuffer(kinds.translate(_CODES).encode(), np.uint8)


def parse_cell(cell: str, kind: str) -> float:
    """Return the seconds of one STAMP, or the code of one TEXT, as `parse_rows` gives them."""
    line = "0\t" + cell.replace("\t", " ").replace('"', " ") + "\n"
    text, out = np.frombuffer(line.encode(), np.uint8), np.full((2, 1), np.nan)
    parse_rows(text, 0, _TAB, _POINT, kind_codes(NUMBER + kind), 1, out, 0)
    return out[1, 0]
