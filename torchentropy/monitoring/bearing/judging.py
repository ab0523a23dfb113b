"""From samples to verdicts: which combs are enough to name a fault, and what limits that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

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
from torchentropy.monitoring.bearing.verdict import PARTS, BearingVerdict, FaultEvidence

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
    verdict: str
    leading: str
    combs: dict[str, Comb]
    ball_sign: str = "lines"
    doubts: tuple[str, ...] = ()
    whitened: bool = True


def judge(passages: Sequence[Passage], device: str) -> list[BearingVerdict]:
    """A verdict for each passage. They share one plan, and their spectra are computed together."""
    plan = passages[0].plan
    if plan.turns < FEWEST_TURNS or 4 * plan.orders.outer * plan.rpm / 60 > plan.rate:
        return [_blank(passage) for passage in passages]
    rows = [len(passage.channels) for passage in passages]
    samples = torch.cat([torch.from_numpy(passage.samples) for passage in passages])
    spectra = torch.fft.rfft(samples.to(device))
    signals, envelopes = signal_spectra(spectra, plan), envelope_spectra(spectra, plan, whiten=True)
    return list(map(_judge, passages, *(one.split(rows) for one in (spectra, signals, envelopes))))


def _judge(
    passage: Passage, spectra: torch.Tensor, signals: torch.Tensor, envelopes: torch.Tensor
) -> BearingVerdict:
    plan = passage.plan
    found = combs.find_shaft(envelopes, signals, 2 * plan.turns, plan.orders)
    shaft, is_locked = found or 2 * plan.turns, found is not None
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
    plan = passage.plan
    lines = combs.fault_combs(heights, plan.orders, shaft, is_locked)
    leading, score, lead = _leader(lines)
    sign = "lines"
    if is_locked and passage.turns >= TURNS_FOR_CAGE:
        rolling, rolling_sign = _rolling(heights, plan, shaft)
        if rolling.score > lines["ball"].score < NAMED:
            lines, sign = lines | {"ball": rolling}, rolling_sign
        if sign != "lines" and rolling.score > score:
            race = max(lines["outer"].score, lines["inner"].score)
            is_clear = race < SUSPECT and rolling.score >= max(NAMED_ROLLING, race + LEAD_ROLLING)
            return _Finding("ball" if is_clear else _unnamed(rolling.score), "ball", lines, sign)
    if score < SUSPECT:
        return _Finding("none", leading, lines, sign)
    doubts = tuple(_doubts(leading, lines[leading], plan))
    least = NAMED_UNLOCKED_BALL if leading == "ball" and not is_locked else NAMED
    is_clear = lead >= LEAD and score + lead >= SCORE_AND_LEAD
    if score >= least and not is_clear:
        doubts += ("The lines fit more than one fault, or there are several faults.",)
    is_named = score >= least and not doubts and passage.turns >= TURNS_TO_NAME
    return _Finding(leading if is_named else "suspect", leading, lines, sign, doubts)


def _plain_finding(lines: dict[str, Comb], whitened_leader: str, plan: BandPlan) -> _Finding:
    leading, score, lead = _leader(lines)
    excess = score - NAMED_PLAIN - max(0, math.log(plan.turns / ENOUGH_TURNS))
    doubts = tuple(_doubts(leading, lines[leading], plan))
    is_backed = leading == whitened_leader != "ball" and excess >= 0
    is_named = (is_backed or excess >= EXCESS_ALONE) and lead >= LEAD_PLAIN and not doubts
    is_suspect = excess >= EXCESS_ALONE or (excess >= 0 and lead >= LEAD_PLAIN)
    verdict = leading if is_named else "suspect" if is_suspect else "none"
    return _Finding(verdict, leading, lines, doubts=doubts, whitened=False)


def _unnamed(score: float) -> str:
    return "suspect" if score >= SUSPECT else "none"


def _leader(lines: dict[str, Comb]) -> tuple[str, float, float]:
    """The fault with the highest score, that score, and its lead."""
    first, second, _ = sorted(lines, key=lambda fault: -lines[fault].score)
    return first, lines[first].score, lines[first].score - lines[second].score


def _rolling(heights: torch.Tensor, plan: BandPlan, shaft: float) -> tuple[Comb, str]:
    """A ball's score from cage lines and humps, on the comb of whichever adds more."""
    cage, humps = combs.rolling_combs(heights, plan.orders, shaft)
    from_cage, from_humps = cage.score, 2 * max(0, humps.score)
    if cage.score - cage.family < CAGE_OVER_FAMILY:
        from_cage = min(from_cage, _CAGE_IN_NOISE)
    comb, sign = (
        (humps, "humps") if from_humps > from_cage - _CAGE_IN_NOISE else (cage, "cage lines")
    )
    return replace(comb, score=from_cage + from_humps), sign


def _doubts(fault: str, comb: Comb, plan: BandPlan) -> Iterator[str]:
    """Other causes that would give the same lines."""
    if comb.score - comb.family < OVER_FAMILY:
        yield f"The {PARTS[fault]}'s lines are part of a finer comb, such as a damaged gear gives."
    for mains in _MAINS_HZ:
        if abs(comb.spacing * plan.bin_hz - mains) < _MAINS_DRIFT * mains:
            yield f"The {PARTS[fault]}'s lines are {mains} Hz apart, as electrical hum is."


def _blank(passage: Passage) -> BearingVerdict:
    """The verdict on a passage that shows nothing."""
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
        limits += (
            "No shaft harmonics confirm the speed. If it is more than "
            f"{combs.SPEED_ERROR:.0%} off or it varies, a fault is missed.",
        )
    return replace(
        blank,
        verdict=finding.verdict,
        rpm=round(rpm, 2),
        scores={fault: one.score for fault, one in evidence.items()},
        leading=finding.leading,
        channel=leading.channel,
        band=leading.band,
        evidence=evidence,
        rpm_from=origin,
        whitened=finding.whitened,
        limits=limits,
        spectrum=_thinned(envelopes[comb.channel, comb.band], plan),
    )


def _limits(passage: Passage) -> Iterator[str]:
    plan, turns = passage.plan, passage.turns
    if turns < ENOUGH_TURNS:
        outcome = "to name a fault" if turns < TURNS_TO_NAME else "to show a weak fault"
        yield (
            f"It is short: {turns:.{int(turns < TURNS_TO_NAME)}f} turns of the shaft are too few "
            f"{outcome}. Record {2 * ENOUGH_TURNS} turns ({120 * ENOUGH_TURNS / plan.rpm:.3g} s) "
            "or more."
        )
    # Impacts ring far above their own harmonics.
    if plan.rate < (
        needed := 2 * max(HARMONICS, 2 * NARROWEST) * plan.orders.highest * plan.rpm / 60
    ):
        yield (
            f"The sampling rate is too low: {plan.rate:g} Hz cannot hold the faults' harmonics and "
            f"their ringing. It takes at least {needed:.0f} Hz, and better {4 * needed:.0f} Hz."
        )
    for fault in FAULTS:
        order = getattr(plan.orders, fault)
        if abs(order - round(order)) < max(_NEAR_SHAFT, 2 * combs.SKIRT * order):
            yield (
                f"The {PARTS[fault]}'s order, {order:.3f}, is near shaft harmonic {round(order)}, "
                "which can hide or mimic its lines."
            )
    if plan.orders.has_spin_for_ball:
        yield (
            f"The ball's order, {plan.orders.ball:.3f}, looks like its spin (BSF). A ball strikes "
            "twice a spin, so give twice that."
        )


def _thinned(envelope: torch.Tensor, plan: BandPlan) -> np.ndarray:
    """Hz and dB of the highest bin in each of a few groups, so that no line is lost."""
    step = math.ceil(plan.bins / _DRAWN_POINTS)
    peaks, bins = torch.nn.functional.max_pool1d(envelope[None], step, return_indices=True)
    return torch.cat([bins * plan.bin_hz, _DECIBELS * peaks.log1p()]).cpu().numpy()
