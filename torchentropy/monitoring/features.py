"""The features that a machine is watched by: its spectrum in a few bands, and its entropy."""

from torchentropy.features import BandLevels, Extractor
from torchentropy.methods import AmplitudeAware, Composite

SCALES = 20


def monitoring_extractor() -> Extractor:
    """Return the extractor of `BANDS` levels for each channel, then `SCALES` entropies for each.

    ImvMAAPE takes the channels singly here, since pooled it moves with the gain of one of them.
    """
    return Extractor([BandLevels(), (Composite(SCALES), AmplitudeAware())], name="monitoring")
