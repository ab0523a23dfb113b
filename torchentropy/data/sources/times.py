"""When a recording was made, from a manifest's cell or from a file's name."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

from torchentropy.common.option_names import option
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
# In "13-03-2024 09.30" the year ends a date, and starts none.
_NO_END = r"(?!(?<=\d[-./]\d\d[-./])\d{4}[ _])"
#: Each spelling of a date, and the orders that its fields may be in. The first to match counts.
_IN_NAMES = [
    (rf"{_NO_END}{_YEAR}(?:[-_./ ]|年)(\d\d?)(?:[-_./ ]|月)(\d\d?)(?!\d)日?", ("ymd",)),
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
_CELL_DATES = [(re.compile(rf"(?<!\d){date}"), orders) for date, orders in _IN_NAMES + _IN_CELLS]
_NAME_DATES = _CELL_DATES[: len(_IN_NAMES)]
_CLOCK = re.compile(
    r"(?:[-_./, ]*(?:t|at )?)"
    r"(?:(\d\d?)(?:[-_.:/]|h|时)(\d\d)(?:(?:[-_.:/]|m|分)(\d\d))?|(\d\d)(\d\d)(\d\d)?)"
    r"(?:[.,](\d+)|(?<=\d{6})(\d{3}))?(?!\d| ?(?:rpm|k?hz))[ms]?"
    r"(?:[ _]?([ap])\.?m(?![a-z])\.?)?"
    r"(?: ?(z|utc|gmt)(?![a-z]))?(?: ?([+-])(\d\d)(?::?(\d\d))?(?=$|[._ ]))?"
)
_EPOCH_IN_NAME = re.compile(r"(?<![\da-f])(1[2-9]\d{8})(\d{3})?(?![\da-f])")
_NUMBER = re.compile(r"\d+(\.\d*)?(e\+?\d+)?")
_UNIX_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)


class TwoWayDateError(ValueError):
    """An error for dates that fit more than one order of day, month and year."""


class _PossibleTimes(NamedTuple):
    """The times that one text may stand for.

    Attributes:
        by_order: The time in each order of day, month and year that gives one.
        needs_order: Whether its spelling leaves that order open.
    """

    by_order: dict[str, datetime]
    needs_order: bool = False


def stated_time(conditions: Mapping[str, str]) -> str | None:
    """Return the cells of a manifest's row that hold its date and time, joined."""
    cells = [cell for title, cell in sorted(conditions.items()) if names_moment(title)]
    if len(cells) < 2:
        return cells[0] if cells else None
    for cell in cells:
        if ":" in cell and _possible_times(cell, is_name=False).by_order:
            return cell  # A whole time in one cell needs no other.
    return " ".join(sorted(cells, key=lambda cell: ":" in cell))


def read_times(
    texts: Sequence[str | None], order: str | None = None, in_names: bool = False
) -> list[datetime | None]:
    """Return the time in each text, or None. All are taken to put day and month in one order.

    >>> [str(time) for time in read_times(["01/02/2024 3:05 PM", "13/02/2024"])]
    ['2024-02-01 15:05:00', '2024-02-13 00:00:00']

    Args:
        texts: Cells of a manifest, or names of files.
        order: The one of `DATE_ORDERS` to take where several fit.
        in_names: Whether the texts are names, in which fewer spellings count as dates.

    Raises:
        TwoWayDateError: No `order` is given, and the texts do not settle it.
        ValueError: No order fits them all.
    """
    possible = [_possible_times(text, in_names) if text else _PossibleTimes({}) for text in texts]
    pairs = zip(texts, possible, strict=True)
    order = _common_order([(text, own.by_order) for text, own in pairs if own.needs_order], order)
    return [
        own.by_order[order] if own.needs_order else next(iter(own.by_order.values()), None)
        for own in possible
    ]


def seconds_of(time: datetime) -> float:
    """Return a time as Unix seconds, which order times. One with no zone is taken to be in UTC."""
    return time.timestamp() if time.tzinfo else (time - _UNIX_EPOCH).total_seconds()


def _common_order(dates: list[tuple[str | None, dict[str, datetime]]], given: str | None) -> str:
    """Return an order of day, month and year that fits all these texts, with their times."""
    fitting = [order for order in DATE_ORDERS if all(order in times for _, times in dates)]
    if not fitting:
        firsts = {tuple(times): text for text, times in reversed(dates)}
        raise ValueError(
            f"the dates {' and '.join(map(repr, firsts.values()))} do not put day and month in one "
            "order; write them as 2024-01-31"
        )
    if given in fitting:
        return given
    for text, times in dates:
        days = {times[order]: f"{times[order]:%d %B %Y}" for order in fitting}
        if len(days) > 1:
            raise TwoWayDateError(
                f"the date in {text!r} can be read as {' or as '.join(days.values())}; give "
                f"{option('dates')} {' or '.join(fitting)}, or write dates as 2024-01-31"
            )
    return fitting[0]


@lru_cache(maxsize=1 << 16)
def _possible_times(text: str, is_name: bool) -> _PossibleTimes:
    text = " ".join(text.casefold().split())
    spellings = _NAME_DATES if is_name else _CELL_DATES
    for pattern, orders in spellings:
        for match in pattern.finditer(text):
            fields = [int(_MONTH_NUMBERS.get(field, field)) for field in match.groups()]
            times = {}
            for order in orders:
                with suppress(ValueError):
                    times[order] = _with_clock(_date(fields, order), text[match.end() :], is_name)
            if times:
                return _PossibleTimes(times, needs_order=len(orders) > 1)
    time = _unix_time_in(text) if is_name else _counted_time(text)
    return _PossibleTimes({"ymd": time} if time else {})


def _date(fields: list[int], order: str) -> datetime:
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    return datetime(year + 2000 if year < 100 else year, month, day)


def _with_clock(date: datetime, rest: str, is_name: bool) -> datetime:
    """Add to a date the time of day that follows it.

    Raises:
        ValueError: That is unreadable in a cell. A name may go on with anything.
    """
    if match := _CLOCK.match(rest):
        with suppress(ValueError):
            return _at_clock(date, match, is_name)
    if not is_name and re.search(r"\d", rest):
        raise ValueError(f"{rest!r} is no time of day")
    return date


def _at_clock(date: datetime, match: re.Match[str], is_name: bool) -> datetime:
    *clock, decimals, milliseconds, half, utc, sign, zone_hours, zone_minutes = match.groups()
    separated, joined = clock[:3], clock[3:]
    fields = separated if separated[0] else joined
    hour, minute, second = (int(field or 0) for field in fields)
    if half == "a":
        hour %= 12
    elif half == "p":
        hour = hour % 12 + 12
    zone = UTC if utc else None
    # In a name, "-01" is rather a counter, and so is "-0100" unless a "T" marks the time as ISO's.
    is_iso = match[0].startswith("t") and zone_minutes in ("00", "30") and int(zone_hours) <= 12
    if sign == "+" or (sign and (is_iso or not is_name)):
        offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes or 0))
        zone = timezone(offset if sign == "+" else -offset)
    micro = int((decimals or milliseconds or "")[:6].ljust(6, "0"))
    return date.replace(hour=hour, minute=minute, second=second, microsecond=micro, tzinfo=zone)


def _unix_time_in(name: str) -> datetime | None:
    if match := _EPOCH_IN_NAME.search(name):
        return datetime.fromtimestamp(int(match[1]) + int(match[2] or 0) / 1000, UTC)
    return None


def _counted_time(cell: str) -> datetime | None:
    """Read a spreadsheet's count of days, or Unix time in seconds down to nanoseconds."""
    cell = cell.replace(",", ".")
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(cell)
    if 36_526 <= number < 55_000:  # From 2000 to 2050.
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    earliest, latest = UNIX_TIMES
    for per_second in (1, 1e3, 1e6, 1e9):
        if earliest < number / per_second < latest:
            return datetime.fromtimestamp(number / per_second, UTC)
    return None
