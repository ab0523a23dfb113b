"""One recording's verdict: its windows vote, and then its level, shape and sensors must agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchentropy.common.lazy_rows import LazyRows
from torchentropy.common.notes import Note
from torchentropy.data.pipeline.records import Failure, Record
from torchentropy.diagnosis.heads.classifier import rank_classes
from torchentropy.diagnosis.judging.misfits import ValidWindows, class_of_stretch, split_changes
from torchentropy.diagnosis.judging.reasons import (
    class_but_for_level,
    differences,
    largest_first,
    level_offsets,
    misfit_reasons,
)
from torchentropy.diagnosis.judging.sensor_faults import (
    DROPOUT_SHARE,
    left_out_notes,
    sensor_error,
    sensor_reasons,
    span_of,
)
from torchentropy.diagnosis.matching import RecordFeatures
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.verdicts import (
    Evidence,
    Reason,
    Stretch,
    Verdict,
    VerdictNote,
    decibels_of,
    label_words,
    level_only_words,
)

FEATURES_NAMED = 3
_SWAPS_PER_CHUNK = 256


class _Fit(NamedTuple):
    """How a recording fits the class that its windows voted for.

    Attributes:
        best: The loudest of that class and of the classes of its stretches.
        stretches: The parts that do not fit it.
        reasons: Why the recording is not all of that class. Empty if it is.
        known_shape: The class that only its level keeps it from.
    """

    best: int
    stretches: list[Stretch]
    reasons: list[Note]
    known_shape: str | None = None


def judge(model: Model, recording: RecordFeatures | Failure) -> Verdict:
    """Give the verdict on one recording, whose features were made with the model's settings."""
    if isinstance(recording, Failure):
        return Verdict(recording.name, error=recording.cause)
    flags, record = recording.record.flags(), _without_closing_window(model, recording.record)
    if 2 * np.sum(flags[: record.windows] == "") <= record.windows:
        return Verdict(record.name, error=sensor_error(model, record))
    closing_flags = flags[record.windows :]

    valid = _valid_windows(model, recording, np.flatnonzero(flags == ""))
    # A closing window repeats samples, so it only shows whether the end has changed.
    voters = valid[valid.positions < record.windows]
    ranking, votes = rank_classes(voters.scores)
    best, stretches, reasons, known_shape = _fit(model, record, valid, ranking[0])
    rival = ranking[ranking != best][0]
    if of_sensors := sensor_reasons(model, record, closing_flags):
        reasons, known_shape = reasons + of_sensors, None

    known = not reasons
    if known:
        reasons = _marks_of_class(model, voters, best, rival)
        confidence = float(votes[best] / votes.sum())
        weights = _support(model, voters.centre, best, rival)
    else:
        confidence = 0.0
        weights = model.novelty.deviations(voters.centre, best)

    level = _level(model, voters, best)
    notes = [*record.notes, *left_out_notes(model, record)]
    if not len(closing_flags):
        notes += _end_notes(model, record)
    if not level:
        notes.append(_no_level_note(voters))
    return Verdict(
        source=record.name,
        label=model.classes[best],
        known=known,
        confidence=confidence,
        votes={label: int(n) for label, n in zip(model.classes, votes, strict=True) if n},
        distance=model.novelty.distance(voters.centre, len(voters), best),
        features=_evidence(model, voters.centre, weights, [best, rival]),
        notes=notes,
        reasons=reasons,
        level=level,
        stretches=stretches,
        known_shape=known_shape,
    )


def _without_closing_window(model: Model, record: Record) -> Record:
    """Keep the windows that follow one another at the hop, and not one that ends the recording."""
    count = record.windows
    if at_hop := model.settings.windowing.count(record.samples or 0):
        count = min(count, at_hop)
    flagged = {
        flag: [[first, min(stop, count)] for first, stop in ranges if first < count]
        for flag, ranges in record.flagged.items()
    }
    return replace(record, windows=count, flagged=flagged)


def _valid_windows(model: Model, recording: RecordFeatures, positions: np.ndarray) -> ValidWindows:
    features = LazyRows(recording.values, positions)
    levels = recording.marks["level"][positions].astype(np.float64)
    scores = model.classifier.scores(features)
    return ValidWindows(positions, features.map(model.classifier.filler), levels, scores)


def _fit(model: Model, record: Record, valid: ValidWindows, voted: int) -> _Fit:
    """Find the stretches that do not fit the voted class, and test the rest against it."""
    main, parts = split_changes(model, valid, voted)
    if len(main) > 1:
        main = main[main.positions < record.windows]
    misfit = misfit_reasons(model, main, voted)
    if not parts:
        alike = class_but_for_level(model, main, voted) if misfit else None
        if alike is None:
            return _Fit(voted, [], misfit)
        return _Fit(voted, [], misfit_reasons(model, main, alike), model.classes[alike])

    targets = [class_of_stretch(model, part, voted) for part in parts]
    stretches = [
        _stretch(model, record, part, target, voted)
        for part, target in zip(parts, targets, strict=True)
    ]
    windows = int(np.sum(valid.positions < record.windows))
    rest = _rest_reason(model.classes[voted], not misfit, len(main), windows)
    reasons = [*largest_first([*map(_stretch_reason, stretches)]), rest, *misfit]
    return _Fit(model.levels.loudest([voted, *targets]), stretches, reasons)


def _stretch(model: Model, record: Record, part: ValidWindows, target: int, rest: int) -> Stretch:
    """Describe a part whose nearest class is `target`, in a recording of the class `rest`."""
    known = bool(target != rest) and not misfit_reasons(model, part, target)
    alike = None if known else class_but_for_level(model, part, target)
    known_shape = None if alike is None else model.classes[alike]
    span = span_of(model, record, part.positions[0], part.positions[-1])
    return Stretch(*span, model.classes[target], known, differences(model, part, rest), known_shape)


def _stretch_reason(stretch: Stretch) -> Note:
    text = f"{stretch}: {'; '.join(stretch.reasons)}"
    if stretch.known_shape:
        text += f"; {level_only_words(stretch.known_shape)}"
    return Note(
        Reason.STRETCH,
        text,
        label=stretch.label,
        known=stretch.known,
        samples=stretch.samples,
        decibels=max(map(decibels_of, stretch.reasons), key=abs, default=0.0),
    )


def _rest_reason(label: str, known: bool, count: int, windows: int) -> Note:
    text = f"the other {count} of {windows} windows are {label_words(label, known)}"
    return Note(Reason.REST, text, label=label, known=known, count=count, windows=windows)


def _marks_of_class(model: Model, windows: ValidWindows, best: int, rival: int) -> list[Note]:
    """Say how a known recording differs from the healthy class, or else from the next best."""
    healthy = model.levels.quietest
    if healthy is None or healthy == best:
        return differences(model, windows, rival)
    return differences(model, windows, healthy)


def _support(model: Model, centre: np.ndarray, best: int, rival: int) -> np.ndarray:
    """Measure how far the head's lead falls when each feature alone takes the rival's mean."""
    columns = np.arange(len(centre))
    leads = []
    for chunk in np.split(columns, columns[_SWAPS_PER_CHUNK::_SWAPS_PER_CHUNK]):
        swapped = np.where(chunk[:, None] == columns, model.novelty.means[rival], centre)
        scores = model.classifier.scores(swapped)
        leads.append(scores[:, best] - scores[:, rival])
    return -np.concatenate(leads)


def _evidence(
    model: Model, centre: np.ndarray, weights: np.ndarray, targets: list[int]
) -> list[Evidence]:
    """Return the features with the largest weights, with their training means in some classes."""
    names, means = model.feature_names, model.novelty.means
    evidence = []
    for column in np.argsort(-weights, kind="stable")[:FEATURES_NAMED]:
        typical = {model.classes[target]: float(means[target, column]) for target in targets}
        evidence.append(Evidence(names[column], float(centre[column]), typical))
    return evidence


def _level(model: Model, windows: ValidWindows, target: int) -> dict[str, float]:
    """Return each channel's level in dB above that of a class, where both are known."""
    offsets = level_offsets(model, windows, target)
    return {
        channel: round(float(offset), 1)
        for channel, offset in zip(model.channels, offsets, strict=True)
        if np.isfinite(offset)
    }


def _end_notes(model: Model, record: Record) -> list[Note]:
    """Note the samples after the last window, if they are more than a brief dropout."""
    samples = record.samples or 0
    unseen = samples - model.settings.windowing.samples(record.windows)
    if unseen <= DROPOUT_SHARE * samples:
        return []
    text = f"Its last {unseen:,} samples have no stored row; give the file to judge them"
    return [Note(VerdictNote.END_NOT_STORED, text, samples=unseen)]


def _no_level_note(windows: ValidWindows) -> Note:
    text = "Its level could not be judged, for lack of stored levels"
    if np.isnan(windows.levels).any():
        return Note(VerdictNote.NO_STORED_LEVEL, f"{text}; extract it into a new store")
    return Note(VerdictNote.NO_TRAINED_LEVEL, f"{text}; train the model again")
