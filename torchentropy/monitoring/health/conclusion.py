"""Sum up a judged machine: one finding, since when, one next step, and what is not known."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import takewhile
from typing import NamedTuple

from torchentropy.common.notes import Note
from torchentropy.common.wording import sentence
from torchentropy.monitoring.health.advice import Finding, finding, next_step
from torchentropy.monitoring.health.standing import RECENT, Standing
from torchentropy.monitoring.health.states import RAISED
from torchentropy.monitoring.notes import MachineNote
from torchentropy.monitoring.results import Machine, Reading, duration

#: A recording that is dated more seconds than this ahead of the computer's clock has no known age.
CLOCK_SLACK = 300


class _Dated(NamedTuple):
    finding: Note
    since: Reading | None


def conclude(standing: Standing, now: float) -> None:
    """Enter a machine's finding and all that goes with it, as of `now` in Unix seconds."""
    machine = standing.machine
    lapses = [*_lapses(machine)]
    if machine.state in RAISED:
        chosen = _Dated(machine.finding, machine.since)
    elif lapses:
        chosen = lapses[0]
    else:
        chosen = _without_a_rise(machine)
    machine.finding, machine.since = chosen
    machine.next_step = next_step(chosen.finding, machine.state)
    machine.warning = _warning(machine, lapses)
    told = (chosen.finding.kind, Finding.NOT_JUDGED)  # The details have a trouble's cause already.
    others = [_sentence(machine, lapse) for lapse in lapses if lapse.finding.kind not in told]
    machine.details = " ".join([machine.details, *others])
    machine.summary = f"{machine.headline} {machine.details}"
    _enter_age(standing, now)


def _lapses(machine: Machine) -> Iterator[_Dated]:
    """Yield what keeps a machine's health today from being seen, the most pressing first."""
    if isinstance(machine.trouble, Note):
        yield _Dated(finding(machine.trouble.kind), machine.newest)
    elif machine.trouble:
        yield _Dated(finding(Finding.NOT_JUDGED), None)
    elif not machine.newest:
        yield _Dated(finding(Finding.NO_RECORDINGS), None)
    problem = machine.newest.problem if machine.newest else None
    is_stopped = problem is not None and problem.kind == Finding.STOPPED
    if problem and not is_stopped:
        yield _Dated(problem, _first_with(problem, machine))
    if machine.has_ceased:
        yield _Dated(finding(Finding.CEASED), machine.newest)
    if problem and is_stopped:
        yield _Dated(problem, _first_with(problem, machine))


def _first_with(problem: Note, machine: Machine) -> Reading:
    """Return the first recording with this kind of problem since the last one that had none.

    So a stop, an unreadable file or a second dead sensor does not make a dead sensor new again.
    """
    spoilt = takewhile(lambda reading: reading.problem, _backwards(machine))
    *_, first = (item for item in spoilt if item.problem and item.problem.kind == problem.kind)
    return first


def _backwards(machine: Machine) -> Iterator[Reading]:
    """Yield a machine's recordings from the newest back."""
    has_begun = False
    for reading in reversed(machine.readings):
        has_begun = has_begun or reading is machine.newest
        if has_begun:
            yield reading


def _without_a_rise(machine: Machine) -> _Dated:
    """Return the finding of a machine that is ok, or not yet past its baseline."""
    notes = {note.kind: note.facts for note in machine.notes}
    renewal = notes.get(MachineNote.RENEWAL_CHECKED)
    newest = machine.newest
    if newest and newest.state == machine.state and (found := newest.finding):
        *_, first = takewhile(lambda reading: reading.finding == found, _backwards(machine))
        return _Dated(found, first)
    if MachineNote.BASELINE_RISES in notes:
        return _Dated(finding(Finding.RISING_BASELINE), None)
    if renewal and not renewal["is_cured"] and renewal["after"] is not None:
        return _Dated(finding(Finding.ACCEPTED), machine.since)
    if machine.state == "baseline":
        kind = Finding.REPAIRED if renewal and renewal["is_cured"] else Finding.LEARNING
        return _Dated(finding(kind), machine.since)
    calm = [*takewhile(lambda reading: reading.state not in RAISED, _backwards(machine))]
    since = next((reading for reading in reversed(calm) if reading.state == "ok"), None)
    recent = [reading.state for reading in machine.readings[-RECENT:]]
    has_cleared = machine.first_alarm is not None and "alarm" in recent
    return _Dated(finding(Finding.CLEARED if has_cleared else Finding.HEALTHY), since)


def _warning(machine: Machine, lapses: list[_Dated]) -> str | None:
    """Say why a machine is unseen. A stop is no news, unless it leaves a rise unwatched."""
    if machine.state in RAISED:
        opening = f"It is in {machine.state}, and its newest recordings may not show how bad it is."
    else:
        opening = "Its health today is not known."
        lapses = [lapse for lapse in lapses if lapse.finding.kind != Finding.STOPPED]
    sentences = [_sentence(machine, lapse) for lapse in lapses]
    return " ".join([opening, *sentences]) if sentences else None


def _sentence(machine: Machine, lapse: _Dated) -> str:
    if lapse.finding.kind == Finding.NOT_JUDGED:
        return sentence(f"Its new recordings cannot be judged: {machine.trouble}")
    return machine.sentence(lapse.finding, lapse.since, next_step(lapse.finding, machine.state))


def _enter_age(standing: Standing, now: float) -> None:
    machine, places = standing
    if not (newest := machine.newest):
        return
    # A time with no zone is taken to be the computer's own.
    if newest.time and not places[-1].doubt and newest.time.timestamp() < now + CLOCK_SLACK:
        seconds = max(0, round(now - newest.time.timestamp()))
        machine.age = timedelta(seconds=seconds)
        machine.recency = f"{machine.when(newest)}, {duration(seconds)} old"
    else:
        waited = duration(now - places[-1].entry.arrived)
        machine.recency = f"{machine.when(newest)}, of unknown age, first read {waited} ago"
