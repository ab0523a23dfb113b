"""Exported, compiled, traced and mapped calls give the eager values."""

import subprocess
import sys
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
import torch._inductor.config
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import noise
from torchentropy.features import PRESET_NAMES, Block
from torchentropy.functional import gradients
from torchentropy.methods import HistogramMeasure, Measure, View, registry

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

assert_same = partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)


def windows(count, length, seed=0):
    return torch.tensor(noise(count, 2, length, seed=seed), dtype=torch.float32)


# UPEMD gives these two lengths different numbers of rows.
EXAMPLE, OTHERS = windows(3, 250), windows(4, 270, seed=1)


@dataclass(frozen=True, kw_only=True)
class Levels(HistogramMeasure):
    dimension: int = 1
    edges: tuple[float, ...] = (-0.5, 0.5)
    symbols = 3

    def encode(self, x, reference):
        assert isinstance(self.edges, tuple)
        return torch.bucketize(x.contiguous(), x.new_tensor(self.edges)), None


@dataclass(frozen=True)
class FirstSample(Block):
    def columns(self, channels):
        return list(channels)

    def check(self, length):
        pass

    def compute(self, windows, center, backend):
        return windows[..., 0]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


FUNCTIONS = {name: getattr(F, name) for name in F.__all__} | {
    "entropies": lambda x: F.entropies(x, te.Composite(3), te.AmplitudeAware(pooled=True)),
    "probabilities": lambda x: F.probabilities(x, te.Dispersion(dimension=2)),
    "cross_sample_entropy": lambda x: F.cross_sample_entropy(x[:, 0], x[:, 1], tolerance=0.5),
    "renyi": lambda x: F.permutation_entropy(x, entropy="renyi", order=3),
    "tsallis": lambda x: F.entropies(x, te.Whole(), te.Permutation(entropy="tsallis")),
    "coarse_grain": lambda x: F.coarse_grain(x, 3, offset=1),
    "mode_correlations": lambda x: F.mode_correlations(F.upemd(x), x),
    "decimated": lambda x: F.hierarchy(x, 2, decimate=True),
    "two calls": lambda x: F.sample_entropy(x, tolerance=0.3) - F.sample_entropy(x, radius=1.0),
    "own measure": lambda x: F.entropies(x, te.Whole(), Levels(edges=(0.0, 1.0))),
}
MODULES = {name: te.preset(name) for name in PRESET_NAMES}
MODULES |= {name: Function(function) for name, function in FUNCTIONS.items()}
MODULES["own blocks"] = te.Extractor([(te.Multiscale(2), Levels()), FirstSample()], center=False)
MODULES["reverse"] = te.Extractor([(te.Whole(), te.Permutation(entropy="reverse"))])
MODULES["a view of the input"] = te.Extractor([FirstSample()])
every_module = pytest.mark.parametrize("module", MODULES.values(), ids=MODULES)


@pytest.fixture
def compiled():
    """`torch.compile` from a clean start, and the graphs that it has made."""
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    return partial(torch.compile, fullgraph=True, backend=backend), graphs


def exported(module, strict=False):
    sizes = {0: Dim("batch"), 2: Dim("time", min=128)}
    return torch.export.export(module, (EXAMPLE,), dynamic_shapes=[sizes], strict=strict)


def model():
    torch.manual_seed(0)
    return nn.Sequential(te.preset("mhde"), nn.Linear(16, 4), nn.Tanh(), nn.Linear(4, 2))


@every_module
def test_every_way_of_recording_gives_the_eager_values(module, compiled):
    expected = module(OTHERS)
    compile, graphs = compiled
    once = compile(module, dynamic=True)
    once(EXAMPLE)
    assert_same(once(OTHERS), expected)
    assert len(graphs) == 1
    for strict in (False, True):
        assert_same(exported(module, strict).module()(OTHERS), expected)
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        assert_same(torch.jit.trace(module, EXAMPLE, check_trace=False)(OTHERS), expected)
    assert_same(make_fx(module)(EXAMPLE)(OTHERS), expected)


@every_module
def test_nested_vmap_over_any_axes(module):
    x = windows(6, 250).view(2, 3, 1, 2, 250)
    expected = torch.stack([torch.stack([module(one) for one in some]) for some in x])
    assert_same(torch.vmap(torch.vmap(module, 2), -1)(x.permute(2, 3, 1, 4, 0)), expected)


@every_module
def test_meta_and_fake_tensors_give_shapes(module):
    for x in (EXAMPLE, (100 * EXAMPLE).short(), EXAMPLE.half(), EXAMPLE[:0]):
        with FakeTensorMode() as mode:
            fake = module(mode.from_tensor(x))
        for result in (fake, module(x.to("meta"))):
            assert result.shape == module(EXAMPLE)[: len(x)].shape
            assert result.dtype == (torch.float32 if x.is_floating_point() else torch.float64)


@pytest.mark.parametrize(
    "name",
    [
        *("mhde", "diagnosis", "upemd-imvmaape", "a view of the input", "own measure"),
        *("fuzzy_entropy", "upemd_denoise", "hierarchy", "coarse_grain", "mode_correlations"),
    ],
)
def test_opcheck(name):
    x, calls = EXAMPLE.transpose(0, 1).contiguous().transpose(0, 1), []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            if function is torch.ops.torchentropy.compute:
                calls.append(arguments)
            return function(*arguments, **options or {})

    with Recorder():
        torch.jit.trace(MODULES[name], x, check_trace=False)
    assert calls
    for samples, *rest in calls:
        torch.library.opcheck(torch.ops.torchentropy.compute, (samples.requires_grad_(), *rest))


def test_views_and_measures_can_be_made_inside_a_graph(compiled):
    kinds = [k for k in map(partial(getattr, te), te.__all__) if k in registry._built_in.values()]
    kinds = [kind for kind in kinds if kind not in (te.Apply, te.Decompose)]  # See test_functions.
    pairs = [(kind, te.Permutation) for kind in kinds if issubclass(kind, View)]
    pairs += [(te.Whole, kind) for kind in kinds if issubclass(kind, Measure)]
    assert len(pairs) > 15

    def function(x):
        return [F.entropies(x, view(), measure()) for view, measure in pairs]

    assert_same(compiled[0](function)(EXAMPLE), function(EXAMPLE))


def test_vmap_over_one_of_two_inputs():
    x, modes = EXAMPLE[:, 0], F.upemd(EXAMPLE[:, 0])
    expected = torch.stack([F.mode_correlations(modes[0], one) for one in x])
    assert_same(torch.vmap(F.mode_correlations, (None, 0))(modes[0], x), expected)
    expected = torch.stack([F.mode_correlations(some, x[0]) for some in modes])
    assert_same(torch.vmap(F.mode_correlations, (0, None))(modes, x[0]), expected)


def test_the_mapped_axis_is_not_taken_for_time_or_channels(compiled):
    for function, x in [
        (F.sample_entropy, EXAMPLE[0, 0]),
        (F.multivariate_sample_entropy, EXAMPLE[0]),
        (F.hierarchy, EXAMPLE[0, 0]),
        (te.preset("mhde"), EXAMPLE),
    ]:
        with pytest.raises(ValueError, match="shape"):
            torch.vmap(function)(x)
        with pytest.raises(Exception, match="shape"):
            compiled[0](torch.vmap(function))(x)


def test_a_changed_setting_compiles_anew_and_a_batch_size_does_not(compiled):
    compile, graphs = compiled
    extractor = te.preset("mhde")
    function = compile(extractor)
    for count in range(2, 8):
        assert_same(function(windows(count, 64)), extractor(windows(count, 64)))
    assert len(graphs) == 2  # torch fixes the sizes at first, and frees one when it changes.
    extractor.center = False
    assert_same(function(EXAMPLE + 1), extractor(EXAMPLE + 1))
    entropy = compile(F.sample_entropy)
    for settings in [(2, 0.2), (3, 0.2), (2, 0.3), (3, 0.4), (2, 0.5)]:
        assert_same(entropy(EXAMPLE, *settings), F.sample_entropy(EXAMPLE, *settings))
    entropies = compile(F.entropies)
    for measure in (te.Diversity(), te.Diversity(bins=9), te.Diversity(bins=7), te.Permutation()):
        assert_same(*(f(EXAMPLE, te.Whole(), measure) for f in (entropies, F.entropies)))


def test_a_mapped_model_compiles(compiled):
    mapped, x = torch.vmap(model()), OTHERS.unflatten(0, (2, 2))
    assert_same(compiled[0](mapped)(x), mapped(x))


def test_a_compiled_function_takes_an_array(compiled):
    assert_same(compiled[0](F.fuzzy_entropy)(EXAMPLE.numpy()), F.fuzzy_entropy(EXAMPLE))


def test_a_short_window_is_refused_when_its_length_is_known():
    with pytest.raises(ValueError, match="at least 119 samples"):
        te.preset("imvmaape")(torch.empty(1, 1, 100, device="meta"))
    traced = torch.jit.trace(te.preset("imvmaape"), EXAMPLE)
    with pytest.raises(RuntimeError, match="at least 119 samples"):
        traced(EXAMPLE[..., :100])


def test_settings_that_are_not_json_work_outside_graphs_only():
    @dataclass(frozen=True, kw_only=True)
    class AboveArray(HistogramMeasure):
        level: np.ndarray
        symbols = 2

        def encode(self, x, reference):
            return (x > self.level.item()).long(), None

    extractor = te.Extractor([(te.Whole(), AboveArray(dimension=1, level=np.zeros(1)))])
    extractor.load_state_dict(extractor.state_dict())
    assert extractor(EXAMPLE).min() > 0.6
    with pytest.raises(ValueError, match="only settings of numbers"):
        torch.vmap(extractor)(EXAMPLE[None])


def test_inductor_trains_the_layers_after_an_extractor():
    torch.compiler.reset()
    eager, fast = model(), model()
    eager(OTHERS).square().sum().backward()
    # Probing the processor's vector instructions would take most of the time.
    options = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}
    with torch._inductor.config.patch(options):
        torch.compile(fast, fullgraph=True)(OTHERS).square().sum().backward()
    for expected, found in zip(eager.parameters(), fast.parameters(), strict=True):
        assert expected.grad.abs().max() > 0
        torch.testing.assert_close(found.grad, expected.grad)


def test_gradients_for_each_window():
    network = model()

    def loss(weights, window):
        return torch.func.functional_call(network, weights, window[None]).square().sum()

    found = torch.vmap(torch.func.grad(loss), (None, 0))(dict(network.named_parameters()), EXAMPLE)
    network(EXAMPLE[1:2]).square().sum().backward()
    torch.testing.assert_close(found["1.weight"][1], network[1].weight.grad)


def test_saved_graphs_open_in_a_new_process(tmp_path):
    network = model()
    torch.export.save(exported(network), tmp_path / "exported.pt2")
    torch.jit.trace(network, EXAMPLE).save(tmp_path / "traced.pt")
    torch.save((OTHERS, network(OTHERS)), tmp_path / "values.pt")
    code = """import torch, torchentropy
x, expected = torch.load("values.pt")
assert torch.equal(torch.export.load("exported.pt2").module()(x), expected)
assert torch.equal(torch.jit.load("traced.pt")(x), expected)"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("way", ["plain", "function", "vmap", "compiled"])
def test_samples_that_require_gradients_get_one_warning(way, compiled):
    extractor = te.preset("mhde")
    function = {
        "plain": extractor,
        "function": F.hierarchy,
        "vmap": torch.vmap(F.permutation_entropy),
        "compiled": compiled[0](extractor),
    }[way]
    x = EXAMPLE.clone().requires_grad_()
    gradients.warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(EXAMPLE)
        with torch.no_grad():
            function(x)
        assert not [one for one in caught if "none flow" in str(one.message)]
        assert not function(x).requires_grad
        function(x[:2].detach().requires_grad_())
    assert sum("none flow" in str(one.message) for one in caught) == 1
