"""Which back end a call gets, and what it is told."""

import subprocess
import sys
import threading
import warnings
from concurrent.futures import CancelledError
from dataclasses import dataclass

import pytest
import torch

import torchentropy as te
import torchentropy.functional as F
from tests.backends.contract.cases import noise
from tests.backends.cuda.cases import EVERY_KERNEL
from tests.backends.cuda.emulator import H100, T4, Emulated
from torchentropy.backends import cuda
from torchentropy.backends.operations import Entropies
from torchentropy.features.companions import Spectrum
from torchentropy.features.ripple import Ripple
from torchentropy.methods.stopping import stopped_by

WINDOWS = torch.from_numpy(noise(2, 1, 300, dtype="float32"))
pytestmark = pytest.mark.filterwarnings("error")


class Failing:
    chip = H100

    def __init__(self, error):
        self.error, self.launches = error, 0

    def launch(self, launch):
        self.launches += 1
        raise self.error


class Recording(Emulated):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.plans = []

    def launch(self, launch):
        self.plans.append(launch.plan)
        super().launch(launch)


def assert_falls_back(cause):
    """Under "auto" there is one warning, and torch's numbers. Under "cuda" there is an error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [te.preset("mhde")(WINDOWS) for _ in range(2)]
    assert [cause in str(warning.message) for warning in caught] == [True]
    assert torch.equal(results[1], te.preset("mhde", backend="torch")(WINDOWS))
    with pytest.raises(ValueError, match=f"the cuda back end cannot run .*{cause}"):
        te.preset("mhde", backend="cuda")(WINDOWS)


def test_a_sound_kernel_is_probed_once_and_used(plug_in, fibres):
    gpu = plug_in(Recording(fibres))
    extractor = te.preset("mhde")
    for _ in range(3):
        extractor(WINDOWS)
    assert len(gpu.plans) == 1 + 3
    assert extractor.backends("cpu") == ["cuda"]


def test_the_probe_tries_the_very_kernel_that_long_windows_get(plug_in, fibres):
    gpu = plug_in(Recording(fibres, T4))
    te.preset("mhde")(torch.from_numpy(noise(1, 1, 20_000, dtype="float32")))
    probed, used = gpu.plans
    assert probed.length < 2000
    assert not used.buffers["window"].on_chip
    assert probed.source == used.source


@pytest.mark.parametrize(
    "view",
    [te.Composite(500), te.Hierarchical(12), te.TimeShift(500), te.BlockVariance(500)],
    ids=lambda view: view.name,
)
def test_the_probe_of_a_deep_view_is_small(view, plug_in, fibres):
    gpu = plug_in(Recording(fibres))
    assert cuda.refusal(Entropies(view, te.Diversity()), torch.empty(0, 1, 5000)) is None
    assert gpu.plans[0].length < 1500


def test_a_kernel_that_disagrees_is_not_used(plug_in, fibres):
    plug_in(Emulated(fibres)).sabotage = {"counts + 4u * bin": "counts + 4u * (bin / 2)"}
    assert_falls_back("differs from the torch back end")


@pytest.mark.parametrize(
    ("view", "measure", "sabotage"),
    [
        (te.Whole(), te.Attention(), {"(arrival + 1 + t) / 2": "(arrival + 2 + t) / 3"}),
        (te.BlockVariance(3), te.Slope(), {" - sum * sum;": ";"}),
    ],
    ids=["a measure", "a view"],
)
def test_the_probe_sees_a_fault_in_either_part(view, measure, sabotage, plug_in, fibres):
    plug_in(Emulated(fibres)).sabotage = sabotage
    assert "differs from the torch" in cuda.refusal(Entropies(view, measure), WINDOWS)


def test_a_kernel_that_gives_nan_is_not_used(plug_in, fibres):
    plug_in(Emulated(fibres)).sabotage = {"scaling.finite ? entropy": "node ? entropy"}
    assert_falls_back("differs from the torch back end by inf")


def test_a_kernel_of_spectra_that_disagrees_is_not_used(plug_in, fibres):
    plug_in(Emulated(fibres)).sabotage = {"(height * height)": "height"}
    blocks = [Ripple(), Spectrum()]
    with pytest.warns(RuntimeWarning, match="spectra.*differs from the torch") as caught:
        results = [te.Extractor(blocks)(WINDOWS) for _ in range(2)]
    assert len(caught) == 1
    assert torch.equal(results[1], te.Extractor(blocks, backend="torch")(WINDOWS))
    with pytest.raises(ValueError, match="differs from the torch"):
        te.Extractor(blocks, backend="cuda")(WINDOWS)


@dataclass(frozen=True)
class Halved(Spectrum):
    def describe(self, x, level):
        return super().describe(x, level) / 2


@pytest.mark.parametrize("block", [Halved(), Spectrum(100), Spectrum(512)], ids=repr)
def test_a_spectrum_without_a_kernel_goes_to_torch_beside_one_that_has(block, plug_in, fibres):
    gpu = plug_in(Recording(fibres))
    found = te.Extractor([block, Spectrum()], backend="cuda")(WINDOWS)
    assert gpu.plans[-1].settings["summary_count"] == 1
    torch.testing.assert_close(found, te.Extractor([block, Spectrum()], backend="torch")(WINDOWS))


def test_a_kernel_that_cannot_launch_is_tried_once(plug_in):
    gpu = plug_in(Failing(RuntimeError("CUDA_ERROR_NO_BINARY_FOR_GPU:\nno kernel image")))
    assert_falls_back("CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image")
    assert gpu.launches == 1


def test_a_kernel_that_faults_stops_the_run_and_says_how_to_go_on(plug_in, monkeypatch):
    def synchronize(device):
        raise torch.AcceleratorError("CUDA error: misaligned address\nFor debugging consider...")

    plug_in(Failing(torch.AcceleratorError("CUDA error: misaligned address")))
    monkeypatch.setattr(torch.cpu, "synchronize", synchronize)
    message = r"^a kernel faulted .*misaligned address.*backend='torch'.*device='cpu'"
    for backend in ("auto", "cuda"):
        with pytest.raises(OSError, match=message):
            te.preset("mhde", backend=backend)(WINDOWS)


def test_running_out_of_memory_does_not_condemn_a_kernel(plug_in):
    gpu = plug_in(Failing(torch.OutOfMemoryError()))
    for _ in range(2):
        with pytest.raises(torch.OutOfMemoryError):
            te.preset("mhde")(WINDOWS)
    assert gpu.launches == 2


def test_stopping_a_probe_does_not_condemn_a_kernel(plug_in, fibres):
    plug_in(Emulated(fibres))
    stop = threading.Event()
    with stopped_by(stop):
        stop.set()
        with pytest.raises(CancelledError):
            cuda.refusal(EVERY_KERNEL[0], WINDOWS)
    assert cuda.refusal(EVERY_KERNEL[0], WINDOWS) is None


def test_a_radius_in_small_units_does_not_condemn_a_kernel(plug_in, fibres):
    plug_in(Emulated(fibres))
    operation = Entropies(te.Multiscale(20), te.Fuzzy(radius=0.001))
    assert cuda.refusal(operation, torch.empty(0, 1, 2048)) is None


def test_without_the_bindings_the_warning_says_what_to_install(plug_in, monkeypatch):
    plug_in(None)
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setattr(cuda.driver, "open_gpu", lambda device: cuda.driver.Gpu(0))
    assert_falls_back("pip install 'torchentropy")
    te.preset("imvmaape")(WINDOWS)


@dataclass(frozen=True, kw_only=True)
class SquaredWeights(te.AmplitudeAware):
    def weigh(self, coordinates):
        return super().weigh(coordinates).square()


@pytest.mark.parametrize(
    ("measure", "reason"),
    [
        (SquaredWeights(), "no kernel for SquaredWeights"),
        (te.Diversity(dimension=65), "vectors of at most 64 samples"),
        (te.Bubble(dimension=65), "vectors of at most 64 samples"),
    ],
)
def test_what_has_no_kernel_goes_to_torch_without_a_warning(measure, reason, plug_in):
    plug_in(Failing(AssertionError()))

    def features(backend):
        return te.Extractor([(te.Multiscale(2), measure)], backend=backend)(WINDOWS)

    assert torch.equal(features("auto"), features("torch"))
    with pytest.raises(ValueError, match=reason):
        features("cuda")


def test_a_window_past_the_limit_is_refused_at_once():
    windows = torch.zeros(1).expand(1, 1, 2**27 + 1)
    assert "at most 134217728 samples" in cuda.refusal(EVERY_KERNEL[0], windows)


def test_more_votes_than_a_hash_table_holds_are_refused_at_once():
    operation = Entropies(te.Whole(), te.FuzzyDispersion(dimension=10))
    assert "at most 131072 samples" in cuda.refusal(operation, torch.empty(0, 1, 2**17 + 1))


def test_host_tensors_are_refused():
    with pytest.raises(ValueError, match="needs tensors on an NVIDIA GPU, not on cpu"):
        F.sample_entropy(WINDOWS, backend="cuda")


@pytest.mark.slow
def test_the_back_end_imports_without_the_bindings():
    code = "import sys; sys.modules['cuda'] = None; import torchentropy.backends.feeding"
    subprocess.run([sys.executable, "-c", code], check=True)
