import io

import numpy as np
import pytest
import torch

import torchentropy as te
from torchentropy.lightning import RecordingsDataModule

WINDOW = 64


@pytest.fixture
def folder(tmp_path):
    for seed in range(10):
        label = tmp_path / "data" / ("ok", "worn")[seed % 2]
        label.mkdir(parents=True, exist_ok=True)
        np.savez(label / f"{seed}.npz", x=np.random.default_rng(seed).normal(size=1024), fs=1000)
    return tmp_path / "data"


def module_of(folder, measure=te.Sample, **options):
    extractor = te.Extractor([(te.Whole(), measure())])
    return RecordingsDataModule(folder, window=WINDOW, features=extractor, **options)


def windows_of(module, part):
    module.setup()
    return torch.stack([window for window, _ in module.datasets[part]])


def batch_of(module, windows):
    return module.on_after_batch_transfer((windows, torch.zeros(len(windows))), 0)[0]


def count_calls(module):
    calls = []
    module.extractor.register_forward_hook(lambda _, given, __: calls.append(len(given[0])))
    return calls


def test_undefined_entropies_take_the_highest_of_the_training_part(folder):
    module = module_of(folder, batch_size=7)
    trained = module.extractor(windows_of(module, "train"))
    highest = trained[trained.isfinite()].max()
    for part in ("train", "val", "test"):
        windows = windows_of(module, part)
        raw = module.extractor(windows)
        assert not raw.isfinite().all()
        assert torch.equal(batch_of(module, windows), torch.where(raw.isfinite(), raw, highest))


def test_a_checkpoint_brings_its_fitted_values_and_spares_the_pass(folder):
    first = module_of(folder)
    windows, file = windows_of(first, "test"), io.BytesIO()
    state = first.state_dict()
    state["filler"] |= {"undefined": [99.0], "highest": [99.0]}
    torch.save(state, file)
    second = module_of(folder, seed=1)
    calls = count_calls(second)
    second.setup()
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert batch_of(second, windows).max() == 99
    assert calls == [len(windows)]


def test_a_checkpoint_without_fitted_values_gets_those_of_its_own_training_part(folder):
    first, second = module_of(folder), module_of(folder, seed=1)
    first.setup()
    second.setup()
    state = first.state_dict()
    assert second.state_dict()["filler"] != state["filler"]
    second.load_state_dict({name: value for name, value in state.items() if name != "filler"})
    assert second.state_dict() == state


def test_a_recipe_that_is_always_finite_needs_no_pass(folder):
    module = module_of(folder, te.Diversity)
    calls, windows = count_calls(module), windows_of(module, "test")
    batch_of(module, windows)
    assert "filler" not in module.state_dict()
    assert calls == [len(windows)]


def test_band_gives_the_windows_that_extract_sees(folder):
    module = RecordingsDataModule(folder, window=256, band=200, features="mhde")
    windows, part = windows_of(module, "test"), module.datasets["test"]
    table = te.compute_features(folder, "mhde", window=256, band=200)
    rows = table.rows.groupby("source").indices
    places = zip(part.recordings.tolist(), part.starts.tolist(), strict=True)
    chosen = [rows[module.sources[at].name][start // 256] for at, start in places]
    np.testing.assert_allclose(batch_of(module, windows), table.values[chosen], atol=1e-6)
    assert not torch.equal(windows, windows_of(RecordingsDataModule(folder, window=256), "test"))
