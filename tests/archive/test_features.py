import json
import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import torchentropy as te
from tests import oracle
from tests.archive.archives import WINDOW, make_archive, noise, plain_features, save, settings
from torchentropy import data
from torchentropy.archive import Settings, compute_features, computing
from torchentropy.common.option_names import option
from torchentropy.data import find_sources
from torchentropy.data.pipeline import batches, spans
from torchentropy.data.pipeline.schema import MismatchError


def table_of(*inputs, **options):
    return compute_features(find_sources(inputs), settings(**options))


def test_rows_are_the_extractors_features_of_each_recording(tmp_path):
    sources = find_sources([make_archive(tmp_path)])
    table = compute_features(sources, settings())
    assert table.feature_names == te.preset("mhde").feature_names(table.channels)
    assert table.rows["source"].unique().tolist() == [source.name for source in sources]
    for source in sources:
        mine = (table.rows["source"] == source.name).to_numpy()
        expected = plain_features(np.load(source.path))
        np.testing.assert_array_equal(table.values[mine], expected)
        assert table.rows["start"][mine].tolist() == [WINDOW * i for i in range(len(expected))]
        assert set(table.rows["label"][mine]) == {source.path.parent.name}
    assert set(table.flags) == {""}


@pytest.mark.slow
@pytest.mark.parametrize("offset", [0, 4000])
def test_a_quantised_file_has_the_increment_entropy_of_its_counts(tmp_path, offset):
    counts = np.round(np.random.default_rng(0).standard_normal((1, 4, 2048)) * 9)
    np.save(tmp_path / "a.npy", (counts.ravel() + offset) * 0.00244)
    extractor = te.Extractor([(te.Whole(), te.Increment())])
    table = compute_features(find_sources([tmp_path]), Settings(extractor.to_config(), window=2048))
    expected = oracle.features(counts.swapaxes(0, 1), te.Whole(), te.Increment())
    np.testing.assert_allclose(table.values, expected, rtol=0, atol=1e-5)


@given(
    window=st.integers(32, 200),
    hop=st.integers(8, 400),
    cuts=st.lists(st.integers(0, 1500), max_size=6),
    batch=st.integers(1, 3000),
)
def test_blocks_and_batches_change_nothing(tmp_path_factory, window, hop, cuts, batch):
    samples = noise(0, 2, 1500)
    samples[1, 700:720] = np.nan
    path = save(tmp_path_factory.mktemp("blocks") / "a.npy", samples)
    whole = table_of(path, window=window, hop=hop)
    blocks = [block for block in np.split(samples, sorted(cuts), axis=1) if block.size]
    with (
        mock.patch.object(data.OpenRecording, "stored_blocks", return_value=iter(blocks)),
        mock.patch.multiple(computing, SLOT_BYTES=8 * batch),
    ):
        pieces = table_of(path, window=window, hop=hop)
    np.testing.assert_array_equal(pieces.values, plain_features(samples, window, hop))
    assert pieces.recordings == whole.recordings
    assert pieces.marks.tobytes() == whole.marks.tobytes()


def test_gaps_and_dead_sensors_are_flagged(tmp_path):
    samples = noise(0, 2, 8 * WINDOW)
    samples[0, WINDOW + 3] = np.nan
    samples[1, 2 * WINDOW] = -np.inf
    samples[1, 5 * WINDOW + 100 : 7 * WINDOW] = 0.25
    table = table_of(save(tmp_path / "a.npy", samples))
    assert table.flags.tolist() == ["", "gap", "gap", "", "", "dead", "dead", ""]
    assert np.isnan(table.values).all(axis=1).tolist() == (table.flags == "gap").tolist()
    [record] = table.recordings.values()
    assert (record.count("gap"), record.count("dead")) == (2, 2)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: x + 1e9,
        lambda x: x * 1e-60,
        lambda x: x * 1e60,
        lambda x: (x * 30).astype(np.int32) + 2**30,
        lambda x: x + 1e9 * (np.arange(len(x)) // WINDOW % 2),
    ],
    ids=["offset", "tiny", "huge", "int32", "some windows"],
)
def test_samples_that_float32_would_damage_keep_their_precision(tmp_path, disguise):
    first, second = (disguise(noise(seed, 4 * WINDOW).astype(float)) for seed in (0, 1))
    table = table_of(save(tmp_path / "a.npy", first), save(tmp_path / "b.npy", second))
    np.testing.assert_allclose(table.values[:4], plain_features(first.astype(float)), atol=5e-3)
    assert set(table.flags) == {""}
    assert len({record.digests for record in table.recordings.values()}) == 2


def test_copies_share_their_digests_in_any_format(tmp_path):
    samples = noise(0, 4 * WINDOW)
    save(tmp_path / "a.npy", samples)
    savemat(tmp_path / "b.mat", {"signal": samples.astype(float)})
    samples[-1] += 1
    save(tmp_path / "c.npy", samples)
    a, b, c = (record.digests for record in table_of(tmp_path).recordings.values())
    assert a == b != c


def test_bad_files_fail_with_their_cause_and_the_rest_go_on(tmp_path):
    save(tmp_path / "a.npy", noise(0, 3, 100))
    (tmp_path / "b.npy").write_bytes(b"\x93NUMPY\x01\x00junk")
    save(tmp_path / "c.npy", noise(1, 2 * WINDOW))
    table = table_of(tmp_path)
    short, damaged = table.failures.values()
    assert re.search("short.* 100 .* 256", short)
    assert damaged
    np.testing.assert_array_equal(table.values, plain_features(noise(1, 2 * WINDOW)))


def test_a_recording_that_fails_half_way_leaves_no_rows(tmp_path, monkeypatch):
    def fail_late(source, *rest):
        for event in spans.read_spans(source, *rest):
            yield event
            if source.path.stem == "a":
                raise RuntimeError("torn block")

    monkeypatch.setattr(batches, "read_spans", fail_late)
    table = table_of(*(save(tmp_path / f"{n}.npy", noise(ord(n), 2 * WINDOW)) for n in "ab"))
    assert "torn block" in "".join(table.failures.values())
    np.testing.assert_array_equal(table.values, plain_features(noise(ord("b"), 2 * WINDOW)))


def test_nothing_usable_gives_an_empty_table(tmp_path):
    table = table_of(save(tmp_path / "a.npy", noise(0, 100)))
    assert (len(table.rows), len(table.values), len(table.failures)) == (0, 0, 1)


def test_mixed_rates_are_refused_until_resampled(tmp_path):
    save(tmp_path / "fast.wav", noise(0, 8 * WINDOW), rate=16_000)
    save(tmp_path / "slow.wav", noise(1, 4 * WINDOW), rate=8_000)
    with pytest.raises(MismatchError, match=option("resample", 8000)):
        table_of(tmp_path)
    assert table_of(tmp_path, resample=8_000).settings.band == 3_000
    table = table_of(tmp_path, resample=8_000, band=0)
    assert table.rate == 8_000
    assert [record.file_rate for record in table.recordings.values()] == [16_000, 8_000]
    halved = data.resample(data.read(tmp_path / "fast.wav"), 8_000).samples
    np.testing.assert_allclose(table.values[:4], plain_features(halved), atol=1e-3)
    np.testing.assert_array_equal(table.values[4:], plain_features(noise(1, 4 * WINDOW)))


def test_a_data_sets_own_resampling_yields_to_the_option(tmp_path):
    [source] = find_sources([save(tmp_path / "a.wav", noise(0, 8 * WINDOW), rate=16_000)])
    sources = [replace(source, resample=8_000)]
    assert len(compute_features(sources, settings()).rows) == 4
    assert len(compute_features(sources, settings(resample=4_000)).rows) == 2


def test_resampling_needs_a_known_rate(tmp_path):
    path = save(tmp_path / "a.npy", noise(0, 4 * WINDOW))
    assert option("rate") in "".join(table_of(path, resample=500).failures.values())
    assert len(table_of(path, rate=1_000, resample=500).rows) == 2


def save_columns(path, header):
    samples = noise(0, 2 * WINDOW, header.count(",") + 1)
    np.savetxt(path, samples, delimiter=",", header=header, comments="")
    return path


@pytest.mark.parametrize(("other", "advice"), [("DE,FE,BA", ["DE", "FE"]), ("left,right", [0, 1])])
def test_differing_channels_are_refused_with_advice_that_works(tmp_path, other, advice):
    save_columns(tmp_path / "a.csv", "DE,FE")
    save_columns(tmp_path / "b.csv", other)
    with pytest.raises(MismatchError) as refusal:
        table_of(tmp_path)
    assert option("channels", advice) in str(refusal.value)
    table = table_of(tmp_path, channels=advice)
    assert (len(table.recordings), table.values.shape[1]) == (2, 16)


def test_unnamed_channels_and_letter_case_are_no_difference(tmp_path, caplog):
    save(tmp_path / "a.npy", noise(0, 2, 2 * WINDOW))
    save_columns(tmp_path / "b.csv", "DE,FE")
    save_columns(tmp_path / "c.csv", "de,fe")
    assert len(table_of(tmp_path).recordings) == 3
    assert "ch0,ch1 | DE,FE" in caplog.messages[-1]


def test_settings_equal_their_json_round_trip():
    options = settings("imvmaape", channels=["DE", 1], resample=12_000)
    assert Settings.from_config(json.loads(json.dumps(options.to_config()))) == options
    assert options == replace(options, hop=WINDOW)


@pytest.mark.parametrize(
    "bad", [{"window": 0}, {"hop": 0}, {"hop": 1.5}, {"rate": -1}, {"resample": float("nan")}]
)
def test_settings_out_of_range_name_their_option(bad):
    with pytest.raises(ValueError, match=option(next(iter(bad)))):
        settings(**bad)
