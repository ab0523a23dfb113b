"""An extractor in saved files and in state dicts."""

import copy
import io
import json
import pickle
import pickletools
import subprocess
import sys
import types

import lightning
import pytest
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

import torchentropy as te
from tests.backends.contract.cases import noise
from torchentropy.features import PRESET_NAMES, recipe_checks
from torchentropy.methods import Configurable, registry

WINDOWS = torch.tensor(noise(4, 1, 256), dtype=torch.float32)


def reloaded(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def model(extractor="mhde"):
    return nn.Sequential(
        te.preset(extractor) if isinstance(extractor, str) else extractor, nn.Linear(8, 2)
    )


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_a_preset_loads_under_weights_only_and_takes_no_other_state(name):
    original = te.preset(name, center=False, backend="torch").eval()
    for found in (reloaded(original), copy.deepcopy(original)):
        assert (found.to_config(), found.blocks) == (original.to_config(), original.blocks)
        assert (found.backend, found.training) == ("torch", False)
    te.preset(name, center=False).load_state_dict(reloaded(original.state_dict()))
    for other in set(PRESET_NAMES) - {name}:
        with pytest.raises(RuntimeError, match="other features"):
            te.preset(other, center=False).load_state_dict(original.state_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "import torch, torchentropy",
        "import torchentropy; assert 'torch' not in sys.modules; import torch",
        "old = type('Old', (), {'find_module': lambda *_: None}); sys.meta_path.insert(0, old()); "
        "import torchentropy, torch",
    ],
    ids=["torch first", "torch last", "a finder with no find_spec"],
)
def test_importing_the_package_is_enough_to_load(imports, tmp_path):
    extractor = te.preset("mhde")
    saved = {"extractor": extractor, "measure": te.Sample(radius=2), "view": te.Whole()}
    torch.save(saved | {"x": WINDOWS, "features": extractor(WINDOWS)}, tmp_path / "saved.pt")
    code = f"""import sys
{imports}
assert "torchentropy.methods" not in sys.modules
assert "startup" not in repr([sys.meta_path, torch.__loader__, torch.__spec__.loader])
saved = torch.load("saved.pt", weights_only=True)
assert (saved["measure"], saved["view"]) == (torchentropy.Sample(radius=2), torchentropy.Whole())
assert torch.equal(saved["extractor"](saved["x"]), saved["features"])
torch.vmap(torchentropy.functional.hierarchy)(saved["x"])
assert "torch._dynamo" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "assert pickle.loads(pickle.dumps(te.Whole())) == te.Whole()",
        "assert torch.vmap(te.functional.permutation_entropy)(torch.ones(2, 99)).shape == (2,)",
    ],
)
def test_torch_may_be_imported_past_our_hook(use):
    code = f"""import importlib.machinery, pickle, sys
import torchentropy as te
sys.meta_path.insert(0, importlib.machinery.PathFinder)
import torch
{use}"""
    subprocess.run([sys.executable, "-c", code], check=True)


# `Whole()`, as release 7b07e62 pickled it.
RELEASED = b"\x80\x02ctorchentropy.registration\nblank\nX\x05\x00\x00\x00Whole\x85R}b."


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["", "import torch", "import torchentropy"])
def test_a_released_pickle_loads_in_a_fresh_process(imports):
    code = f"import pickle\n{imports}\nprint(pickle.loads({RELEASED!r}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "Whole()"


def test_pickles_are_still_written_as_the_release_wrote_them():
    assert pickletools.optimize(pickle.dumps(te.Whole(), protocol=2)) == RELEASED


def test_files_that_name_the_classes_themselves_load(monkeypatch):
    """That is how the first release pickled them."""
    monkeypatch.delattr(Configurable, "__reduce_ex__")
    monkeypatch.delattr(te.Extractor, "__reduce_ex__")
    assert b"blank" not in pickle.dumps(te.preset("diagnosis"))
    assert reloaded(te.preset("diagnosis")).blocks == te.preset("diagnosis").blocks


def test_settings_out_of_range_in_a_file_are_refused():
    measure = te.Diversity()
    vars(measure)["bins"] = -1
    with pytest.raises(ValueError, match="bins must be"):
        reloaded(measure)


@pytest.mark.slow
def test_a_users_class_loads_as_its_latest_definition(monkeypatch):
    monkeypatch.setattr(registry, "_own", registry._own.copy())
    monkeypatch.setitem(sys.modules, "notebook", notebook := types.ModuleType("notebook"))
    states = []
    for version in range(8):
        cell = f"import torchentropy as te\nclass Own(te.Diversity): divisor = {version + 1}"
        exec(cell, vars(notebook))
        extractor = te.Extractor([(te.Whole(), notebook.Own(bins=9))])
        assert reloaded(extractor).blocks == extractor.blocks
        states.append(extractor.state_dict())
    with pytest.raises(RuntimeError, match=r"blocks\[0\].measure is a class Own that gave other"):
        extractor.load_state_dict(states[0])


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (te.preset("mde"), r"blocks\[0\].view is Hierarchical there and Multiscale here"),
        (te.preset("hde"), r"blocks\[0\].view.decimate is False there and True here"),
        (te.preset("mhde", center=False), "center is True there and False here"),
        (
            te.Extractor([(te.Hierarchical(), te.Diversity(bins=20))], denoise=te.UPEMD()),
            r"blocks\[0\].measure.bins is 30 there and 20 here; denoise is None there and UPEMD",
        ),
        (te.preset("diagnosis"), r"\[\(Hierarchical, Diversity\)\] there and .*TimeStatistics"),
    ],
)
def test_another_recipes_state_is_an_error_that_names_the_difference(other, difference, strict):
    with pytest.raises(RuntimeError, match=difference):
        model(other).load_state_dict(model().state_dict(), strict=strict)


def test_the_name_the_back_end_and_a_setting_added_since_do_not_count():
    config = te.preset("mhde").to_config()
    del config["blocks"][0]["measure"]["delay"]
    unnamed = te.Extractor([(te.Hierarchical(), te.Diversity())], backend="torch")
    assert recipe_checks.describe(config) != recipe_checks.describe(unnamed.to_config())
    unnamed.load_state_dict(
        {"_extra_state": recipe_checks.to_tensor(recipe_checks.describe(config))}
    )


def test_a_state_without_a_recipe_loads_strictly():
    state, target = {"1.weight": torch.ones(2, 8), "1.bias": torch.ones(2)}, model()
    assert target.load_state_dict(state) == ([], [])
    assert target[1].weight.eq(1).all()
    assert list(state) == ["1.weight", "1.bias"]
    with pytest.raises(RuntimeError, match=r"Unexpected key.*0\.stray"):
        target.load_state_dict(state | {"0.stray": torch.ones(1)})


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_the_recipe_outlasts_casting_and_averaging(dtype):
    states = [model().to(dtype).state_dict() for _ in range(37)]
    mean = {key: sum(state[key].to(dtype) / 37 for state in states) for key in states[0]}
    model().load_state_dict(mean)
    assert json.loads(recipe_checks.from_tensor(mean["0._extra_state"]))["center"] is True
    with pytest.raises(RuntimeError, match="decimate"):
        model("hde").load_state_dict(mean)
    with pytest.raises(RuntimeError, match="damaged"):
        model().load_state_dict(mean | {"0._extra_state": mean["0._extra_state"][:99]})


def test_torchs_own_tools_take_the_state():
    averaged = AveragedModel(model(), use_buffers=True)
    for _ in range(3):
        averaged.update_parameters(model())
    with torch.device("meta"):
        empty = model()
    empty.load_state_dict({key: value.to("meta") for key, value in empty.state_dict().items()})
    empty.load_state_dict(averaged.module.state_dict(), assign=True)
    expected = averaged(WINDOWS)
    assert torch.equal(empty(WINDOWS), expected)
    assert torch.equal(torch.func.functional_call(model(), empty.state_dict(), WINDOWS), expected)


class Classifier(lightning.LightningModule):
    def __init__(self, extractor):
        super().__init__()
        self.save_hyperparameters()
        self.layers = model(extractor)

    def training_step(self, batch):
        return self.layers(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
def test_lightning_saves_loads_and_resumes(tmp_path):
    def fit(module, epochs, **options):
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=epochs,
            default_root_dir=tmp_path,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, torch.utils.data.DataLoader(WINDOWS, 4), **options)
        return trainer

    first = Classifier(te.preset("mhde"))
    path = fit(first, 1).checkpoint_callback.best_model_path
    assert torch.load(path, weights_only=True)["hyper_parameters"]["extractor"].name == "mhde"
    assert torch.equal(Classifier.load_from_checkpoint(path).layers(WINDOWS), first.layers(WINDOWS))
    assert fit(Classifier(te.preset("mhde")), 2, ckpt_path=path).global_step == 2
    with pytest.raises(RuntimeError, match="decimate"):
        fit(Classifier(te.preset("hde")), 2, ckpt_path=path)
    with pytest.raises(RuntimeError, match="decimate"):
        Classifier.load_from_checkpoint(path, extractor=te.preset("hde"))
