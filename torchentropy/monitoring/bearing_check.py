"""Name the faulty part of a machine's bearing, where speed and geometry are known."""

from collections.abc import Sequence

import xxhash

from torchentropy.backends.devices import Device
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data import Source
from torchentropy.data.formats.opening import open_recording
from torchentropy.monitoring.bearing.analysis import NotStatedError, analyse_bearing
from torchentropy.monitoring.bearing.stated import stated_orders
from torchentropy.monitoring.bearing.verdict import BearingVerdict
from torchentropy.monitoring.health.states import RAISED
from torchentropy.monitoring.history.completing import still_held
from torchentropy.monitoring.history.entries import Entry
from torchentropy.monitoring.history.logbook import Logbook
from torchentropy.monitoring.history.stored import Stored
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine

#: The keywords of `analyse_bearing` that a logbook's options may hold.
_OPTIONS = ("rpm", "geometry", "orders", "tacho", "pulses", "channels")


def without_tachometer(
    sources: Sequence[Source], channels: Sequence[str | int] | None, tacho: str | int
) -> Sequence[str | int] | None:
    """Return the choice of channels that leaves out a tachometer, by the first file that has it.

    Raises:
        ValueError: No file has that channel, or it is the only one.
    """
    errors = []
    for source in sources:
        try:
            with open_recording(source.path, [tacho], source.rate) as opened:
                pulsing = opened.channels
            with open_recording(source.path, channels or source.channels, source.rate) as opened:
                chosen = opened.channels
        except (ValueError, OSError) as error:
            errors.append(error)
            continue
        others = [name for name in chosen if name not in pulsing]
        if not others:
            raise ValueError(f"{source.name} has no channel but the tachometer")
        return others if len(others) < len(chosen) else channels
    raise ValueError(f"no recording has the channel of {option('tacho', tacho)}: {errors[0]}")


def enter_verdicts(book: Logbook, stored: Stored, device: Device) -> None:
    """Analyse the files that still exist, unless that was done with today's speed and bearing."""
    options = ascii([book.options.get(name) for name in _OPTIONS])
    stamps = {
        id(entry): xxhash.xxh3_64_hexdigest(f"{options}{entry.rate}{entry.groups!a}".encode())
        for entry in book.entries
        if _is_asked_for(book, entry)
    }
    stale = [
        entry
        for entry in book.entries
        if entry.bearing_stamp != stamps.get(id(entry), entry.bearing_stamp)
    ]
    entries = [*still_held(stale, stored)]
    for entry, verdict in zip(entries, bearing_verdicts(book, entries, device), strict=True):
        entry.bearing, entry.bearing_stamp = verdict.verdict, stamps[id(entry)]
        entry.bearing_summary = verdict.error or verdict.summary


def add_bearing_verdict(machine: Machine, book: Logbook, device: Device) -> None:
    """Tell of the bearing in the `latest`, or else last, recording. What prevented that is a note.

    A log keeps only verdicts, so a raised machine's file is analysed again for the evidence.
    """
    reading = machine.latest or machine.readings[-1]
    entry = next(item for item in reversed(book.entries) if item.name == reading.source)
    cause = None if entry.bearing else entry.bearing_summary
    if machine.state in RAISED and _is_asked_for(book, entry):
        [verdict] = bearing_verdicts(book, [entry], device)
        if entry.bearing:
            machine.details += f" Bearing analysis: {entry.bearing_summary}."
        else:
            cause = cause or verdict.error
        if entry.bearing and verdict.verdict == entry.bearing:
            machine.bearing = verdict
            for limit in verdict.limits:
                text = f"On the recording for bearing analysis: {limit}"
                machine.notes.append(Note(MachineNote.BEARING_LIMIT, text, limit=limit))
    if cause:
        text = f"No bearing analysis: {cause}."
        machine.notes.append(Note(MachineNote.NO_BEARING_ANALYSIS, text, cause=cause))


def _is_asked_for(book: Logbook, entry: Entry) -> bool:
    """Tell whether the options or the input state a recording's bearing, if only unusably."""
    if book.options.get("geometry") or book.options.get("orders"):
        return True
    try:
        return bool(entry.groups and stated_orders(entry.to_source()))
    except ValueError:
        return True


def bearing_verdicts(
    book: Logbook, entries: Sequence[Entry], device: Device
) -> list[BearingVerdict]:
    """Return each recording's verdict, with any refusal as its `error`."""
    if not entries:
        return []
    sources = [entry.to_source() for entry in entries]
    rpm, geometry, orders, tacho, pulses, channels = map(book.options.get, _OPTIONS)
    try:
        return analyse_bearing(
            sources,
            rpm=rpm,
            geometry=geometry,
            orders=orders,
            tacho=tacho,
            pulses=pulses,
            channels=channels,
            device=device,
        )
    except NotStatedError as error:
        cause = error.failure.cause
    except (ValueError, OSError) as error:
        cause = str(error)
    return [BearingVerdict(source.name, error=cause) for source in sources]
