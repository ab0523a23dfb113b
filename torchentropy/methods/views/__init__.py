"""Views: the series that are derived from a window before a measure is taken of each."""

from torchentropy.methods.views.envelope import Envelope
from torchentropy.methods.views.hierarchy import Hierarchical
from torchentropy.methods.views.modes import Modes
from torchentropy.methods.views.scales import (
    BlockVariance,
    Composite,
    Multiscale,
    RefinedComposite,
    TimeShift,
)
from torchentropy.methods.views.variational import VariationalModes
from torchentropy.methods.views.view import DecomposingView, Position, View, Whole
from torchentropy.methods.views.wavelets import WaveletPacket

__all__ = [
    "BlockVariance",
    "Composite",
    "DecomposingView",
    "Envelope",
    "Hierarchical",
    "Modes",
    "Multiscale",
    "Position",
    "RefinedComposite",
    "TimeShift",
    "VariationalModes",
    "View",
    "WaveletPacket",
    "Whole",
]
