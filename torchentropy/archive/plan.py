"""What a run must do to bring a store up to date with its input. No samples are read."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchentropy.archive.store import StoreState
from torchentropy.common.wording import MANY, listing
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record, fingerprint

logger = logging.getLogger(__name__)


class Update:
    """The difference between a store and an input. Making one changes the state's `contents`.

    Attributes:
        todo: The sources to read: new, changed, failed before, or lost with a part.
        restated: Records whose label or conditions change, while their rows stay.
        withdrawn: The recordings that this run withdraws.
    """

    def __init__(self, state: StoreState, given: Sequence[Source]) -> None:
        self._contents = contents = state.contents
        self._records = records = state.records
        sources = [merged(contents.sources.get(source.name), source) for source in given]
        _warn_of_kept_labels(given, sources)
        listed = {source.name for source in sources}
        others = [source for name, source in contents.sources.items() if name not in listed]
        gone = {source.name for source in others if _is_gone(source.path)}
        rowless = [source for source in others if source.name not in records]

        self.todo: list[Source] = []
        self.restated: list[Record] = []
        for source in sources:
            self._compare(source, records.get(source.name))
        contents.place(sources)

        folders = tuple({os.path.join(one.folder, "") for one in given if one.folder})  # noqa: PTH118
        deleted = {name for name in gone if str(contents.sources[name].path).startswith(folders)}
        self.withdrawn = (deleted & records.keys()) - contents.withdrawn
        contents.withdrawn = (contents.withdrawn - listed) | self.withdrawn
        self._settle(rowless, gone, deleted, {source.origin for source in given}, state)
        contents.failures = {n: cause for n, cause in contents.failures.items() if n not in deleted}
        contents.pending -= gone | listed
        contents.pending |= {one.name for one in self.todo} | {one.name for one in self.restated}

        self._gone, self._listed_paths = gone, {source.path for source in sources}
        self._former_folders: set[Path] = set()
        self._vanished: dict[tuple[str, ...], list[Record]] = {}
        for name in sorted(gone & records.keys()):
            self._vanished.setdefault(records[name].digests, []).append(records[name])

    def moved(self, record: Record) -> tuple[Record, str]:
        """A new record, and the name whose rows it replaces: its own, unless its file has moved.

        A recording that has moved keeps whatever its new input does not state.
        """
        if record.name in self._records or not self._vanished.get(record.digests):
            return record, record.name
        old = self._vanished[record.digests].pop()
        return self._inherit(record, old), old.name

    def twins(self, records: dict[str, Record]) -> list[tuple[Record, list[str]]]:
        """Recordings that are there, each with the names of its copies whose files are gone."""
        twins = []
        for record in records.values() if self._vanished else ():
            copies = self._vanished.get(record.digests)
            if copies and record not in copies and not _is_gone(Path(record.path)):
                for old in self._vanished.pop(record.digests):
                    record = self._inherit(record, old)
                twins.append((record, [old.name for old in copies]))
        return twins

    def _compare(self, source: Source, record: Record | None) -> None:
        if record is None or not _is_current(source, record):
            self.todo.append(source)
            return
        self._contents.failures.pop(source.name, None)
        if (record.label, record.groups) != (source.label, source.groups):
            self.restated.append(_restated(record, source, source))

    def _settle(
        self,
        rowless: Sequence[Source],
        gone: set[str],
        deleted: set[str],
        origins: set[str | None],
        state: StoreState,
    ) -> None:
        """Decide on recordings that have no rows, and are not in this run's input."""
        contents = self._contents
        has_lost_rows = bool(state.lost_parts)
        lost = []
        for source in rowless:
            name = source.name
            if name in contents.failures:
                if name in deleted or source.origin in origins - {None}:
                    contents.forget([name])
            elif name not in gone:
                self.todo += [source] * (name not in contents.pending)
            elif has_lost_rows and not (name in deleted or name in contents.withdrawn):
                contents.failures[name] = "its rows were in a lost part, and its file is gone"
            else:
                # Otherwise it had moved, in a run that was killed before it could say so.
                lost += [name] * (has_lost_rows or name in contents.pending)
                contents.forget([name])
        if lost:
            logger.warning(
                "No longer expected, having no rows and no file: %s", listing(lost, MANY)
            )

    def _inherit(self, record: Record, old: Record) -> Record:
        sources = self._contents.sources
        given = sources[record.name]
        if former := _former_folder(sources[old.name], given):
            self._follow_folder(former, Path(given.folder or ""))
        stated = merged(replace(sources[old.name], label=old.label, groups=old.groups), given)
        # How its samples were read is settled, so only a rate that it lacks can be added.
        stated = replace(stated, channels=given.channels, resample=given.resample)
        sources[record.name] = stated
        record = _restated(record, given, stated)
        return record if record.rate else replace(record, rate=old.rate, file_rate=old.file_rate)

    def _follow_folder(self, former: Path, folder: Path) -> None:
        """If a whole folder has moved, withdraw its files, until each is found in the new place."""
        if former in self._former_folders:
            return
        self._former_folders.add(former)
        if any(former.glob("*")):
            return
        contents = self._contents
        for name in self._gone & contents.sources.keys():
            path = contents.sources[name].path
            if not path.is_relative_to(former):
                continue
            path = folder / path.relative_to(former)
            if path not in self._listed_paths and not _is_gone(path):  # It awaits another run.
                continue
            contents.failures.pop(name, None)
            if name not in self._records:
                contents.forget([name])
            elif name not in contents.withdrawn:
                contents.withdrawn.add(name)
                self.withdrawn.add(name)


def merged(stored: Source | None, given: Source) -> Source:
    """What an input states of a recording, and what is stored wherever it states nothing."""
    if stored is None:
        return given
    is_old_news = given.has_folder_label and _was_in_label_folder(stored, given)
    label = stored.label if given.label is None or (is_old_news and stored.label) else given.label
    return Source(
        given.path,
        given.name,
        label,
        given.rate or stored.rate,
        given.channels or stored.channels,
        stored.groups | given.groups,
        given.resample or stored.resample,
        given.origin,
        given.folder,
    )


def _was_in_label_folder(stored: Source, given: Source) -> bool:
    """Whether the folder that labels a file held it before, wherever that folder then was."""
    listed = Path(given.folder or "")
    if stored.path.is_relative_to(Path(*given.path.parts[: len(listed.parts) + 1])):
        return True
    if stored.label and stored.path.is_relative_to(listed / stored.label):
        return False  # It has left one label's folder for another's.
    return _former_folder(stored, given) is not None


def _former_folder(stored: Source, given: Source) -> Path | None:
    """Where the folder that lists a file was before, if the file has kept its place in it."""
    if given.folder is None:
        return None
    inner = given.path.parent.parts[len(Path(given.folder).parts) :]
    before = stored.path.parent.parts
    outer = before[: len(before) - len(inner)]
    return Path(*outer) if (*outer, *inner) == before else None


def _is_gone(path: Path) -> bool:
    """Whether the file is known not to exist. One that cannot be reached may still."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_current(source: Source, record: Record) -> bool:
    """Whether the record's rows are those that `source` would give."""
    try:
        return _has_fingerprint(record, source, source.path.stat())
    except FileNotFoundError:  # Its rows may be all that is left of it.
        return True
    except OSError:  # Its reader reports this.
        return False


def _has_fingerprint(record: Record, source: Source, status: os.stat_result) -> bool:
    if (source.label, source.groups) != (record.label, record.groups):
        source = replace(source, label=record.label, groups=record.groups)
    return fingerprint(source, status) == record.fingerprint


def _restated(record: Record, read_as: Source, stated: Source) -> Record:
    """The record under another label and conditions, and current if it was."""
    stamp = record.fingerprint
    with suppress(OSError):
        if _has_fingerprint(record, read_as, status := stated.path.stat()):
            stamp = fingerprint(stated, status)
    return replace(record, label=stated.label, groups=dict(stated.groups), fingerprint=stamp)


def _warn_of_kept_labels(given: Sequence[Source], sources: Sequence[Source]) -> None:
    pairs = zip(given, sources, strict=True)
    if kept := [new.name for new, old in pairs if new.label not in (None, old.label)]:
        logger.warning(
            "Kept the stored label, and not the folder's name, of %s. A manifest changes a label.",
            listing(kept, MANY),
        )
