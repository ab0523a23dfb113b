from dataclasses import dataclass

import numpy as np
import pytest
import torch

import torchentropy as te
import torchentropy.functional as F
from torchentropy.features import Block
from torchentropy.features.companions import Spectral, Spectrum, TimeStatistics

RATE = 12_000


def tones(hertz, length=5120):  # Whole periods of each tone that is given to a hierarchy.
    return np.sin(2 * np.pi * np.outer(hertz, np.arange(length)) / RATE + 0.3)


def inside(columns, share):
    return [low + share * (high - low) for low, high in (column.band for column in columns)]


@pytest.mark.parametrize("decimate", [False, True])
@pytest.mark.parametrize("levels", [1, 3, 5])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_tone_is_strongest_in_the_node_of_its_band(levels, decimate, share):
    view = te.Hierarchical(levels, decimate)
    columns = te.Extractor([(view, te.Diversity())]).columns(["x"], RATE)
    nodes = F.hierarchy(tones(inside(columns, share)), levels=levels, decimate=decimate)
    assert nodes.std(-1).argmax(1).tolist() == [column.number for column in columns]
    assert sum(high - low for low, high in (column.band for column in columns)) == RATE / 2


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_a_tone_is_strongest_in_the_bin_of_its_band(share):
    extractor = te.Extractor([Spectrum(32)])
    columns = extractor.columns(["x"], RATE)
    strongest = extractor(tones(inside(columns, share))[:, None]).argmax(1)
    # At the two ends a tone meets its own mirror image.
    assert strongest[2:-2].tolist() == [column.number for column in columns[2:-2]]
    assert (columns[0].band[0], columns[-1].band[1]) == (0, RATE / 2)


def test_a_scale_passes_its_band_and_stops_twice_its_edge():
    for column in te.preset("mde").columns(["x"], RATE)[1:]:
        low, high = column.band
        signals = tones([low + 20, 0.95 * high, 2 * high])
        gains = F.coarse_grain(signals, column.number).std(-1).numpy() / signals.std(-1)
        assert gains[:2].min() > 0.64 > 1e-6 > gains[2]


def test_channels_with_any_names_are_told_apart():
    blocks = [(te.Multiscale([2, 5]), te.AmplitudeAware(pooled=True)), TimeStatistics()]
    columns = te.Extractor(blocks).columns(["all", "a.node1"])
    assert [c.channel for c in columns] == [None] * 2 + ["all"] * 5 + ["a.node1"] * 5
    assert [(c.kind, c.number) for c in columns[:3]] == [("scale", 2), ("scale", 5), (None, None)]
    assert columns[7] == te.Column("time.a.node1.log-rms", "time", "a.node1", "log-rms")
    assert (columns[0].relative_band, columns[0].band) == ((0, 0.25), None)


@dataclass(frozen=True)
class Peak(Block):
    def columns(self, channels):
        return [f"{channel}.max" for channel in channels]

    def check(self, length):
        pass

    def compute(self, windows, center, backend):
        return windows.amax(-1)


@dataclass(frozen=True)
class Loudest(Spectral):
    labels = ("power",)

    def describe(self, x, level):
        return level


def test_a_users_blocks_need_only_name_their_columns():
    extractor = te.Extractor([Peak(), Loudest()])
    assert extractor.feature_names(["x"]) == ["peak.x.max", "loudest.x.power"]
    assert [column.band for column in extractor.columns(["x"], RATE)] == [None, None]
    assert extractor(torch.randn(3, 1, 64)).shape == (3, 2)
