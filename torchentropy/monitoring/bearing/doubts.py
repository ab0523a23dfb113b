"""The other causes that would give a fault's lines. A fault is named only if there is none."""

from collections.abc import Iterator

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.monitoring.bearing.combs import OVER_FAMILY, Comb, reach_of
from torchentropy.monitoring.bearing.envelope import BandPlan
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.shaft import Shaft, mains_at
from torchentropy.monitoring.bearing.verdict import PARTS, BearingNote

#: How far a motor may lag behind its field.
MOTOR_SLIP = 0.06


def other_causes(
    fault: str, comb: Comb, shaft: Shaft, plan: BandPlan, is_tonal: bool
) -> Iterator[Note]:
    """Yield a note for each of the shaft, a gear, hum and a wrong speed that may explain a comb.

    It `is_tonal` if whitening leaves nothing of it, as it leaves nothing of steady tones.
    """
    lines, hz = f"The {PARTS[fault]}'s lines", comb.spacing * plan.bin_hz
    if comb.harmonic:
        text = (
            f"{lines} cannot be told from shaft harmonic {comb.harmonic}, which vanes, blades or a "
            "coupling give."
        )
        yield Note(BearingNote.LIKE_SHAFT_HARMONIC, text, fault=fault, harmonic=comb.harmonic)
    if comb.score - comb.family < OVER_FAMILY:
        text = f"{lines} belong to a family of closer lines, such as a damaged gear gives."
        yield Note(BearingNote.LIKE_GEAR, text, fault=fault)
    if mains := mains_at(hz):
        text = f"{lines} are {mains} Hz apart, as electrical hum is."
        yield Note(BearingNote.LIKE_HUM, text, fault=fault, hz=mains)
    elif _is_like_a_drive(fault, comb, shaft, is_tonal):
        text = f"{lines} are {hz:.1f} Hz apart, as the hum of a drive at {hz / 2:.1f} Hz is."
        yield Note(BearingNote.LIKE_HUM, text, fault=fault, hz=round(hz, 1))
    yield from other_speed(shaft, comb, plan)


def other_speed(shaft: Shaft, comb: Comb, plan: BandPlan) -> list[Note]:
    """Return a note if the recording shows the shaft at another speed than the given one."""
    if not shaft.elsewhere or not _is_another_shaft(shaft.elsewhere, shaft, comb, plan):
        return []
    rpm = 60 * shaft.elsewhere * plan.bin_hz
    culprit = "pulses" if shaft.origin == "tachometer" else "rpm"
    text = (
        f"The recording shows a shaft at {rpm:.0f} rpm, and none at {plan.rpm:.0f} rpm. Check "
        f"{option(culprit)}: at a wrong speed, one fault's lines "
        "pass for another's."
    )
    return [Note(BearingNote.OTHER_SPEED, text, rpm=round(rpm, 1), given_rpm=plan.rpm)]


def _is_like_a_drive(fault: str, comb: Comb, shaft: Shaft, is_tonal: bool) -> bool:
    """Tell whether the lines may be a drive's hum, which has none of a bearing's side bands.

    Hum is at twice the drive's frequency, which is just above an even order if the motor turns this
    shaft. It is mostly tones. Either sign is enough against a ball, and a race takes both.
    """
    if comb.has_side_bands:
        return False
    poles = 2 * max(1, round(comb.spacing / shaft.spacing / 2))
    is_at_poles = poles * shaft.low <= comb.spacing <= poles * shaft.high * (1 + MOTOR_SLIP)
    if fault == "ball":
        return is_at_poles or is_tonal
    return is_at_poles and is_tonal


def _is_another_shaft(tone: float, shaft: Shaft, comb: Comb, plan: BandPlan) -> bool:
    """Tell whether a tone is a shaft's first harmonic.

    One that may be hum, or this shaft's second, counts only if the lines fit a fault at its speed.
    """
    if shaft.origin != "shaft lines" and not mains_at(tone * plan.bin_hz, plan.bin_hz / 2):
        return True
    order = comb.spacing / tone
    for fault in FAULTS:
        below, above = reach_of(fault, 0)
        if -below <= order / getattr(plan.orders, fault) - 1 <= above:
            return True
    return False
