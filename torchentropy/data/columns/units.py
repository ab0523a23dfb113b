"""The unit of a channel, where its name or its file states one."""

import re
import unicodedata
from functools import lru_cache

_LENGTH = r"(?:[mcuμ]?m|in(?:ch)?|mils?|ft)"
_MOTION = rf"m?g|{_LENGTH}/s2?|ips"
_UNIT = re.compile(rf"{_MOTION}|{_LENGTH}|m?v|k?pa|k?n|nm|m?a|rpm|counts?|lsb|db|°?c|(?:deg|rad)/s")
_BRACKETED = re.compile(r"[(\[]([^()\[\]]+)[)\]]\W*$")
# Without brackets, a last word such as "V" or "A" is more likely a direction or a position.
_LAST_WORD = re.compile(rf"[\s_]({_MOTION})$")
_SYNONYMS = {"ips": "in/s", "lsb": "count", "counts": "count", "volt": "v", "volts": "v", "gs": "g"}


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


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().strip().replace("/sec", "/s")
    return re.sub(r"/s(\^2|\*\*2|/s)|[\s·.]?s\^?[-−]2", "/s2", text)
