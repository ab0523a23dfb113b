"""From samples to verdicts: which combs are enough to name a fault, and what limits that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from torchentropy.common.notes import Note
from torchentropy.monitoring.bearing import combs
from torchentropy.monitoring.bearing.combs import Comb
from torchentropy.monitoring.bearing.envelope import (
    HARMONICS,
    NARROWEST,
    BandPlan,
    envelope_spectra,
    signal_spectra,
)
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.passages import Passage
from torchentropy.monitoring.bearing.verdict import (
    PARTS,
    BearingNote,
    BearingVerdict,
    FaultEvidence,
)

SUSPECT, NAMED = 2.4, 3.3
#: A name needs this lead over the next fault, and this sum of its score and its lead.
LEAD, SCORE_AND_LEAD = 0.3, 4.8
#: A ball's lines lie near those of many other things, so they need more at an uncertain speed.
NAMED_UNLOCKED_BALL = 4.0
#: For cage lines and humps together, while both races are under `SUSPECT`.
NAMED_ROLLING, LEAD_ROLLING = 2.7, 0.8
#: Without whitening. Healthy bearings have faint lines too, so the score rises with the duration.
NAMED_PLAIN, LEAD_PLAIN = 3.7, 2.0
#: How much more it takes for a ball, or if the whitened recording leans to another fault.
EXCESS_ALONE = 1.5
#: How far a comb must stand above the lines that would make it a gear's.
OVER_FAMILY, CAGE_OVER_FAMILY = 0.7, 1.0
#: The turns of the shaft that it takes to analyse, to name, to be reliable, and to judge a cage.
FEWEST_TURNS, TURNS_TO_NAME, ENOUGH_TURNS, TURNS_FOR_CAGE = 5, 10, 40, 60
_CAGE_IN_NOISE = 1.3
_NEAR_SHAFT = 0.06
_MAINS_HZ, _MAINS_DRIFT = (50, 60, 100, 120), 0.0006
_DRAWN_POINTS = 1200
_DECIBELS = 10 / math.log(10)


class _Finding(NamedTuple):
    """What one kind of envelope spectrum shows.

    Attributes:
        leading: The fault that is named or suspected, or else the one with the highest score.
        doubts: Why the leading fault's lines do not name it.
    """

    verdict: str
    leading: str
    combs: dict[str, Comb]
    ball_sign: str = "lines"
    doubts: tuple[Note, ...] = ()
    whitened: bool = True


def judge(passages: Sequence[Passage], device: str) -> list[BearingVerdict]:
    """Return a verdict for each of some passages that share one plan."""
    if not _can_show_a_fault(passages[0].plan):
        return [_blank(passage) for passage in passages]
    return list(map(_judge_passage, passages, *_spectra_of_each(passages, device)))


def _can_show_a_fault(plan: BandPlan) -> bool:
    """Tell whether there are enough turns, and the rate holds two of the outer race's lines."""
    return plan.turns >= FEWEST_TURNS and 4 * plan.orders.outer * plan.rpm / 60 <= plan.rate


def _spectra_of_each(passages: Sequence[Passage], device: str) -> list[Sequence[torch.Tensor]]:
    """Return the passages' `rfft`s, signal spectra and whitened envelope spectra, in one batch."""
    plan, rows = passages[0].plan, [len(passage.channels) for passage in passages]
    samples = torch.cat([torch.from_numpy(passage.samples) for passage in passages])
    spectra = torch.fft.rfft(samples.to(device))
    signals, envelopes = signal_spectra(spectra, plan), envelope_spectra(spectra, plan, whiten=True)
    return [batch.split(rows) for batch in (spectra, signals, envelopes)]


def _judge_passage(
    passage: Passage, spectra: torch.Tensor, signals: torch.Tensor, envelopes: torch.Tensor
) -> BearingVerdict:
    """Find the shaft, and then a fault: with whitening, and else without."""
    plan = passage.plan
    given = 2 * plan.turns  # The bins between the shaft's harmonics, at the given speed.
    found = combs.find_shaft(envelopes, signals, given, plan.orders)
    shaft, is_locked = found or given, found is not None
    finding = _whitened_finding(combs.line_heights(envelopes, found), passage, shaft, is_locked)
    # Whitening hides early damage, whose impacts are so regular that they make tones.
    if finding.verdict not in FAULTS and passage.turns >= TURNS_TO_NAME:
        plain = envelope_spectra(spectra, plan, whiten=False)
        lines = combs.fault_combs(combs.line_heights(plain, found), plan.orders, shaft, is_locked)
        second = _plain_finding(lines, finding.leading, plan)
        if second.verdict in FAULTS or (second.verdict, finding.verdict) == ("suspect", "none"):
            finding, envelopes = second, plain
    return _verdict(passage, finding, envelopes, found)


def _whitened_finding(
    heights: torch.Tensor, passage: Passage, shaft: float, is_locked: bool
) -> _Finding:
    """Judge the whitened spectra by the faults' lines, or by a ball's other signs if stronger."""
    plan = passage.plan
    lines = combs.fault_combs(heights, plan.orders, shaft, is_locked)
    leading, score, lead = _leader(lines)
    sign = "lines"
    if is_locked and passage.turns >= TURNS_FOR_CAGE:
        rolling, rolling_sign = _rolling(heights, plan, shaft)
        if lines["ball"].score < min(rolling.score, NAMED):
            lines, sign = lines | {"ball": rolling}, rolling_sign
            if rolling.score > score:
                return _Finding(_rolling_verdict(lines), "ball", lines, sign)
    if score < SUSPECT:
        return _Finding("none", leading, lines, sign)
    doubts = tuple(_doubts(leading, lines[leading], plan))
    least = NAMED_UNLOCKED_BALL if leading == "ball" and not is_locked else NAMED
    is_clear = lead >= LEAD and score + lead >= SCORE_AND_LEAD
    if score >= least and not is_clear:
        text = "The lines fit more than one fault, or there are several faults."
        doubts += (Note(BearingNote.SEVERAL_FAULTS, text),)
    is_named = score >= least and not doubts and passage.turns >= TURNS_TO_NAME
    return _Finding(leading if is_named else "suspect", leading, lines, sign, doubts)


def _rolling_verdict(lines: dict[str, Comb]) -> str:
    """Return the verdict where a ball leads by its cage lines and humps."""
    ball, race = lines["ball"].score, max(lines["outer"].score, lines["inner"].score)
    if race < SUSPECT and ball >= max(NAMED_ROLLING, race + LEAD_ROLLING):
        return "ball"
    return "suspect" if ball >= SUSPECT else "none"


def _plain_finding(lines: dict[str, Comb], whitened_leader: str, plan: BandPlan) -> _Finding:
    """Judge the lines of the spectra without whitening, which take more to name a fault."""
    leading, score, lead = _leader(lines)
    excess = score - NAMED_PLAIN - max(0, math.log(plan.turns / ENOUGH_TURNS))
    doubts = tuple(_doubts(leading, lines[leading], plan))
    is_backed = leading == whitened_leader != "ball" and excess >= 0
    if (is_backed or excess >= EXCESS_ALONE) and lead >= LEAD_PLAIN and not doubts:
        verdict = leading
    elif excess >= EXCESS_ALONE or (excess >= 0 and lead >= LEAD_PLAIN):
        verdict = "suspect"
    else:
        verdict = "none"
    return _Finding(verdict, leading, lines, doubts=doubts, whitened=False)


def _leader(lines: dict[str, Comb]) -> tuple[str, float, float]:
    """Return the fault with the highest score, that score, and its lead."""
    first, second, _ = sorted(lines, key=lambda fault: -lines[fault].score)
    return first, lines[first].score, lines[first].score - lines[second].score


def _rolling(heights: torch.Tensor, plan: BandPlan, shaft: float) -> tuple[Comb, str]:
    """Return a ball's score from cage lines and humps, as the comb and sign that add more."""
    cage, humps = combs.rolling_combs(heights, plan.orders, shaft)
    from_cage, from_humps = cage.score, 2 * max(0, humps.score)
    if cage.score - cage.family < CAGE_OVER_FAMILY:
        from_cage = min(from_cage, _CAGE_IN_NOISE)
    if from_humps > from_cage - _CAGE_IN_NOISE:
        return replace(humps, score=from_cage + from_humps), "humps"
    return replace(cage, score=from_cage + from_humps), "cage lines"


def _doubts(fault: str, comb: Comb, plan: BandPlan) -> Iterator[Note]:
    """Yield the other causes that would give the same lines."""
    if comb.score - comb.family < OVER_FAMILY:
        text = f"The {PARTS[fault]}'s lines are part of a finer comb, such as a damaged gear gives."
        yield Note(BearingNote.LIKE_GEAR, text, fault=fault)
    for mains in _MAINS_HZ:
        if abs(comb.spacing * plan.bin_hz - mains) < _MAINS_DRIFT * mains:
            text = f"The {PARTS[fault]}'s lines are {mains} Hz apart, as electrical hum is."
            yield Note(BearingNote.LIKE_HUM, text, fault=fault, hz=mains)


def _blank(passage: Passage) -> BearingVerdict:
    """Return the verdict on a passage that shows nothing."""
    plan = passage.plan
    return BearingVerdict(
        passage.source,
        "none",
        plan.rpm,
        dict.fromkeys(FAULTS, 0.0),
        given_rpm=plan.rpm,
        rpm_from="given",
        orders={name: round(getattr(plan.orders, name), 4) for name in (*FAULTS, "cage")},
        seconds=(round(passage.start, 3), round(passage.start + plan.length / plan.rate, 3)),
        turns=round(passage.turns, 1),
        limits=tuple(_limits(passage)),
    )


def _verdict(
    passage: Passage, finding: _Finding, envelopes: torch.Tensor, shaft: float | None
) -> BearingVerdict:
    """Return a finding in Hz and dB, with the speed that the shaft or the fault shows."""
    plan, blank = passage.plan, _blank(passage)
    evidence = {
        fault: FaultEvidence(
            round(comb.score, 2),
            finding.ball_sign if fault == "ball" else "lines",
            blank.orders[fault],
            round(comb.spacing * plan.bin_hz, 3),
            passage.channels[comb.channel],
            (round(plan.bands[comb.band][0], 1), round(plan.bands[comb.band][1], 1)),
            tuple(round(_DECIBELS * height, 1) for height in comb.heights),
        )
        for fault, comb in finding.combs.items()
    }
    comb, leading = finding.combs[finding.leading], evidence[finding.leading]
    limits = (*finding.doubts, *blank.limits)
    if shaft:
        rpm, origin = 60 * shaft * plan.bin_hz, "shaft lines"
    elif finding.verdict in FAULTS:
        rpm, origin = 60 * leading.hz / leading.order, "fault lines"
    else:
        rpm, origin = plan.rpm, "given"
        text = (
            "No shaft harmonics confirm the speed. If it is more than "
            f"{combs.SPEED_ERROR:.0%} off or it varies, a fault is missed."
        )
        limits += (Note(BearingNote.SPEED_UNCONFIRMED, text),)
    return replace(
        blank,
        verdict=finding.verdict,
        rpm=round(rpm, 2),
        scores={fault: found.score for fault, found in evidence.items()},
        leading=finding.leading,
        channel=leading.channel,
        band=leading.band,
        evidence=evidence,
        rpm_from=origin,
        whitened=finding.whitened,
        limits=limits,
        spectrum=_thinned(envelopes[comb.channel, comb.band], plan),
    )


def _limits(passage: Passage) -> Iterator[Note]:
    """Yield what the passage's length, its rate and the bearing's orders keep from showing."""
    plan = passage.plan
    if passage.turns < ENOUGH_TURNS:
        yield _note_on_shortness(passage.turns, plan.rpm)
    # Impacts ring far above their own harmonics.
    needed = 2 * max(HARMONICS, 2 * NARROWEST) * plan.orders.highest * plan.rpm / 60
    if plan.rate < needed:
        text = (
            f"The sampling rate is too low: {plan.rate:g} Hz cannot hold the faults' harmonics and "
            f"their ringing. It takes at least {needed:.0f} Hz, and better {4 * needed:.0f} Hz."
        )
        yield Note(BearingNote.LOW_RATE, text, rate=plan.rate, needed=needed)
    for fault in FAULTS:
        order = getattr(plan.orders, fault)
        harmonic = round(order)
        if abs(order - harmonic) < max(_NEAR_SHAFT, 2 * combs.SKIRT * order):
            text = (
                f"The {PARTS[fault]}'s order, {order:.3f}, is near shaft harmonic {harmonic}, "
                "which can hide or mimic its lines."
            )
            kind = BearingNote.NEAR_SHAFT_HARMONIC
            yield Note(kind, text, fault=fault, order=order, harmonic=harmonic)
    if plan.orders.has_spin_for_ball:
        text = (
            f"The ball's order, {plan.orders.ball:.3f}, looks like its spin (BSF). A ball strikes "
            "twice a spin, so give twice that."
        )
        yield Note(BearingNote.SPIN_FOR_BALL, text, order=plan.orders.ball)


def _note_on_shortness(turns: float, rpm: float) -> Note:
    can_name = turns >= TURNS_TO_NAME
    if can_name:
        lack = f"{turns:.0f} turns of the shaft are too few to show a weak fault"
    else:
        lack = f"{turns:.1f} turns of the shaft are too few to name a fault"
    advised = 2 * ENOUGH_TURNS
    text = f"It is short: {lack}. Record {advised} turns ({60 * advised / rpm:.3g} s) or more."
    return Note(BearingNote.SHORT, text, turns=turns, can_name=can_name)


def _thinned(envelope: torch.Tensor, plan: BandPlan) -> np.ndarray:
    """Return the Hz and dB of the highest bin in each of a few groups, which loses no line."""
    step = math.ceil(plan.bins / _DRAWN_POINTS)
    peaks, bins = torch.nn.functional.max_pool1d(envelope[None], step, return_indices=True)
    return torch.cat([bins * plan.bin_hz, _DECIBELS * peaks.log1p()]).cpu().numpy()
