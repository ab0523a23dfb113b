"""The features that a machine is watched by: its spectrum in a few bands, and its entropy."""

from functools import cache

from torchentropy.features import BandLevels, Extractor
from torchentropy.features.bands import SEGMENT
from torchentropy.methods import AmplitudeAware, Composite

SCALES = 20
SHORTEST_WINDOW = SEGMENT // 2


def monitoring_extractor(window: int | None = None) -> Extractor:
    """Return the extractor of `BANDS` levels for each channel, then `SCALES` entropies for each.

    ImvMAAPE takes the channels singly here, since pooled it moves with the gain of one of them.
    """
    return _extractor(SHORTEST_WINDOW if window and window < SEGMENT else SEGMENT)


@cache
def _extractor(segment: int) -> Extractor:
    return Extractor(
        [BandLevels(segment), (Composite(SCALES), AmplitudeAware())], name="monitoring"
    )
