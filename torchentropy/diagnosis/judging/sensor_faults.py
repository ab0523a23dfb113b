"""Which of a recording's flagged windows are only left out, and which may hide a failure."""

import math

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.flags import FLAGS, LOSSY_FLAGS
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.verdicts import Reason, Span, VerdictNote

# A known recording may lose this share of its windows to dropouts.
DROPOUT_SHARE = 0.05


def sensor_error(model: Model, record: Record) -> str:
    """Say what is wrong with a recording that has too few valid windows to be judged."""
    faults = " and ".join(_fault(model, record, flag) for flag in _flags_of(record))
    return f"{faults}; check the sensors and record again"


def sensor_reasons(model: Model, record: Record, closing_flags: np.ndarray) -> list[Note]:
    """Name the sensor faults that may hide a failure, in the record or in its closing window."""
    reasons = []
    for flag in _hiding_flags(model, record):
        fault = _fault(model, record, flag)
        reasons.append(fault.reworded(f"{fault}, which may hide a failure"))
    if not reasons and "clipped" in closing_flags:
        text = f"its end has {FLAGS['clipped']}, which may hide a failure"
        reasons.append(Note(Reason.CLIPPED_END, text))
    return reasons


def left_out_notes(model: Model, record: Record) -> list[Note]:
    """Note the flagged windows that are too few or too mild to hide a failure."""
    hiding = _hiding_flags(model, record)
    faults = [_fault(model, record, flag) for flag in _flags_of(record) if flag not in hiding]
    return [
        Note(VerdictNote.WINDOWS_LEFT_OUT, f"Left out: {fault}", **fault.facts) for fault in faults
    ]


def span_of(model: Model, record: Record, first: int, last: int) -> Span:
    """Return the span from the start of one window to the end of another."""
    window, step = model.settings.window, model.settings.step
    start, stop = int(first) * step, int(last) * step + window
    if record.samples and stop > record.samples:  # It is the closing window.
        start, stop = min(start, record.samples - window), record.samples
    if model.rate is None:
        return Span(None, None, [start, stop])
    return Span(round(start / model.rate, 4), round(stop / model.rate, 4), [start, stop])


def _flags_of(record: Record) -> list[str]:
    return [flag for flag in FLAGS if record.count(flag)]


def _hiding_flags(model: Model, record: Record) -> list[str]:
    """Return the flags that may hide a failure: any clipping, and more than a brief dropout."""
    lossy = [flag for flag in _flags_of(record) if flag in LOSSY_FLAGS]
    windows_of_one_sample = math.ceil(model.settings.window / model.settings.step)
    brief = max(windows_of_one_sample, DROPOUT_SHARE * record.windows)
    if sum(map(record.count, lossy)) > brief:
        return lossy
    return [flag for flag in lossy if flag == "clipped"]


def _fault(model: Model, record: Record, flag: str) -> Note:
    """Say how many windows have a flag, on which channels and when."""
    ranges, channels = record.flagged[flag], list(record.sensors.get(flag, ()))
    count, span = record.count(flag), span_of(model, record, ranges[0][0], ranges[-1][1] - 1)
    where = f" on {', '.join(channels)}" if channels else ""
    return Note(
        Reason.SENSOR_FAULT,
        f"{count} of {record.windows} windows have {FLAGS[flag]}{where}, {span}",
        flag=flag,
        count=count,
        windows=record.windows,
        channels=channels,
        **span._asdict(),
    )
