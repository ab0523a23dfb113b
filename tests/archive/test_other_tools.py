"""A store is plain Parquet, which other tools read as `read_store` does."""

import os
import shutil
import stat
from datetime import datetime

import duckdb
import fastparquet
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import torchentropy as te
from tests.archive.archives import WINDOW, contents, noise, run, save
from tests.released.fixtures import unpack
from torchentropy.archive import parts, writer
from torchentropy.common.checked_json import DamageError
from torchentropy.data import Source

READERS = {
    "pandas": lambda store: pd.read_parquet(store),
    "fastparquet": lambda store: fastparquet.ParquetFile(str(store)).to_pandas(),
    "polars": lambda store: pl.read_parquet(f"{store}/part-*.parquet").to_pandas(),
    "duckdb": lambda store: duckdb.sql(f"FROM '{store}/part-*.parquet'").df(),
}


def recordings_of(store):
    return pd.read_parquet(store / "_recordings.parquet")


@pytest.fixture
def flawed(archive, tmp_path, monkeypatch):
    """A store of several parts and row groups, whose last recording has three flags."""
    monkeypatch.setattr(parts, "ROW_GROUP_ROWS", 7)
    monkeypatch.setattr(writer, "PART_RECORDINGS", 4)
    windows = noise(9, 5, WINDOW)
    windows[1], windows[2, 5], windows[4] = 0, np.nan, windows[4].clip(-1, 1)
    save(archive / "worn" / "9.npy", windows.ravel())
    run(archive, tmp_path / "store")
    return tmp_path / "store"


@pytest.mark.parametrize("tool", READERS)
def test_other_tools_read_every_column(flawed, tool):
    frame, table = READERS[tool](flawed), te.read_store(flawed)
    assert frame["flag"].fillna("").tolist() == [""] * 30 + ["", "dead", "gap", "", "clipped"]
    for name in ("source", "start", "label"):
        assert frame[name].tolist() == table.rows[name].tolist()
    np.testing.assert_array_equal(frame.iloc[:, 4:], table.values)


def test_a_part_is_only_its_columns_and_its_footer(flawed):
    for path in flawed.glob("part-*"):
        metadata = pq.read_metadata(path)
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        columns = [group.column(at) for group in groups for at in range(group.num_columns)]
        stored = sum(column.total_compressed_size for column in columns)
        assert path.stat().st_size == 4 + stored + metadata.serialized_size + 8


def test_recordings_have_their_conditions_and_times(tmp_path):
    names, store = ["a.npy", "b 2024-03-05_10-30.npy", "c.npy"], tmp_path / "store"
    for seed, name in enumerate(names):
        save(tmp_path / "in" / name, noise(seed, WINDOW))
    manifest = tmp_path / "list.csv"
    manifest.write_text(
        "path,label,rate,load,time\nin/a.npy,good,500,2,2027-01-06 08:00+02:00\n"
        f"in/{names[1]},worn,500,,\nin/c.npy,,500,0,\n"
    )
    run(manifest, store)
    (tmp_path / "in" / "c.npy").unlink()
    run(tmp_path / "in", store)
    assert pq.read_table(store / "_recordings.parquet").to_pydict() == {
        "source": [str(tmp_path / "in" / name) for name in names],
        "label": ["good", "worn", None],
        "rate": [500, 500, 500],
        "time": [datetime(2027, 1, 6, 6), datetime(2024, 3, 5, 10, 30), None],
        "withdrawn": [False, False, True],
        "load": ["2", None, "0"],
        "condition.time": ["2027-01-06 08:00+02:00", None, None],
    }


def test_a_date_that_reads_two_ways_gives_no_time(tmp_path):
    for seed, name in enumerate(["01-02-2024.npy", "2024-03-04.npy"]):
        save(tmp_path / "in" / name, noise(seed, WINDOW))
    run(tmp_path / "in", tmp_path / "store")
    times = pq.read_table(tmp_path / "store" / "_recordings.parquet")["time"]
    assert times.to_pylist() == [None, datetime(2024, 3, 4)]


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_a_rerun_mends_the_table_of_recordings(archive, store, spoil):
    before = contents(store)
    spoil(store / "_recordings.parquet")
    assert run(archive, store).extracted == []
    assert contents(store) == before


def test_lost_marks_are_named_and_made_again(archive, store):
    before, [marks] = te.read_store(store).marks, store.glob("_marks-*")
    marks.unlink()
    with pytest.raises(DamageError, match=marks.name):
        te.read_store(store)
    run(archive, store)
    assert te.read_store(store).marks.tobytes() == before.tobytes()


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_lost_marks_cost_no_features_of_a_file_that_is_gone(archive, store, spoil):
    before, [marks] = te.read_store(store), store.glob("_marks-*")
    spoil(marks)
    (archive / "good" / "0.npy").unlink()
    assert len(run(archive / "good" / "1.npy", store).extracted) == 5
    after = te.read_store(store)
    pd.testing.assert_frame_equal(after.to_pandas(), before.to_pandas())
    assert np.isnan(after.marks["level"][:4]).all()
    assert after.marks[4:].tobytes() == before.marks[4:].tobytes()
    assert len(list(store.glob("_marks-*"))) == 1


def test_no_condition_takes_the_name_of_another_column(tmp_path):
    titles = ["flag", "start", "Withdrawn", "condition.flag", "load", "Load", "mhde.ch0.node0"]
    path, store = save(tmp_path / "a.npy", noise(0, WINDOW)), tmp_path / "store"
    groups = {title: f"of {title}" for title in titles}
    te.extract([Source(path, str(path), groups=groups)], store, window=WINDOW)
    joined = pd.read_parquet(store).merge(recordings_of(store))
    assert joined.iloc[0, -len(titles) :].tolist() == list(groups.values())
    assert joined["condition.flag"].item() == "of flag"
    assert joined.columns.str.lower().is_unique


def test_a_part_that_is_read_only_is_replaced_and_stays_so(archive, store, monkeypatch):
    part, seal, modes = store / "part-00000001.parquet", parts.seal, []
    part.chmod(0o444)

    def note_mode(file):  # Root could write it anyway.
        modes.append(os.fstat(file.fileno()).st_mode & stat.S_IWUSR)
        seal(file)

    monkeypatch.setattr(parts, "seal", note_mode)
    run(save(archive / "good" / "0.npy", noise(70, WINDOW)), store)
    assert (modes, stat.S_IMODE(part.stat().st_mode)) == ([stat.S_IWUSR], 0o444)


def test_a_reader_follows_a_part_whose_marks_are_replaced_as_it_opens(archive, store, monkeypatch):
    open_marks = parts._open_marks

    def after_a_rerun(*arguments):
        monkeypatch.undo()
        run(save(archive / "good" / "0.npy", noise(70, WINDOW)), store)
        return open_marks(*arguments)

    monkeypatch.setattr(parts, "_open_marks", after_a_rerun)
    assert len(te.read_store(store).values) == 27


@pytest.mark.parametrize("version", "12")
def test_a_version_that_damage_has_lowered_is_found(store, version):
    path = store / "_store.json"
    path.write_text(path.read_text().replace('_version": 3', f'_version": {version}'))
    with pytest.raises(DamageError, match=path.name):
        te.read_store(store)


@pytest.mark.parametrize("commit", ["03d8e71", "7b07e62"])
def test_the_next_run_rewrites_a_released_store_without_its_recordings(tmp_path, commit):
    store = unpack(commit, tmp_path / "released") / "store"
    old, old_part = te.read_store(store), shutil.copy(store / "part-00000001.parquet", tmp_path)
    for _ in range(2):
        te.extract([], store, window=WINDOW)
        new = te.read_store(store)
        assert all("flag" in pq.read_schema(path).names for path in store.glob("part-*"))
        pd.testing.assert_frame_equal(pd.read_parquet(store), old.to_pandas().iloc[:, :-1])
        assert (new.recordings, new.marks.tobytes()) == (old.recordings, old.marks.tobytes())
        loads = {name: record.groups["load"] for name, record in old.recordings.items()}
        assert recordings_of(store).set_index("source")["load"].to_dict() == loads
        shutil.copy(old_part, store)  # As a run that was killed halfway leaves it.


@pytest.mark.parametrize("commit", ["03d8e71", "7b07e62"])
def test_a_reader_follows_a_store_that_is_converted_as_it_reads(tmp_path, monkeypatch, commit):
    store = unpack(commit, tmp_path / "released") / "store"
    before = te.read_store(store).to_pandas()

    def after_a_rerun(path):
        monkeypatch.undo()
        te.extract([], store, window=WINDOW)
        return parts.open_part(path)

    monkeypatch.setattr("torchentropy.archive.store.open_part", after_a_rerun)
    pd.testing.assert_frame_equal(te.read_store(store).to_pandas(), before)
