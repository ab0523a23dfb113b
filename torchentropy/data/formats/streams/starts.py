"""When a file says that its recording began. That is kept as text, for `times.read_times`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from torchentropy.data.columns.channels import Channel
from torchentropy.data.columns.column import NUMBER, FileColumn
from torchentropy.data.sources.conditions import names_moment
from torchentropy.data.sources.times import UNIX_TIMES, stated_time

_SETTING = re.compile(r"[\W_]*([^\W\d][^\d:=,;\t\"|]{0,30})[\s:=,;\"|]+(\w[^\t;\"|]{3,50})")
# A comma ends the value, unless it is a decimal mark or comes before a year or a time.
_NEXT_CELL = re.compile(r"(?<!:\d\d),(?! \d).*|,(?!\d+(?![\d:]))(?! \d).*")


def start_in_settings(settings: Mapping[str, Any]) -> str:
    """Find the start among a file's values by name or path, if they give a time of day too."""
    stated = {}
    for path, value in settings.items():
        if names_moment(title := path.rpartition("/")[2].lower()):
            value = value.item() if getattr(value, "size", 0) == 1 else value
            if isinstance(value, bytes):
                stated[title] = value.decode(errors="replace")
            elif isinstance(value, str) or hasattr(value, "isoformat"):
                stated[title] = str(value)
            elif isinstance(value, int | float) and value > UNIX_TIMES[0]:
                return str(value)
    text = stated_time(stated) or ""
    return text if ":" in text else ""


def start_in_lines(lines: Sequence[str]) -> str:
    """Find the start in lines such as "Start time: 2024-01-31 14:30", or "Date" and "Time"."""
    matches = filter(None, map(_SETTING.match, lines))
    return start_in_settings({match[1]: _NEXT_CELL.sub("", match[2]).strip() for match in matches})


def start_in_clock(channel: Channel, columns: Sequence[FileColumn]) -> str:
    """Find the start in a column of Unix time, which its steps tell from a device's ticks."""
    clock = channel.timing.clock
    column = columns[min(clock.weights)] if clock and len(clock.weights) == 1 else None
    if not column or column.kind != NUMBER or column.head is None or column.head[0] < UNIX_TIMES[0]:
        return ""
    first, last = float(column.head[0]), float(column.head[-1])
    if not (rate := channel.rate) or not 0 < abs(last - first) < math.inf:
        return str(first) if first > 1000 * UNIX_TIMES[0] else ""  # Ticks seldom get so far.
    ticks_a_second = abs(last - first) / (len(column.head) - 1) * rate.hz
    seconds = first / 1000.0 ** round(math.log(ticks_a_second, 1000))
    return str(seconds) if UNIX_TIMES[0] < seconds < UNIX_TIMES[1] else ""


def start_in_broadcast_wave(chunk: bytes) -> str:
    """Return the date and time in a WAV file's `bext` chunk."""
    fields = chunk[320:338].decode(errors="replace")
    match = re.fullmatch(r"(\d{4})\D(\d\d)\D(\d\d)(\d\d)\D(\d\d)\D(\d\d)", fields)
    return "{}-{}-{} {}:{}:{}".format(*match.groups()) if match else ""
