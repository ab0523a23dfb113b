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
    with pytest.raises(ValueError, match="same samples under two labels"):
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


def test_mixed_rates_need_resampling(folder):
    np.savez(folder / "ok/fast.npz", x=noise(4096, seed=99), fs=2000)
    with pytest.raises(ValueError, match=r"1000 Hz.*2000 Hz.*resample"):
        ready(RecordingsDataModule(folder, window=256))
    module = ready(RecordingsDataModule(folder, window=256, resample=1000))
    assert sum(map(len, module.datasets.values())) == 11 * 8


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


def test_the_example_trains_and_logs(published, tmp_path):
    arguments = ["--root", str(published), "--logdir", str(tmp_path), "--epochs", "8"]
    assert 0 <= lightning_example.main(arguments)["test/accuracy"] <= 1
    events = EventAccumulator(str(tmp_path / "cwru/version_0")).Reload()
    losses = [event.value for event in events.Scalars("train/loss")]
    assert len(losses) == 8
    assert losses[-1] < 0.8 * losses[0]


def test_real_data_sets(real_data):
    module = ready(CWRUDataModule(real_data / "cwru", where={"load": [0, 1]}))
    assert (len(module.classes), len(module.sources), module.sample_rate) == (10, 20, 12_000)
    module = ready(PHM2009DataModule(real_data / "phm2009", where={"speed": 30}))
    assert next(iter(module.train_dataloader()))[0].shape == (64, 2, 2048)
    assert len(module.classes) == 8
