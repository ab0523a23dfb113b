"""Fold the spellings of a title or a value, so that those which mean the same compare equal."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_BLANKS = re.compile(r"[\s_\u00ad\u200b-\u200d\u2060\ufeff]+")
# Only between digits does a blank say something: 1_11 is not 11_1.
_NEEDLESS = re.compile(r"(?<!\d) | (?!\d)|(?<=\d)\.0+(?![\d.])")


@lru_cache(maxsize=2**16)
def plain_spelling(value: str) -> str:
    """Return one spelling for texts that differ only in case, blanks, underscores or form.

    >>> plain_spelling("Pump_105") == plain_spelling("pump 105.0") == "pump105"
    True
    >>> plain_spelling("1,0") == plain_spelling("01")
    True
    """
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", value).casefold())
    text = _NEEDLESS.sub("", _BLANKS.sub(" ", folded))
    number = text.replace(",", ".")
    return f"{Decimal(number).normalize():f}" if _NUMBER.fullmatch(number) else text


@lru_cache(maxsize=1024)
def letters(name: str) -> str:
    """Return a name in lower case, without blanks and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())
