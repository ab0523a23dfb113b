"""What a column's name says: whether it is that of a time, a part of a clock or a count.

The tests take a `plain_name`. None decides alone, since `X105_DE_time` is a signal: the column's
values have to agree.
"""

import re
from functools import lru_cache

from torchentropy.data.columns.rates import names_rate, names_step, seconds_in


def whole_words(alternatives: str) -> str:
    """Return a pattern for any of these alternatives with no letter on either side."""
    return rf"(?<![^\W\d_])(?:{alternatives})(?![^\W\d_])"


_TIME = re.compile(
    r"time|stamp|date|clock|epoch|elapsed|zeit|temps|tiempo|时间|x_value"
    r"|^(t|ts|utc|[mnuµ]?s|m?sec|(milli|micro|nano)?_?(seconds?|s))(?![a-z\d])"
)
_RARER_TIME = re.compile(
    whole_words("czas|tempo|tid|tijd|aika|[cč]as|zaman|id[oő]|timp|waktu|время|час|ticks?|t")
    + "|時間|時刻|时刻|시간"
)
_CALENDAR_FIELD = re.compile(
    r"(year|month|day|hour|min(ute)?|(milli_?|micro_?|[mu][-_]?)?sec(ond)?)s?"
)
_FRACTION = re.compile(r"n(ano)?_?sec(ond)?s?|[mnu]s")
_INDEX = re.compile(r"(^|[\W_])(index|idx|samples?|rows?|count(er)?|seq\w*)(?![a-z])|^(n|no|i|id)$")
_COUNTER = re.compile(
    whole_words(r"packets?|pkt|paket|frames?|cnt|ctr|block|scan|record|nr|num(ber)?|z[aä]e?hler|lp")
    + "|序号|计数"
)


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Put a name in lower case, with "TimeMs" as "time_ms"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).strip().lower()


def names_time(name: str) -> bool:
    """Tell whether a name holds any word for time, or a unit of time."""
    return bool(_TIME.search(name) or _RARER_TIME.search(name) or seconds_in(name))


def names_time_axis(name: str) -> bool:
    """Tell whether a name is one of time's usual ones, whose column has no channel position."""
    return bool(_TIME.search(name)) or names_calendar_field(name)


def begins_with_time(name: str) -> bool:
    """Tell whether a usual word for time opens a name, as in "time_s" but not "de_time"."""
    return bool(_TIME.match(name))


def has_initial_of_time(name: str) -> bool:
    """Tell whether a name begins with T in either case, as loggers' labels for time do."""
    return name.startswith(("t", "T"))


def names_calendar_field(name: str) -> bool:
    """Tell whether a name is that of one field of a date or time, such as "day" or "second"."""
    return bool(_CALENDAR_FIELD.fullmatch(name))


def names_part_of_time(name: str) -> bool:
    """Tell whether a name is that of a calendar field, or of a second's fraction such as "ns"."""
    return names_calendar_field(name) or bool(_FRACTION.fullmatch(name))


def names_index(name: str) -> bool:
    """Tell whether a name is that of a row's number."""
    return bool(_INDEX.search(name))


def names_counter(name: str) -> bool:
    """Tell whether a name is that of a counter of packets, frames or the like."""
    return bool(_COUNTER.search(name))


def names_count(name: str) -> bool:
    """Tell whether a name is that of a counter or an index."""
    return names_counter(name) or names_index(name)


def names_rate_or_step(name: str) -> bool:
    """Tell whether a name is that of a sampling rate, or of the time between samples."""
    return names_rate(name) or names_step(name)
