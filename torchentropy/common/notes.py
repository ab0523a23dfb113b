"""Notes: sentences for the user, each with a kind and facts for programs."""

from typing import Any, Self


class Note(str):
    """A remark on a result, which is its text and also says what it is about.

    The wording may change between releases, so a program goes by `kind` and `facts`.

    Attributes:
        kind: What it is about, such as "resampled".
        facts: The names and numbers that it states, such as `{"from_rate": 48000.0}`.

    >>> note = Note("resampled", "Resampled from 48000 Hz", from_rate=48000.0)
    >>> note, note.kind, note.facts
    ('Resampled from 48000 Hz', 'resampled', {'from_rate': 48000.0})
    """

    kind: str
    facts: dict[str, Any]

    def __new__(cls, kind: str, text: str, /, **facts: Any) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.facts = kind, facts
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.kind, str(self)

    def reworded(self, text: str) -> "Note":
        """Give the same kind and facts another text, such as one that names its machine."""
        return Note(self.kind, text, **self.facts)
