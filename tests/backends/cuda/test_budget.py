"""The count of launches and instructions, which needs no GPU."""

import json
import sys

import pytest

import torchentropy as te
from experiments import gpu_budget, machine_code
from tests.backends.cuda.emulator import require_nvrtc
from torchentropy.backends.cuda.compiler import compile_kernel
from torchentropy.features import BandLevels

LOOPS = """
extern "C" __global__ void run(float* x, int rows, int turns) {
  float y = x[threadIdx.x];
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
#pragma unroll
      for (int k = 0; k < STEPS; ++k) y = fma(y, y, 0.25f);
    }
    x[threadIdx.x] = y;
    __syncthreads();
  }
}
"""


@pytest.mark.parametrize("steps", [50, 700])
def test_a_hot_loop_has_its_steps_and_the_few_instructions_that_turn_it(steps):
    require_nvrtc()
    cubin, _ = compile_kernel(LOOPS.replace("STEPS", str(steps)), "sm_90")
    (found,) = machine_code.hot_loops(cubin)
    assert steps < found <= steps + 6


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("extractor", "kernels"),
    [
        (te.preset("resonance"), 2),
        (te.preset("diagnosis"), 2),
        (te.preset("spectrum"), 1),
        (te.Extractor([BandLevels(), (te.Composite(5), te.AmplitudeAware())]), 2),
    ],
    ids=["resonance", "diagnosis", "spectrum", "band levels"],
)
def test_recipes_with_spectra_launch_only_their_kernels(extractor, kernels, channels):
    recorder = gpu_budget.record(extractor, channels)
    assert (len(recorder.plans), recorder.torch_launches) == (kernels, 0)


def test_torchs_own_launches_are_counted():
    recorder = gpu_budget.record(te.preset("spectrum", backend="torch"), 1)
    assert not recorder.plans
    assert recorder.torch_launches > 50


def test_without_nvrtc_the_budget_says_what_it_needs(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(SystemExit, match="2"):
        gpu_budget.main([])
    said = capsys.readouterr()
    assert "needs cuda-bindings and NVRTC" in said.err
    assert not said.out


@pytest.mark.slow
def test_the_budget_is_a_line_of_json_for_each_preset(capsys):
    require_nvrtc()
    gpu_budget.main(["--json", "mhde", "resonance"])
    mhde, resonance = map(json.loads, capsys.readouterr().out.splitlines())
    assert (resonance["preset"], resonance["launches"], resonance["spills"]) == ("resonance", 2, 0)
    assert 0 < resonance["registers"] <= 128
    assert resonance["shared_bytes"] > mhde["shared_bytes"] > 4 * 2048
    assert resonance["hot_loop_instructions"] > mhde["hot_loop_instructions"] > 0
