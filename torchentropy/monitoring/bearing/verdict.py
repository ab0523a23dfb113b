"""What the analysis says of a recording."""

from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.monitoring.bearing.orders import FAULTS

PARTS = {"outer": "outer race", "inner": "inner race", "ball": "ball"}


class BearingNote(StrEnum):
    """What one of a verdict's `limits` or `notes` is about. Each comment names the facts.

    The notes of reading, such as on a rate, keep their own kinds.
    """

    SHORT = "short"  # turns, can_name
    LOW_RATE = "low_rate"  # rate, needed
    NEAR_SHAFT_HARMONIC = "near_shaft_harmonic"  # fault, order, harmonic
    SPIN_FOR_BALL = "spin_for_ball"  # order
    SPEED_UNCONFIRMED = "speed_unconfirmed"
    OTHER_SPEED = "other_speed"  # rpm, given_rpm
    WEAK = "weak"  # fault, score, needed
    SEVERAL_FAULTS = "several_faults"
    LIKE_SHAFT_HARMONIC = "like_shaft_harmonic"  # fault, harmonic
    LIKE_GEAR = "like_gear"  # fault
    LIKE_HUM = "like_hum"  # fault, hz
    FLAGGED = "flagged"  # flag; and channel, share and is_kept, except for a break in time
    PASSAGES = "passages"  # count, verdicts
    PULSES_MENDED = "pulses_mended"  # channel, missing, extra
    PULSES_LOST = "pulses_lost"  # channel, share
    TACHOMETER_DIFFERS = "tachometer_differs"  # rpm, stated_rpm


@dataclass(frozen=True)
class FaultEvidence:
    """Where one fault shows most.

    Attributes:
        score: About 1.3 in noise. It is the mean of ln(1 + power over the floor) at its lines.
        sign: "lines" at its harmonics; or, for a ball, "cage lines" or "humps".
        order: The impacts in a turn that the geometry predicts.
        hz: The spacing of the lines that were found.
        channel, band: The channel's name, and the band's edges in Hz.
        harmonics: The height of each line above the noise floor in dB, as 10 log10(1 + power).
    """

    score: float
    sign: str
    order: float
    hz: float
    channel: str
    band: tuple[float, float]
    harmonics: tuple[float, ...]


@dataclass(frozen=True)
class BearingVerdict:
    """The bearing analysis of one recording.

    Attributes:
        source: The recording.
        verdict: "outer", "inner", "ball", "suspect" or "none"; None if there is an `error`. "none"
            means no evidence, and never that the bearing is healthy.
        rpm: The shaft's speed, as refined. If it changes, this is its mean over the passage.
        scores: The score of "outer", "inner" and "ball"; 0 if it was too short or slow to analyse.
        leading: The fault that is named or suspected, or else the one with the highest score.
        channel, band: Where the leading fault shows most.
        evidence: A `FaultEvidence` for each fault.
        given_rpm: The speed that the analysis started from.
        rpm_from: "tachometer", "shaft lines", "fault lines" (which takes the slip to be nil) or
            "given".
        orders: The impacts in a turn for each fault, and the turns of the "cage".
        whitened: Whether the evidence is from the whitened recording.
        seconds: The start and end of the passage that the evidence is from.
        turns: The turns of the shaft in that passage.
        limits: What this analysis could not see or tell apart, in sentences.
        notes: What reading assumed or left out. Like each of `limits`, a note is a string that also
            has a `kind` and `facts`.
        error: Why the recording could not be analysed.
        spectrum: The leading fault's envelope spectrum, thinned for drawing: rows of Hz and dB.
        doubts: Why a "suspect" is no more than that, which each one says. They open `limits` too.
        rpm_range: The lowest and the highest speed, if the passage was resampled by angle.
            Frequencies are then those at `rpm`.
    """

    source: str
    verdict: str | None = None
    rpm: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    leading: str | None = None
    channel: str | None = None
    band: tuple[float, float] | None = None
    evidence: dict[str, FaultEvidence] = field(default_factory=dict)
    given_rpm: float | None = None
    rpm_from: str | None = None
    orders: dict[str, float] = field(default_factory=dict)
    whitened: bool | None = None
    seconds: tuple[float, float] | None = None
    turns: float | None = None
    limits: tuple[Note, ...] = ()
    notes: tuple[Note, ...] = ()
    error: str | None = None
    spectrum: np.ndarray | None = field(default=None, repr=False, compare=False)
    doubts: tuple[Note, ...] = ()
    rpm_range: tuple[float, float] | None = None

    @property
    def is_named(self) -> bool:
        """Whether the verdict names a faulty part."""
        return self.verdict in FAULTS

    @property
    def clarity(self) -> tuple[bool, bool, float]:
        """The key that sorts names above suspicions, those above the rest, and then by score."""
        return self.is_named, self.verdict == "suspect", max(self.scores.values(), default=-1)

    @property
    def summary(self) -> str:
        """The verdict and its evidence in one line, without the source."""
        if self.error:
            return f"not analysed: {self.error}"
        if self.leading is None:
            return "none (this recording cannot show a fault)"
        scores = ", ".join(f"{fault} {score:.1f}" for fault, score in self.scores.items())
        if self.verdict == "none":
            return f"none (no evidence, which does not mean healthy; {scores}; {self.rpm:.0f} rpm)"
        found = self.evidence[self.leading]
        name = self.verdict if self.is_named else f"suspect, most like {self.leading}"
        return (
            f"{name} ({found.sign} at {found.hz:.1f} Hz in {found.channel}, "
            f"{found.band[0]:.0f}-{found.band[1]:.0f} Hz; {scores}; {self.rpm:.0f} rpm)"
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the verdict to plain values for JSON.

        Returns:
            Its fields by name, without `spectrum`.
        """
        values = asdict(replace(self, spectrum=None))
        del values["spectrum"]
        return values

    def __str__(self) -> str:
        return "\n  ".join([f"{self.source}: {self.summary}", *self.limits, *self.notes])
