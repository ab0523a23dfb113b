"""`extract` from files, through the lanes and the kernels' own source, on stand-ins for GPUs."""

import numpy as np
import pytest
import torch

import torchentropy as te
from experiments import extract_gpu
from tests.backends.cuda.stand_in import Cuda
from tests.backends.machines import OLD_DRIVER, fit
from torchentropy.cli import main
from torchentropy.features.repeating import for_batches

LENGTHS = [9000, 2048, 5555, 7000]


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "archive").mkdir()
    for seed, length in enumerate(LENGTHS):
        samples = np.random.default_rng(seed).standard_normal((2, length), np.float32)
        np.save(tmp_path / "archive" / f"{seed}.npy", samples)
    return tmp_path / "archive"


@pytest.fixture
def cuda(monkeypatch, plug_in, emulated):
    fit(monkeypatch, 90, 90)
    gpu = Cuda(monkeypatch)
    gpu.chip, gpu.launch = emulated.chip, emulated.launch
    # The stand-in's tensors lie on the host, also those with which a back end is tried.
    backends = te.Extractor.backends
    monkeypatch.setattr(te.Extractor, "backends", lambda self, device: backends(self, "cpu"))
    return plug_in(gpu)


@pytest.mark.slow
@pytest.mark.parametrize("hop", [2048, 700])
def test_gpus_give_the_cpus_store_straight_from_the_readers_slots(hop, archive, cuda, tmp_path):
    te.extract(archive, tmp_path / "gpu", hop=hop, backend="cuda", readers=2)
    te.extract(archive, tmp_path / "cpu", hop=hop, backend="torch", device="cpu")
    actual, expected = (te.read_store(tmp_path / name).values for name in ("gpu", "cpu"))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)
    covered = sum((length - 2048) // hop * hop + 2048 for length in LENGTHS)
    assert 2 * covered <= sum(cuda.uploads) <= 2 * sum(LENGTHS)
    assert sum(cuda.stagings) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "channels"), [("mhde", 1), ("mhde", 2), ("resonance", 2)])
def test_later_batches_of_a_run_get_the_rows_of_a_plain_call(preset, channels, cuda, monkeypatch):
    extractor = te.preset(preset)
    windows = torch.randn(3, channels, 2048, generator=torch.Generator().manual_seed(0))
    windows[1, -1, 7] = torch.nan
    batches = [windows[:1], windows, windows.double(), windows[:2, :, :1024], windows[1:].double()]
    compute = for_batches(extractor)
    for batch in batches:
        torch.testing.assert_close(compute(batch), extractor(batch), rtol=0, atol=0, equal_nan=True)
    if (preset, channels) != ("mhde", 2):
        monkeypatch.setattr(extractor, "forward", None)
        assert compute(windows).isnan().all(1).tolist() == [False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("register", ["register_forward_pre_hook", "register_forward_hook"])
def test_an_extractors_hooks_see_every_batch_of_a_run(register, cuda):
    extractor, calls = te.preset("mhde"), []
    getattr(extractor, register)(lambda _, given, *result: calls.append(len(given[0])))
    compute = for_batches(extractor)
    for count in (1, 2):
        compute(torch.randn(count, 1, 2048))
    assert calls == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("readers", ["0", "2"])
def test_a_fault_stops_the_command_with_one_line(readers, archive, cuda, tmp_path, capsys):
    command = ["extract", str(archive), "--out", str(tmp_path / "store"), "--readers", readers]
    cuda.fault = "an illegal memory access was encountered"
    assert main(command) == 2
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "fault" in line]
    assert line.startswith("torchentropy: a kernel faulted on cuda:")
    assert main([*command, "--device", "cpu", "--backend", "torch"]) == 0
    assert len(te.read_store(tmp_path / "store").recordings) == len(LENGTHS)


@pytest.mark.slow
def test_the_timing_from_files_runs_both_presets_through_their_kernels(cuda, monkeypatch, capsys):
    kernels, launch = set(), cuda.launch
    cuda.launch = lambda call: (kernels.add(call.plan.files[-1]), launch(call))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "A stand-in")
    monkeypatch.setattr(extract_gpu, "FILES", 4)
    assert extract_gpu.main(["--gigabytes", "1e-4"]) == 0
    assert kernels == {"hierarchy_diversity.cu", "summaries.cu"}
    output = capsys.readouterr().out
    assert (output.count("| cuda:0 | cuda |"), output.count("| cpu | numba |")) == (2, 2)


def test_with_an_old_driver_the_command_runs_on_the_cpu(archive, tmp_path, monkeypatch, caplog):
    fit(monkeypatch, 90, driver_error=OLD_DRIVER)
    assert main(["extract", str(archive), "--out", str(tmp_path / "store")]) == 0
    assert caplog.messages.count(f"using the CPU, not cuda:0: {OLD_DRIVER}") == 1
