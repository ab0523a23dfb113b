"""No rerun loses a row, or lets a wrong one be trained on."""

import json
import random
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import torchentropy as te
from tests.archive.archives import WINDOW, contents, make_archive, noise, run, save, settings
from torchentropy.archive import writer
from torchentropy.cli import main
from torchentropy.common.checked_json import DamageError
from torchentropy.common.option_names import option
from torchentropy.data.pipeline import batches, reader_pool
from torchentropy.data.pipeline.schema import MismatchError
from torchentropy.diagnosis.inputs import InputNote


def chmod(archive, mode=0o600):
    for path in archive.glob("*/*"):
        path.chmod(mode)


def interrupted(archive, store, monkeypatch, at):
    """Run until the reader gets to the file `at`."""
    read_spans = batches.read_spans

    def read_or_stop(source, *rest):
        if source.path.name == at:
            raise KeyboardInterrupt
        return read_spans(source, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(reader_pool, "JOB_FILES", 1)
        patch.setattr(batches, "read_spans", read_or_stop)
        with pytest.raises(KeyboardInterrupt):
            run(archive, store)


def write_manifest(archive, label=lambda path: path.parent.name):
    rows = [
        f"{p},{label(p)},pump {p.stem},2027-01-0{int(p.stem) + 1},1000" for p in archive.glob("*/*")
    ]
    path = archive.with_name("manifest.csv")
    path.write_text("\n".join(["path,label,machine,time,rate", *sorted(rows)]))
    return path


def stated(store):
    records = te.read_store(store).recordings.values()
    return {
        Path(record.name).name: (record.label, record.groups, record.rate) for record in records
    }


def finish_as_told(capsys, command, store):
    capsys.readouterr()
    out = ["--out", f"{store}.model"] if command == "train" else []
    assert main([command, str(store), *out]) == 2
    told = shlex.split(capsys.readouterr().err.partition("run: ")[2])
    assert told[:2] == ["torchentropy", "extract"]
    assert main(told[1:]) == 0
    assert te.train(store).classes == ["good", "worn"]


def test_an_interrupted_or_refused_rerun_keeps_every_row(archive, store, monkeypatch):
    before, files = pd.read_parquet(store), contents(store)
    chmod(archive)
    with pytest.raises(ValueError, match="hop"):
        run(archive, store, settings(hop=9))
    save(archive / "other" / "0.npy", noise(0, 2, WINDOW))
    with pytest.raises(MismatchError, match="'other'"):
        run(archive, store)
    assert contents(store) == files
    shutil.rmtree(archive / "other")
    interrupted(archive, store, monkeypatch, "3.npy")
    assert_frame_equal(pd.read_parquet(store), before)


def test_a_file_that_turns_unreadable_keeps_its_rows_and_is_reported(archive, store):
    before, path = pd.read_parquet(store), archive / "good" / "1.npy"
    sound = path.read_bytes()
    path.write_bytes(b"junk")
    for _ in range(2):
        assert list(run(archive, store).failures) == [str(path)]
        assert_frame_equal(pd.read_parquet(store), before)
    errors = [verdict.source for verdict in te.diagnose(te.train(store), store) if verdict.error]
    assert errors == [str(path)]
    path.write_bytes(sound)
    run(archive, store)
    assert not te.read_store(store).failures


def test_a_file_that_may_not_be_opened_fails_alone(archive, store, monkeypatch):
    np.savetxt(locked := archive / "good" / "9.csv", noise(9, WINDOW))
    run(archive, store)
    before, open_file = pd.read_parquet(store), Path.open

    def refuse(path, *rest, **options):
        if path == locked:
            raise PermissionError(13, "Permission denied", str(path))
        return open_file(path, *rest, **options)

    locked.chmod(0)
    monkeypatch.setattr(Path, "open", refuse)  # Root may open anything.
    assert list(run(archive, store).failures) == [str(locked)]
    assert_frame_equal(pd.read_parquet(store), before)


def test_what_an_input_does_not_state_stays(archive, tmp_path):
    store = tmp_path / "store"
    run(write_manifest(archive, lambda path: f"class {int(path.stem) % 2}"), store)
    before = stated(store)
    for inputs in (archive / "good", archive / "worn" / "4.npy", archive, tmp_path / "archive"):
        assert run(inputs, store).extracted == []
        assert stated(store) == before
    save(archive / "good" / "0.npy", noise(70, WINDOW))
    assert len(run(archive / "good", store).extracted) == 1
    assert stated(store) == before


def test_a_deeper_folder_does_not_relabel(tmp_path):
    save(tmp_path / "in" / "worn" / "january" / "0.npy", noise(0, WINDOW))
    for inputs in (tmp_path / "in", tmp_path / "in" / "worn"):
        run(inputs, tmp_path / "store")
        assert pd.read_parquet(tmp_path / "store")["label"].tolist() == ["worn"]


@pytest.mark.parametrize(
    ("before", "after", "listed", "label"),
    [
        ("worn/set/fine", "worn/set/worn", "worn/set", "worn"),
        ("worn/set/fine", "worn/set/set", "worn/set", "set"),
        ("worn/set/fine/worn", "worn/set/worn", "worn/set", "worn"),
        ("worn/set/fine/may", "worn/set/fine/june", "worn/set", "fine"),
        ("worn/set/fine/may", "elsewhere/fine/may", "elsewhere/fine", "fine"),
    ],
)
def test_a_file_takes_the_label_of_a_folder_that_it_has_entered(
    tmp_path, before, after, listed, label
):
    path, store = save(tmp_path / before / "0.npy", noise(0, WINDOW)), tmp_path / "store"
    run(tmp_path / "worn" / "set", store)
    run(tmp_path / "worn", store)
    assert pd.read_parquet(store)["label"].tolist() == ["fine"]
    (tmp_path / after).mkdir(parents=True)
    path.rename(tmp_path / after / "0.npy")
    run(tmp_path / listed, store)
    assert pd.read_parquet(store)["label"].tolist() == [label]


def test_a_new_label_or_condition_reads_no_samples(archive, tmp_path, monkeypatch):
    store = tmp_path / "store"
    run(write_manifest(archive), store)
    before = te.read_store(store).values
    monkeypatch.setattr(batches, "read_spans", None)
    manifest = write_manifest(archive, lambda path: "all")
    manifest.write_text(manifest.read_text().replace("pump", "fan"))
    for restated in (6, 0):
        summary = run(manifest, store)
        assert (len(summary.restated), summary.extracted, summary.failures) == (restated, [], {})
    frame = te.read_store(store).to_pandas()
    assert set(pd.read_parquet(store)["label"]) == set(frame["label"]) == {"all"}
    assert frame["machine"].unique().tolist() == [f"fan {n}" for n in range(6)]
    np.testing.assert_array_equal(te.read_store(store).values, before)


def test_a_deleted_file_is_withdrawn_only_by_a_rerun_on_its_folder(archive, store, capsys):
    bad = archive / "good" / "1.npy"
    bad.rename(archive.parent / "aside")
    run([archive / "worn", archive / "good" / "0.npy"], store)
    assert te.train(store).windows == {"good": 15, "worn": 15}
    assert main(["extract", str(archive), "--out", str(store), "--window", "256"]) == 0
    assert f"training leaves them out): {bad}" in capsys.readouterr().out
    assert len(pd.read_parquet(store)) == 30
    model = te.train(store)
    assert model.windows == {"good": 10, "worn": 15}
    [note] = [note for note in model.notes if note.kind == InputNote.WITHDRAWN_LEFT_OUT]
    assert note.facts["recordings"] == [str(bad)]
    assert te.train(store, include_withdrawn=True).windows["good"] == 15
    (archive.parent / "aside").rename(bad)
    run(archive, store)
    shutil.rmtree(archive)
    assert te.train(store).windows == {"good": 15, "worn": 15}


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_file_deleted_before_its_archive_moved_is_withdrawn(
    archive, store, tmp_path, monkeypatch, is_interrupted
):
    (archive / "good" / "bad.npy").write_bytes(b"junk")
    run(archive, store)
    for name in ("1.npy", "bad.npy"):
        (archive / "good" / name).unlink()
    deleted, moved = str(archive / "good" / "1.npy"), archive.rename(tmp_path / "moved")
    save(archive / "good" / "from the logger.npy", noise(71, WINDOW))
    if is_interrupted:
        interrupted(moved, store, monkeypatch, "4.npy")
    assert run(moved, store).withdrawn == ([] if is_interrupted else [deleted])
    assert run(moved, store).withdrawn == []
    table = te.read_store(store)
    assert (table.withdrawn, table.failures, len(table.recordings)) == ({deleted}, {}, 6)
    assert te.train(store).windows == {"good": 10, "worn": 15}


def test_a_move_withdraws_nothing_that_is_only_out_of_sight(archive, store, tmp_path):
    other = save(tmp_path / "other" / "good" / "0.npy", noise(70, WINDOW)).parents[1]
    run(other, store)
    shutil.rmtree(other)
    moved = archive.rename(tmp_path / "moved")
    te.extract(moved, store, settings(), "cpu", where={"label": ["good"]})
    assert not te.read_store(store).withdrawn
    (moved / "good" / "1.npy").unlink()
    (tmp_path / "few" / "good").mkdir(parents=True)
    (moved / "good" / "0.npy").rename(tmp_path / "few" / "good" / "0.npy")
    run(tmp_path / "few", store)
    assert not te.read_store(store).withdrawn


def test_a_class_that_is_all_withdrawn_is_refused(archive, store, capsys):
    shutil.rmtree(archive / "worn")
    run(archive, store)
    command = ["train", str(store), "--out", f"{store}.model"]
    assert main(command) == 2
    assert "'worn' is withdrawn" in (error := capsys.readouterr().err)
    assert "--include-withdrawn" in error
    assert main([*command, "--include-withdrawn"]) == 0


@pytest.mark.parametrize("extracts_both", [True, False])
def test_a_copied_archive_has_one_set_of_rows_once_the_original_is_gone(
    archive, tmp_path, extracts_both
):
    store = tmp_path / "store"
    run(write_manifest(archive, lambda path: f"class {int(path.stem) % 2}"), store)
    before, copy = stated(store), shutil.copytree(archive, tmp_path / "copy")
    if extracts_both:
        run(copy, store)
        assert len(pd.read_parquet(store)) == 60
    shutil.rmtree(archive)
    run(copy, store)
    frame = pd.read_parquet(store)
    assert (len(frame), frame["source"].str.startswith(str(copy)).all()) == (30, True)
    assert run(copy, store).extracted == []
    assert stated(store) == before


@pytest.mark.slow
def test_any_flipped_bit_is_found_and_mended(archive, store):
    expected, rng = pd.read_parquet(store), random.Random(0)
    for turn in range(80):
        path = sorted(set(store.glob("*")) - {*store.glob("_[dlr]*"), store / "_metadata"})[
            turn % 5
        ]
        sound = path.read_bytes()
        damaged = bytearray(sound)
        damaged[rng.randrange(len(sound))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        if path.name == "_store.json" and json.loads(sound) == _json_or_none(damaged):
            path.write_bytes(sound)
            continue
        with pytest.raises(DamageError, match=path.name):
            te.read_store(store)
        run(archive, store)
        assert_frame_equal(te.read_store(store).to_pandas(), expected)
        assert_frame_equal(pd.read_parquet(store), expected)


def _json_or_none(text):
    try:
        return json.loads(text)
    except ValueError:
        return None


def test_a_mended_part_keeps_its_labels_and_says_what_is_lost(archive, tmp_path):
    store = tmp_path / "store"
    run(write_manifest(archive, lambda path: f"class {int(path.stem) % 2}"), store)
    before = stated(store)
    (store / "part-00000001.parquet").write_bytes(b"junk")
    (archive / "worn" / "5.npy").unlink()
    run(archive / "good", store)
    del before["5.npy"]
    assert stated(store) == before
    assert "lost part" in te.read_store(store).failures[str(archive / "worn" / "5.npy")]
    assert (store / "_damaged-part-00000001.parquet").read_bytes() == b"junk"


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_store_that_lacks_a_part_is_refused_with_its_cure(archive, store, capsys, command):
    (store / "part-00000001.parquet").unlink()
    finish_as_told(capsys, command, store)


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_an_unfinished_store_is_refused_with_its_cure(
    archive, tmp_path, monkeypatch, capsys, command
):
    store = tmp_path / "a store"
    interrupted(archive, store, monkeypatch, "5.npy")
    run(archive / "good", store)  # Another run's end does not finish the first.
    assert len(te.read_store(store).recordings) == 5
    finish_as_told(capsys, command, store)


def test_a_failure_is_kept_until_it_succeeds_or_is_withdrawn(archive, store, tmp_path):
    bad = [archive / "good" / f"bad{n}.npy" for n in range(2)]
    for path in bad:
        path.write_bytes(b"junk")
    run(archive, store)
    assert not run(save(tmp_path / "second" / "9.npy", noise(9, WINDOW)).parent, store).failures
    assert list(te.read_store(store).failures) == list(map(str, bad))
    run(save(bad[0], noise(10, WINDOW)), store)
    bad[1].unlink()
    assert list(te.read_store(store).failures) == [str(bad[1])]
    run(archive, store)
    assert te.read_store(store).failures == {}


@pytest.mark.slow
def test_a_reader_gets_a_whole_state_during_reruns(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PART_RECORDINGS", 5)
    archive, store = make_archive(tmp_path / "archive", files=40), tmp_path / "store"
    run(archive, store)
    expected = te.read_store(store).values

    def rerun():
        for turn in range(6):
            chmod(archive, 0o600 + turn % 2 * 0o40)
            next(archive.glob("good/*")).rename(archive / "good" / f"moved{turn}.npy")
            run(archive, store)

    thread = threading.Thread(target=rerun)
    thread.start()
    while thread.is_alive():
        np.testing.assert_array_equal(np.sort(te.read_store(store).values, 0), np.sort(expected, 0))


def test_conditions_reach_pandas_and_the_verdicts_of_a_store(
    archive, tmp_path, monkeypatch, capsys
):
    manifest, store, model = write_manifest(archive), tmp_path / "store", tmp_path / "model"
    run(manifest, store)
    frame = te.read_store(store).to_pandas()
    assert frame.iloc[-1][["machine", "time"]].tolist() == ["pump 5", "2027-01-06"]
    assert_frame_equal(frame.iloc[:, :-2], pd.read_parquet(store))
    te.train(store).save(model)
    assert main(["diagnose", str(model), str(manifest), "--json"]) == 0
    from_files = capsys.readouterr().out
    monkeypatch.setattr(te.Extractor, "forward", None)
    assert main(["diagnose", str(model), str(store), "--json"]) == 0
    assert capsys.readouterr().out == from_files
    assert json.loads(from_files.splitlines()[0])["conditions"] == {
        "machine": "pump 0",
        "time": "2027-01-01",
    }


@pytest.mark.parametrize(
    ("options", "needed"),
    [
        ({"preset": "mde"}, option("preset", "mhde")),
        ({"window": 128}, option("window", 256)),
        ({"rate": 9}, option("resample", 1000)),
    ],
)
def test_a_store_of_other_features_is_not_diagnosed(archive, tmp_path, options, needed):
    model = te.train(archive, preset="mhde", window=WINDOW, rate=1000)
    run(archive, tmp_path / "store", settings(**options))
    with pytest.raises(ValueError, match=needed):
        te.diagnose(model, tmp_path / "store")
