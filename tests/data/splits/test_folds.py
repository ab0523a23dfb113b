import numpy as np
import pytest

from tests.diagnosis.rig import labelled_folders, load_table, manifest, samples, save
from torchentropy.common.options import SplitOptions
from torchentropy.data.splits.folds import make_split
from torchentropy.data.splits.notes import SplitNote
from torchentropy.diagnosis.examples import Examples


def split_of(examples, hold_out=None, train_on_one=False):
    return make_split(examples, SplitOptions(hold_out, train_on_one))


def examples_of(inputs, **options):
    return Examples.from_table(load_table(inputs, preset="mhde", **options))


def runs(examples, windows):
    return {examples.records[owner].name[-5] for owner in examples.owners[windows]}


def shares_samples(examples, fold):
    same = examples.owners[fold.train, None] == examples.owners[fold.test]
    near = np.abs(examples.starts[fold.train, None] - examples.starts[fold.test]) < 2048
    return (same & near).any()


@pytest.mark.parametrize("recordings", [2, 7])
def test_whole_recordings_are_held_out_by_default_and_each_is_tested_once(tmp_path, recordings):
    examples = examples_of(labelled_folders(tmp_path, recordings, windows=2))
    folds = split_of(examples).folds
    assert len(folds) == min(recordings, 5)
    assert sorted(np.concatenate([f.test for f in folds])) == list(range(len(examples.rows)))
    for fold in folds:
        assert not set(examples.owners[fold.train]) & set(examples.owners[fold.test])
        assert len(fold.train) + len(fold.test) == len(examples.rows)


@pytest.mark.parametrize("hop", [2048, 300])
def test_one_recording_a_class_gives_blocks_of_time_that_share_no_sample(tmp_path, hop):
    examples = examples_of(labelled_folders(tmp_path, recordings=1), hop=hop)
    split = split_of(examples)
    assert len(split.folds) == 5
    assert split.notes[0].kind == SplitNote.HELD_OUT_BY_TIME
    assert not any(shares_samples(examples, fold) for fold in split.folds)


def test_only_the_classes_with_one_recording_are_split_in_time(tmp_path):
    save(labelled_folders(tmp_path) / "ball" / "0.wav", samples("ball", 9))
    save(tmp_path / "tiny" / "0.wav", samples("ball", 10, windows=1))
    examples = examples_of(tmp_path)
    split = split_of(examples)
    for fold in split.folds:
        both = set(examples.owners[fold.train]) & set(examples.owners[fold.test])
        assert {examples.records[owner].label for owner in both} == {"ball"}
    by_time, untested = split.notes
    assert (by_time.kind, by_time.facts) == (
        SplitNote.HELD_OUT_BY_TIME,
        {"labels": ["ball", "tiny"]},
    )
    assert (untested.kind, untested.facts) == (SplitNote.NEVER_TESTED, {"labels": ["tiny"]})


def test_a_group_column_is_held_out_by_default_however_it_is_spelt(tmp_path):
    spellings = {"0": "Rig A", "1": "rig a", "2": "1", "3": "1.0"}
    folder = labelled_folders(tmp_path, recordings=4, windows=2)
    examples = examples_of(manifest(folder, "group", lambda path: spellings[path.stem]))
    sides = [(runs(examples, f.train), runs(examples, f.test)) for f in split_of(examples).folds]
    assert sides == [({"2", "3"}, {"0", "1"}), ({"0", "1"}, {"2", "3"})]


def test_training_on_one_load_tests_all_the_others(tmp_path):
    examples = examples_of(manifest(labelled_folders(tmp_path, windows=2), "load"))
    fold = split_of(examples, "Load", train_on_one=True).folds[1]
    assert (fold.name, runs(examples, fold.train)) == ("load 1", {"1"})
    assert runs(examples, fold.test) == {"0", "2"}


def test_the_random_split_is_labelled_optimistic(tmp_path):
    split = split_of(examples_of(labelled_folders(tmp_path)), "random")
    assert [note.kind for note in split.notes] == [SplitNote.RANDOM_SPLIT]
    assert {fold.kind for fold in split.folds} == {"repeat"}
    assert "optimistic" in split.description
    assert len({tuple(fold.test) for fold in split.folds}) == 5
    assert all(sorted([*fold.train, *fold.test]) == list(range(72)) for fold in split.folds)


def test_impossible_splits_name_the_cause(tmp_path):
    folder = labelled_folders(tmp_path, windows=1)
    examples = examples_of(manifest(folder, "load", lambda path: path.stem.strip("0")))
    with pytest.raises(ValueError, match=r"no 'speed'.*recording, time, random, load"):
        split_of(examples, "speed")
    with pytest.raises(ValueError, match=r"load.*0.wav"):
        split_of(examples, "load")
    with pytest.raises(ValueError, match=r"train_on_one.*hold_out"):
        split_of(examples, train_on_one=True)
