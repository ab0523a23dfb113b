"""Give each machine one finding, since when, and one next step."""

from datetime import timedelta

from torchentropy.monitoring.bearing.verdict import PARTS
from torchentropy.monitoring.health.standing import Standing
from torchentropy.monitoring.health.states import RAISED

_ADVICE = {
    "alarm": ("Vibration has risen sharply", "inspect the machine, its sensor and the mounting"),
    "watch": ("Vibration has risen", "check the sensor and its mounting, and record more often"),
    "error": ("Recordings that cannot be judged", "check the sensor and the logger"),
    "ceased": ("No new recordings", "check the logger and its upload"),
    "stopped": ("Stopped", "if it should be running, check its sensors"),
    "baseline": ("Not judged yet", "keep recording"),
    "ok": ("No sign of a fault", "keep recording"),
}


def advise(standing: Standing, now: float) -> None:
    """Enter a judged machine's finding, its next step, and the age of its newest recording."""
    machine, places = standing
    machine.finding, machine.next_step = _ADVICE[machine.state]
    if machine.readings:
        machine.newest = newest = machine.readings[-1]
        if newest.time and places and places[-1].is_dated:
            machine.age = timedelta(seconds=max(0, round(now - newest.time.timestamp())))
        if newest.state == "error" or machine.has_ceased or machine.trouble:
            machine.warning = "Its newest recordings are missing or unusable."
    if machine.state in RAISED and (latest := machine.latest):
        began = (reading for reading in machine.readings if reading.source == latest.since)
        machine.since = next(began, None)
        if latest.bearing in PARTS:
            machine.finding = f"Damage to the {PARTS[latest.bearing]}"
            machine.next_step = "plan a bearing change"
    elif machine.state in ("error", "stopped"):
        for reading in reversed(machine.readings):
            if reading.state != machine.state:
                break
            machine.since = reading
    elif machine.state == "ceased":
        machine.since = machine.newest
    machine.summary = f"{machine.headline} {machine.details}"
