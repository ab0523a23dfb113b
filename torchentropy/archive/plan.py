"""Which recordings a run must do, and which stored rows are out of date."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchentropy.archive.reading import fingerprint
from torchentropy.archive.records import Record
from torchentropy.data import Source


@dataclass(frozen=True)
class Plan:
    """The difference between a store and its input.

    Attributes:
        todo: New and changed sources.
        stale: Names whose rows must go, because their source has changed.
        vanished: Names of stored recordings whose file is gone, by their digests. Their rows stay,
            unless the same samples turn up in a new file.
    """

    todo: list[Source]
    stale: set[str]
    vanished: dict[tuple[str, ...], list[str]]

    def moved_from(self, record: Record) -> str | None:
        """The name under which a new recording was stored before its file moved, if it was."""
        names = self.vanished.get(record.digests)
        return names.pop() if names else None


def plan_run(sources: Sequence[Source], stored: dict[str, Record]) -> Plan:
    """Compare `sources` with a store's records, reading no samples."""
    todo = [source for source in sources if not _is_current(source, stored.get(source.name))]
    stale = {source.name for source in todo} & stored.keys()
    unlisted = stored.keys() - {source.name for source in sources}
    vanished: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(unlisted):
        if not Path(stored[name].path).exists():
            vanished.setdefault(stored[name].digests, []).append(name)
    return Plan(todo, stale, vanished)


def _is_current(source: Source, record: Record | None) -> bool:
    if record is None:
        return False
    try:
        return fingerprint(source) == record.fingerprint
    except FileNotFoundError:  # Its rows may be all that is left of it.
        return True
