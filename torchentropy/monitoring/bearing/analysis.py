"""From the user's inputs to a verdict for each recording."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from torchentropy.archive.calls import list_sources
from torchentropy.backends.devices import Device, resolve_devices
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data.discovery import Inputs
from torchentropy.data.pipeline.records import Failure
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.conditions import check_rpm
from torchentropy.data.sources.source import Source
from torchentropy.monitoring.bearing.judging import judge
from torchentropy.monitoring.bearing.orders import FaultOrders, fault_orders
from torchentropy.monitoring.bearing.passages import Passage, read_passages
from torchentropy.monitoring.bearing.stated import (
    at_the_bearing,
    rpm_in_file,
    stated_orders,
    stated_rpm,
)
from torchentropy.monitoring.bearing.tachometer import Tachometer, tachometer_of
from torchentropy.monitoring.bearing.verdict import BearingNote, BearingVerdict

# Samples that are analysed together. A CPU is fastest with what stays in its cache.
_CPU_BATCH, _GPU_BATCH = 1 << 18, 1 << 23


class NotStatedError(ValueError):
    """No recording has both a speed and a bearing to analyse it by.

    Attributes:
        failure: What the first one lacks.
    """

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return f"{self.failure.name}: {self.failure.cause}"


class _EndOfRecording(NamedTuple):
    """What follows a recording's last passage: its notes, or why it could not be analysed."""

    notes: list[Note]
    failure: Failure | None = None


def analyse_bearing(
    inputs: Inputs,
    *,
    rpm: float | None = None,
    geometry: Sequence[float] | None = None,
    orders: Sequence[float] | None = None,
    tacho: str | int | None = None,
    pulses: int | None = None,
    channels: Sequence[str | int] | None = None,
    rate: float | None = None,
    device: Device = None,
) -> list[BearingVerdict]:
    """Give each recording a `BearingVerdict`, by envelope analysis. It needs no training.

    A recording that cannot be analysed gets an `error`, and the others go on.

    Args:
        inputs: Files, folders, manifests or data sets. They may differ in rate and channels.
        rpm: The shaft's speed, to within 4%. By default, what the input states.
        geometry: The number of balls, their diameter, the pitch diameter in the same unit, and the
            contact angle in degrees if it is not 0. By default, what the input states.
        orders: In place of `geometry`, the impacts in a turn of the shaft for the outer race, the
            inner race and a ball (twice its spin).
        tacho: The name or position of a tachometer's channel. It gives the speed, which may then
            change, and it is not searched for faults.
        pulses: The tachometer's pulses in a turn of the shaft. By default, 1.
        channels: Names, or positions from 0. By default, all are searched.
        rate: The sampling rate in Hz of files that state none.
        device: "cpu" or a GPU. By default the CPU, since the work is many small steps.

    Returns:
        A verdict for each recording, in the order of the input.

    Raises:
        ValueError: An option is unusable, or no recording has both a speed and a bearing.
    """
    given = rpm, geometry, orders, tacho, pulses, channels, rate, device
    return list(each_bearing_verdict(inputs, *given))


def each_bearing_verdict(
    inputs: Inputs,
    rpm: float | None,
    geometry: Sequence[float] | None,
    orders: Sequence[float] | None,
    tacho: str | int | None,
    pulses: int | None,
    channels: Sequence[str | int] | None,
    rate: float | None,
    device: Device,
) -> Iterator[BearingVerdict]:
    """Yield the verdicts of `analyse_bearing`, each as soon as it is known."""
    rpm = None if rpm is None else check_rpm(rpm)
    given, tachometer = fault_orders(geometry, orders), tachometer_of(tacho, pulses)
    windowing = Windowing(channels=channels, rate=rate)  # type: ignore[arg-type]
    where = "cpu" if device in (None, "auto") else resolve_devices(device)[0]
    sources = list_sources(inputs)
    bearings = [_speed_and_orders(source, rpm, given, windowing, tachometer) for source in sources]
    unstated = [bearing for bearing in bearings if isinstance(bearing, Failure)]
    if unstated and len(unstated) == len(sources):
        raise NotStatedError(unstated[0])
    items = (
        item
        for source, bearing in zip(sources, bearings, strict=True)
        for item in _read(source, bearing, windowing, tachometer)
    )
    tally = _Tally()
    for item in _judged(items, where):
        if isinstance(item, BearingVerdict):
            tally.add(item)
            continue
        if item.failure:
            yield BearingVerdict(item.failure.name, error=item.failure.cause)
        else:
            yield tally.total(item.notes)
        tally = _Tally()


def _speed_and_orders(
    source: Source,
    rpm: float | None,
    orders: FaultOrders | None,
    windowing: Windowing,
    tachometer: Tachometer | None,
) -> tuple[float | None, FaultOrders] | Failure:
    """Return the rpm and the orders that were given or that the input states, or what lacks."""
    try:
        if not (orders := orders or stated_orders(source)):
            raise ValueError(
                f"its bearing is not stated; give {option('geometry')} or {option('orders')}"
            )
        if tachometer:
            with suppress(ValueError):  # An unreadable speed is no loss here.
                rpm = rpm or stated_rpm(source)
        elif not (rpm := rpm or stated_rpm(source) or rpm_in_file(source, windowing)):
            raise ValueError(
                f"its shaft speed is not stated; give {option('rpm')} or {option('tacho')}"
            )
    except (ValueError, OSError) as error:
        return Failure.of(source, error)
    return rpm, orders


def _read(
    source: Source,
    bearing: tuple[float | None, FaultOrders] | Failure,
    windowing: Windowing,
    tachometer: Tachometer | None,
) -> Iterator[Passage | _EndOfRecording]:
    if isinstance(bearing, Failure):
        yield _EndOfRecording([], bearing)
        return
    notes: list[Note] = []
    try:
        yield from read_passages(at_the_bearing(source), windowing, *bearing, notes, tachometer)
    except Exception as error:  # Parsers raise all kinds on a damaged file; the rest go on.
        yield _EndOfRecording([], Failure.of(source, error))
    else:
        yield _EndOfRecording(notes)


def _judged(
    items: Iterator[Passage | _EndOfRecording], device: str
) -> Iterator[BearingVerdict | _EndOfRecording]:
    """Yield the items in order, each passage as its verdict. Like neighbours are one batch."""
    room = _CPU_BATCH if device == "cpu" else _GPU_BATCH
    waiting: list[Passage | _EndOfRecording] = []
    batch: list[Passage] = []

    def finish() -> Iterator[BearingVerdict | _EndOfRecording]:
        verdicts = iter(judge(batch, device) if batch else [])
        for item in waiting:
            yield next(verdicts) if isinstance(item, Passage) else item
        waiting.clear()
        batch.clear()

    for item in items:
        if isinstance(item, Passage):
            if batch and item.plan != batch[0].plan:
                yield from finish()
            batch.append(item)
        waiting.append(item)
        if not batch or sum(passage.samples.size for passage in batch) >= room:
            yield from finish()
    yield from finish()


class _Tally:
    """Keeps the clearest of a recording's passages, so that a fault in a part of it is not lost."""

    def __init__(self) -> None:
        self._clearest: BearingVerdict | None = None
        self._counts = Counter[str | None]()

    def add(self, verdict: BearingVerdict) -> None:
        self._counts[verdict.verdict] += 1
        if not self._clearest or verdict.clarity > self._clearest.clarity:
            self._clearest = verdict

    def total(self, notes: list[Note]) -> BearingVerdict:
        """Return the recording's verdict, with the notes of reading it."""
        assert self._clearest
        assert self._clearest.seconds
        if (count := self._counts.total()) > 1:
            start, end = self._clearest.seconds
            tally = ", ".join(f"{verdict} {passages}" for verdict, passages in self._counts.items())
            text = (
                f"Analysed in {count} passages ({tally}); this is the clearest, from {start:g} to "
                f"{end:g} s."
            )
            note = Note(BearingNote.PASSAGES, text, count=count, verdicts=dict(self._counts))
            notes = [note, *notes]
        return replace(self._clearest, notes=tuple(notes))
