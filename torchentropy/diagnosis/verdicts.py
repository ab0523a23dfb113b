"""Diagnose new recordings with a model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy import backends
from torchentropy.archive import FeatureTable
from torchentropy.archive.calls import list_sources
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import settings_for
from torchentropy.backends.devices import Device
from torchentropy.common.options import WindowingOptions
from torchentropy.data import Source
from torchentropy.data.discovery import Inputs
from torchentropy.data.pipeline.records import Failure, Record
from torchentropy.data.quality.flags import FLAGS
from torchentropy.diagnosis.heads.classifier import rank_classes
from torchentropy.diagnosis.inputs import FEWEST_LONG_WINDOWS, table_or_inputs
from torchentropy.diagnosis.lazy_rows import LazyRows
from torchentropy.diagnosis.levels import LEAST_MARGIN
from torchentropy.diagnosis.matching import Features, from_files, from_table
from torchentropy.diagnosis.misfits import ValidWindows, class_of_stretch, split_changes
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.reasons import level_reasons, shape_reasons

FEATURES_NAMED = 3
# A known recording may lose this share of its windows to dropouts.
DROPOUT_SHARE = 0.05
_SWAPS_PER_CHUNK = 256


@dataclass(frozen=True)
class Evidence:
    """A feature behind a verdict.

    Attributes:
        feature: Its name.
        value: Its mean over the recording.
        typical: Its training mean in the nearest class, and in the next best.
    """

    feature: str
    value: float
    typical: dict[str, float]

    def __str__(self) -> str:
        means = ", ".join(f"{label} {mean:.3g}" for label, mean in self.typical.items())
        return f"{self.feature} is {self.value:.3g} (typically: {means})"


@dataclass(frozen=True)
class Stretch:
    """A part of a recording that does not fit the class of the rest.

    Attributes:
        start: Where it begins, in seconds from the first sample. None if no rate is known.
        stop: Where it ends.
        samples: Both as sample numbers, at the model's rate.
        label: Its nearest class. A shape that no longer fits the quietest class gets the next.
        known: Whether it fits that class.
        reasons: How it differs from the class of the rest.
    """

    start: float | None
    stop: float | None
    samples: list[int]
    label: str
    known: bool
    reasons: list[str]

    def __str__(self) -> str:
        what = self.label if self.known else f"unknown (nearest: {self.label})"
        return f"{what} {_when(self.start, self.stop, self.samples)}"


@dataclass(frozen=True)
class Verdict:
    """The diagnosis of one recording.

    Attributes:
        source: The recording.
        label: The nearest class, by the vote of the windows. If `stretches` are of other classes,
            the one of them all that was loudest in training. None if there is an `error`.
        known: True only if the level, the shape and every stretch fit `label`, and no sensor fault
            could hide anything else.
        confidence: The share of the windows that chose `label`; 0 when not `known`.
        votes: Windows by nearest class.
        distance: From the recording's features to that class, in calibrated radii. Above 1 is not
            known. It is no measure of severity.
        features: If known, those that most favour `label` over the next best class. If not,
            those that are furthest from it.
        notes: Any resampling, assumed rate, matched channels or windows left out.
        error: Why the recording could not be diagnosed.
        conditions: What its manifest, data set or store says of it, such as its machine and time.
        reasons: In words, why it is not known, or else what marks it as `label`.
        level: For each channel, its level in dB above the training mean of `label`, if known.
        stretches: The parts that do not fit the class of the rest, in order of time.
    """

    source: str
    label: str | None = None
    known: bool = False
    confidence: float = 0.0
    votes: dict[str, int] = field(default_factory=dict)
    distance: float | None = None
    features: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    conditions: dict[str, str] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    level: dict[str, float] = field(default_factory=dict)
    stretches: list[Stretch] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return asdict(self)

    def __str__(self) -> str:
        if self.error:
            return f"{self.source}: no diagnosis: {self.error}"
        if self.known:
            votes = self.votes.values()
            verdict = f"{self.label} ({max(votes)} of {sum(votes)} windows)"
        elif self.stretches:
            verdict = f"unknown as a whole, with {'; '.join(map(str, self.stretches))}"
        else:
            verdict = f"unknown (nearest: {self.label})"
        return "\n  ".join([f"{self.source}: {verdict}", *self.reasons, *self.notes])


def diagnose(
    model: Model | str | Path,
    inputs: Inputs | FeatureTable,
    *,
    rate: float | None = None,
    channels: Sequence[str | int] | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
) -> list[Verdict]:
    """Give each recording a `Verdict`. One that cannot be judged gets an `error`, not a label.

    Args:
        model: A `Model`, or its file.
        inputs: Files, folders, manifests or data sets; or one store or `FeatureTable` that holds
            the model's features, which are then not computed again.
        rate: The sampling rate in Hz of files that state none. By default, the training files'.
        channels: Names or positions of the model's channels in these files, if they differ.
        device, backend, readers: As for `extract`.
    """
    return list(each_verdict(model, inputs, rate, channels, Resources(device, readers), backend))


def each_verdict(
    model: Model | str | Path,
    inputs: Inputs | FeatureTable,
    rate: float | None,
    channels: Sequence[str | int] | None,
    resources: Resources,
    backend: str | None,
) -> Iterator[Verdict]:
    """The same as `diagnose`, one recording at a time."""
    backends.check_name(backend or "auto")
    model = model if isinstance(model, Model) else Model.load(model)
    given = table_or_inputs(inputs)
    verdicts: Iterator[Verdict]
    if isinstance(given, FeatureTable):
        if rate or channels:
            raise ValueError("a store's rate and channels are settled; leave those options out")
        model = model.for_window(given.settings.window)
        model = replace(model, settings=replace(model.settings, hop=given.settings.hop))
        verdicts = (judge(model, outcome) for outcome in from_table(model, given))
        stated = {name: record.groups for name, record in given.recordings.items()}
    else:
        sources = list_sources(given)
        verdicts = _judge_files(model, sources, resources, backend, rate=rate, channels=channels)
        stated = {source.name: source.groups for source in sources}
    for verdict in verdicts:
        yield replace(verdict, conditions=dict(stated.get(verdict.source, {})))


def _judge_files(
    model: Model, sources: list[Source], resources: Resources, backend: str | None, **stated: Any
) -> Iterator[Verdict]:
    own = replace(model.settings, rate=None, channels=None, resample=None)
    outcomes = from_files(
        model, sources, settings_for(own, backend, WindowingOptions(**stated)), resources
    )
    for outcome, source in zip(outcomes, sources, strict=True):
        verdict = judge(model, outcome)
        if model.short and sum(verdict.votes.values()) < FEWEST_LONG_WINDOWS:
            here = replace(resources, readers=0)
            [verdict] = _judge_files(model.short, [source], here, backend, **stated)
        yield verdict


def judge(model: Model, recording: Features | Failure) -> Verdict:
    """The verdict on one recording, whose features were made with the model's settings."""
    if isinstance(recording, Failure):
        return Verdict(recording.name, error=recording.cause)
    flags, record = recording.record.flags(), _without_closing(model, recording.record)
    valid = np.flatnonzero(flags == "")
    if 2 * np.sum(valid < record.windows) <= record.windows:
        faults = " and ".join(_faults(model, record).values())
        return Verdict(record.name, error=f"{faults}; check the sensors and record again")

    seen = _valid_windows(model, recording, valid)
    # A closing window repeats samples, so it only shows whether the end has changed.
    windows = seen[valid < record.windows]
    ranking, votes = rank_classes(windows.scores)
    voted = ranking[0]
    main, parts = split_changes(model, seen, voted)
    if len(main) > 1:
        main = main[main.positions < record.windows]
    found = [class_of_stretch(model, part, voted) for part in parts]
    stretches = [
        _stretch(model, record, part, nearest, voted)
        for part, nearest in zip(parts, found, strict=True)
    ]
    best = model.levels.loudest([voted, *found])
    rival = ranking[ranking != best][0]

    reasons = _misfit_reasons(model, main, len(windows), stretches, voted)
    reasons += _sensor_reasons(model, record, flags)
    known = not reasons
    if known:
        reasons = _marks_of_class(model, windows, best, rival)
        confidence = float(votes[best] / votes.sum())
        weights = _support(model, windows.centre, best, rival)
    else:
        confidence = 0.0
        weights = model.novelty.deviations(windows.centre, best)
    level = _level(model, windows, best)
    notes = _window_notes(model, record, flags)
    if not level:
        notes.append(_no_level_note(windows))
    return Verdict(
        source=record.name,
        label=model.classes[best],
        known=known,
        confidence=confidence,
        votes={label: int(n) for label, n in zip(model.classes, votes, strict=True) if n},
        distance=model.novelty.distance(windows.centre, len(windows), best),
        features=_evidence(model, windows.centre, weights, [best, rival]),
        notes=notes,
        reasons=reasons,
        level=level,
        stretches=stretches,
    )


def _valid_windows(model: Model, recording: Features, valid: np.ndarray) -> ValidWindows:
    features = LazyRows(recording.values, valid)
    levels = recording.marks["level"][valid].astype(np.float64)
    scores = model.classifier.scores(features)
    return ValidWindows(valid, features.map(model.classifier.filler), levels, scores)


def _misfit_reasons(
    model: Model, main: ValidWindows, windows: int, stretches: list[Stretch], target: int
) -> list[str]:
    """Why the recording is not all of one class: its stretches, and then its main part."""
    misfit = _misfit(model, main, target)
    if not stretches:
        return misfit
    how = f"unknown (nearest: {model.classes[target]})" if misfit else model.classes[target]
    return [
        *(f"{stretch}: {'; '.join(stretch.reasons)}" for stretch in stretches),
        f"the other {len(main)} of {windows} windows are {how}",
        *misfit,
    ]


def _sensor_reasons(model: Model, record: Record, flags: np.ndarray) -> list[str]:
    """The sensor faults that may hide a failure. `flags` includes any closing window."""
    if hiding := _hiding(model, record):
        return [f"{_fault(model, record, flag)}, which may hide a failure" for flag in hiding]
    if "clipped" in flags[record.windows :]:
        return [f"its end has {FLAGS['clipped']}, which may hide a failure"]
    return []


def _marks_of_class(model: Model, windows: ValidWindows, best: int, rival: int) -> list[str]:
    """How a known recording differs from the healthy class, or else from the next best."""
    healthy = model.levels.quietest
    if healthy is None or healthy == best:
        return _differences(model, windows, rival)
    return _differences(model, windows, healthy)


def _evidence(
    model: Model, centre: np.ndarray, weights: np.ndarray, targets: list[int]
) -> list[Evidence]:
    """The features with the largest weights, beside their training means in some classes."""
    names, means, evidence = model.feature_names, model.novelty.means, []
    for column in np.argsort(-weights, kind="stable")[:FEATURES_NAMED]:
        typical = {model.classes[target]: float(means[target, column]) for target in targets}
        evidence.append(Evidence(names[column], float(centre[column]), typical))
    return evidence


def _level(model: Model, windows: ValidWindows, target: int) -> dict[str, float]:
    """Each channel's level in dB above that of a class, where both are known."""
    offsets = windows.levels.mean(axis=0) - model.levels.typical[target]
    return {
        channel: round(float(offset), 1)
        for channel, offset in zip(model.channels, offsets, strict=True)
        if np.isfinite(offset)
    }


def _window_notes(model: Model, record: Record, flags: np.ndarray) -> list[str]:
    """The record's own notes, and which of its samples were not judged."""
    hiding, notes = _hiding(model, record), list(record.notes)
    for flag, fault in _faults(model, record).items():
        if flag not in hiding:
            notes.append(f"Left out: {fault}")
    samples = record.samples or 0
    unseen = samples - model.settings.windowing.samples(record.windows)
    if len(flags) == record.windows and unseen > DROPOUT_SHARE * samples:
        notes.append(f"Its last {unseen:,} samples have no stored row; give the file to judge them")
    return notes


def _no_level_note(windows: ValidWindows) -> str:
    if np.isnan(windows.levels).any():
        remedy = "extract it into a new store"
    else:
        remedy = "train the model again"
    return f"Its level could not be judged, for lack of stored levels; {remedy}"


def _without_closing(model: Model, record: Record) -> Record:
    """The record of the windows that follow one another at the hop."""
    count = min(
        record.windows, model.settings.windowing.count(record.samples or 0) or record.windows
    )
    ranges = record.flagged.items()
    flagged = {flag: [[a, min(b, count)] for a, b in some if a < count] for flag, some in ranges}
    return replace(record, windows=count, flagged=flagged)


def _misfit(model: Model, windows: ValidWindows, target: int) -> list[str]:
    """Why the windows' level or shape does not fit a class. Empty if both do."""
    centre, levels = windows.centre, windows.levels.mean(axis=0)
    reasons = level_reasons(model, levels, target, model.levels.is_outside(windows.levels, target))
    if model.novelty.distance(centre, len(windows), target) > 1:
        reasons += shape_reasons(model, centre, levels, target)
        return reasons or [f"its features are unlike those of {model.classes[target]}"]
    return reasons


def _differences(model: Model, windows: ValidWindows, target: int) -> list[str]:
    centre, levels = windows.centre, windows.levels.mean(axis=0)
    named = np.abs(levels - model.levels.typical[target]) >= LEAST_MARGIN
    return level_reasons(model, levels, target, named) + shape_reasons(
        model, centre, levels, target
    )


def _stretch(model: Model, record: Record, part: ValidWindows, nearest: int, rest: int) -> Stretch:
    known = bool(nearest != rest) and not _misfit(model, part, nearest)
    span = _span(model, record, part.positions[0], part.positions[-1])
    return Stretch(*span, model.classes[nearest], known, _differences(model, part, rest))


def _hiding(model: Model, record: Record) -> list[str]:
    """The flags whose windows may hide a failure: any clipping, and more than a brief dropout."""
    lost = {flag: record.count(flag) for flag in FLAGS if flag != "break" and record.count(flag)}
    one_sample = math.ceil(model.settings.window / model.settings.step)
    is_brief = sum(lost.values()) <= max(one_sample, DROPOUT_SHARE * record.windows)
    return [flag for flag in lost if flag == "clipped" or not is_brief]


def _faults(model: Model, record: Record) -> dict[str, str]:
    """In words, each flag that the record's windows have."""
    return {flag: _fault(model, record, flag) for flag in FLAGS if record.count(flag)}


def _fault(model: Model, record: Record, flag: str) -> str:
    ranges, sensors = record.flagged[flag], record.sensors.get(flag)
    where = f" on {', '.join(sensors)}" if sensors else ""
    when = _when(*_span(model, record, ranges[0][0], ranges[-1][1] - 1))
    return f"{record.count(flag)} of {record.windows} windows have {FLAGS[flag]}{where}, {when}"


def _span(
    model: Model, record: Record, first: int, last: int
) -> tuple[float | None, float | None, list[int]]:
    """From the start of one window to the end of another, in seconds and in samples."""
    step = model.settings.step
    start, stop = int(first) * step, int(last) * step + model.settings.window
    if record.samples and stop > record.samples:  # It is the closing window.
        start, stop = min(start, record.samples - model.settings.window), record.samples
    if model.rate is None:
        return None, None, [start, stop]
    return round(start / model.rate, 4), round(stop / model.rate, 4), [start, stop]


def _when(start: float | None, stop: float | None, samples: list[int]) -> str:
    if start is None or stop is None:
        return f"from sample {samples[0]:,} to {samples[1]:,}"
    return f"from {start:.2f} s to {stop:.2f} s"


def _support(model: Model, centre: np.ndarray, best: int, rival: int) -> np.ndarray:
    """How far the head's lead falls when each feature alone takes the rival class's mean."""
    columns = np.arange(len(centre))
    leads = []
    for chunk in np.split(columns, columns[_SWAPS_PER_CHUNK::_SWAPS_PER_CHUNK]):
        swapped = np.where(chunk[:, None] == columns, model.novelty.means[rival], centre)
        scores = model.classifier.scores(swapped)
        leads.append(scores[:, best] - scores[:, rival])
    return -np.concatenate(leads)
