from dataclasses import replace

import numpy as np
import pytest

from tests.diagnosis.rig import labelled_folders, load_table, samples, save
from torchentropy.archive import Settings, extract
from torchentropy.data import find_sources
from torchentropy.data.quality.marks import unknown_marks
from torchentropy.data.splits.notes import SplitNote
from torchentropy.diagnosis.examples import Examples
from torchentropy.features import Extractor, preset
from torchentropy.methods import Diversity, Whole


@pytest.fixture
def folder(tmp_path):
    return labelled_folders(tmp_path / "data", recordings=2)


def examples_of(inputs):
    return Examples.from_table(load_table(inputs, preset="mhde"))


COPIES = {"another format": ("copy.npy", None), "shortened": ("copy.wav", 5 * 2048)}


@pytest.mark.parametrize(("name", "length"), COPIES.values(), ids=COPIES)
def test_a_copy_under_another_label_is_refused(folder, name, length):
    save(folder / "outer" / name, samples("inner", 0, rpm=1700)[:length])
    with pytest.raises(ValueError, match=r"copy.*outer.*same.*0\.wav"):
        examples_of(folder)


@pytest.mark.parametrize(("name", "length"), COPIES.values(), ids=COPIES)
def test_a_copy_under_the_same_label_counts_once(folder, name, length):
    save(folder / "inner" / name, samples("inner", 0, rpm=1700)[:length])
    examples = examples_of(folder)
    assert len(examples.rows) == 6 * 8
    [note] = [note for note in examples.notes if note.kind == SplitNote.COPY]
    assert note.facts["name"].endswith(name)


@pytest.mark.parametrize("old", ["0.wav", ".wav"])
def test_rows_without_marks_are_compared_by_their_features(folder, old):
    save(folder / "inner" / "copy.wav", samples("inner", 0, rpm=1700)[: 5 * 2048])
    table = load_table(folder, preset="mhde")
    marks, is_old = table.marks.copy(), table.rows["source"].str.endswith(old).to_numpy()
    marks[is_old] = unknown_marks(is_old.sum(), 1)
    assert len(Examples.from_table(replace(table, marks=marks)).rows) == 6 * 8


def test_a_copy_in_the_counts_of_a_converter_counts_once(folder):
    save(folder / "inner" / "counts.wav", 2**15 * samples("inner", 0, rpm=1700))
    assert len(examples_of(folder).rows) == 6 * 8


def test_rows_without_marks_and_with_few_features_match_nothing(folder):
    table = load_table(folder, preset=Extractor([(Whole(), Diversity())]))
    table.marks[:] = unknown_marks(len(table.marks), 1)
    assert len(Examples.from_table(table).rows) == 6 * 8


def test_whatever_is_left_out_is_named(folder):
    damaged = samples("inner", 50)
    damaged[100], damaged[-2048:] = np.nan, 0
    save(folder / "inner" / "damaged.wav", damaged)
    save(folder / "loose.wav", samples("inner", 51))
    save(folder / "inner" / "short.wav", samples("inner", 52)[:100])
    examples = examples_of(folder)
    assert len(examples.rows) == 6 * 8 + 6
    assert np.isfinite(examples.features.read()).all()
    notes = {(note.kind, note.facts.get("flag")): note for note in examples.notes}
    for flag in ("gap", "dead"):
        assert "damaged.wav" in notes[SplitNote.FLAGGED_WINDOWS, flag]
    assert "loose.wav" in notes[SplitNote.UNLABELLED, None]
    unreadable = notes[SplitNote.UNREADABLE, None].facts
    assert unreadable["name"].endswith("short.wav")
    assert "short" in unreadable["cause"].replace("short.wav", "")


def test_fewer_than_two_classes_are_refused(folder):
    with pytest.raises(ValueError, match=r"two classes.*sub-folder"):
        examples_of(folder / "inner")
    with pytest.raises(ValueError, match="only 'inner'"):
        examples_of([source for source in find_sources(folder) if source.label == "inner"])


def test_labels_that_differ_only_in_case_are_refused(folder):
    (folder / "m.csv").write_text("path,label\ninner/0.wav,Inner\ninner/1.wav,inner\n")
    with pytest.raises(ValueError, match="letter case"):
        examples_of(folder / "m.csv")


def test_a_store_stands_for_its_recordings_but_keeps_its_settings(folder, tmp_path):
    store = tmp_path / "store"
    extract(find_sources(folder), store, Settings(preset("mhde").to_config()))
    stored = load_table(store, preset="mhde", window=2048)
    np.testing.assert_array_equal(stored.values, load_table(folder, preset="mhde").values)
    for option, value in {"preset": "mde", "window": 1024, "channels": (0,)}.items():
        with pytest.raises(ValueError, match=f"another `{option}`"):
            load_table(store, **{option: value})
    with pytest.raises(ValueError, match="alone"):
        load_table([store, folder])
