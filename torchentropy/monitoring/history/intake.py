"""Enter in a machine's log what its store holds: new recordings, and new names of known ones."""

from collections import Counter
from collections.abc import Collection, Container
from datetime import datetime

from torchentropy.data import Source
from torchentropy.data.pipeline.schema import Schema
from torchentropy.data.sources.times import stated_time
from torchentropy.monitoring.history.entries import Entry
from torchentropy.monitoring.history.logbook import Logbook
from torchentropy.monitoring.history.stored import (
    Stored,
    StoredRecording,
    dead_channels,
    defect_of,
    digest_of,
)
from torchentropy.monitoring.timeline import Timeline, in_time_order, path_key


def timeline_of(book: Logbook, stored: Stored, listed: Container[str]) -> Timeline:
    """Return the store's files in the order of their times.

    Raises:
        ValueError: The dates of those that are listed or new cannot be read.
    """
    records = {name: recording.record for name, recording in stored.recordings.items()}
    disowned = set(book.disowned)
    sources = [source for name, source in stored.sources.items() if name not in disowned]
    lent = {name for period in book.periods for name in period.given if name not in listed}
    try:
        return in_time_order(sources, records, book.dates, lent)
    except ValueError:  # A name that is gone may settle the order of dates, but never upsets it.
        known = {name for entry in book.entries for name in entry.names}
        present = [item for item in sources if item.name in listed or item.name not in known]
        return in_time_order(present, records, book.dates, lent)


def untimed(book: Logbook, stored: Stored) -> Timeline:
    """Return the store's files in the order of their names, for when their times cannot be read."""
    names = sorted(stored.sources.keys() - set(book.disowned), key=path_key)
    return [(stored.sources[name], None) for name in names]


class Intake:
    """One run's additions to a log. Making them again changes nothing.

    Args:
        book: The logbook to change.
        stored: The machine's store.
        own: The names of the files that the input lists as the machine's.
        now: The computer's time, in Unix seconds.
        is_redating: Whether the order of day and month has changed, so that times are read again.
    """

    def __init__(
        self,
        book: Logbook,
        stored: Stored,
        own: Collection[str],
        now: float,
        is_redating: bool = False,
    ) -> None:
        self._book, self._stored, self._own = book, stored, own
        self._now, self._is_redating = now, is_redating
        self._arrival = book.arrivals + 1
        self._given = {name for period in book.periods for name in period.given}
        readable = [entry for entry in book.entries if entry.digest]
        self._by_digest: dict[str, list[Entry]] = {}
        for entry in readable:
            self._by_digest.setdefault(entry.digest, []).append(entry)
        self._by_opening = {entry.opening: entry for entry in readable}
        self._uses = Counter(name for entry in readable for name in entry.names)
        self._unread = {entry.name: entry for entry in book.entries if not entry.digest}

    def enter(self, timeline: Timeline) -> None:
        """Enter these files of the store.

        Raises:
            ValueError: The store was made anew, from recordings unlike those of the log.
        """
        book, stored = self._book, self._stored
        if self._by_digest and stored.channels and len(stored.channels) != len(book.channels):
            raise ValueError(
                f"its recordings have the channels {', '.join(stored.channels)}, against "
                f"{', '.join(book.channels)} in its history; delete {book.folder} to start anew"
            )
        for source, time in timeline:
            if recording := stored.recordings.get(source.name):
                self._enter_recording(source, time, recording)
                book.sampling_rate = recording.record.rate or book.sampling_rate
            # A dated recording whose file is spoilt keeps its one row.
            if source.name in stored.failures and not (time and self._uses[source.name]):
                entry = self._unread.pop(source.name, None) or self._new_entry("", source, time)
                entry.defect = stored.failures[source.name]
        book.entries = [
            entry
            for entry in book.entries
            if entry.digest or self._unread.get(entry.name) is not entry
        ]
        book.channels = [*stored.channels] or book.channels
        records = (recording.record for recording in stored.recordings.values())
        kinds = {(record.channels, record.units): record for record in records}
        headers = [record.header for record in kinds.values()]
        if not any(book.units) and (schema := Schema.of(headers, "channels" in book.options)):
            book.units = [*schema.units]

    def _enter_recording(
        self, source: Source, time: datetime | None, recording: StoredRecording
    ) -> None:
        digest = digest_of(recording.record)
        entry = self._known(digest, source, time)
        if entry is None:
            entry = self._grown(recording) or self._new_entry(digest, source, time)
            entry.digest, entry.opening = digest, recording.opening
            entry.features = recording.profiles.features_of(recording.row)
            entry.windows = int(recording.profiles.windows[recording.row])
            entry.gauges = entry.bearing_stamp = ""
            entry.defect = defect_of(recording.record)
            entry.dead_channels = dead_channels(recording.record) if entry.defect else []
            entry.is_clipped = "clipped" in recording.record.flagged
            self._by_digest.setdefault(digest, []).append(entry)
        if source.name not in entry.names:
            entry.names.append(source.name)
        if source.name in self._own:
            entry.is_outside = False
        is_renamed = source.name in self._own and not self._holds(entry.name, digest)
        if is_renamed or source.name == entry.name:
            entry.go_by(source)
        if time and time.isoformat() != entry.time:
            self._enter_time(entry, source, time.isoformat())

    def _known(self, digest: str, source: Source, time: datetime | None) -> Entry | None:
        """Return the entry that a file is, or is a copy of."""
        alike = self._by_digest.get(digest, [])
        if same := [entry for entry in alike if source.name in entry.names]:
            return same[0]
        for entry in alike:
            if entry.is_outside != self._is_outside(source.name):
                continue
            # A dead sensor gives the same samples each time, and each time is news.
            if not entry.defect or not (time or self._holds(entry.name, digest)):
                return entry
            if time and time.isoformat() == entry.time:
                return entry
        return None

    def _is_outside(self, name: str) -> bool:
        return name in self._given and name not in self._own

    def _enter_time(self, entry: Entry, source: Source, time: str) -> None:
        """Enter another time for known samples. Only a correction moves the recording."""
        if source.name == entry.name:
            is_first_name = source.name == entry.names[0]
            if stated_time(source.groups) or (
                is_first_name and (self._is_redating or not entry.time)
            ):
                entry.time = time
                return
            entry.new_time = time
        if time not in entry.repeats:
            entry.repeats.append(time)

    def _holds(self, name: str, digest: str) -> bool:
        """Tell whether a file of the input has these samples."""
        recording = self._stored.recordings.get(name)
        return name in self._own and recording is not None and digest_of(recording.record) == digest

    def _grown(self, recording: StoredRecording) -> Entry | None:
        """Return the entry of this recording's beginning, if that was read while it was written."""
        entry = self._by_opening.get(recording.opening)
        if not entry or entry.defect or self._holds(entry.name, entry.digest):
            return None
        if recording.profiles.windows[recording.row] <= entry.windows:
            return None
        for period in self._book.periods:
            if entry.digest in period.members:
                period.members[period.members.index(entry.digest)] = digest_of(recording.record)
        return entry

    def _new_entry(self, digest: str, source: Source, time: datetime | None) -> Entry:
        name = source.name
        entry = Entry(digest, [name], name, self._arrival, self._now, overwrites=self._uses[name])
        entry.time = time.isoformat() if time else None
        entry.is_outside = self._is_outside(name)
        entry.go_by(source)
        self._book.entries.append(entry)
        self._book.arrivals = self._arrival
        return entry


def disown(book: Logbook, names: Collection[str]) -> None:
    """Take out of a log the files that are another machine's, and unfix a baseline that had one."""
    book.disowned = sorted({*book.disowned, *names})
    book.input_stamp = ""  # The same input as before would now bring them back.
    digests = {entry.digest for entry in book.entries if entry.name in names}
    book.entries = [entry for entry in book.entries if entry.name not in names]
    for period in book.periods:
        if not digests.isdisjoint(period.members):
            period.members, period.baseline = [], None
