import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from tests.archive.archives import (
    WINDOW,
    contents,
    fresh_frame,
    in_order,
    make_archive,
    noise,
    run,
    save,
    settings,
)
from torchentropy.archive import compute_features, is_store, layout, parts, read_store, writer
from torchentropy.data import find_sources

# Format version 1, written out. Later releases must go on reading this.
IDENTITY = {
    "format_version": 1,
    "settings": {
        "extractor": {
            "name": "mhde",
            "center": True,
            "denoise": None,
            "blocks": [
                {
                    "type": "Entropy",
                    "view": {"type": "Hierarchical", "levels": 3, "decimate": False},
                    "measure": {"type": "Diversity", "dimension": 4, "bins": 30},
                }
            ],
        },
        "window": 256,
        "hop": 256,
        "channels": None,
        "rate": None,
        "resample": None,
    },
}
RECORD = {
    "name": "old.npy",
    "path": "/gone/old.npy",
    "label": "worn",
    "groups": {"load": "1"},
    "channels": ["x"],
    "rate": 1000.0,
    "file_rate": 2000.0,
    "windows": 2,
    "flagged": {"dead": [[1, 2]]},
    "digests": ["0" * 32],
    "fingerprint": "0" * 16,
}


@pytest.fixture
def archive(tmp_path):
    return make_archive(tmp_path / "archive")


@pytest.fixture
def store(archive, tmp_path):
    run(archive, tmp_path / "store")
    return tmp_path / "store"


def test_a_version_1_store_opens_and_resumes(tmp_path, archive):
    old = tmp_path / "old"
    old.mkdir()
    (old / "_store.json").write_text(json.dumps(IDENTITY))
    features = {f"mhde.x.node{node}": np.float32([node, 0]) for node in range(8)}
    rows = pa.table(
        {"source": ["old.npy"] * 2, "start": [0, 256], "label": ["worn"] * 2} | features
    )
    footer = {"torchentropy": json.dumps({"channels": ["x"], "recordings": [RECORD]})}
    pq.write_table(rows.replace_schema_metadata(footer), old / "part-00000001.parquet")

    table = read_store(old)
    assert (table.channels, table.rate, table.flags.tolist()) == (("x",), 1000, ["", "dead"])
    assert table.values.tolist() == [list(range(8)), [0] * 8]
    assert table.recordings["old.npy"].groups == {"load": "1"}
    run(archive, old)
    assert pd.read_parquet(old).columns.tolist() == rows.column_names
    assert len(read_store(old).recordings) == 7


def test_a_new_store_has_the_version_1_layout(store):
    names = sorted(contents(store))
    assert names[:4] == [
        "_last_run.json",
        "_store.json",
        *(f"part-0000000{n}.parquet" for n in "01"),
    ]
    identity = json.loads((store / "_store.json").read_text())
    assert identity["format_version"] == 1
    assert identity["settings"].keys() == IDENTITY["settings"].keys()
    assert json.loads((store / "_last_run.json").read_text()).keys() == {"order", "failures"}
    footer = json.loads(pq.read_metadata(store / names[3]).metadata[b"torchentropy"])
    assert footer.keys() == {"channels", "recordings"}
    assert footer["recordings"][0].keys() == RECORD.keys()
    schema = pq.read_schema(store / names[3])
    assert schema.names[:3] == ["source", "start", "label"]
    assert schema.types == [pa.string(), pa.int64(), pa.string(), *[pa.float32()] * 8]


def test_a_newer_format_is_refused(store, archive):
    (store / "_store.json").write_text('{"format_version": 2}')
    before = contents(store)
    for use in (lambda: read_store(store), lambda: run(archive, store)):
        with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
            use()
    assert contents(store) == before


def test_pandas_the_store_and_memory_agree(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "ROW_GROUP_ROWS", 3)
    monkeypatch.setattr(writer, "PART_BYTES", 150)  # Some recordings spill to disk, and some share.
    save(archive / "worn" / "9.npy", np.r_[noise(9, WINDOW), np.full(WINDOW, np.nan), 1])
    (archive / "worn" / "10.npy").write_bytes(b"")
    run(archive, tmp_path / "store")
    stored = read_store(tmp_path / "store")
    computed = compute_features(find_sources([archive]), settings())
    assert_frame_equal(pd.read_parquet(tmp_path / "store"), computed.to_pandas())
    assert_frame_equal(stored.to_pandas(), computed.to_pandas())
    assert stored.flags.tolist() == computed.flags.tolist()
    assert stored.flags[-1] == "gap"
    assert (stored.recordings, stored.failures) == (computed.recordings, computed.failures)
    assert len(stored.failures) == 1


def test_small_recordings_share_a_part(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PART_SECONDS", (60, 60))
    run(make_archive(tmp_path / "archive", files=100, windows=1), tmp_path / "store")
    assert len(list((tmp_path / "store").glob("*.parquet"))) == 2


def test_a_large_store_is_sampled_evenly(store):
    whole, sample = read_store(store).to_pandas(), read_store(store, max_windows=6).to_pandas()
    assert_frame_equal(sample, whole.iloc[[0, 6, 12, 17, 23, 29]].reset_index(drop=True))


def test_a_rerun_does_nothing(store, archive):
    before = contents(store)
    summary = run(archive, store)
    assert (len(summary.extracted), len(summary.unchanged)) == (0, 6)
    assert contents(store) == before


def test_a_rerun_does_only_new_and_changed_files(store, archive, tmp_path):
    changed = archive / "good" / "1.npy"
    times = changed.stat()
    save(changed, -np.load(changed)[::-1])
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))  # As `cp -p` would leave it.
    save(archive / "good" / "20.npy", noise(20, WINDOW))
    summary = run(archive, store)
    assert [record.name.rpartition("/")[2] for record in summary.extracted] == ["1.npy", "20.npy"]
    expected = fresh_frame(archive, tmp_path / "fresh")
    assert_frame_equal(in_order(pd.read_parquet(store)), in_order(expected))
    assert_frame_equal(read_store(store).to_pandas(), expected)


def test_a_file_that_turns_bad_loses_its_stale_rows(store, archive, tmp_path):
    (archive / "good" / "1.npy").write_bytes(b"junk")
    assert len(run(archive, store).failures) == 1
    assert_frame_equal(pd.read_parquet(store), fresh_frame(archive, tmp_path / "fresh"))


def test_a_deleted_file_keeps_its_rows(store, archive):
    before = pd.read_parquet(store)
    (archive / "good" / "1.npy").unlink()
    run(archive, store)
    assert_frame_equal(pd.read_parquet(store), before)


def test_a_file_moved_to_another_label_is_not_doubled(store, archive, tmp_path):
    (archive / "good" / "1.npy").rename(archive / "worn" / "1.npy")
    run(archive, store)
    expected = fresh_frame(archive, tmp_path / "fresh")
    assert_frame_equal(read_store(store).to_pandas(), expected)


def test_another_spelling_of_the_input_is_not_doubled(store, archive, monkeypatch):
    monkeypatch.chdir(archive / "good")
    for spelling in ("..", ".", "1.npy", archive):
        run(spelling, store)
        assert len(pd.read_parquet(store)) == 30


def test_another_archive_with_the_same_file_names_loses_nothing(store, tmp_path):
    before = pd.read_parquet(store)
    run(make_archive(tmp_path / "other" / "archive", windows=1), store)
    after = pd.read_parquet(store)
    assert_frame_equal(after[: len(before)], before)
    assert after["source"].nunique() == 12


def test_a_new_label_in_a_manifest_replaces_the_rows(archive, tmp_path):
    manifest = archive / "manifest.csv"
    for label in ("good", "cracked"):
        manifest.write_text(f"path,label\ngood/0.npy,{label}\n")
        run(manifest, tmp_path / "store")
        assert pd.read_parquet(tmp_path / "store")["label"].tolist() == [label] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_name_in_another_encoding_is_stored(archive, tmp_path):
    (archive / "worn").rename(archive / os.fsdecode("磨损".encode("gbk")))
    run(archive, tmp_path / "store")
    assert pd.read_parquet(tmp_path / "store")["label"].nunique() == 2
    assert len(run(archive, tmp_path / "store").unchanged) == 6


def test_a_store_inside_the_archive_is_no_input(archive):
    run(archive, archive / "features")
    summary = run(archive, archive / "features")
    assert (len(summary.extracted), len(summary.unchanged), summary.failures) == (0, 6, {})


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"preset": "mde"}, "--preset mhde"),
        ({"window": 128}, "--window 256"),
        ({"hop": 128}, "--hop 256"),
        ({"channels": [0]}, "no --channels"),
        ({"rate": 100}, "no --rate"),
    ],
)
def test_different_settings_are_refused(store, archive, other, named):
    before = contents(store)
    with pytest.raises(ValueError, match=f"different settings.*{named}"):
        run(archive, store, settings(**other))
    assert contents(store) == before


def test_a_store_without_rows_takes_new_settings(archive, tmp_path):
    assert len(run(archive, tmp_path / "store", settings(window=10_000)).failures) == 6
    assert len(run(archive, tmp_path / "store").extracted) == 6


def test_too_short_a_window_is_refused_before_a_store_is_made(archive, tmp_path):
    with pytest.raises(ValueError, match="at least"):
        run(archive, tmp_path / "store", settings(window=4))
    assert not (tmp_path / "store").exists()


def test_anything_but_a_store_is_left_alone(archive):
    before = contents(archive / "good")
    for out in (archive / "good", archive / "good" / "0.npy"):
        with pytest.raises(ValueError, match="is not a store"):
            run(archive, out)
        assert not is_store(out)
    assert contents(archive / "good") == before
    assert not (archive / "good" / "_lock").exists()


def test_a_damaged_part_is_named_and_can_be_replaced(store, archive):
    before = pd.read_parquet(store)
    part = store / "part-00000001.parquet"
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(ValueError, match=f"{part.name} is damaged"):
        run(archive, store)
    part.unlink()
    run(archive, store)
    assert_frame_equal(in_order(pd.read_parquet(store)), in_order(before))


def test_mixed_rates_are_refused_before_a_store_is_made(tmp_path):
    for index in range(60):
        rate = 8_000 if index < 50 else 16_000
        save(tmp_path / "in" / f"{index}.wav", noise(index, 2 * WINDOW), rate)
    with pytest.raises(ValueError, match="--resample 8000"):
        run(tmp_path / "in", tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_a_rate_that_the_first_look_misses_is_still_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "PROBE_SECONDS", -1)
    monkeypatch.setattr(writer, "PART_RECORDINGS", 1)
    for index, rate in enumerate([8_000, 16_000, 8_000]):
        save(tmp_path / "in" / f"{index}.wav", noise(index, 2 * WINDOW), rate)
    with pytest.raises(ValueError, match="--resample 8000"):
        run(tmp_path / "in", tmp_path / "store")
    assert [record.rate for record in read_store(tmp_path / "store").recordings.values()] == [8_000]


def test_a_later_run_keeps_to_the_stores_rate_and_channels(tmp_path):
    store = tmp_path / "store"
    run(save(tmp_path / "a.wav", noise(0, 2 * WINDOW), 8_000), store)
    before = contents(store)
    with pytest.raises(ValueError, match="--resample"):
        run(save(tmp_path / "b.wav", noise(1, 2 * WINDOW), 16_000), store)
    with pytest.raises(ValueError, match="--channels"):
        run(save(tmp_path / "c.wav", noise(2, 2, 2 * WINDOW), 8_000), store)
    assert contents(store) == before
    run(save(tmp_path / "a.wav", noise(0, 2, 2 * WINDOW), 16_000), store)
    assert pd.read_parquet(store).shape == (2, 3 + 16)


def test_a_copy_of_a_store_resumes(store, archive, tmp_path):
    assert run(archive, shutil.copytree(store, tmp_path / "copy")).extracted == []
