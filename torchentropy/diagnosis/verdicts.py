"""What `diagnose` returns: a verdict, with its evidence, its stretches and its kinds of remark."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from torchentropy.common.notes import Note

#: What to do about a recording that only its level keeps from a class.
LEVEL_ADVICE = (
    "a fault can change the level alone: inspect the machine, unless the sensor's gain, units or "
    "mounting, or the load, differ from training"
)


class VerdictNote(StrEnum):
    """What one of a verdict's `notes` is about. Each comment names the note's facts.

    The notes of reading, such as on a rate, keep their own kinds.
    """

    WINDOWS_LEFT_OUT = "windows_left_out"  # flag, count, windows, channels, start, stop, samples
    END_NOT_STORED = "end_not_stored"  # samples
    NO_STORED_LEVEL = "no_stored_level"
    NO_TRAINED_LEVEL = "no_trained_level"


class Reason(StrEnum):
    """What one of a verdict's or a stretch's `reasons` is about. Each comment names its facts.

    `decibels` and `typical` compare the recording with the class `label`.
    """

    LEVEL = "level"  # channel, label, decibels
    BAND = "band"  # channel, label, decibels, band (in Hz, or None), relative_band
    FEATURE = "feature"  # channel, label, feature, value, typical; decibels of a burstiness
    SHAPE = "shape"  # label
    STRETCH = "stretch"  # label, known, samples, decibels (of its largest difference, or 0)
    REST = "rest"  # label, known, count, windows
    SENSOR_FAULT = "sensor_fault"  # flag, count, windows, channels, start, stop, samples
    CLIPPED_END = "clipped_end"


class Span(NamedTuple):
    """A part of a recording, in seconds if its rate is known, and in samples."""

    start: float | None
    stop: float | None
    samples: list[int]

    def __str__(self) -> str:
        if self.start is None or self.stop is None:
            return f"from sample {self.samples[0]:,} to {self.samples[1]:,}"
        return f"from {self.start:.2f} s to {self.stop:.2f} s"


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
        reasons: How it differs from the class of the rest, the largest difference first.
        known_shape: The class whose shape it has, if only its level is off. Otherwise None.
    """

    start: float | None
    stop: float | None
    samples: list[int]
    label: str
    known: bool
    reasons: list[Note]
    known_shape: str | None = None

    def __str__(self) -> str:
        return f"{label_words(self.label, self.known)} {Span(self.start, self.stop, self.samples)}"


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
        notes: Any resampling, assumed rate, matched channels or windows left out. Each is a string
            with a `kind` and `facts`.
        error: Why the recording could not be diagnosed.
        conditions: What its manifest, data set or store says of it, such as its machine and time.
        reasons: In words, why it is not known, or else what marks it as `label`. Each has a `kind`
            and `facts` too. Differences in dB are in order of size, and other features follow.
        level: For each channel, its level in dB above the training mean of `label`, if known.
        stretches: The parts that do not fit the class of the rest, in order of time.
        known_shape: The class whose shape it has throughout, if only its level keeps it from being
            `known`. Otherwise None. It differs from `label` if the level swayed the vote.
    """

    source: str
    label: str | None = None
    known: bool = False
    confidence: float = 0.0
    votes: dict[str, int] = field(default_factory=dict)
    distance: float | None = None
    features: list[Evidence] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    error: str | None = None
    conditions: dict[str, str] = field(default_factory=dict)
    reasons: list[Note] = field(default_factory=list)
    level: dict[str, float] = field(default_factory=dict)
    stretches: list[Stretch] = field(default_factory=list)
    known_shape: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Convert the verdict for JSON.

        Returns:
            Its fields as plain values.
        """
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
            verdict = label_words(self.label, known=False)
        remarks: list[str] = [*self.reasons]
        if self.known_shape:
            verdict += f": {level_only_words(self.known_shape)}"
            remarks.append(LEVEL_ADVICE)
        return "\n  ".join([f"{self.source}: {verdict}", *remarks, *self.notes])


def decibels_of(reason: Note) -> float:
    """Return the difference in dB that a reason states, or 0 if it states none."""
    return reason.facts.get("decibels", 0.0)


def level_only_words(label: str) -> str:
    """Say that a class's shape fits, though its level does not."""
    return f"the shape fits {label}, and only the level is off"


def label_words(label: str | None, known: bool) -> str:
    """Name a class, or say that it is only the nearest."""
    return str(label) if known else f"unknown (nearest: {label})"
