"""Blocks of one kind are named by how they differ, and older files keep their numbers."""

import json

import numpy as np
import pytest

import torchentropy as te
from torchentropy.archive import Settings
from torchentropy.features.recipe_files import extractor_of

PAIRS = [(te.Hierarchical(1), te.Permutation(dimension=dimension)) for dimension in (3, 4)]


def block_names(extractor):
    return list(dict.fromkeys(column.block for column in extractor.columns(["x"])))


def released_config():
    """The config of `PAIRS` without what it has gained since its release."""
    config = json.loads(json.dumps(te.Extractor(PAIRS).to_config()))
    del config["distinct_names"]
    for block in config["blocks"]:
        del block["view"]["each"]
    return config


@pytest.mark.parametrize(
    ("views", "endings"),
    [
        ([te.Multiscale(5), te.Multiscale([2, 9])], ["-scales1to5", "-scales2-9"]),
        ([te.Hierarchical(), te.Hierarchical(decimate=True)], ["-no-decimate", "-decimate"]),
        (
            [te.WaveletPacket(), te.WaveletPacket(3, "bior1.3")],
            ["-wavelet-db4", "-wavelet-bior1_3"],
        ),
        ([te.Envelope(), te.Envelope(te.Multiscale())], ["-each-whole", "-each-multiscale"]),
        ([te.Envelope(), te.Envelope()], ["", "-2"]),
    ],
)
def test_names_show_the_difference(views, endings):
    extractor = te.Extractor([(view, te.Slope()) for view in views])
    expected = [f"{views[0].name}-slope{ending}" for ending in endings]
    assert block_names(extractor) == expected
    assert block_names(te.Extractor.from_config(extractor.to_config())) == expected


def test_an_older_config_keeps_its_numbers_and_a_short_recipe_has_none():
    numbered = ["hierarchical-permutation", "hierarchical-permutation2"]
    older = te.Extractor.from_config(released_config())
    assert block_names(older) == block_names(extractor_of(released_config())) == numbered
    assert block_names(te.Extractor.from_config(older.to_config())) == numbered
    short = extractor_of({"blocks": released_config()["blocks"]})
    assert block_names(short) == block_names(te.Extractor(PAIRS)) != numbered


@pytest.mark.slow
def test_an_older_store_takes_new_rows_under_its_own_names(tmp_path):
    paths = [tmp_path / f"{seed}.npy" for seed in range(2)]
    for seed, path in enumerate(paths):
        np.save(path, np.random.default_rng(seed).standard_normal(4096))
    te.extract(paths[:1], tmp_path / "store", Settings(released_config()))
    te.extract(paths, tmp_path / "store", te.Extractor(PAIRS))
    table = te.read_store(tmp_path / "store")
    assert len(table.recordings) == 2
    assert [column.name for column in table.columns] == table.feature_names
    assert table.feature_names[-1].startswith("hierarchical-permutation2.")


def test_a_composed_column_has_its_path_and_its_outer_band():
    extractor = te.Extractor([(te.WaveletPacket(2, each=te.Multiscale(3)), te.Slope())])
    column = extractor.columns(["DE"], rate=8000)[5]
    assert column.name == "wavelet-packet-slope.DE.node1-scale3"
    assert (column.path, column.band) == ((("node", 1), ("scale", 3)), (1000, 2000))
