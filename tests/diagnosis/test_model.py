import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.diagnosis.rig import TRAINED, labelled_folders, load_table, samples, save
from torchentropy.common.notes import Note
from torchentropy.diagnosis.heads.classifier import HEADS
from torchentropy.diagnosis.judging.diagnose import diagnose
from torchentropy.diagnosis.migrations import KIND_NOT_STORED
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.training import train

HEADER = "torchentropy-model.json"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return load_table(labelled_folders(tmp_path_factory.mktemp("data")), preset="mhde")


@pytest.fixture
def saved(table, tmp_path):
    train(table).save(tmp_path / "model")
    return tmp_path / "model"


def write_archive(path, header, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(HEADER, json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


def edit(path, header=(), arrays=()):
    with np.load(path) as archive:
        members = dict(archive)
    write_archive(path, json.loads(members.pop(HEADER)) | dict(header), members | dict(arrays))


@pytest.mark.slow
@pytest.mark.parametrize("head", HEADS)
def test_every_head_diagnoses_alike_after_saving(table, tmp_path, head):
    model = train(table, head=head)
    model.save(tmp_path / "model")
    new = [save(tmp_path / f"{state}.wav", samples(state, 999)) for state in TRAINED]
    verdicts = diagnose(model, new)
    assert [(v.label, v.known) for v in verdicts] == [(state, True) for state in TRAINED]
    assert diagnose(tmp_path / "model", new) == verdicts


SPACE = {"means": [[0.0] * 5, [3.0, 0, 0, 0, 0]], "scale": [1.0] * 5}
SPACE |= {"axes": np.eye(5)[1:], "stretch": [9.0] * 4}
STUMP = {"roots": [0], "children": [[1, 2], [-1, -1], [-1, -1]], "feature": [0, -2, -2]}
STUMP |= {"threshold": [1.5, 0, 0], "shares": [[0.5, 0.5], [1, 0], [0, 1]]}
FORMAT_1_HEADS = {
    "discriminant": SPACE,
    "extension": {"domains": np.array(SPACE["means"])[..., None] + np.array([-2, 2])},
    "forest": STUMP,
    "tsne-forest": {"points": SPACE["means"], "embedding": [[0.0], [3.0]], "perplexity": 1.0}
    | {f"forest.{name}": array for name, array in STUMP.items()},
}


@pytest.mark.parametrize("head", FORMAT_1_HEADS)
def test_format_1_as_documented_opens(tmp_path, head):
    """Every release must pass this as it stands."""
    extractor = {"name": None, "center": True, "denoise": None}
    extractor |= {"blocks": [{"type": "TimeStatistics"}]}
    settings = {"extractor": extractor, "window": 512, "hop": 512}
    settings |= {"channels": None, "rate": None, "resample": None}
    header = {"format_version": 1, "settings": settings, "rate": 12000.0, "file_rate": 12000.0}
    header |= {"channels": ["ch0"], "named_channels": True, "classes": ["calm", "loud"]}
    header |= {"head": head, "windows": {"calm": 9, "loud": 9}, "notes": []}
    arrays = {f"filler.{name}": np.zeros(5) for name in ("lowest", "median", "highest")}
    arrays |= {f"head.{name}": array for name, array in FORMAT_1_HEADS[head].items()}
    arrays |= {f"novelty.space.{name}": array for name, array in SPACE.items()}
    arrays |= {"novelty.radii": [0.5, 0.5], "novelty.usual_windows": 4, "novelty.window_noise": 0}
    arrays |= {"novelty.means": SPACE["means"], "novelty.columns": np.arange(5)}
    write_archive(tmp_path / "model", header, arrays)
    noise = np.random.default_rng(0).standard_normal(2048)
    files = [save(tmp_path / f"{gain}.wav", gain * noise) for gain in (1, 20, 9000)]
    verdicts = diagnose(tmp_path / "model", files)
    assert [(v.label, v.known) for v in verdicts[:2]] == [("calm", True), ("loud", True)]
    assert (verdicts[2].known, verdicts[2].features[0].feature) == (False, "time.ch0.log-rms")


def test_notes_keep_their_kinds_and_facts_in_the_file(table, tmp_path):
    facts = {"names": ["a.wav"], "count": np.int64(3), "path": Path("a.wav")}
    model = replace(train(table), notes=[Note("left_out", "Left out", **facts), "My own line"])
    replace(model, short=model).save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    for notes in (loaded.notes, loaded.short.notes):
        assert notes == ["Left out", "My own line"]
        assert [note.kind for note in notes] == ["left_out", KIND_NOT_STORED]
        assert notes[0].facts == {"names": ["a.wav"], "count": 3, "path": "a.wav"}


def test_notes_of_a_file_without_kinds_say_so(table, tmp_path):
    model = replace(train(table), notes=[Note("left_out", "Left out", count=3)])
    replace(model, short=model).save(tmp_path / "model")
    with np.load(tmp_path / "model") as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop(HEADER))
    assert (header["format_version"], header["notes"]) == (2, ["Left out"])
    del header["note_kinds"], header["short"]["note_kinds"]
    write_archive(tmp_path / "model", header, arrays)
    loaded = Model.load(tmp_path / "model")
    for [note] in (loaded.notes, loaded.short.notes):
        assert (note, note.kind, note.facts) == ("Left out", KIND_NOT_STORED, {})


def test_a_newer_format_is_refused(saved):
    edit(saved, {"format_version": 99, "head": "not yet invented"})
    with pytest.raises(ValueError, match="format 99"):
        Model.load(saved)


def test_damage_is_refused_or_harmless(saved):
    data, windows = saved.read_bytes(), samples("inner", 5).reshape(-1, 1, 2048)
    features = Model.load(saved).extractor(windows).numpy()
    expected, refusals = Model.load(saved).classifier.scores(features), []
    for position in range(0, len(data), 37):
        flipped = data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]
        for damaged in (data[:position], flipped):
            saved.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(
                    Model.load(saved).classifier.scores(features), expected
                )
            except ValueError as error:
                refusals.append(str(error))
    assert len(refusals) > 1.5 * len(data) / 37
    assert all(f"{saved} is damaged" in message for message in refusals)


def test_arrays_that_do_not_match_the_header_are_refused(saved):
    edit(saved, {"classes": ["only", "two"]})
    with pytest.raises(ValueError, match="do not match"):
        Model.load(saved)


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_unpickles_nothing(saved, tmp_path):
    toucher = Toucher(tmp_path / "touched")
    edit(saved, arrays={"head.means": np.array([toucher])})
    (tmp_path / "pickle").write_bytes(pickle.dumps(toucher))
    for path in (saved, tmp_path / "pickle"):
        with pytest.raises(ValueError, match="not a torchentropy model"):
            Model.load(path)
    assert not toucher.path.exists()


def test_a_failed_save_keeps_the_old_model(saved, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    before, model = saved.read_bytes(), Model.load(saved)
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_replaces_a_model_but_no_other_file(table, saved, tmp_path):
    model = train(table, head="extension")
    model.save(saved)
    assert Model.load(saved).head == "extension"
    recording = save(tmp_path / "precious.npy", np.ones(9))
    with pytest.raises(FileExistsError, match="no model that torchentropy wrote"):
        model.save(recording)
    assert np.load(recording).sum() == 9


def test_windows_in_memory_are_classified(table):
    model = train(table)
    windows = np.stack([samples(state, 7, windows=1) for state in TRAINED])[:, None]
    assert model.predict(windows).tolist() == list(TRAINED)
    with pytest.raises(ValueError, match=r"\(n, 1, 2048\)"):
        model.predict(windows[..., :1024])
    windows[1, 0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(windows)
