"""The one writer of a store. After each of its steps, the store is whole and holds no stale row."""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock, Timeout

from torchentropy.archive.layout import Layout
from torchentropy.archive.parts import UNFINISHED, Part, replacing
from torchentropy.archive.records import Extracted, Record
from torchentropy.archive.settings import Settings
from torchentropy.archive.store import (
    FORMAT_VERSION,
    IDENTITY,
    LAST_RUN,
    is_store,
    part_path,
    read_last_run,
    read_parts,
    read_settings,
)
from torchentropy.features import Extractor

LOCK = "_lock"
PART_BYTES = 64 << 20
PART_RECORDINGS = 4096
# Parts come quickly at first, so that a short run loses little, and then grow.
PART_SECONDS = (1.0, 60.0)


def check_destination(path: Path) -> None:
    """Refuse a path that holds anything but a store that this release can write."""
    if is_store(path):
        read_settings(path)
    elif path.is_file() or {entry.name for entry in path.glob("*")} - {LOCK, UNFINISHED}:
        raise ValueError(f"{path} exists and is not a store; give --out a new or empty folder")


@contextmanager
def open_writer(path: Path, settings: Settings) -> Iterator["StoreWriter"]:
    """Create or reopen a store, and hold its lock. The system frees that if the process dies."""
    check_destination(path)
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise OSError(
            f"another process is writing to {path}; wait for it, or give another --out"
        ) from None
    with lock:
        yield StoreWriter(path, settings)


class StoreWriter:
    """Adds recordings to a locked store, packing small ones into shared parts."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.settings = settings
        self._extractor = Extractor.from_config(settings.extractor)
        stored = read_settings(path) if is_store(path) else None
        self._parts = read_parts(path)
        if stored is not None and self.records:
            self._refuse_differences(stored)
        elif stored != settings:
            self._delete_parts()
            identity = {"format_version": FORMAT_VERSION, "settings": settings.to_config()}
            self._write_json(IDENTITY, identity)
        (path / UNFINISHED).unlink(missing_ok=True)
        self._pending: list[Extracted] = []
        self._superseded: set[str] = set()
        self._bytes = 0
        self._opened = self._flushed = time.monotonic()

    @property
    def records(self) -> dict[str, Record]:
        """The recordings on disk, by name."""
        return {record.name: record for part in self._parts for record in part.records}

    def layout(self, without: set[str]) -> Layout:
        """The rate and channels of the recordings on disk, but for some that are to go."""
        layout = Layout(self.settings)
        for name, record in self.records.items():
            if name not in without:
                layout.admit(name, record)
        if layout.channels:
            layout.channels = self._parts[-1].channels
        return layout

    def spool(self) -> IO[bytes]:
        """A buffer for one recording's features, which moves to the store's disk when large."""
        return tempfile.SpooledTemporaryFile(PART_BYTES, prefix="_", dir=str(self.path))

    def add(self, item: Extracted, channels: tuple[str, ...], supersedes: str | None) -> None:
        """Queue a recording for the next part. The rows named `supersedes` go before it comes."""
        if not self._parts or self._parts[-1].channels != channels:
            self._delete_parts()  # All empty: with rows on disk, the layout has their channels.
            names = list(self._extractor.feature_names(channels))
            columns = Part(part_path(self.path, 0), channels, names, [])
            columns.write([])
            self._parts = [columns]
        if supersedes is not None:
            self._superseded.add(supersedes)
        self._pending.append(item)
        self._bytes += 4 * item.record.windows * len(self._parts[-1].feature_names)
        self.flush_if_due()

    def flush_if_due(self) -> None:
        """Commit the queue if it is large, or has waited long enough."""
        now = time.monotonic()
        patience = min(max((now - self._opened) / 4, PART_SECONDS[0]), PART_SECONDS[1])
        full = self._bytes >= PART_BYTES or len(self._pending) >= PART_RECORDINGS
        if full or now - self._flushed >= patience:
            self.flush()

    def flush(self) -> None:
        """Commit the queue as one part."""
        # Emptied first: a flush that is interrupted and called again must not write rows twice.
        items, self._pending, self._bytes = self._pending, [], 0
        if not items:
            return
        last = self._parts[-1]
        path = part_path(self.path, int(last.path.stem.removeprefix("part-")) + 1)
        part = replace(last, path=path, records=[item.record for item in items])
        self.drop(self._superseded)
        self._superseded = set()
        part.write(part.rows_of(items, self.settings.step))
        self._parts.append(part)
        for item in items:
            item.values.close()
        self._flushed = time.monotonic()

    def discard(self) -> None:
        """Forget the queue."""
        self._pending, self._bytes = [], 0

    def drop(self, names: set[str]) -> None:
        """Remove the rows of these recordings."""
        unwanted = pa.array(names, pa.string())
        for part in list(self._parts) if names else ():
            kept = replace(part, records=[one for one in part.records if one.name not in names])
            if len(kept.records) == len(part.records):
                continue
            if kept.records or len(self._parts) == 1:
                kept.write(
                    batch.filter(pc.invert(pc.is_in(batch["source"], unwanted)))
                    for batch in part.batches()
                )
                self._parts[self._parts.index(part)] = kept
            else:
                part.path.unlink()
                self._parts.remove(part)

    def note_run(self, names: Sequence[str], failures: dict[str, str] | None = None) -> None:
        """Record the place of this run's recordings among earlier ones, and then its failures."""
        last_run = read_last_run(self.path)
        order, listed = last_run["order"], set(names)
        if not listed.issubset(order):
            place = next((i for i, name in enumerate(order) if name in listed), len(order))
            others = [name for name in order if name not in listed]
            order = [*others[:place], *names, *others[place:]]
        run = {"order": order, "failures": last_run["failures"] if failures is None else failures}
        if run != last_run:
            self._write_json(LAST_RUN, run)

    def _refuse_differences(self, stored: Settings) -> None:
        # Rebuilt, so that a field which a later release adds with a default is no difference.
        stored = replace(stored, extractor=Extractor.from_config(stored.extractor).to_config())
        wanted = replace(self.settings, extractor=self._extractor.to_config())
        differences = [
            _option(name, value)
            for name, value in vars(stored).items()
            if value != vars(wanted)[name]
        ]
        if differences:
            raise ValueError(
                f"{self.path} was made with different settings ({', '.join(differences)}); "
                "use those, or give another --out"
            )

    def _delete_parts(self) -> None:
        while self._parts:
            self._parts.pop().path.unlink()

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        with replacing(self.path / name) as file:
            file.write(json.dumps(content, indent=1).encode())


def _option(name: str, value: Any) -> str:
    """A setting as the command line spells it."""
    if name == "extractor":
        return f"--preset {value.get('name')} as its {IDENTITY} describes it"
    if value is None:
        return f"no --{name}"
    return f"--{name} {','.join(map(str, value)) if name == 'channels' else format(value, '.10g')}"
