"""Archives whose labels mean nothing, but which a careless split would score nearly 100% on."""

import json
import shutil
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

import torchentropy as te
from tests.diagnosis.rig import load_table
from torchentropy.cli import main
from torchentropy.common.options import SplitOptions
from torchentropy.data import find_sources
from torchentropy.data.splits.folds import make_split
from torchentropy.data.splits.notes import SplitNote
from torchentropy.diagnosis.examples import Examples
from torchentropy.lightning import RecordingsDataModule
from torchentropy.report.pages.results import evaluation_answer, evaluation_sections
from torchentropy.report.runs.results import metrics_of

WINDOW, UNITS, RATE = 512, 24, 12_000
OPTIONS = {"preset": "spectrum", "window": WINDOW, "device": "cpu"}
HONEST = 0.75


def run_of(unit, run=0, windows=6):
    """Noise in the unit's own colour."""
    colour = np.random.default_rng(unit).standard_normal(24)
    noise = np.random.default_rng([unit, run]).standard_normal(windows * WINDOW)
    return np.convolve(noise, colour, "same") / 30


def save(path, x):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, RATE, x.astype(np.float32))


def unit_of(name):
    """Files are named RUN_UNIT, so that a unit's are no neighbours."""
    return int(Path(name).stem.split("_")[1])


def manifest(folder, path, **columns):
    """Each column is a function of the unit and the run."""
    rows = [",".join(["path", "label", *columns])]
    for source in find_sources(folder):
        numbers = unit_of(source.name), int(source.path.name.split("_")[0])
        cells = [str(column(*numbers)) for column in columns.values()]
        rows.append(",".join([source.name, source.label, *cells]))
    path.write_text("\n".join(rows), encoding="utf-8")
    return path


def by_unit(unit, run):
    return unit


def by_run(unit, run):
    return run


def evaluate(inputs, **options):
    return te.evaluate(inputs, baseline=False, **OPTIONS | options)


def facts_of(result, kind):
    return [note.facts for note in result.notes if note.kind == kind]


def folds_of(inputs, *how):
    examples = Examples.from_table(load_table(inputs, **OPTIONS))
    names = np.array([record.name for record in examples.records])[examples.owners]
    windows = list(zip(names, examples.starts, strict=True))
    folds = make_split(examples, SplitOptions(*how)).folds
    assert folds
    return [[[windows[at] for at in side] for side in (fold.train, fold.test)] for fold in folds]


def parts_of(inputs, **options):
    module = RecordingsDataModule(inputs, window=WINDOW, **options)
    module.setup()
    return [
        [
            (module.sources[at].name, int(start))
            for at, start in zip(p.recordings, p.starts, strict=True)
        ]
        for p in module.datasets.values()
    ]


def assert_apart(sides, key=lambda name, start: [unit_of(name)]):
    keys = [{value for window in side for value in key(*window)} for side in sides]
    assert all(keys)
    assert not any(these & those for these, those in combinations(keys, 2))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    for unit, run in product(range(UNITS), range(3)):
        save(folder / "ab"[unit % 2] / f"{run}_{unit}.wav", run_of(unit, run))
    assert evaluate(folder).window_accuracy > 0.9
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "title", ["bearing", "machine", "unit", "asset", "Machine ID", "recording"]
)
def test_units_are_held_out_by_default(fleet, tmp_path, title):
    path = manifest(fleet, tmp_path / "list.csv", **{title: by_unit})
    result = evaluate(path)
    assert result.split == f"held out by {title.lower()}"
    assert result.window_accuracy < HONEST
    assert_apart(parts_of(path))


def test_every_unit_column_binds_whichever_is_held_out(fleet, tmp_path):
    columns = {"machine": by_unit, "bearing": lambda *both: "%d-%d" % both}  # noqa: UP031
    path = manifest(fleet, tmp_path / "list.csv", **columns)
    folds, parts = folds_of(path, "bearing"), parts_of(path, split_by="bearing")
    assert len({window for _, test in folds for window in test}) == UNITS * 3 * 6
    for sides in [*folds, parts]:
        assert_apart(sides)


@pytest.mark.parametrize("hold_out", ["recording", "load"])
def test_another_choice_is_followed_and_says_that_no_unit_is_new(fleet, tmp_path, hold_out):
    path = manifest(fleet, tmp_path / "list.csv", machine=by_unit, load=by_run)
    result = evaluate(path, hold_out=hold_out)
    assert (result.split, result.window_accuracy > 0.9) == (f"held out by {hold_out}", True)
    assert facts_of(result, SplitNote.UNIT_MAY_RECUR) == [
        {"column": "machine", "can_hold_out": True}
    ]


def test_a_column_that_every_machine_has_alike_does_not_undo_the_machines(fleet, tmp_path):
    path = manifest(fleet, tmp_path / "list.csv", bearing=by_run, machine=by_unit)
    for sides in [*folds_of(path), parts_of(path)]:
        assert_apart(sides)


def test_with_one_unit_a_class_recordings_are_held_out_and_no_unit_is_new(fleet, tmp_path, caplog):
    path = manifest(fleet, tmp_path / "list.csv", bearing=lambda unit, _: unit % 2)
    result = evaluate(path)
    assert (result.split, result.folds) == ("held out by recording", evaluate(fleet).folds)
    [note] = [note for note in result.notes if note.kind == SplitNote.NO_NEW_UNIT]
    assert note.facts == {"column": "bearing", "labels": ["a", "b"]}
    assert note in str(result)
    assert parts_of(path) == parts_of(fleet)
    assert note in caplog.text
    [facts] = facts_of(evaluate(path, hold_out="recording"), SplitNote.UNIT_MAY_RECUR)
    assert facts == {"column": "bearing", "can_hold_out": False}


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_a_folder_beside_its_manifest_keeps_the_groups(fleet, tmp_path, order):
    inputs = [fleet, manifest(fleet, tmp_path / "list.csv", group=by_unit)][::order]
    te.extract(inputs, tmp_path / "store", **OPTIONS)
    assert evaluate(inputs).window_accuracy < HONEST
    assert evaluate(tmp_path / "store").window_accuracy < HONEST
    assert_apart(parts_of(inputs))


SPELLINGS = [
    ("Pump {}", "pump{}", "PUMP_{}"),
    ("{}", "{}.0", "0{}"),
    ("Lüfter {}", "Lu\u0308fter\u00a0{}", "\uff2cüfter {}.0"),
]


@pytest.mark.parametrize("spellings", SPELLINGS)
def test_spellings_of_a_group_are_merged_and_of_a_label_refused(fleet, tmp_path, spellings):
    path = manifest(fleet, tmp_path / "list.csv", group=lambda u, run: spellings[run].format(u))
    for sides in [*folds_of(path), parts_of(path)]:
        assert_apart(sides)
    for other in spellings[1:]:
        rows = [f"{fleet / 'a'},{spellings[0].format(1)}", f"{fleet / 'b'},{other.format(1)}"]
        path.write_text("\n".join(["path,label", *rows]), encoding="utf-8")
        with pytest.raises(ValueError, match="differ only in"):
            te.train(path, **OPTIONS)


def test_names_that_differ_in_more_than_spelling_stay_apart(fleet, tmp_path):
    names = ["1_11", "11_1", "111", "-1", "1", "1.5", "15", "1.05"]
    path = manifest(fleet, tmp_path / "list.csv", group=lambda unit, _: names[unit // 3])
    assert len(folds_of(path)) == len(names)


def test_rescaled_copies_count_once_also_in_a_store_whose_files_are_gone(tmp_path):
    folder = tmp_path / "data"
    for unit in range(UNITS):
        save(folder / "ab"[unit % 2] / f"0_{unit}.wav", run_of(unit))
        np.savetxt(folder / "ab"[unit % 2] / f"1_{unit}.csv", 9.81 * run_of(unit) + 2, "%.3f")
    assert sum(map(len, parts_of(folder, rate=RATE))) == UNITS * 6
    te.extract(folder, tmp_path / "store", rate=RATE, **OPTIONS)
    shutil.rmtree(folder)
    result = evaluate(tmp_path / "store")
    assert result.confusion.sum() == UNITS * 6
    assert result.window_accuracy < HONEST


def cut(folder, units, step, gain=lambda piece: 1):
    """Four files of eight windows from each unit's recording."""
    for unit, piece in product(range(units), range(4)):
        x = run_of(unit, windows=32)[piece * step :][: 8 * WINDOW]
        save(folder / "ab"[unit % 2] / f"{piece}_{unit}.wav", gain(piece) * x)

    def samples(name, start):
        first = int(Path(name).name[0]) * step + start
        return [(unit_of(name), first + at) for at in range(WINDOW)]

    return samples


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "gain"), [(1, 0), (333, 0), (1024, 0), (2047, 0), (1111, 0.3)], ids=str
)
def test_files_that_overlap_are_kept_and_share_a_fold(tmp_path, step, gain):
    folder = tmp_path / "data"
    cut(folder, UNITS, step, lambda piece: 1 + gain * piece)
    assert_apart(parts_of(folder))
    path = manifest(folder, tmp_path / "list.csv", load=by_run)
    assert_apart(parts_of(path, split_by="load"))
    te.extract(path, tmp_path / "store", **OPTIONS)
    shutil.rmtree(folder)
    for how in [(), ("load",), ("load", True)]:
        for sides in folds_of(tmp_path / "store", *how):
            assert_apart(sides)
    result = evaluate(tmp_path / "store")
    assert result.confusion.sum() == UNITS * 4 * 8
    assert result.window_accuracy < HONEST


@pytest.mark.parametrize(("step", "resample"), [(8 * WINDOW - 400, None), (1001, RATE // 4)])
def test_the_files_show_a_slight_overlap_and_one_that_resampling_hides(tmp_path, step, resample):
    cut(tmp_path, UNITS, step)
    assert_apart(parts_of(tmp_path, resample=resample))
    assert evaluate(tmp_path, resample=resample, window=1024).window_accuracy < HONEST


@pytest.mark.slow
def test_a_class_of_files_that_all_overlap_is_split_as_one_recording(tmp_path):
    samples = cut(tmp_path / "data", 2, 1900)
    folder = tmp_path / "data"
    for sides in [*folds_of(folder), *folds_of(folder, "time"), parts_of(folder)]:
        assert_apart(sides, samples)
    assert evaluate(folder).split == "held out by blocks of time"
    with pytest.raises(ValueError, match=r"nothing can be tested.*shares samples"):
        evaluate(manifest(folder, tmp_path / "list.csv", load=by_run), hold_out="load")


def test_a_time_column_does_not_change_what_time_means(fleet, tmp_path):
    path = manifest(fleet, tmp_path / "list.csv", time=by_run)
    result = evaluate(path, hold_out="time")
    assert result.split == "held out by blocks of time"
    assert "condition.time" in str(result)
    assert list(evaluate(path, hold_out="condition.time").folds) == ["time 0", "time 1", "time 2"]


def test_a_class_that_was_never_tested_counts_as_missed(tmp_path, capsys):
    for number, label in enumerate("abc"):
        for run in range(2):
            save(tmp_path / "data" / label / f"{run}_{number}.wav", run_of(number, run))
    path = manifest(tmp_path / "data", tmp_path / "m.csv", group=lambda unit, run: run * (unit < 2))
    result = evaluate(path)
    assert (result.recall, result.untested) == ({"a": 1, "b": 1}, {"c": pytest.approx(1 / 3)})
    assert main(["evaluate", str(path), "--preset", "spectrum", "--window", "512", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    for name in ("window_accuracy", "recording_accuracy", "balanced_accuracy"):
        assert getattr(result, name) == printed[name] == pytest.approx(2 / 3)
        assert printed["baseline"][name] <= 2 / 3 + 1e-9
    assert "100" not in str(result).split("\n\n")[0]
    assert "counted as missed: c" in " ".join(evaluation_answer(result))
    assert "100" not in next(evaluation_answer(result)) + str(next(evaluation_sections(result)))
    assert 1 not in metrics_of(result).values()


LOSSES = {
    "a dead sensor": lambda path: save(path, np.zeros(6 * WINDOW)),
    "too short": lambda path: save(path, run_of(9)[:100]),
    "could not be used": lambda path: path.write_bytes(b"RIFF and no more"),
}


@pytest.mark.slow
@pytest.mark.parametrize("others", ["a", "ab"])
@pytest.mark.parametrize("cause", LOSSES)
def test_a_class_with_no_usable_recording_is_refused_by_name(fleet, tmp_path, cause, others):
    folder = tmp_path / "data"
    for label in others:
        shutil.copytree(fleet / label, folder / label)
    (folder / "cracked").mkdir()
    for run in range(2):
        LOSSES[cause](folder / "cracked" / f"{run}_99.wav")
    path = manifest(folder, tmp_path / "list.csv")
    te.extract(folder, tmp_path / "store", **OPTIONS)
    calls = product(
        [folder, path, tmp_path / "store"], [evaluate, lambda x: te.train(x, **OPTIONS)]
    )
    for inputs, call in [*calls, (folder, parts_of), (path, parts_of)]:
        with pytest.raises(ValueError, match=f"'cracked' has no usable window.*{cause}"):
            call(inputs)


def test_what_a_store_kept_or_withdrew_is_noted(fleet, tmp_path):
    folder = shutil.copytree(fleet, tmp_path / "data")
    te.extract(folder, tmp_path / "store", **OPTIONS)
    (folder / "a/0_0.wav").write_bytes(b"RIFF and no more")
    (folder / "a/0_2.wav").unlink()
    te.extract(folder, tmp_path / "store", **OPTIONS)
    result = evaluate(tmp_path / "store")
    assert result.confusion.sum() == (UNITS * 3 - 1) * 6
    [facts] = facts_of(result, SplitNote.STORED_ROWS_USED)
    assert facts["name"] == str(folder / "a/0_0.wav")
    assert sum("0_2.wav" in note for note in result.notes) == 1
