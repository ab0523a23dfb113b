"""Find each fault's lines in the envelope spectra of one recording.

Positions are in bins. A line's height is ln(1 + Z), where Z is its power over the noise floor.
"""

import math
from dataclasses import dataclass, replace

import torch

from torchentropy.monitoring.bearing.envelope import HARMONICS, row_medians
from torchentropy.monitoring.bearing.orders import FAULTS, FaultOrders
from torchentropy.monitoring.bearing.shaft import Shaft

#: The score from which lines show.
SUSPECT = 2.4
#: How far balls may slip from their order. They lag more than they lead on the outer race.
SLIP, OUTER_LAG = 0.015, 0.045
#: How far a comb must stand above the other lines of a finer one, to be a comb of its own.
OVER_FAMILY = 0.7
# A height that noise seldom reaches.
_LINE = 2.5
# The bins on each side of a line that hold nearly all of its power.
_LOBE = 3
_CAGE_HARMONICS = 4
# A hump's width in orders, the fewest bins that tell one from noise, and its height in noise.
_HUMP, _HUMP_BINS, _HUMP_IN_NOISE = 0.1, 31, 0.9
# The parts into which a finer comb may divide a fault's spacing. Every even one has a line at half.
_DIVISIONS = (2, *range(3, 40, 2))
# Those whose lines keep clear of the half.
_FEW_DIVISIONS = (3, 5, 7)


@dataclass(frozen=True)
class Comb:
    """Evenly spaced lines in the spectrum of one channel and band.

    Attributes:
        spacing: The bins between them.
        family: The score of other lines that would make them a part of a gear's comb.
        harmonic: The shaft's harmonic that they cannot be told from, or 0.
        has_side_bands: Whether they have the fault's own: the cage's for a ball, else the shaft's.
    """

    score: float
    spacing: float
    channel: int
    band: int
    heights: list[float]
    family: float = 0.0
    harmonic: int = 0
    has_side_bands: bool = False


def reach_of(fault: str, speed_error: float) -> tuple[float, float]:
    """Return the shares by which a fault's lines may lie below and above its order."""
    lag = OUTER_LAG if fault == "outer" else SLIP
    return math.hypot(lag, speed_error), math.hypot(SLIP, speed_error)


def line_heights(envelopes: torch.Tensor, shaft: Shaft) -> torch.Tensor:
    """Return the spectra as heights, with a measured shaft's harmonics cut down to the floor."""
    heights = (envelopes + 1).log_()
    if shaft.is_measured:
        bins = torch.arange(heights.shape[-1], device=heights.device)
        nearest = (bins / shaft.spacing).round() * shaft.spacing
        is_shaft = (bins - nearest).abs() <= (bins / 1000).clamp(min=_LOBE)
        ceiling = torch.where(is_shaft, math.log(2), torch.inf).to(heights.dtype)
        heights.clamp_(max=ceiling)
    return heights


def fault_combs(heights: torch.Tensor, orders: FaultOrders, shaft: Shaft) -> dict[str, Comb]:
    """Return each fault's best comb off the shaft's harmonics, over channels, bands and slip."""
    combs = {}
    for fault in FAULTS:
        order, (below, above) = getattr(orders, fault), reach_of(fault, shaft.error)
        spacings, lines = _grid(order * shaft.spacing, -below, above, HARMONICS, heights)
        scores = _score(_at(heights, lines))
        if shaft.is_measured:
            scores.masked_fill_(_is_on_harmonic(spacings, shaft), 0)
        comb = _best(scores, spacings, heights, HARMONICS)
        if comb.score < SUSPECT:
            combs[fault] = comb
            continue
        turn = shaft.spacing if shaft.is_measured else comb.spacing / order
        own = orders.cage * turn if fault == "ball" else turn
        has_side_bands = float(_beside(heights, comb, [own, -own]).min()) > _LINE
        # A ball strikes the two races unequally, which puts lines at half its order. So does a
        # gear that turns that fast, but without the cage's side bands.
        family = _finer_comb(heights, comb, own, has_halves=fault == "ball" and has_side_bands)
        harmonic = math.floor(comb.spacing / shaft.low)
        if comb.spacing > harmonic * shaft.high:
            harmonic = 0
        combs[fault] = replace(
            comb, family=family, harmonic=harmonic, has_side_bands=has_side_bands
        )
    return combs


def harmonic_combs(envelopes: torch.Tensor, orders: FaultOrders, shaft: Shaft) -> dict[str, Comb]:
    """Return the combs on a measured shaft's harmonics that a fault could slip onto.

    One counts only if it stands above the neighbouring harmonics, which any shaft may have.
    """
    combs = {}
    for fault in FAULTS:
        order, (below, above) = getattr(orders, fault), reach_of(fault, shaft.error)
        harmonic, skirt = round(order), 2 * shaft.error
        if not shaft.is_measured or not -below - skirt <= harmonic / order - 1 <= above + skirt:
            continue
        low, high = shaft.low / shaft.spacing - 1, shaft.high / shaft.spacing - 1
        spacings, lines = _grid(harmonic * shaft.spacing, low, high, HARMONICS, envelopes)
        comb = _best(_score(_at(envelopes, lines).log1p_()), spacings, envelopes, HARMONICS)
        row, turn = envelopes[comb.channel, comb.band].log1p(), comb.spacing / harmonic
        neighbours = _beside(row[None, None], replace(comb, channel=0, band=0), [turn, -turn])
        if comb.score - float(neighbours.max()) >= OVER_FAMILY:
            heights = [math.log1p(power) for power in comb.heights]
            combs[fault] = replace(comb, heights=heights, harmonic=harmonic)
    return combs


def _is_on_harmonic(spacings: torch.Tensor, shaft: Shaft) -> torch.Tensor:
    return spacings <= (spacings / shaft.low).floor() * shaft.high


def rolling_combs(heights: torch.Tensor, orders: FaultOrders, shaft: float) -> tuple[Comb, Comb]:
    """Return the cage lines and the humps that a ball leaves if it strikes only now and then.

    It goes through the load once for each turn of the cage, and it spins freely, which widens its
    first two lines. The humps' score is their height above that of noise.
    """
    spacings, lines = _grid(orders.cage * shaft, -SLIP, SLIP, _CAGE_HARMONICS, heights)
    cage = _best(_score(_at(heights, lines)), spacings, heights, _CAGE_HARMONICS)
    # A cage's lines die away. Those of a damaged tooth that turns as fast go on.
    later = torch.arange(6, 11, device=heights.device) * cage.spacing
    lasting = float(_at(heights[cage.channel, cage.band], later.round().long()).median())
    cage = replace(cage, family=max(lasting, _finer_comb(heights, cage, math.inf)))

    half = max(_HUMP_BINS, round(_HUMP * shaft)) // 2
    spacings = orders.ball * shaft * (1 + torch.linspace(-SLIP, SLIP, 7, device=heights.device))
    centres = torch.stack([spacings, 2 * spacings]).round().long()
    # A wavering speed makes humps of all the shaft's harmonics, so look an order to each side too.
    centres = torch.stack([centres, centres - round(shaft), centres + round(shaft)])
    around = centres[..., None] + torch.arange(-half, half + 1, 2, device=heights.device)
    # A sharp line does not move the median.
    humps, below, above = row_medians(_at(heights, around)).mean(-2).unbind(-2)
    excess = humps - ((below + above) / 2).clamp(min=_HUMP_IN_NOISE)
    return cage, _best(excess, spacings, heights, 2)


def _grid(
    spacing: float, low: float, high: float, count: int, like: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return spacings that move the last line a bin at a time, and the lines' bins for each."""
    first, last = (round(count * spacing * (1 + share)) for share in (low, high))
    lasts = torch.arange(first, last + 1, device=like.device)
    harmonics = torch.arange(1, count + 1, device=like.device)[:, None]
    return lasts / count, (2 * harmonics * lasts + count) // (2 * count)


def _at(spectra: torch.Tensor, bins: torch.Tensor) -> torch.Tensor:
    """Return the spectra at `bins`, and 0 beyond their ends."""
    inside = bins.clamp(0, spectra.shape[-1] - 1)
    values = spectra.gather(-1, inside.flatten().expand(*spectra.shape[:-1], -1))
    return values.unflatten(-1, bins.shape).mul_(inside == bins)


def _score(lines: torch.Tensor) -> torch.Tensor:
    """Return the lines' mean height without the highest, since one line may be anything."""
    return (lines.sum(-2) - lines.amax(-2)) / (lines.shape[-2] - 1)


def _best(scores: torch.Tensor, spacings: torch.Tensor, heights: torch.Tensor, count: int) -> Comb:
    """Return the comb with the highest of these scores, (channels, bands, spacings)."""
    peaks = scores.amax(-1)
    channel, band = divmod(int(peaks.argmax()), peaks.shape[1])
    spacing = spacings[scores[channel, band].argmax()]
    lines = (torch.arange(1, count + 1, device=heights.device) * spacing).round().long()
    found = _at(heights[channel, band], lines).tolist()
    return Comb(float(peaks[channel, band]), float(spacing), channel, band, found)


def _finer_comb(
    heights: torch.Tensor, comb: Comb, side_band: float, has_halves: bool = False
) -> float:
    """Return the best score about midway between a comb's lines, apart from its side bands.

    A gear on a slower shaft has a fine comb, of which every nth line may fall on a fault's.
    """
    divisions = _FEW_DIVISIONS if has_halves else _DIVISIONS
    midway = [parts // 2 / parts * comb.spacing for parts in divisions]
    offsets = [offset for offset in midway if abs(math.remainder(offset, side_band)) > _LOBE]
    return float(_beside(heights, comb, offsets).max()) if offsets else 0.0


def _beside(heights: torch.Tensor, comb: Comb, offsets: list[float]) -> torch.Tensor:
    """Return the comb's score when it is moved down by each offset."""
    lines = torch.arange(1, len(comb.heights) + 1, device=heights.device)[:, None] * comb.spacing
    moved = (lines - torch.tensor(offsets, device=heights.device)).round().long()
    return _score(_at(heights[comb.channel, comb.band], moved))
