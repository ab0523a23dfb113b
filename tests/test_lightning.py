import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import lightning
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from experiments import lightning_example
from tests.data.files import noise, write_cwru, write_qpzz
from torchentropy.data import read
from torchentropy.data.datasets import cwru
from torchentropy.features import preset
from torchentropy.lightning import (
    CWRUDataModule,
    PHM2009DataModule,
    QPZZDataModule,
    RecordingsDataModule,
)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    for number in cwru.TEN_CLASSES:
        numbers = (98, 99) if number == 99 else (number,)
        write_cwru(folder / f"{number}.mat", *numbers, length=8192 * (4 if number <= 100 else 1))
    return folder


@pytest.fixture
def server(published, tmp_path, monkeypatch):
    """A local copy of the publisher's site: its address, its folder and the paths asked for."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site, asked = shutil.copytree(published, tmp_path / "site"), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}/", site, asked
        http.shutdown()


@pytest.fixture
def folder(tmp_path):
    for seed in range(10):
        label = tmp_path / "data" / ("ok", "worn")[seed % 2]
        label.mkdir(parents=True, exist_ok=True)
        np.savez(label / f"{seed}.npz", x=noise(2048, seed=seed), fs=1000)
    return tmp_path / "data"


def ready(module):
    module.prepare_data()
    module.setup()
    return module


def conditions(module, part, name):
    return {module.sources[at].groups[name] for at in module.datasets[part].recordings.tolist()}


def test_windows_come_from_recordings_that_are_in_one_part_only(folder):
    module = ready(RecordingsDataModule(folder, window=256, hop=128))
    used = [set(dataset.recordings.tolist()) for dataset in module.datasets.values()]
    assert (list(map(len, used)), len(set.union(*used))) == ([6, 2, 2], 10)
    test = module.datasets["test"]
    for index in range(len(test)):
        window, target = test[index]
        source, start = module.sources[test.recordings[index]], test.starts[index]
        assert module.classes[target] == source.label
        assert np.array_equal(window, read(source.path).samples[:, start:][:, :256].astype("f4"))


def test_a_lone_recording_is_split_by_time_with_a_gap(tmp_path, caplog):
    write_qpzz(tmp_path)
    module = ready(QPZZDataModule(tmp_path, window=128, hop=16))
    train, val, test = module.datasets.values()
    assert (
        train.starts.max() + 256 <= val.starts.min() <= val.starts.max() + 256 <= test.starts.min()
    )
    assert (train[0][0].shape, module.sample_rate, len(module.classes)) == ((5, 128), 5120, 6)
    assert "cannot show" in caplog.text


def test_one_recording_under_two_labels_is_refused(tmp_path):
    write_qpzz(tmp_path)
    shutil.copy(tmp_path / "磨损/mosun880.txt", tmp_path / "断磨/duanmo880.txt")
    with pytest.raises(ValueError, match="holds the same samples as"):
        ready(QPZZDataModule(tmp_path, window=128))
    module = ready(QPZZDataModule(tmp_path, window=128, where={"label": ["normal", "wear"]}))
    assert module.classes == ["normal", "wear"]


def test_copies_gaps_and_dead_windows_are_left_out(folder):
    shutil.copy(folder / "ok/0.npz", folder / "ok/copy.npz")
    damaged = noise(2048, seed=99)
    damaged[300], damaged[1024:1280] = np.nan, 0
    np.savez(folder / "ok/damaged.npz", x=damaged, fs=1000)
    module = ready(RecordingsDataModule(folder, window=256))
    assert sum(map(len, module.datasets.values())) == 11 * 8 - 2


def test_a_class_with_no_sound_window_is_refused(folder):
    (folder / "unplugged").mkdir()
    np.savez(folder / "unplugged/0.npz", x=np.zeros(2048), fs=1000)
    with pytest.raises(ValueError, match=r"'unplugged' has no usable window.*dead"):
        ready(RecordingsDataModule(folder, window=256))


def test_mixed_rates_need_resampling(folder):
    for seed in (97, 98, 99):
        np.savez(folder / f"ok/fast{seed}.npz", x=noise(4096, seed=seed), fs=2000)
    with pytest.raises(ValueError, match=r"2000 Hz.*1000 Hz.*resample"):
        ready(RecordingsDataModule(folder, window=256))
    module = ready(RecordingsDataModule(folder, window=256, resample=1000))
    assert sum(map(len, module.datasets.values())) == 13 * 8


def test_a_manifests_groups_stay_together(folder):
    rows = [f"{p},{p.parent.name},machine {int(p.stem) // 2}" for p in folder.glob("*/*")]
    (folder / "list.csv").write_text("\n".join(["path,label,group", *rows]))
    module = ready(RecordingsDataModule(folder / "list.csv", window=256))
    assert [len(conditions(module, part, "group")) for part in module.datasets] == [3, 1, 1]


def test_cwru_by_load_and_by_bearing(published):
    module = ready(CWRUDataModule(published, split_by="load", test_groups=3))
    assert conditions(module, "test", "load") == {"3"}
    assert "3" not in conditions(module, "train", "load") | conditions(module, "val", "load")
    assert (module.sample_rate, module.channel_names) == (12_000, ("DE",))
    assert module.datasets["test"].targets.bincount().tolist() == [4] * 10

    with pytest.raises(ValueError, match="no bearing can be held out"):
        ready(CWRUDataModule(published, split_by="bearing"))
    module = ready(CWRUDataModule(published, split_by="bearing", label_by="fault"))
    assert module.classes == ["ball", "inner", "normal", "outer"]
    assert not conditions(module, "test", "bearing") & conditions(module, "train", "bearing")


def test_cwru_downloads_each_file_once(server, tmp_path):
    url, _, asked = server
    for _ in range(2):
        module = CWRUDataModule(
            tmp_path / "cache", download=True, url=url, where={"load": 2}, window=512
        )
        assert len(ready(module).classes) == 10
    assert sorted(asked) == sorted(f"/{source.path.name}" for source in module.sources)


@pytest.mark.parametrize("fault", ["absent", "page", "truncated", "swapped"])
def test_a_bad_download_is_not_kept(server, tmp_path, fault):
    url, site, _ = server
    good = (site / "105.mat").read_bytes()
    (site / "105.mat").unlink()
    served = {
        "page": b"<html>" * 99,
        "truncated": good[:-999],
        "swapped": (site / "118.mat").read_bytes(),
    }
    if fault in served:
        (site / "105.mat").write_bytes(served[fault])
    with pytest.raises(OSError, match=r"could not download.*105\.mat"):
        cwru.download(tmp_path / "cache", [105], url)
    assert not list((tmp_path / "cache").iterdir())


def test_the_trainer_gets_features_through_worker_processes(folder):
    class Echo(lightning.LightningModule):
        def predict_step(self, batch):
            return batch[0]

    module = ready(RecordingsDataModule(folder, window=512, features="mhde", num_workers=1))
    expected = preset("mhde")(torch.stack([window for window, _ in module.datasets["test"]]))
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    assert torch.equal(torch.cat(trainer.predict(Echo(), datamodule=module)), expected)
    assert expected.shape == (8, len(module.feature_names))


class Linear(lightning.LightningModule):
    """Keeps the batches that its steps get."""

    def __init__(self, inputs=8):
        super().__init__()
        self.layer, self.batches = torch.nn.Linear(inputs, 2), []

    def training_step(self, batch):
        self.batches.append(batch)
        values, targets = batch
        return torch.nn.functional.cross_entropy(self.layer(values.flatten(1)), targets)

    def test_step(self, batch):
        self.training_step(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def new_trainer(**options):
    quiet = dict.fromkeys(
        ["logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"], False
    )
    return lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet, **options)


def contents(module):
    """For each part, its windows' samples with their classes' names and indices."""
    return {
        part: {(window.numpy().tobytes(), module.classes[at], int(at)) for window, at in dataset}
        for part, dataset in module.datasets.items()
    }


PRECISIONS = {
    "16-true": torch.float16,
    "bf16-true": torch.bfloat16,
    "bf16-mixed": torch.float32,
    "32-true": torch.float32,
    "64-true": torch.float64,
}


@pytest.mark.parametrize("features", ["mhde", None])
@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_features_of_unrounded_samples_are_cast_to_the_precision(
    folder, precision, offset, features
):
    np.savez(folder / "ok/offset.npz", x=offset + noise(2048, seed=99), fs=1000)
    module = ready(RecordingsDataModule(folder, window=512, features=features))
    windows, targets = next(iter(module.test_dataloader()))
    assert windows.dtype == (torch.float64 if offset else torch.float32)
    expected = (preset(features)(windows) if features else windows).to(PRECISIONS[precision])
    model, trainer = Linear(expected[0].numel()), new_trainer(precision=precision)
    trainer.fit(model, module)
    trainer.test(model, module, verbose=False)
    torch.testing.assert_close(model.batches[-1], (expected, targets), rtol=0, atol=0)
    by_hand, _ = batch = next(iter(module.test_dataloader()))
    assert torch.equal(by_hand, windows)
    assert torch.equal(batch[1], targets)


@pytest.mark.slow
def test_the_split_outlasts_a_move_new_names_and_added_files(folder, tmp_path):
    def splits(root):
        modules = (RecordingsDataModule(root, window=256, seed=seed) for seed in range(20))
        return [contents(ready(module)) for module in modules]

    before = splits(folder)
    moved = folder.rename(tmp_path / "moved")
    for path in list(moved.glob("*/*")):
        path.rename(path.with_stem(f"run {99 - int(path.stem)}"))
    assert splits(moved) == before
    np.savez(moved / "ok/0.npz", x=noise(2048, seed=50), fs=1000)
    np.savez(moved / "ok/longer.npz", x=np.r_[noise(2048, seed=0), noise(512, seed=51)], fs=1000)
    shutil.copy(moved / "worn/run 98.npz", moved / "worn/a copy.npz")
    for old, new in zip(before, splits(moved), strict=True):
        assert not old["train"] & new["test"]


@pytest.fixture
def trained(folder, tmp_path):
    """A module with a class that is split by time, and a checkpoint of training on it."""
    for path in list(folder.glob("worn/*"))[1:]:
        path.unlink()
    module, trainer = RecordingsDataModule(folder, window=128, features="mhde"), new_trainer()
    trainer.fit(Linear(), module)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    return module, tmp_path / "last.ckpt"


@pytest.mark.parametrize("order", ["setup first", "state first", "trainer"])
def test_a_checkpoint_restores_classes_and_split(trained, folder, tmp_path, order, caplog):
    old, checkpoint = trained
    moved = folder.rename(tmp_path / "moved")
    (moved / "cracked").mkdir()
    for seed, label in enumerate(["cracked", "ok", "ok", "worn", "worn"], 50):
        np.savez(moved / label / f"{seed}.npz", x=noise(2048, seed=seed), fs=1000)
    new = RecordingsDataModule(moved, window=128, features="mhde", seed=1)
    state = torch.load(checkpoint, weights_only=True)["RecordingsDataModule"]
    if order == "trainer":
        new_trainer().test(Linear(), new, ckpt_path=checkpoint, verbose=False)
    else:
        if order == "setup first":
            assert ready(new).classes == ["cracked", "ok", "worn"]
        new.load_state_dict(state)
        new.setup()
    assert (new.classes, contents(new), new.state_dict()) == (old.classes, contents(old), state)
    assert "new to the checkpoint" in caplog.text


def test_a_checkpoint_of_other_features_is_refused(trained, folder):
    other = RecordingsDataModule(folder, window=128, features="hde")
    with pytest.raises(RuntimeError, match="decimate is False there and True here"):
        new_trainer().test(Linear(), other, ckpt_path=trained[1], verbose=False)


def test_a_checkpoint_keeps_its_indices_on_other_recordings(trained, tmp_path):
    (tmp_path / "other/worn").mkdir(parents=True)
    for seed in range(50, 55):
        np.savez(tmp_path / f"other/worn/{seed}.npz", x=noise(2048, seed=seed), fs=1000)
    model = Linear()
    other = RecordingsDataModule(tmp_path / "other", window=128, features="mhde")
    new_trainer().test(model, other, ckpt_path=trained[1], verbose=False)
    assert model.batches[0][1].tolist() == [1] * 16


def test_another_choice_holds_out_nothing_that_a_checkpoint_trained_on(published):
    old = ready(CWRUDataModule(published))
    new = CWRUDataModule(published, split_by="load", test_groups=3)
    new.load_state_dict(old.state_dict())
    assert conditions(ready(new), "test", "load") == {"3"}
    assert not contents(old)["train"] & (contents(new)["test"] | contents(new)["val"])


def test_a_checkpoint_keeps_its_order_of_channels(tmp_path):
    def write(name, seed, channels):
        np.savez(tmp_path / "ok" / name, **{c: noise(512, seed=seed + ord(c)) for c in channels})

    (tmp_path / "ok").mkdir()
    for run in range(1, 4):
        write(f"{run}.npz", 10 * run, "ab")
    old = ready(RecordingsDataModule(tmp_path, window=128))
    write("0.npz", 0, "ba")
    new = ready(RecordingsDataModule(tmp_path, window=128))
    assert new.channel_names == ("b", "a")
    new.load_state_dict(old.state_dict())
    assert (new.channel_names, contents(new)) == (("a", "b"), contents(old))


@pytest.mark.slow
def test_the_example_trains_and_logs(published, tmp_path):
    arguments = ["--root", str(published), "--logdir", str(tmp_path), "--epochs", "8"]
    assert 0 <= lightning_example.main(arguments)["test/accuracy"] <= 1
    events = EventAccumulator(str(tmp_path / "cwru/version_0")).Reload()
    losses = [event.value for event in events.Scalars("train/loss")]
    assert len(losses) == 8
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.slow
def test_real_data_sets(real_data):
    module = ready(CWRUDataModule(real_data / "cwru", where={"load": [0, 1]}))
    assert (len(module.classes), len(module.sources), module.sample_rate) == (10, 20, 12_000)
    module = ready(PHM2009DataModule(real_data / "phm2009", where={"speed": 30.0}))
    assert next(iter(module.train_dataloader()))[0].shape == (64, 2, 2048)
    assert len(module.classes) == 8


@pytest.mark.parametrize("base", [RecordingsDataModule, CWRUDataModule])
def test_a_subclass_saves_its_own_arguments_as_hyperparameters(base):
    class Augmented(base):
        def __init__(self, folder, noise):
            super().__init__(folder)
            self.save_hyperparameters()

    assert dict(Augmented("never read", 0.1).hparams) == {"folder": "never read", "noise": 0.1}
