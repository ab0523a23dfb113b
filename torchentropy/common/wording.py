"""The small pieces of English that messages and pages share."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    """Such as "1 class" and "2,048 classes"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def in_words(items: Iterable[str], most: int = 3) -> str:
    """Such as "a, b and c" and "a, b, c and 4 more"."""
    items = list(items)
    rest = len(items) - most
    *head, last = items if rest <= 1 else [*items[:most], f"{rest:,} more"]
    return f"{', '.join(head)} and {last}" if head else last


def sentence(text: str) -> str:
    """With a full stop. The first letter stays as it is, since it may be a name's."""
    return text if text.endswith(".") else f"{text}."


def some(names: Sequence[str], shown: int = 3) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" * (len(names) > shown))


def listing(items: Sequence[str]) -> str:
    """Items for a one-line message."""
    return ", ".join(items[:16]) + (f" and {len(items) - 16} more" if len(items) > 16 else "")
