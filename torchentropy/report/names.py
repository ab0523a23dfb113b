"""Shorten users' names for sentences, figures and tags, and keep them distinct."""

import re
from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix
from unicodedata import east_asian_width

#: The letters of a class's name in a sentence or a heading.
SPOKEN_LETTERS = 48
_WORD = re.compile(r"[^\W\d_]+[\W_]*|\d+[\W_]*|[\W_]+")


def short(text: str, most: int = 32) -> str:
    """Put a text on one line, and leave out its middle if it is wider than `most` letters."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    width = sum(map(_width, text))
    if width <= most:
        return text
    kept = int(most * len(text) / width)
    return f"{text[: kept // 2]}…{text[kept // 2 + 1 - kept :]}"


def distinct_names(names: Sequence[str], most: int) -> dict[str, str]:
    """Shorten names to the words in which they differ, or else add their numbers.

    >>> names = [f"pump 12, the {side} bearing, at full load" for side in "AB"]
    >>> [*distinct_names(names, 20).values()]
    ['…the A bearing…', '…the B bearing…']
    """
    shown = {name: short(name, most) for name in names}
    alike: dict[str, list[str]] = {}
    for name, text in shown.items():
        alike.setdefault(text, []).append(name)
    for group in alike.values():
        if len(group) > 1:
            shown |= zip(group, _differing_words(group, most), strict=True)
    counts = Counter(text.strip() for text in shown.values())
    return {
        name: text if counts[text.strip()] == 1 else f"{text} #{number}"
        for number, (name, text) in enumerate(shown.items(), 1)
    }


def spoken_names(names: Sequence[str]) -> dict[str, str]:
    """Shorten classes' names for a sentence, in which long ones would bury the point."""
    return distinct_names(names, SPOKEN_LETTERS)


def tag_names(names: Sequence[str], most: int = 100) -> dict[str, str]:
    """Turn names into distinct parts of a TensorBoard tag."""
    return {name: tag_text(text) for name, text in distinct_names(names, most).items()}


def tag_text(text: str) -> str:
    """Replace each slash, which would start a group of TensorBoard tags, with its look-alike."""
    return text.replace("/", "∕")


def _width(character: str) -> float:
    """Return the room that a character takes, in small Latin letters."""
    if east_asian_width(character) in "WF":
        return 2
    return 1.3 if character.isupper() else 1


def _differing_words(names: list[str], most: int) -> list[str]:
    """Drop the words that all names begin and end with, but for one a side if there is room."""
    split_names = [_WORD.findall(name) for name in names]
    head = len(commonprefix(split_names))  # noqa: RUF071
    tail = len(commonprefix([words[::-1] for words in split_names]))  # noqa: RUF071
    texts = [_trimmed(words, max(head - 1, 0), max(tail - 1, 0)) for words in split_names]
    if max(map(len, texts)) > most:
        texts = [_trimmed(words, head, tail) for words in split_names]
    return [short(text, most) for text in texts]


def _trimmed(words: list[str], head: int, tail: int) -> str:
    """Join words, with an ellipsis in place of the first `head` and of the last `tail`."""
    text = "".join(words[head : len(words) - tail]).strip(" ,_-")
    if head:
        text = f"…{text}"
    if tail:
        text = f"{text}…"
    return text
