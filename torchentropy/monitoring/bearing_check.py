"""Name the faulty part of a raised machine's bearing, where speed and geometry are known."""

from collections.abc import Sequence
from typing import NamedTuple

from torchentropy.backends.devices import Device
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data import Source
from torchentropy.data.formats.opening import open_recording
from torchentropy.monitoring.bearing.analysis import NotStatedError, analyse_bearing
from torchentropy.monitoring.bearing.stated import stated_orders
from torchentropy.monitoring.bearing.verdict import BearingVerdict
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine


class BearingOptions(NamedTuple):
    """The user's options for `analyse_bearing`. What is None may come from a manifest."""

    rpm: float | None = None
    geometry: Sequence[float] | None = None
    orders: Sequence[float] | None = None
    tacho: str | int | None = None
    pulses: int | None = None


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


def add_bearing_verdict(
    machine: Machine,
    source: Source,
    bearing: BearingOptions,
    channels: Sequence[str | int] | None,
    device: Device,
) -> None:
    """Analyse `source`, the machine's `latest` recording. What prevents that becomes a note."""
    verdict = _verdict(source, bearing, channels, device)
    if verdict is None:
        return
    if verdict.error:
        text = f"No bearing analysis: {verdict.error}."
        machine.notes.append(Note(MachineNote.NO_BEARING_ANALYSIS, text, cause=verdict.error))
        return
    assert machine.latest
    machine.bearing, machine.latest.bearing = verdict, verdict.verdict
    machine.summary += f" Bearing analysis: {verdict.summary}."
    for limit in verdict.limits:
        text = f"On the recording for bearing analysis: {limit}"
        machine.notes.append(Note(MachineNote.BEARING_LIMIT, text, limit=limit))


def _verdict(
    source: Source, bearing: BearingOptions, channels: Sequence[str | int] | None, device: Device
) -> BearingVerdict | None:
    """Return the verdict, with any refusal as its `error`, or None if none was asked for."""
    rpm, geometry, orders, tacho, pulses = bearing
    try:
        if all(value is None for value in (rpm, geometry, orders)) and not stated_orders(source):
            return None
        [verdict] = analyse_bearing(
            source,
            rpm=rpm,
            geometry=geometry,
            orders=orders,
            tacho=tacho,
            pulses=pulses,
            channels=channels,
            device=device,
        )
    except NotStatedError as error:
        return BearingVerdict(source.name, error=error.failure.cause)
    except ValueError as error:
        return BearingVerdict(source.name, error=str(error))
    return verdict
