"""What a run must do to bring a store up to date with its input. No samples are read."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchentropy.archive.store import StoreState
from torchentropy.common.wording import MANY, listing
from torchentropy.data.pipeline.records import Record, fingerprint
from torchentropy.data.sources.source import Source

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
        self.todo: list[Source] = []
        self.restated: list[Record] = []

        sources = given
        if contents.sources:
            sources = [merged(contents.sources.get(source.name), source) for source in given]
            _warn_of_kept_labels(given, sources)
        listed = {source.name for source in sources}
        unlisted = [source for name, source in contents.sources.items() if name not in listed]
        # A file is gone if it does not exist, and deleted if this run also lists its folder.
        self._gone = {source.name for source in unlisted if _is_gone(source.path)}
        self._deleted = self._gone_from_folders_of(given)

        for source in sources:
            self._compare(source, records.get(source.name))
        for source in unlisted:  # A record whose marks were lost has no fingerprint.
            name = source.name
            is_unmarked = name in records and not records[name].fingerprint
            if is_unmarked and name not in self._gone and name not in contents.failures:
                self.todo.append(source)
        contents.place(sources)
        self.withdrawn = (self._deleted & records.keys()) - contents.withdrawn
        contents.withdrawn = (contents.withdrawn - listed) | self.withdrawn
        rowless = [source for source in unlisted if source.name not in records]
        self._settle_rowless(rowless, given, has_lost_parts=bool(state.lost_parts))
        for name in self._deleted:
            contents.failures.pop(name, None)
        contents.pending -= self._gone | listed
        contents.pending.update(source.name for source in self.todo)
        contents.pending.update(record.name for record in self.restated)

        # What it takes to recognise a moved file, once its samples have been read.
        self._listed_paths = {source.path for source in sources} if self._gone else set()
        self._former_folders: set[Path] = set()
        self._gone_by_digests: dict[tuple[str, ...], list[Record]] = {}
        for name in sorted(self._gone & records.keys()):
            self._gone_by_digests.setdefault(records[name].digests, []).append(records[name])

    def moved(self, record: Record) -> tuple[Record, str]:
        """Return a new record as it is to be stored, and the name whose rows it replaces.

        That is its own name, unless its file has moved. A recording that has moved keeps whatever
        its new input does not state.
        """
        if record.name in self._records or not self._gone_by_digests.get(record.digests):
            return record, record.name
        old = self._gone_by_digests[record.digests].pop()
        return self._inherit(record, old), old.name

    def twins(self, records: dict[str, Record]) -> list[tuple[Record, list[str]]]:
        """Pair each recording that is there with the names of its copies whose files are gone."""
        if not self._gone_by_digests:
            return []
        twins = []
        for record in records.values():
            copies = self._gone_by_digests.get(record.digests)
            if copies and record not in copies and not _is_gone(Path(record.path)):
                for old in self._gone_by_digests.pop(record.digests):
                    record = self._inherit(record, old)
                twins.append((record, [old.name for old in copies]))
        return twins

    def _gone_from_folders_of(self, given: Sequence[Source]) -> set[str]:
        # As text with a final separator, since comparing paths is slow for many files.
        folders = {source.folder for source in given if source.folder}
        prefixes = tuple(os.path.join(folder, "") for folder in folders)  # noqa: PTH118
        stored = self._contents.sources
        return {name for name in self._gone if str(stored[name].path).startswith(prefixes)}

    def _compare(self, source: Source, record: Record | None) -> None:
        """Decide whether a listed source is to be read, restated or left as it is."""
        if record is None or not _is_current(source, record):
            self.todo.append(source)
            return
        self._contents.failures.pop(source.name, None)
        if (record.label, record.groups) != (source.label, source.groups):
            self.restated.append(_restated(record, source, source))

    def _settle_rowless(
        self, rowless: Sequence[Source], given: Sequence[Source], has_lost_parts: bool
    ) -> None:
        """Decide on recordings that have no rows, and are not in this run's input."""
        contents = self._contents
        origins = {source.origin for source in given} - {None}
        given_up = []
        for source in rowless:
            name = source.name
            if name in contents.failures:
                if name in self._deleted or source.origin in origins:
                    contents.forget([name])
            elif name not in self._gone:
                if name not in contents.pending:
                    self.todo.append(source)
            elif has_lost_parts and name not in self._deleted and name not in contents.withdrawn:
                contents.failures[name] = "its rows were in a lost part, and its file is gone"
            else:
                # Otherwise it had moved, in a run that was killed before it could say so.
                if has_lost_parts or name in contents.pending:
                    given_up.append(name)
                contents.forget([name])
        if given_up:
            names = listing(given_up, MANY)
            logger.warning("No longer expected, having no rows and no file: %s", names)

    def _inherit(self, record: Record, old: Record) -> Record:
        """Give a record what was stated of `old`, the same recording under a former name."""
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
        contents = self._contents
        members = [
            name for name, source in contents.sources.items() if source.path.is_relative_to(former)
        ]
        if not self._gone.issuperset(members):
            return
        for name in members:
            path = folder / contents.sources[name].path.relative_to(former)
            if path not in self._listed_paths and not _is_gone(path):  # It awaits another run.
                continue
            contents.failures.pop(name, None)
            if name not in self._records:
                contents.forget([name])
            elif name not in contents.withdrawn:
                contents.withdrawn.add(name)
                self.withdrawn.add(name)


def merged(stored: Source | None, given: Source) -> Source:
    """Combine what an input states of a recording with what is stored where it states nothing."""
    if stored is None:
        return given
    is_old_news = given.has_folder_label and _was_in_label_folder(stored, given)
    keeps_label = given.label is None or (is_old_news and stored.label)
    return Source(
        given.path,
        given.name,
        stored.label if keeps_label else given.label,
        given.rate or stored.rate,
        given.channels or stored.channels,
        stored.groups | given.groups,
        given.resample or stored.resample,
        given.origin,
        given.folder,
    )


def _was_in_label_folder(stored: Source, given: Source) -> bool:
    """Tell whether the folder that labels a file held it before, wherever that folder was."""
    listed = Path(given.folder or "")
    if stored.path.is_relative_to(Path(*given.path.parts[: len(listed.parts) + 1])):
        return True
    if stored.label and stored.path.is_relative_to(listed / stored.label):
        return False  # It has left one label's folder for another's.
    return _former_folder(stored, given) is not None


def _former_folder(stored: Source, given: Source) -> Path | None:
    """Find where the folder that lists a file was before, if the file has kept its place in it."""
    if given.folder is None:
        return None
    inner = given.path.parent.parts[len(Path(given.folder).parts) :]
    before = stored.path.parent.parts
    outer = before[: len(before) - len(inner)]
    return Path(*outer) if (*outer, *inner) == before else None


def _is_gone(path: Path) -> bool:
    """Tell whether the file is known not to exist. One that cannot be reached may still."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_current(source: Source, record: Record) -> bool:
    """Tell whether the record's rows are those that `source` would give."""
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
    """Give a record another label and conditions. It stays current if it was."""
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
