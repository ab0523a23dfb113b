"""The unit of a channel, where its name or its file states one."""

import math
import re
import unicodedata
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

_LENGTH = r"(?:[mcuμ]?m|in(?:ch)?|mils?|ft)"
_MOTION = rf"m?g|{_LENGTH}/s2?|ips"
_UNIT = re.compile(rf"{_MOTION}|{_LENGTH}|m?v|k?pa|k?n|nm|m?a|rpm|counts?|lsb|db|°?c|(?:deg|rad)/s")
_BRACKETED = re.compile(r"[(\[]([^()\[\]]+)[)\]]\W*$")
# Without brackets, a last word such as "V" or "A" is more likely a direction or a position.
_LAST_WORD = re.compile(rf"[\s_]({_MOTION})$")
_SYNONYMS = {"ips": "in/s", "lsb": "count", "counts": "count", "volt": "v", "volts": "v", "gs": "g"}
_MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "in": 25.4, "ft": 304.8}
_MILLIMETRES |= {"mil": 0.0254, "mils": 0.0254}
_GRAVITY = {"g": 9806.65, "mg": 9.80665}
_DERIVATIVES = {"": 0, "s": 1, "s2": 2}
_KIND_IN_NAME = (re.compile(r"(?<![a-z])disp"), re.compile(r"(?<![a-z])vel(?:oc|(?![a-z]))"))


class Motion(NamedTuple):
    """What a channel measures.

    Attributes:
        derivative: 0 for a displacement, 1 for a velocity, and 2 for an acceleration.
        millimetres: Its unit in mm, mm/s or mm/s². NaN if that is unknown, or no unit of motion.
    """

    derivative: int
    millimetres: float


@lru_cache(maxsize=1024)
def unit_of(name: str, stated: str = "") -> str:
    """Return the unit that is `stated`, or else ends the name, in one spelling; "" if unknown.

    >>> unit_of("Acc (m/s²)") == unit_of("DE", "m/s^2") != unit_of("Acc [G]")
    True
    """
    text = _plain(name)
    found = _BRACKETED.search(text) or _LAST_WORD.search(text)
    unit = _plain(stated).strip("()[]") or (found[1] if found else "")
    unit = re.sub(r"[\s'’]|\b(rms|pk|peak)\b", "", unit).replace("μ", "u").replace("inch", "in")
    unit = _SYNONYMS.get(unit, unit)
    return unit if _UNIT.fullmatch(unit) else ""


@lru_cache(maxsize=1024)
def motion_of(name: str, stated: str = "") -> Motion:
    """Say what a channel measures, by its unit or else its name. By default, an acceleration.

    >>> motion_of("DE", "in/s")
    Motion(derivative=1, millimetres=25.4)
    """
    unit = unit_of(name, stated)
    length, _, time = unit.partition("/")
    if unit in _GRAVITY:
        return Motion(2, _GRAVITY[unit])
    if length in _MILLIMETRES:
        return Motion(_DERIVATIVES[time], _MILLIMETRES[length])
    named = (at for at, kind in enumerate(_KIND_IN_NAME) if kind.search(name.casefold()))
    return Motion(next(named, 2), math.nan)


@lru_cache(maxsize=256)
def converted(
    channels: tuple[str, ...], units: tuple[str, ...], like: tuple[tuple[str, str], ...]
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[float, ...]] | None:
    """Bring channels to the units of their namesakes in `like`, where both measure the same.

    Returns:
        Each channel's name, unit and factor, or None if none is converted.

    >>> converted(("X (m/s)",), (), (("X (mm/s)", "mm/s"),))
    (('X (mm/s)',), ('mm/s',), (1000.0,))
    """
    namesakes = {_without_unit(name): (name, unit) for name, unit in like}
    rows = []
    for name, unit in zip_longest(channels, units, fillvalue=""):
        is_only = len(like) == len(channels) == 1
        wanted = like[0] if is_only else namesakes.get(_without_unit(name), (name, unit))
        own, other = motion_of(name, unit), motion_of(*wanted)
        factor = own.millimetres / other.millimetres
        if own.derivative == other.derivative and factor != 1 and not math.isnan(factor):
            rows.append((*wanted, factor))
        else:
            rows.append((name, unit, 1.0))
    names, new_units, factors = zip(*rows, strict=True)
    return None if set(factors) == {1.0} else (names, new_units, factors)


def _without_unit(name: str) -> str:
    text = _plain(name)
    found = unit_of(name) and (_BRACKETED.search(text) or _LAST_WORD.search(text))
    return text[: found.start()].strip() if found else text


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().strip().replace("/sec", "/s")
    return re.sub(r"/s(\^2|\*\*2|/s)|[\s·.]?s\^?[-−]2", "/s2", text)
