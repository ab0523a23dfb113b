"""Name the faulty part of a raised machine's bearing, where speed and geometry are known."""

from collections.abc import Sequence
from typing import NamedTuple

from torchentropy.backends.devices import Device
from torchentropy.common.notes import Note
from torchentropy.data import Source
from torchentropy.monitoring.bearing.analysis import analyse_bearing
from torchentropy.monitoring.bearing.stated import stated_orders
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine


class Shaft(NamedTuple):
    """The user's options for `analyse_bearing`. What is None may come from a manifest."""

    rpm: float | None = None
    geometry: Sequence[float] | None = None
    orders: Sequence[float] | None = None


def add_bearing_verdict(
    machine: Machine,
    source: Source,
    shaft: Shaft,
    channels: Sequence[str | int] | None,
    device: Device,
) -> None:
    """Analyse `source`, the machine's `latest` recording. What prevents that becomes a note."""
    try:
        if all(value is None for value in shaft) and not stated_orders(source):
            return
        [verdict] = analyse_bearing(source, **shaft._asdict(), channels=channels, device=device)
        if verdict.error:
            raise ValueError(verdict.error)
    except ValueError as error:
        cause = str(error).removeprefix(f"{source.name}: ")
        text = f"No bearing analysis: {cause}."
        machine.notes.append(Note(MachineNote.NO_BEARING_ANALYSIS, text, cause=cause))
        return
    assert machine.latest
    machine.bearing, machine.latest.bearing = verdict, verdict.verdict
    machine.summary += f" Bearing analysis: {verdict.summary}."
    for limit in verdict.limits:
        text = f"On the recording for bearing analysis: {limit}"
        machine.notes.append(Note(MachineNote.BEARING_LIMIT, text, limit=limit))
