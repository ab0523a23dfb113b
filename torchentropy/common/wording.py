"""The small pieces of English that messages and pages share."""

from collections.abc import Iterable

#: How many items to list where the user may need any one of them, as with a file's channels.
MANY = 16


def listing(items: Iterable[str], most: int = 3) -> str:
    """Join items into one phrase, and count those that are too many to name.

    >>> listing("abc"), listing("abcdefg")
    ('a, b and c', 'a, b, c and 4 more')
    """
    named = list(items)
    if len(named) > most + 1:  # "and 1 more" would be no shorter than the item.
        named[most:] = [f"{len(named) - most:,} more"]
    if len(named) < 2:
        return "".join(named)
    return f"{', '.join(named[:-1])} and {named[-1]}"


def counted(count: int, noun: str) -> str:
    """Put a number before a noun, in the plural unless it is 1.

    >>> counted(1, "class"), counted(2048, "class")
    ('1 class', '2,048 classes')
    """
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def decibels(value: float, fine_below: float = float("inf")) -> str:
    """Write a level in dB, with one decimal if its size is under `fine_below`.

    >>> decibels(12.34), decibels(12.34, fine_below=10)
    ('12.3 dB', '12 dB')
    """
    decimals = 1 if abs(value) < fine_below else 0
    return f"{value:.{decimals}f} dB"


def sentence(text: str) -> str:
    """End a text with a full stop. Its first letter stays, since it may be a name's."""
    return text if text.endswith(".") else f"{text}."
