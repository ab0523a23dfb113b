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
    plain_features,
    run,
    save,
    settings,
)
from tests.released.fixtures import write_with_temperature
from torchentropy.archive import compute_features, is_store, parts, read_store, rows, writer
from torchentropy.archive.parts import open_part
from torchentropy.archive.table import TableNote
from torchentropy.common.option_names import option
from torchentropy.data import Source, find_sources
from torchentropy.data.formats.streams.stream import ReadingNote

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


def test_a_version_1_store_opens_and_resumes(tmp_path, archive):
    old = tmp_path / "old"
    old.mkdir()
    (old / "_store.json").write_text(json.dumps(IDENTITY))
    features = {f"mhde.x.node{node}": np.float32([node, 0]) for node in range(8)}
    table = pa.table(
        {"source": ["old.npy"] * 2, "start": [0, 256], "label": ["worn"] * 2} | features
    )
    footer = {"torchentropy": json.dumps({"channels": ["x"], "recordings": [RECORD]})}
    columns = ["source", "start", "label", "flag", *features]
    pq.write_table(table.replace_schema_metadata(footer), old / "part-00000001.parquet")

    table = read_store(old)
    assert (table.channels, table.rate, table.flags.tolist()) == (("x",), 1000, ["", "dead"])
    assert table.values.tolist() == [list(range(8)), [0] * 8]
    assert table.recordings["old.npy"].groups == {"load": "1"}
    run(archive, old)
    assert pd.read_parquet(old).columns.tolist() == columns
    assert pd.read_parquet(old)["flag"].dropna().to_dict() == {1: "dead"}
    assert len(read_store(old).recordings) == 7


def test_a_new_store_has_the_version_3_layout(store):
    [marks] = store.glob("_marks-00000001-*.npy")
    names = [f"part-0000000{number}.parquet" for number in "01"]
    others = {"_contents.json", "_store.json", "_recordings.parquet", "_metadata", marks.name}
    assert contents(store).keys() == {*names, *others}
    assert np.load(marks).tobytes() == read_store(store).marks.tobytes()
    identity = json.loads((store / "_store.json").read_text())
    assert identity["format_version"] == 3
    assert identity["settings"].keys() == {*IDENTITY["settings"], "band"}
    listed = json.loads((store / "_contents.json").read_text())
    assert [*listed] == [
        *("checksum", "settings", "parts", "sources", "pending", "withdrawn", "failures")
    ]
    footer = json.loads(pq.read_metadata(store / names[1]).metadata[b"torchentropy"])
    assert footer.keys() == {"format", "channels", "recordings", "notes", "marks", "checksum"}
    added = {"sensors", "notes", "units", "samples", "started", "opening"}
    assert footer["recordings"][0].keys() == {*RECORD, *added}
    schema = pq.read_table(store / names[1], page_checksum_verification=True).schema
    assert schema.names[:4] == ["source", "start", "label", "flag"]
    assert schema.types == [pa.string(), pa.int64(), pa.string(), pa.string(), *[pa.float32()] * 8]


def test_notes_keep_their_kind_and_facts_through_a_store(tmp_path):
    path, store = write_with_temperature(tmp_path / "a.csv", 0), tmp_path / "store"
    [record] = run(path, store).extracted
    run(Source(path, str(path), "worn"), store)  # A new label rewrites the part.
    stored = read_store(store).recordings[record.name]
    [note] = stored.notes
    assert (stored.label, stored.notes) == ("worn", record.notes)
    assert (note.kind, list(note.facts["channels"])) == (ReadingNote.SIDE_CHANNELS, ["temp_C"])
    assert note.facts == record.notes[0].facts


def test_notes_that_a_store_kept_as_text_say_so(tmp_path, monkeypatch):
    whole_footer = parts.Part._footer

    def footer_without_kinds(part):
        footer = json.loads(whole_footer(part))
        del footer["notes"]
        return json.dumps(footer)

    path, store = write_with_temperature(tmp_path / "a.csv", 0), tmp_path / "store"
    with monkeypatch.context() as patch:
        patch.setattr(parts.Part, "_footer", footer_without_kinds)
        [record] = run(path, store).extracted
    for _ in range(2):
        [note] = read_store(store).recordings[record.name].notes
        assert (note, note.kind, note.facts) == (record.notes[0], TableNote.FROM_OLDER_STORE, {})
        run(Source(path, str(path), "worn"), store)


def test_a_newer_format_is_refused(store, archive):
    (store / "_store.json").write_text('{"format_version": 4}')
    before = contents(store)
    for use in (lambda: read_store(store), lambda: run(archive, store)):
        with pytest.raises(ValueError, match="version 4"):
            use()
    assert contents(store) == before


def test_pandas_the_store_and_memory_agree(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "ROW_GROUP_ROWS", 3)
    monkeypatch.setattr(writer, "PART_BYTES", 280)  # Some recordings share a part.
    monkeypatch.setattr(rows, "SPOOL_BYTES", 100)
    save(archive / "worn" / "9.npy", np.r_[noise(9, WINDOW), np.full(WINDOW, np.nan), 1])
    (archive / "worn" / "10.npy").write_bytes(b"")
    run(archive, tmp_path / "store")
    stored = read_store(tmp_path / "store")
    computed = compute_features(find_sources([archive]), settings())
    assert_frame_equal(pd.read_parquet(tmp_path / "store"), computed.to_pandas())
    assert_frame_equal(stored.to_pandas(), computed.to_pandas())
    assert stored.flags.tolist() == computed.flags.tolist()
    assert stored.flags[-1] == "gap"
    assert stored.marks.tobytes() == computed.marks.tobytes()
    assert (stored.recordings, stored.failures) == (computed.recordings, computed.failures)
    assert len(stored.failures) == 1


def test_small_recordings_share_a_part(tmp_path):
    run(make_archive(tmp_path / "archive", files=100, windows=1), tmp_path / "store")
    assert len(list((tmp_path / "store").glob("part-*"))) == 2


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
        ({"preset": "mde"}, option("preset", "mhde")),
        ({"window": 128}, option("window", 256)),
        ({"hop": 128}, option("hop", 256)),
        ({"channels": [0]}, option("channels")),
        ({"rate": 100}, option("rate")),
    ],
)
def test_different_settings_are_refused(store, archive, other, named):
    before = contents(store)
    with pytest.raises(ValueError, match=named):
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


def test_a_copy_of_a_store_resumes(store, archive, tmp_path):
    assert run(archive, shutil.copytree(store, tmp_path / "copy")).extracted == []


@pytest.mark.parametrize("channels", [("b",), ("b", "a"), (1,)])
def test_a_store_of_chosen_channels_opens_and_is_current(tmp_path, channels):
    samples, path, store = noise(0, 2, 3 * WINDOW), tmp_path / "in.npz", tmp_path / "store"
    np.savez(path, a=samples[0], b=samples[1])
    run(path, store, settings(channels=channels))
    table, files = read_store(store), contents(store)
    assert table.channels == ("b", "a")[: len(channels)]
    np.testing.assert_allclose(table.values, plain_features(samples[::-1][: len(channels)]), 1e-5)
    assert run(path, store, settings(channels=channels)).extracted == []
    assert contents(store) == files


def test_arrow_reads_parts_only_through_its_own_files(store, monkeypatch):
    """Its threads abort the process if they let go of a Python file as the interpreter ends."""
    given, parquet_file = [], pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda file: given.append(file) or parquet_file(file))
    read_store(store)
    assert [type(file) for file in given] == [pa.OSFile, pa.OSFile]


@pytest.mark.skipif(os.name == "nt", reason="Windows does not replace an open file")
def test_an_open_part_stays_as_it_was_opened(archive, store):
    before = read_store(store)
    with open_part(store / "part-00000001.parquet") as opened:
        save(archive / "good" / "0.npy", noise(70, WINDOW))
        run(archive, store)
        rows = opened.read(0, 30)
    assert len(read_store(store).values) == 27
    np.testing.assert_array_equal(rows["values"], before.values)
    assert rows["marks"].tobytes() == before.marks.tobytes()
