"""When a recording was made, from a manifest's cell or from a file's name."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

from torchentropy.data.sources.conditions import names_moment

DATE_ORDERS = ("dmy", "mdy", "ymd")
#: The seconds that are taken for Unix time: from 1989 to 2096.
UNIX_TIMES = (6e8, 4e9)

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_MONTH = f"(?<![a-z])({'|'.join(_MONTH_NUMBERS)})(?![a-z])"
_YEAR, _DAY = r"((?:19|20)\d\d)", r"(\d\d?)(?:st|nd|rd|th)?"
_GAP = r"[-_./, ]{0,2}"
#: Each spelling of a date, and the orders that its fields may be in. The first to match counts.
_IN_NAMES = [
    (rf"{_YEAR}(?:[-_./ ]|年)(\d\d?)(?:[-_./ ]|月)(\d\d?)(?!\d)日?", ("ymd",)),
    (rf"{_YEAR}(\d\d)(\d\d)(?=(?:\d{{4}}|\d{{6}}|\d{{9}})?(?!\d))", ("ymd",)),
    (rf"(\d\d?)[-_./ ](\d\d?)[-_./ ]{_YEAR}(?!\d)", ("dmy", "mdy")),
    (rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}(?!\d)", ("dmy",)),
    (rf"{_MONTH}{_GAP}{_DAY}[-_./, ]{{1,2}}{_YEAR}(?!\d)", ("mdy",)),
    (rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}(?!\d)", ("ymd",)),
]
# In a name, these could as well be a counter or a time of day.
_IN_CELLS = [
    (r"(\d\d?)[-./](\d\d?)[-./](\d\d)(?!\d)", DATE_ORDERS),
    (rf"{_DAY}{_GAP}{_MONTH}{_GAP}(\d\d)(?![\d:])", ("dmy",)),
]
_SPELLINGS = [(re.compile(rf"(?<!\d){one}"), orders) for one, orders in _IN_NAMES + _IN_CELLS]
_CLOCK = re.compile(
    r"(?:[-_./, ]*(?:t|at )?)"
    r"(?:(\d\d?)(?:[-_.:/]|h|时)(\d\d)(?:(?:[-_.:/]|m|分)(\d\d))?|(\d\d)(\d\d)(\d\d)?)"
    r"(?:[.,](\d+)|(?<=\d{6})(\d{3}))?(?!\d| ?(?:rpm|k?hz))[ms]?"
    r"(?:[ _]?([ap])\.?m(?![a-z])\.?)?"
    r"(?: ?(z|utc|gmt)(?![a-z]))?(?: ?([+-])(\d\d)(?::?(\d\d))?$)?"
)
_EPOCH_IN_NAME = re.compile(r"(?<![\da-f])(1[2-9]\d{8})(\d{3})?(?![\da-f])")
_NUMBER = re.compile(r"\d+(\.\d*)?(e\+?\d+)?")
_UNIX_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)


class TwoWayDateError(ValueError):
    """Dates fit more than one order of day, month and year."""


class _Spelt(NamedTuple):
    """A text's time in each order of its fields that gives one, and whether it has a choice."""

    times: dict[str, datetime]
    is_open: bool = False


def stated_time(conditions: Mapping[str, str]) -> str | None:
    """The cells of a manifest's row that hold its date and time, joined."""
    cells = [cell for title, cell in sorted(conditions.items()) if names_moment(title)]
    if len(cells) > 1:  # A whole time in one cell needs no other.
        whole = (cell for cell in cells if ":" in cell and _spelt(cell, False).times)
        return next(whole, " ".join(sorted(cells, key=lambda cell: ":" in cell)))
    return cells[0] if cells else None


def read_times(
    texts: Sequence[str | None], order: str | None = None, in_names: bool = False
) -> list[datetime | None]:
    """The time in each text, or None. All are taken to put day and month in one order.

    >>> [str(time) for time in read_times(["01/02/2024 3:05 PM", "13/02/2024"])]
    ['2024-02-01 15:05:00', '2024-02-13 00:00:00']

    Raises:
        TwoWayDateError: No `order` is given, and the texts do not settle it.
    """
    spelt = [_spelt(text, in_names) if text else _Spelt({}) for text in texts]
    choices = [(text, one.times) for text, one in zip(texts, spelt, strict=True) if one.is_open]
    fitting = [way for way in DATE_ORDERS if all(way in times for _, times in choices)]
    if choices and not fitting:
        firsts = {tuple(times): text for text, times in reversed(choices)}
        raise ValueError(
            f"the dates {' and '.join(map(repr, firsts.values()))} do not put day and month in one "
            "order; write them as 2024-01-31"
        )
    fitting = [order] if order in fitting else fitting
    for text, times in choices:
        if len(days := {times[way]: f"{times[way]:%d %B %Y}" for way in fitting}) > 1:
            raise TwoWayDateError(
                f"the date in {text!r} can be read as {' or as '.join(days.values())}; give "
                f"--dates {' or '.join(fitting)}, or write dates as 2024-01-31"
            )
    return [
        one.times[fitting[0]] if one.is_open else next(iter(one.times.values()), None)
        for one in spelt
    ]


def seconds_of(time: datetime) -> float:
    """A number that orders times. One with no time zone is taken to be in UTC."""
    return time.timestamp() if time.tzinfo else (time - _UNIX_EPOCH).total_seconds()


@lru_cache(maxsize=1 << 16)
def _spelt(text: str, is_name: bool) -> _Spelt:
    text = " ".join(text.casefold().split())
    for pattern, orders in _SPELLINGS[: len(_IN_NAMES) if is_name else None]:
        for match in pattern.finditer(text):
            fields, times = [int(_MONTH_NUMBERS.get(one, one)) for one in match.groups()], {}
            for order in orders:
                year, month, day = (fields[order.index(letter)] for letter in "ymd")
                with suppress(ValueError):
                    date = datetime(year + 2000 * (year < 100), month, day)
                    times[order] = _with_clock(date, text[match.end() :], is_name)
            if times:
                return _Spelt(times, len(orders) > 1)
    time = _epoch_in(text) if is_name else _counted(text)
    return _Spelt({"ymd": time} if time else {})


def _with_clock(date: datetime, rest: str, is_name: bool) -> datetime:
    """A name may go on with anything, but a cell whose time of day is unreadable has no time."""
    try:
        if not (match := _CLOCK.match(rest)):
            if re.search(r"\d", rest):
                raise ValueError(rest)
            return date
        *clock, decimals, milliseconds, half, utc, sign, hours, minutes = match.groups()
        hour, minute, second = (int(a or b or 0) for a, b in zip(clock, clock[3:], strict=False))
        hour = hour % 12 + 12 * (half == "p") if half else hour
        zone = UTC if utc else None
        if sign and (sign == "+" or not is_name):  # In a name, "-01" is rather a counter.
            zone = timezone(
                int(f"{sign}1") * timedelta(0, 60 * (60 * int(hours) + int(minutes or 0)))
            )
        micro = int((decimals or milliseconds or "")[:6].ljust(6, "0"))
        return date.replace(hour=hour, minute=minute, second=second, microsecond=micro, tzinfo=zone)
    except ValueError:
        if is_name:
            return date
        raise


def _epoch_in(name: str) -> datetime | None:
    match = _EPOCH_IN_NAME.search(name)
    return match and datetime.fromtimestamp(int(match[1]) + int(match[2] or 0) / 1000, UTC)


def _counted(cell: str) -> datetime | None:
    """A spreadsheet's count of days, or Unix time in seconds or a thousandth part of them."""
    if not _NUMBER.fullmatch(cell := cell.replace(",", ".")):
        return None
    number = float(cell)
    if 36_526 <= number < 55_000:  # From 2000 to 2050.
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    low, high = UNIX_TIMES
    seconds = (number / unit for unit in (1, 1e3, 1e6, 1e9))
    return next((datetime.fromtimestamp(one, UTC) for one in seconds if low < one < high), None)
