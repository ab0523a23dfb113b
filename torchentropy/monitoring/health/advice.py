"""The findings that a recording or a machine can have, and the next step for each."""

from enum import StrEnum
from typing import Any, NamedTuple

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import listing
from torchentropy.monitoring.bearing.verdict import PARTS
from torchentropy.monitoring.history.entries import Entry


class Finding(StrEnum):
    """The `kind` of a finding. Each comment names its facts."""

    DAMAGE = "damage"  # part
    POSSIBLE_DAMAGE = "possible_damage"
    UNBALANCE = "unbalance"
    MISALIGNMENT = "misalignment"
    LOOSENESS = "looseness"
    STATOR = "stator"
    IMPACTS = "impacts"
    RISE = "rise"
    VELOCITY_RISE = "velocity_rise"
    EVEN_RISE = "even_rise"
    ROUGH = "rough"  # zone
    UNCONFIRMED_RISE = "unconfirmed_rise"

    NOT_CURED = "not_cured"
    UNCONFIRMED_REPAIR = "unconfirmed_repair"
    REPAIRED = "repaired"
    ACCEPTED = "accepted"

    STOPPED = "stopped"
    DEAD_SENSOR = "dead_sensor"  # channels
    SILENT_SENSOR = "silent_sensor"  # channels
    CLIPPING = "clipping"
    LOST_SAMPLES = "lost_samples"
    UNREADABLE = "unreadable"
    STUCK_LOGGER = "stuck_logger"
    CEASED = "ceased"
    NO_RECORDINGS = "no_recordings"
    NOT_JUDGED = "not_judged"

    LEARNING = "learning"
    SMALL_BASELINE = "small_baseline"
    RISING_BASELINE = "rising_baseline"
    CLEARED = "cleared"
    HEALTHY = "healthy"


class _Advice(NamedTuple):
    """The words of a finding, its next step, and a milder step for short of an alarm."""

    words: str
    step: str
    mild_step: str | None = None


_ADVICE = {
    Finding.DAMAGE: _Advice(
        "Damage to the {part}", "plan a bearing change", "plan a bearing change for the next stop"
    ),
    Finding.POSSIBLE_DAMAGE: _Advice(
        "Possible bearing damage", "inspect the bearing", "record again soon to confirm it"
    ),
    Finding.UNBALANCE: _Advice("Likely unbalance", "clean the rotor and check its balance"),
    Finding.MISALIGNMENT: _Advice("Likely misalignment", "check the coupling's alignment"),
    Finding.LOOSENESS: _Advice("Likely looseness", "check the bolts and the bearing's fit"),
    Finding.STATOR: _Advice("Likely an electrical fault", "test the motor's supply and stator"),
    Finding.IMPACTS: _Advice(
        "Impacts as from a damaged bearing or gear", "inspect the bearings and gears"
    ),
    Finding.RISE: _Advice(
        "Raised vibration",
        "inspect the machine, beginning with its bearings",
        "check the lubrication, and record more often",
    ),
    Finding.VELOCITY_RISE: _Advice(
        "Raised low-frequency vibration", "check the balance, the alignment and the bolts"
    ),
    Finding.EVEN_RISE: _Advice(
        "Raised vibration at all frequencies alike",
        "check the sensor's gain and mounting, and then the machine",
    ),
    Finding.ROUGH: _Advice(
        "Rough running in zone {zone}",
        "find the cause now, before it does damage",
        "find the cause by the next stop",
    ),
    Finding.UNCONFIRMED_RISE: _Advice("A rise that is not yet confirmed", "record again soon"),
    Finding.NOT_CURED: _Advice("A fault that the repair has not cured", "look for another cause"),
    Finding.UNCONFIRMED_REPAIR: _Advice(
        "A fault whose repair is not yet confirmed", "record the machine while it runs"
    ),
    Finding.REPAIRED: _Advice("Repaired and learning its new baseline", "keep recording"),
    Finding.ACCEPTED: _Advice(
        "Accepted as healthy, but still like its old fault", "inspect it at the next stop"
    ),
    Finding.STOPPED: _Advice("Stopped", "check its sensors if it should be running"),
    Finding.DEAD_SENSOR: _Advice("Dead sensor on {channels}", "repair the sensor or its cable"),
    Finding.SILENT_SENSOR: _Advice(
        "Silent sensor on {channels}", "check the sensor's mounting and cable"
    ),
    Finding.CLIPPING: _Advice(
        "Vibration beyond the sensor's range", "measure it again with a wider range"
    ),
    Finding.LOST_SAMPLES: _Advice("Samples are missing", "check the logger and its cables"),
    Finding.UNREADABLE: _Advice("Unreadable recordings", "check what the logger writes"),
    Finding.STUCK_LOGGER: _Advice("Logger stuck on one recording", "restart the logger"),
    Finding.CEASED: _Advice("No new recordings", "check the logger and its uploads"),
    Finding.NO_RECORDINGS: _Advice("No recordings yet", "check the logger and its uploads"),
    Finding.NOT_JUDGED: _Advice("Cannot be judged", "correct the error, and run again"),
    Finding.LEARNING: _Advice("Learning its baseline and not yet judged", "keep recording"),
    Finding.SMALL_BASELINE: _Advice("Too small a baseline to judge by", "give a larger {baseline}"),
    Finding.RISING_BASELINE: _Advice(
        "Vibration rose during its baseline", "give a smaller {baseline}, which ends before that"
    ),
    Finding.CLEARED: _Advice(
        "Back at its baseline after an alarm", "record more often, unless it was repaired"
    ),
    Finding.HEALTHY: _Advice("No sign of a fault", "keep recording"),
}


def finding(kind: str, **facts: Any) -> Note:
    """Put a finding of this kind into words.

    >>> finding(Finding.DAMAGE, part="outer")
    'Damage to the outer race'
    """
    names = dict(facts)
    if "part" in facts:
        names["part"] = PARTS[facts["part"]]
    if "channels" in facts:
        names["channels"] = listing(facts["channels"])
    return Note(Finding(kind), _ADVICE[Finding(kind)].words.format(**names), **facts)


def next_step(found: Note, state: str) -> str:
    """Return what to do about a finding, on a recording or a machine in this state."""
    advice = _ADVICE[Finding(found.kind)]
    step = advice.step if state == "alarm" else advice.mild_step or advice.step
    return step.format(baseline=option("baseline"))


def unfitness_of(entry: Entry) -> Note | None:
    """Return why a recording cannot show its machine healthy, with the kind of that finding."""
    if not (reason := entry.unfitness):
        return None
    if not entry.digest:
        return Note(Finding.UNREADABLE, reason)
    if entry.dead_channels:
        return Note(Finding.DEAD_SENSOR, reason, channels=entry.dead_channels)
    return Note(Finding.LOST_SAMPLES if entry.defect else Finding.CLIPPING, reason)
