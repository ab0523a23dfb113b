"""Odd inputs, given to every entry point. They all see the same windows, and leave out the same."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import torchentropy as te
from torchentropy.cli import main
from torchentropy.common.option_names import naming_flags, option
from torchentropy.lightning import RecordingsDataModule

WINDOW, WINDOWS, RUNS, RATE = 256, 8, 6, 12_000
OPTIONS = {"preset": "mhde", "window": WINDOW, "device": "cpu"}
ODD = "ok/odd.npz"


def signal(seed, length=WINDOWS * WINDOW):
    return np.random.default_rng(seed).standard_normal(length)


def run(label, number):
    """Both channels of a recording. The worn ones are smoother, and so easy to tell."""
    pair = [signal([label == "worn", number, channel]) for channel in range(2)]
    pair = [x + np.roll(x, 1) if label == "worn" else x for x in pair]
    return dict(zip(("DE", "FE"), pair, strict=True))


def save(path, channels, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **channels, fs=rate)


def write_archive(folder, channels=("DE", "FE")):
    for label in ("ok", "worn"):
        for number in range(RUNS):
            save(folder / label / f"{number}.npz", {c: run(label, number)[c] for c in channels})
    return folder


def write_manifest(folder, label=lambda path: path.parent.name, group=lambda path: path.stem):
    rows = [f"{path},{label(path)},{group(path)}" for path in sorted(folder.glob("*/*"))]
    (folder / "list.csv").write_text("\n".join(["path,label,group", *rows]))
    return folder / "list.csv"


def extract_by_command(inputs, store):
    options = ["--preset", "mhde", "--window", str(WINDOW), "--device", "cpu"]
    return main(["extract", str(inputs), "--out", str(store), *options])


def data_module(inputs):
    module = RecordingsDataModule(inputs, window=WINDOW)
    module.setup()
    return module


DE, FE = run("ok", 99).values()
HALF_FLAT = np.r_[np.zeros(WINDOW // 2), DE[WINDOW // 2 :]]
SHORTENED = {name: x[: 5 * WINDOW] for name, x in run("ok", 0).items()}


def write(channels, rate=RATE):
    return lambda path: save(path, channels, rate)


# How the file is written, its rows in a store, and how many of them are learnt from.
CASES = {
    "a copy": (write(run("ok", 0)), WINDOWS, 0),
    "a copy that is cut short": (write(SHORTENED), 5, 0),
    "a half-flat window": (write({"DE": HALF_FLAT, "FE": FE}), WINDOWS, WINDOWS - 1),
    "a gap": (write({"DE": DE, "FE": np.r_[FE[:-1], np.nan]}), WINDOWS, WINDOWS - 1),
    "an offset of 1e6": (write({"DE": DE + 1e6, "FE": FE}), WINDOWS, WINDOWS),
    "12,001 Hz": (write({"DE": DE, "FE": FE}, 12_001), WINDOWS, WINDOWS),
    "channels in lower case": (write({"de": DE, "fe": FE}), WINDOWS, WINDOWS),
    "channels in another order": (write({"FE": FE, "DE": DE}), WINDOWS, WINDOWS),
    "a short file": (write({"DE": DE[:100], "FE": FE[:100]}), 0, 0),
    "a damaged file": (lambda path: path.write_bytes(b"PK\3\4 and no more"), 0, 0),
    "a mono file": (write({"DE": DE}), 0, 0),
    "a 1 kHz file": (write({"DE": DE, "FE": FE}, 1000), 0, 0),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_archive(tmp_path_factory.mktemp("clean"))


@pytest.fixture
def archive(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "archive")


def check_agreement(archive, odd, stored, learnt, caplog):
    """Returns the features of the `odd` file's rows."""
    name, stores = str(archive / odd), [archive.with_name(name) for name in ("call", "command")]
    table = te.compute_features(archive, **OPTIONS)
    assert (table.rows["source"] == name).sum() == stored
    assert list(table.failures) == ([] if stored else [name])
    te.extract(archive, stores[0], **OPTIONS)
    assert extract_by_command(archive, stores[1]) == (0 if stored else 1)
    with naming_flags():  # A cause names options as the command line has them.
        by_command = te.compute_features(archive, **OPTIONS)
    for store, expected in zip(map(te.read_store, stores), (table, by_command), strict=True):
        assert store.to_pandas().equals(table.to_pandas())
        assert (store.flags.tolist(), store.failures) == (table.flags.tolist(), expected.failures)

    windows = {"ok": RUNS * WINDOWS + learnt, "worn": RUNS * WINDOWS}
    model = te.train(archive, **OPTIONS)
    assert model.windows == te.train(stores[0]).windows == windows
    assert any(name in note for note in model.notes) == (learnt < WINDOWS)
    evaluation = te.evaluate(archive, **OPTIONS)
    assert evaluation.confusion.sum(axis=1).tolist() == list(windows.values())
    assert evaluation.baseline.confusion.sum() == evaluation.confusion.sum()
    assert set(model.notes) <= set(evaluation.notes)

    [verdict] = te.diagnose(model, archive / odd, device="cpu")
    is_valid = (table.rows["source"] == name) & (table.flags == "")
    assert (verdict.error is None, sum(verdict.votes.values())) == (stored > 0, is_valid.sum())
    assert verdict.label == ("ok" if stored else None)

    caplog.clear()
    module = data_module(archive)
    assert set(model.notes) <= set(caplog.messages)
    assert (module.channel_names, module.sample_rate) == (table.channels, table.rate)
    features = table.to_pandas().set_index(["source", "start"])[table.feature_names]
    counts = Counter()
    for part in module.datasets.values():
        names = [module.sources[at].name for at in part.recordings]
        expected = features.loc[list(zip(names, part.starts.tolist(), strict=True))]
        found = te.preset("mhde")(torch.stack([window for window, _ in part]))
        np.testing.assert_allclose(found, expected, atol=1e-6)
        counts.update(module.classes[target] for target in part.targets)
    assert counts == windows
    return table.values[is_valid]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_entry_point_takes_an_odd_file_alike(archive, case, caplog):
    write_odd, stored, learnt = CASES[case]
    write_odd(archive / ODD)
    features = check_agreement(archive, ODD, stored, learnt, caplog)
    if learnt == WINDOWS:
        windows = te.data.cut_windows(np.stack([DE, FE]), WINDOW)
        np.testing.assert_allclose(features, te.preset("mhde")(windows.copy()), atol=1e-6)


def test_an_unlabelled_file_is_stored_and_diagnosed_but_not_learnt_from(archive, caplog):
    save(archive / "loose.npz", {"DE": DE, "FE": FE})
    check_agreement(archive, "loose.npz", WINDOWS, 0, caplog)


def test_a_single_channel_may_have_any_name(tmp_path, caplog):
    archive = write_archive(tmp_path / "archive", ["DE"])
    save(archive / ODD, {"acceleration": DE})
    check_agreement(archive, ODD, WINDOWS, WINDOWS, caplog)


def test_groups_that_are_spelt_differently_are_one(archive):
    spellings = ["Rig A", "rig a", "1", "1.0", "b", "B"]
    manifest = write_manifest(archive, group=lambda path: spellings[int(path.stem)])
    assert list(te.evaluate(manifest, **OPTIONS).folds) == ["group Rig A", "group 1", "group b"]
    module = data_module(manifest)
    runs = [
        sorted({Path(module.sources[at].name).stem for at in part.recordings})
        for part in module.datasets.values()
    ]
    assert sorted(runs) == [["0", "1"], ["2", "3"], ["4", "5"]]


def refusals(*calls):
    messages = set()
    for call in calls:
        with pytest.raises(ValueError, match=r"\w") as refusal:
            call()
        messages.add(str(refusal.value))
    return messages


def learners(inputs):
    return [
        lambda: te.train(inputs, **OPTIONS),
        lambda: te.evaluate(inputs, **OPTIONS),
        lambda: data_module(inputs),
    ]


def test_doubtful_labels_are_stored_but_refused_for_learning(archive, tmp_path):
    manifest = write_manifest(archive, label=lambda path: "Aa"[path.parent.name == "ok"])
    [message] = refusals(*learners(manifest))
    assert "letter case" in message
    save(archive / "worn/odd.npz", SHORTENED)
    assert extract_by_command(archive, tmp_path / "store") == 0
    [message] = refusals(*learners(archive), lambda: te.train(tmp_path / "store"))
    assert "whose label is wrong" in message


def test_a_mixed_archive_is_refused_everywhere(archive, tmp_path, capsys):
    for number in range(RUNS):
        save(archive / f"worn/{number}.npz", run("worn", number), 1000)
    [message] = refusals(
        lambda: te.compute_features(archive, **OPTIONS),
        lambda: te.extract(archive, tmp_path / "store", **OPTIONS),
        *learners(archive),
    )
    assert option("resample", 1000) in message
    assert extract_by_command(archive, tmp_path / "store") != 0
    with naming_flags():
        [message] = refusals(lambda: te.compute_features(archive, **OPTIONS))
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("store/*.parquet"))
