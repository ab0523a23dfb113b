import shutil
from collections import Counter

import lightning
import numpy as np
import pytest
import torch
import xxhash

import torchentropy as te
from tests.released.fixtures import unpack
from torchentropy.lightning import RecordingsDataModule, store, stored_rows
from torchentropy.lightning.stored_rows import StoredBatches

WINDOW = 128
RECIPE = te.Extractor([(te.Multiscale(3), te.Diversity())])


def write(folder, label, name, samples):
    (folder / label).mkdir(parents=True, exist_ok=True)
    np.save(folder / label / f"{name}.npy", samples.astype(np.float32))


def archive(folder, recipe=RECIPE, window=WINDOW):
    """A store whose files are gone, with a gap in one recording, a copy and an overlap."""
    random = np.random.default_rng(0)
    for label in "ab":
        for run in range(5):
            samples = random.normal(size=200 * window)
            if run == 1:
                samples[5 * window : 8 * window] = np.nan
            write(folder / "data", label, run, samples)
    write(folder / "data", "b", "later", np.r_[samples[100 * window :], random.normal(size=5000)])
    write(folder / "data", "b", "part", 3 * samples[20 * window : 120 * window])
    te.extract(folder / "data", folder / "store", recipe, window=window)
    shutil.rmtree(folder / "data")
    return folder / "store"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return archive(tmp_path_factory.mktemp("archive"))


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(stored_rows, "BLOCK_BYTES", 200)
    monkeypatch.setattr(stored_rows, "BUFFER_BYTES", 7000)


def names(data, part):
    return {data.sources[at].name for at in data.datasets[part].recordings.tolist()}


def joined(batches):
    return torch.cat([torch.cat([x, y[:, None]], 1) for x, y in batches]).tolist()


@pytest.mark.parametrize("searched", [store.MOST_SEARCHED, 800])
def test_parts_hold_each_valid_row_once_and_do_not_leak(path, monkeypatch, searched):
    monkeypatch.setattr(store, "MOST_SEARCHED", searched)
    table = te.read_store(path)
    places = {key: at for at, key in enumerate(table.rows[["source", "start"]].itertuples(False))}
    for seed in range(4):
        data, served = RecordingsDataModule(path, batch_size=100, seed=seed), []
        loaders = data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
        for (part, rows), loader in zip(data.datasets.items(), loaders, strict=True):
            sources = [data.sources[at].name for at in rows.recordings.tolist()]
            own = [places[key] for key in zip(sources, rows.starts.tolist(), strict=True)]
            stored = np.c_[table.values[own], table.rows["label"][own] == "b"].tolist()
            batches = list(loader)
            assert len(batches) == len(loader)
            assert {len(x) for x, _ in batches[:-1]} == {100}
            assert sorted(joined(batches)) == sorted(stored)
            assert (joined(batches) == stored) == (part != "train")
            assert rows[-1][0].tolist() == stored[-1][:-1]
            kin = {name.split("/b/")[-1] for name in names(data, part)} & {"4.npy", "later.npy"}
            assert len(kin) != 1
            served += own
        is_wanted = (table.flags == "") & ~table.rows["source"].str.endswith("part.npy")
        assert sorted(served) == np.flatnonzero(is_wanted).tolist()
    assert data.feature_names == table.feature_names


@pytest.mark.slow
def test_a_store_is_split_as_its_files_are(tmp_path):
    random = np.random.default_rng(0)
    for label, runs in {"a": 8, "b": 5, "c": 2, "d": 1}.items():
        for run in range(runs):
            write(tmp_path / "data", label, run, random.normal(size=30 * WINDOW))
    te.extract(tmp_path / "data", tmp_path / "store", RECIPE, window=WINDOW)

    def placed(inputs, seed):
        data = RecordingsDataModule(inputs, window=WINDOW, seed=seed)
        data.setup()
        return data.state_dict()["placements"]

    for seed in range(3):
        assert placed(tmp_path / "store", seed) == placed(tmp_path / "data", seed)
    assert placed(tmp_path / "store", 0) != placed(tmp_path / "store", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float32), (1e9, np.float64)])
@pytest.mark.parametrize("silence", [0, 400, 300_000])
def test_a_lot_is_drawn_by_the_first_samples_that_vary(tmp_path, offset, dtype, silence):
    samples = offset + np.r_[np.zeros(silence + 1), np.random.default_rng(0).normal(size=999)]
    np.save(tmp_path / "a.npy", samples)
    te.extract(tmp_path / "a.npy", tmp_path / "store", RECIPE, window=WINDOW)
    [record] = te.read_store(tmp_path / "store").recordings.values()
    opening = samples[silence : silence + 256].astype(dtype).astype("<f8")
    assert record.opening == xxhash.xxh3_64_hexdigest(opening)


@pytest.mark.slow
@pytest.mark.parametrize("commit", ["03d8e71", "7b07e62"])
def test_a_released_store_is_served_in_three_parts(tmp_path, commit):
    data = RecordingsDataModule(unpack(commit, tmp_path) / "store")
    data.setup()
    parts = [names(data, part) for part in data.datasets]
    assert all(parts)
    assert sum(map(len, parts)) == len(set().union(*parts)) == len(data.sources)
    stored = te.read_store(tmp_path / "store").values.tolist()
    assert all(row[:-1] in stored for row in joined(data.test_dataloader()))


def test_each_epoch_is_shuffled_anew_and_processes_share_it(path):
    data = RecordingsDataModule(path)
    loader = data.train_dataloader()
    torch.manual_seed(0)
    first, second = joined(loader), joined(loader)
    torch.manual_seed(0)
    assert joined(loader) == first != second
    assert 10 < sum(row[-1] for row in first[:64]) < 54
    rows = data.datasets["train"]
    shares = [joined(StoredBatches(rows, 64, True, None, rank, 3)) for rank in range(3)]
    assert {len(share) for share in shares} == {len(rows) // 3}
    assert Counter(tuple(row) for share in shares for row in share) <= Counter(map(tuple, first))


class Linear(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 2)

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.slow
def test_a_checkpoint_restores_the_split_and_refuses_other_features(path, tmp_path):
    data = RecordingsDataModule(path, seed=1)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    trainer = lightning.Trainer(
        max_epochs=1, limit_val_batches=0, enable_checkpointing=False, accelerator="cpu", **quiet
    )
    trainer.fit(Linear(), data)
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    state = torch.load(tmp_path / "a.ckpt", weights_only=True)["RecordingsDataModule"]
    again = RecordingsDataModule(path, seed=2)
    again.setup()
    assert names(again, "train") != names(data, "train")
    again.load_state_dict(state)
    assert names(again, "train") == names(data, "train")
    other = RecordingsDataModule(archive(tmp_path, te.Extractor([(te.Whole(), te.Diversity())])))
    other.load_state_dict(state)
    with pytest.raises(RuntimeError, match="Whole"):
        other.setup()


@pytest.mark.slow
def test_undefined_entropies_take_the_training_extreme(tmp_path):
    path = archive(tmp_path, te.Extractor([(te.Whole(), te.Sample())]), window=64)
    data = RecordingsDataModule(path)
    served = np.array(joined(data.test_dataloader()))[:, 0]
    trained, raw = (np.array([x[0] for x, _ in data.datasets[part]]) for part in ("train", "test"))
    assert not np.isfinite(raw).all()
    assert set(served[~np.isfinite(raw)]) == {trained[np.isfinite(trained)].max()}


@pytest.mark.parametrize("option", [{"window": 256}, {"hop": 64}, {"features": "mhde"}])
def test_an_option_that_is_not_the_stores_is_refused(path, option):
    with pytest.raises(ValueError, match="stored features were made with another"):
        RecordingsDataModule(path, **option).setup()
