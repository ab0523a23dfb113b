"""The one writer of a store. After each of its steps the store is whole, and has lost no row."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from torchentropy.archive.contents import is_store
from torchentropy.archive.migrations import remove_obsolete_files
from torchentropy.archive.parts import Part, open_part
from torchentropy.archive.store import StoreState, identity_of, part_number, part_path
from torchentropy.common.option_names import option
from torchentropy.common.outputs import CONTENTS, IDENTITY, LOCK, UNFINISHED, replacing
from torchentropy.data.pipeline.records import Record, RecordRows

PART_BYTES = 16 << 20
PART_RECORDINGS = 4096
# Commits come quickly at first, so that a short run loses little, and then less often.
COMMIT_SECONDS = (2.0, 60.0)

#: What takes a stored recording's place: new rows, a new record of the same rows, or nothing.
Replacement = RecordRows | Record | None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make a store's folder, and hold its lock. The system frees that if the process dies."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise busy(path) from None
    with lock:
        yield


def busy(path: Path) -> OSError:
    """Make the error for a second writer."""
    return OSError(
        f"another process is writing to {path}; wait for it, or give another {option('out')}"
    )


class StoreWriter:
    """Changes a locked store.

    New recordings fill a part, whose bounds do not depend on when it was committed. Others are
    replaced within the part that they are in, so their rows go in the rename that brings new ones.
    """

    def __init__(self, state: StoreState) -> None:
        self._state, self._path, self._contents = state, state.path, state.contents
        self._parts = {part.path: part for part in state.parts}
        self._homes = {record.name: part.path for part in state.parts for record in part.records}
        self._edits: dict[Path, dict[str, Replacement]] = {}
        self._columns_path = part_path(self._path, 0)
        self._edited_bytes = 0
        self._has_moves = False
        # The recordings of the part that is being filled, their size, and how many are on disk.
        self._filling: list[RecordRows] = []
        self._filling_bytes = self._committed_count = 0
        names = [*(path.name for path in self._parts), *state.lost_parts]
        numbers = [part_number(name) for name in names]
        self._number = max(numbers, default=0) + 1
        self._opened = self._last_commit = time.monotonic()

    @property
    def records(self) -> dict[str, Record]:
        """The recordings on disk, by name."""
        return {record.name: record for part in self._parts.values() for record in part.records}

    def begin(self) -> None:
        """Say what this run will do. Then set damage aside, and bring the format up to date."""
        state = self._state
        (self._path / UNFINISHED).unlink(missing_ok=True)
        unwanted = []
        if not self._homes:  # With no rows, the columns are not settled.
            unwanted, self._parts = list(self._parts), {}
        self.write_contents()
        self._write_identity()
        for path in unwanted:
            path.unlink(missing_ok=True)
        remove_obsolete_files(self._path)
        for name in state.lost_parts:
            with suppress(FileNotFoundError):
                (self._path / name).replace(self._path / f"_damaged-{name}")
        self._edits = {path: {} for path, part in self._parts.items() if not part.has_checksum}
        if self._parts and self._columns_path not in self._parts:
            self._keep_columns(next(iter(self._parts.values())).channels)
            self.write_contents()

    def add(self, item: RecordRows, replaces: str, channels: tuple[str, ...]) -> None:
        """Queue a recording in place of the one named `replaces`, if the store has that."""
        size = 4 * item.record.windows * len(self._keep_columns(channels).feature_names)
        if replaces in self._homes:
            self.replace(replaces, item)
            self._has_moves |= replaces != item.record.name
            self._edited_bytes += size
            if self._edited_bytes >= PART_BYTES:
                self._commit_edits()
            return
        self._filling.append(item)
        self._filling_bytes += size
        if self._filling_bytes >= PART_BYTES or len(self._filling) >= PART_RECORDINGS:
            self._commit_filling()
            self._filling, self._number = [], self._number + 1
            self._filling_bytes = self._committed_count = 0

    def replace(self, name: str, replacement: Replacement) -> None:
        """Queue a change to a stored recording."""
        self._edits.setdefault(self._homes[name], {})[name] = replacement

    def seconds_to_commit(self) -> float:
        """Return how much longer the queue may wait."""
        shortest, longest = COMMIT_SECONDS
        patience = min(max(self._last_commit - self._opened, shortest), longest)
        return max(0.0, self._last_commit + patience - time.monotonic())

    def commit(self) -> None:
        """Put everything that is queued on the disk."""
        self._commit_edits()
        self._commit_filling()
        self._last_commit = time.monotonic()

    def write_contents(self) -> None:
        """Record the parts that there are now, with the rest of the contents."""
        self._contents.parts = sorted(path.name for path in self._parts)
        self._contents.write(self._path)

    def remove_all(self) -> None:
        """Take back a store that had no rows before this run."""
        for path in [*self._parts, self._path / IDENTITY, self._path / CONTENTS]:
            path.unlink()

    def _write_identity(self) -> None:
        identity = json.dumps(identity_of(self._contents.settings), indent=1).encode()
        if not is_store(self._path) or (self._path / IDENTITY).read_bytes() != identity:
            with replacing(self._path / IDENTITY) as file:
                file.write(identity)

    def _keep_columns(self, channels: tuple[str, ...]) -> Part:
        """Return the part that has only the columns, and write it if it is not there."""
        path = self._columns_path
        if path not in self._parts:
            names = self._contents.settings.module.feature_names(channels)
            self._write(Part(path, channels, names, []), [])
        return self._parts[path]

    def _commit_filling(self) -> None:
        if len(self._filling) > self._committed_count:
            columns = self._parts[self._columns_path]
            self._write(replace(columns, path=part_path(self._path, self._number)), self._filling)
            self._committed_count = len(self._filling)
            self._last_commit = time.monotonic()

    def _commit_edits(self) -> None:
        # What a moved recording inherits must be listed before its old name goes.
        if self._has_moves:
            self.write_contents()
        self._has_moves, self._edited_bytes = False, 0
        while self._edits:
            path, edits = self._edits.popitem()
            with replacing(path) as file, open_part(path) as old:
                part = self._fill(file, old.part, _edited(old.items, edits))
            self._parts[path] = part

    def _write(self, like: Part, items: Sequence[RecordRows]) -> None:
        with replacing(like.path) as file:
            part = self._fill(file, like, items)
        self._parts[part.path] = part

    def _fill(self, file: IO[bytes], like: Part, items: Sequence[RecordRows]) -> Part:
        part = replace(like, records=[item.record for item in items], has_checksum=True)
        part.write(file, items, self._contents.settings.step)
        self._homes |= {record.name: part.path for record in part.records}
        return part


def _edited(items: Sequence[RecordRows], edits: dict[str, Replacement]) -> list[RecordRows]:
    """Put each replacement in the place of the recording that it is queued for."""
    edited = []
    for item in items:
        replacement = edits.get(item.record.name, item)
        if isinstance(replacement, Record):
            edited.append(item._replace(record=replacement))
        elif replacement is not None:
            edited.append(replacement)
    return edited
