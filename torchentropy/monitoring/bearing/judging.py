"""From samples to verdicts: which combs are enough to name a fault, and what limits that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.monitoring.bearing import combs
from torchentropy.monitoring.bearing.combs import SUSPECT, Comb
from torchentropy.monitoring.bearing.doubts import other_causes, other_speed
from torchentropy.monitoring.bearing.envelope import (
    HARMONICS,
    NARROWEST,
    BandPlan,
    envelope_spectra,
    signal_spectra,
)
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.passages import Passage, by_angle
from torchentropy.monitoring.bearing.shaft import SKIRT, SPEED_ERROR, Shaft, find_shaft
from torchentropy.monitoring.bearing.tracking import follow_shaft
from torchentropy.monitoring.bearing.verdict import (
    PARTS,
    BearingNote,
    BearingVerdict,
    FaultEvidence,
)

NAMED = 3.3
#: A name needs this lead over the next fault, and this sum of its score and its lead.
LEAD, SCORE_AND_LEAD = 0.3, 4.8
#: For cage lines and humps together, while both races are under `SUSPECT`.
NAMED_ROLLING, LEAD_ROLLING = 2.7, 0.8
#: Without whitening. Healthy bearings have faint lines too, so the score rises with the duration.
NAMED_PLAIN, LEAD_PLAIN = 3.7, 2.0
#: How much more it takes for a ball, or if the whitened recording leans to another fault.
EXCESS_ALONE = 1.5
#: How far a cage's lines must stand above those that would make them a gear's.
CAGE_OVER_FAMILY = 1.0
#: The turns of the shaft that it takes to analyse, to name, to be reliable, and to judge a cage.
FEWEST_TURNS, TURNS_TO_NAME, ENOUGH_TURNS, TURNS_FOR_CAGE = 5, 10, 40, 60
_CAGE_IN_NOISE = 1.3
_NEAR_SHAFT = 0.06
_DRAWN_POINTS = 1200
_DECIBELS = 10 / math.log(10)


class _Finding(NamedTuple):
    """What one kind of envelope spectrum shows.

    Attributes:
        leading: The fault with the highest score.
        shows: Whether its lines stand above the noise.
        doubts: Why they do not name it.
        is_tonal: Whether they show only without whitening.
    """

    leading: str
    combs: dict[str, Comb]
    shows: bool
    doubts: tuple[Note, ...] = ()
    ball_sign: str = "lines"
    whitened: bool = True
    is_tonal: bool = False

    @property
    def verdict(self) -> str:
        if not self.shows:
            return "none"
        return "suspect" if self.doubts else self.leading


@torch.inference_mode()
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
    """Find the shaft, and then a fault: with whitening, else without, else by angle."""
    plan = passage.plan
    highest = signals.amax(0).cpu().numpy(), envelopes.amax((0, 1)).cpu().numpy()
    shaft = find_shaft(*highest, plan, passage.pulses)
    finding = _whitened_finding(envelopes, passage, shaft)
    # Whitening hides early damage, whose impacts are so regular that they make tones.
    if finding.verdict not in FAULTS and passage.turns >= TURNS_TO_NAME:
        plain = envelope_spectra(spectra, plan, whiten=False)
        second = _plain_finding(plain, finding, passage, shaft)
        if second.verdict in FAULTS or (second.shows and not finding.shows):
            finding, envelopes = second, plain
    verdict = _verdict(passage, finding, envelopes, shaft)
    if verdict.is_named:
        is_settled = not _harmonic_beside(finding.combs[finding.leading], shaft)
    else:
        # A wander too slight to widen the shaft's tone still blurs a fault's high harmonics.
        is_settled = shaft.is_steady and not finding.shows
    if is_settled or passage.is_by_angle or passage.turns < ENOUGH_TURNS:
        return verdict
    turns = follow_shaft(spectra[:, : plan.bins].cpu().numpy(), plan)
    if turns is None:
        return verdict
    spacing = 2 * plan.length / np.diff(turns).mean()
    if shaft.is_steady and not shaft.low <= spacing <= shaft.high:  # Another tone was followed.
        return verdict
    [followed] = judge([by_angle(passage, turns)], str(spectra.device))
    # The sharper lines decide, whether they name a fault or show that it was the shaft.
    return max(verdict, followed, key=lambda found: max(found.scores.values()))


def _whitened_finding(envelopes: torch.Tensor, passage: Passage, shaft: Shaft) -> _Finding:
    """Judge the whitened spectra by the faults' lines, or by a ball's other signs if stronger."""
    plan, heights = passage.plan, combs.line_heights(envelopes, shaft)
    lines = combs.fault_combs(heights, plan.orders, shaft)
    leading, score, lead = _leader(lines)
    sign, needed, is_clear = "lines", NAMED, lead >= LEAD and score + lead >= SCORE_AND_LEAD
    if shaft.is_measured and passage.turns >= TURNS_FOR_CAGE:
        rolling, rolling_sign = _rolling(heights, plan, shaft.spacing)
        if lines["ball"].score < min(rolling.score, NAMED):
            lines, sign = lines | {"ball": rolling}, rolling_sign
            if rolling.score > score:
                leading, score, lead = _leader(lines)
                needed, is_clear = NAMED_ROLLING, lead >= LEAD_ROLLING and score - lead < SUSPECT
    finding = _Finding(leading, lines, score >= SUSPECT, ball_sign=sign)
    return _doubted(
        _with_harmonics(finding, envelopes, plan, shaft), needed, is_clear, passage, shaft
    )


def _with_harmonics(
    finding: _Finding, envelopes: torch.Tensor, plan: BandPlan, shaft: Shaft
) -> _Finding:
    """Let a strong comb on a shaft harmonic lead, unless the leader is strong and clear of it."""
    leader = finding.combs[finding.leading]
    rivals = combs.harmonic_combs(envelopes, plan.orders, shaft)
    for fault in sorted(rivals, key=lambda fault: -rivals[fault].score):
        rival = rivals[fault]
        # A wavering speed spreads a harmonic, and its edge may be higher than its middle.
        is_near = _harmonic_beside(leader, shaft) == rival.harmonic
        is_skirt = is_near and leader.score - rival.score < combs.OVER_FAMILY
        if (is_skirt and finding.shows) or leader.score < NAMED <= rival.score:
            sign = "lines" if fault == "ball" else finding.ball_sign
            lines = finding.combs | {fault: rival}
            return finding._replace(leading=fault, combs=lines, shows=True, ball_sign=sign)
    return finding


def _harmonic_beside(comb: Comb, shaft: Shaft) -> int:
    """Return the shaft harmonic whose edge a comb may be, or 0."""
    order = comb.spacing / shaft.spacing
    return round(order) if abs(order - round(order)) < 2 * shaft.error * order else 0


def _plain_finding(
    envelopes: torch.Tensor, first: _Finding, passage: Passage, shaft: Shaft
) -> _Finding:
    """Judge the lines of the spectra without whitening, which take more to name a fault."""
    plan = passage.plan
    lines = combs.fault_combs(combs.line_heights(envelopes, shaft), plan.orders, shaft)
    leading, score, lead = _leader(lines)
    backed = NAMED_PLAIN + max(0, math.log(plan.turns / ENOUGH_TURNS))
    alone, is_clear = backed + EXCESS_ALONE, lead >= LEAD_PLAIN
    shows, is_tonal = score >= (backed if is_clear else alone), first.combs[leading].score < SUSPECT
    finding = _Finding(leading, lines, shows, whitened=False, is_tonal=is_tonal)
    if finding.shows:
        finding = _with_harmonics(finding, envelopes, plan, shaft)
    needed = backed if leading == first.leading != "ball" else alone
    return _doubted(finding, needed, is_clear, passage, shaft)


def _doubted(
    finding: _Finding, needed: float, is_clear: bool, passage: Passage, shaft: Shaft
) -> _Finding:
    """Add all that keeps lines from naming their fault: other causes, and too little evidence."""
    if not finding.shows:
        return finding
    fault, comb = finding.leading, finding.combs[finding.leading]
    doubts = [*other_causes(fault, comb, shaft, passage.plan, finding.is_tonal)]
    if comb.score < needed:
        text = (
            f"The {PARTS[fault]}'s lines are weak: they score {comb.score:.2f}, and a name takes "
            f"{needed:.2f}."
        )
        doubts.append(Note(BearingNote.WEAK, text, fault=fault, score=comb.score, needed=needed))
    elif not is_clear and not comb.harmonic:
        text = "The lines fit more than one fault, or there are several faults."
        doubts.append(Note(BearingNote.SEVERAL_FAULTS, text))
    if passage.turns < TURNS_TO_NAME:
        doubts.append(_note_on_shortness(passage.turns, passage.plan.rpm))
    return finding._replace(doubts=tuple(doubts))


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
    # The cage's lines are a ball's side bands, and a gear's were not counted.
    score = from_cage + from_humps
    return replace(cage, score=score, family=0, has_side_bands=True), "cage lines"


def _blank(passage: Passage) -> BearingVerdict:
    """Return the verdict on a passage that shows nothing."""
    plan = passage.plan
    return BearingVerdict(
        passage.source,
        "none",
        plan.rpm,
        dict.fromkeys(FAULTS, 0.0),
        given_rpm=plan.rpm,
        rpm_from="tachometer" if passage.pulses else "given",
        orders={name: round(getattr(plan.orders, name), 4) for name in (*FAULTS, "cage")},
        seconds=(round(passage.start, 3), round(passage.start + plan.length / plan.rate, 3)),
        turns=round(passage.turns, 1),
        rpm_range=passage.rpm_range,
        limits=tuple(_limits(passage)),
    )


def _verdict(
    passage: Passage, finding: _Finding, envelopes: torch.Tensor, shaft: Shaft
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
    limits = [*finding.doubts, *blank.limits, *other_speed(shaft, comb, plan)]
    rpm, origin = 60 * shaft.spacing * plan.bin_hz, shaft.origin
    if not shaft.is_measured and finding.verdict in FAULTS:
        rpm, origin = 60 * leading.hz / leading.order, "fault lines"
    elif not shaft.is_measured:
        text = (
            f"No shaft harmonics confirm the speed. If it is more than {SPEED_ERROR:.0%} off or it "
            f"varies, a fault is missed; {option('tacho')} follows any speed."
        )
        limits.append(Note(BearingNote.SPEED_UNCONFIRMED, text))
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
        limits=tuple(dict.fromkeys(limits)),
        doubts=finding.doubts,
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
        if abs(order - harmonic) < max(_NEAR_SHAFT, 2 * SKIRT * order):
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
