"""The one writer of a store. After each of its steps the store is whole, and has lost no row."""

import json
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from torchentropy.archive.migrations import remove_obsolete_files
from torchentropy.archive.parts import MARKS_PREFIX, Part, open_part
from torchentropy.archive.rows import row_type
from torchentropy.archive.store import StoreState, identity_of, part_number, part_path
from torchentropy.archive.summaries import RECORDINGS, ROW_GROUPS, recordings_file, row_groups_file
from torchentropy.common.option_names import option
from torchentropy.common.outputs import CONTENTS, IDENTITY, LOCK, UNFINISHED, replacing
from torchentropy.data.pipeline.records import Record, RecordRows

# Of features and marks. With the recording that fills it, a wide part is mostly one row group, each
# of whose columns costs time under the interpreter's lock.
PART_BYTES = 40 << 20
PART_RECORDINGS = 4096
#: The most full parts that are written at once, each by a thread.
MOST_PART_THREADS = 16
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
    Full parts are written side by side and committed in order. `close` waits for them.
    """

    def __init__(self, state: StoreState) -> None:
        self._state, self._path, self._contents = state, state.path, state.contents
        self._parts = {part.path: part for part in state.parts}
        self._homes = {record.name: part.path for part in state.parts for record in part.records}
        self._edits: dict[Path, dict[str, Replacement]] = {}
        self._hop = state.contents.settings.step
        self._columns_path = part_path(self._path, 0)
        self._row_bytes = self._edited_bytes = 0
        self._has_moves, self._has_row_groups = False, True
        # The recordings of the part that is being filled, their size, and how many are on disk.
        self._filling: list[RecordRows] = []
        self._filling_bytes = self._committed_count = 0
        names = [*(path.name for path in self._parts), *state.lost_parts]
        numbers = [part_number(name) for name in names]
        self._number = max(numbers, default=0) + 1
        self._thread_count = min(MOST_PART_THREADS, os.cpu_count() or 1)
        self._threads = ThreadPoolExecutor(self._thread_count, "torchentropy-part")
        self._under_way: deque[Future[Part]] = deque()
        self._opened = self._last_commit = time.monotonic()

    @property
    def records(self) -> dict[str, Record]:
        """The recordings on disk, by name."""
        return {record.name: record for part in self._parts.values() for record in part.records}

    def begin(self) -> None:
        """Say what this run will do. Then set damage aside, and bring the format up to date."""
        state = self._state
        self._remove_unfinished()
        self._forget_row_groups()
        unwanted = []
        if not self._homes:  # With no rows, the columns are not settled.
            unwanted, self._parts = [*self._parts, self._path / RECORDINGS], {}
        self.write_contents()
        identity = identity_of(self._contents.settings)
        self._write_if_changed(IDENTITY, json.dumps(identity, indent=1).encode())
        for path in unwanted:
            path.unlink(missing_ok=True)
        remove_obsolete_files(self._path)
        for name in state.lost_parts:
            with suppress(FileNotFoundError):
                (self._path / name).replace(self._path / f"_damaged-{name}")
        self._edits = {
            path: {}
            for path, part in self._parts.items()
            if part.marks_damage or not part.is_current
        }
        if self._parts and self._columns_path not in self._parts:
            self._keep_columns(next(iter(self._parts.values())).channels)
            self.write_contents()

    def add(self, item: RecordRows, replaces: str, channels: tuple[str, ...]) -> None:
        """Queue a recording in place of the one named `replaces`, if the store has that."""
        if not self._row_bytes:
            features = len(self._keep_columns(channels).feature_names)
            self._row_bytes = row_type(features, len(channels)).itemsize
        size = item.record.windows * self._row_bytes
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
        self._wait()
        self._last_commit = time.monotonic()

    def close(self) -> None:
        """Let the parts that are being written end, however they do."""
        self._threads.shutdown()

    def tidy(self, records: dict[str, Record]) -> None:
        """Describe all `records` for other tools, and delete what a killed run has left."""
        self._remove_unfinished()
        needed = {part.marks_name for part in self._parts.values()}
        for path in self._path.glob(f"{MARKS_PREFIX}*"):
            if path.name not in needed:
                self._remove_marks(path.name)
        if self._parts and all(part.is_current for part in self._parts.values()):
            self._write_if_changed(ROW_GROUPS, row_groups_file(sorted(self._parts)))
            names = self._parts[self._columns_path].feature_names
            self._write_if_changed(RECORDINGS, recordings_file(records, self._contents, names))

    def write_contents(self) -> None:
        """Record the parts that there are now, with the rest of the contents."""
        self._contents.parts = sorted(path.name for path in self._parts)
        self._contents.write(self._path)

    def remove_all(self) -> None:
        """Take back a store that had no rows before this run."""
        for path in [*self._parts, *self._path.glob(f"{MARKS_PREFIX}*")]:
            path.unlink()
        for name in (RECORDINGS, IDENTITY, CONTENTS):
            (self._path / name).unlink(missing_ok=True)

    def _forget_row_groups(self) -> None:
        """Delete the list of row groups before a part changes, since it would then mislead."""
        if self._has_row_groups:
            (self._path / ROW_GROUPS).unlink(missing_ok=True)
            self._has_row_groups = False

    def _remove_unfinished(self) -> None:
        for path in self._path.glob(f"{UNFINISHED}*"):
            path.unlink()

    def _remove_marks(self, name: str) -> None:
        with suppress(PermissionError):  # On Windows, a reader has it open. A later run will.
            (self._path / name).unlink(missing_ok=True)

    def _write_if_changed(self, name: str, content: bytes) -> None:
        path = self._path / name
        if not path.is_file() or path.read_bytes() != content:
            with replacing(path) as file:
                file.write(content)

    def _keep_columns(self, channels: tuple[str, ...]) -> Part:
        """Return the part that has only the columns, and write it if it is not there."""
        path = self._columns_path
        if path not in self._parts:
            names = self._contents.settings.module.feature_names(channels)
            self._take(Part(path, channels, names, []).write([], self._hop, self._wait))
        return self._parts[path]

    def _commit_filling(self) -> None:
        """Have a thread write the part that is being filled, and commit it after those before."""
        if len(self._filling) == self._committed_count:
            return
        self._forget_row_groups()
        self._wait(left=self._thread_count - 1)
        part = replace(self._parts[self._columns_path], path=part_path(self._path, self._number))
        earlier = self._under_way[-1].result if self._under_way else lambda: None
        self._under_way.append(
            self._threads.submit(part.write, self._filling.copy(), self._hop, earlier)
        )
        if self._committed_count:  # It replaces an earlier version, whose marks then go.
            self._wait()
        self._committed_count = len(self._filling)
        self._last_commit = time.monotonic()

    def _wait(self, left: int = 0) -> None:
        """Wait until only so many parts are still being written, and raise what one has raised."""
        while len(self._under_way) > left:
            self._take(self._under_way[0].result())
            self._under_way.popleft()

    def _commit_edits(self) -> None:
        self._wait()
        # What a moved recording inherits must be listed before its old name goes.
        if self._has_moves:
            self.write_contents()
        self._has_moves, self._edited_bytes = False, 0
        while self._edits:
            self._forget_row_groups()
            path, edits = self._edits.popitem()
            with ExitStack() as reading:  # Windows does not replace a file that is open.
                old = reading.enter_context(open_part(path))
                self._take(old.part.write(_edited(old.items, edits), self._hop, reading.close))

    def _take(self, part: Part) -> None:
        """Note a part that has been committed, and delete the marks of its earlier version."""
        earlier = self._parts.get(part.path, part)
        self._parts[part.path] = part
        self._homes |= dict.fromkeys([record.name for record in part.records], part.path)
        if earlier.marks_name and earlier.marks_name != part.marks_name:
            self._remove_marks(earlier.marks_name)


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
