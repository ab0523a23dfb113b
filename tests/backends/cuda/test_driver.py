"""The launcher and the real cuda.bindings, against a stand-in for NVIDIA's driver."""

import json
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

import torchentropy as te
from tests.backends.cuda.emulator import HOST, as_bytes, gxx, require_nvrtc
from torchentropy.backends.cuda.driver import Gpu, page_locked
from torchentropy.backends.cuda.recipes import make_plan
from torchentropy.backends.operations import Entropies

SIDE_STREAM = 0x7F0012345678
ADDRESS = 0x7F00ABCDE000


def launch_on_two_devices():
    """Run in a process that has the stand-in, and report what should have been launched."""
    from cuda.bindings import driver

    operation = Entropies(te.Composite(20), te.AmplitudeAware(pooled=True))
    windows, results = torch.zeros(5, 2, 2048), torch.zeros(5, 1, 20)
    gpus, report = [Gpu(0), Gpu(1)], []

    def launch(index, stream):
        torch.cuda.current_stream = {index: SimpleNamespace(cuda_stream=stream)}.get
        plan = make_plan(operation, 2, 2048, torch.float32, gpus[index].chip)
        call = plan.launch(windows, results)
        os.environ["ARGUMENT_COUNT"] = str(len(call.arguments))
        gpus[index].launch(call)
        assert int(driver.cuCtxGetCurrent()[1]) == 0
        words = [struct.unpack("q", as_bytes(x))[0] for x in call.parameters]
        report.append([call.blocks, plan.threads, plan.shared_bytes, *words])

    launch(1, 0)
    launch(0, SIDE_STREAM)
    ThreadPoolExecutor().submit(launch, 1, SIDE_STREAM).result()
    # A file where the cache's folder should be.
    os.environ["XDG_CACHE_HOME"] = __file__
    gpus[1] = Gpu(1)
    launch(1, 0)
    for size in (2**20, 2**21):
        with page_locked(ADDRESS, size, torch.device("cuda:1")):
            launch(0, 0)
    chips = [list(vars(gpu.chip).values()) for gpu in gpus]
    print(json.dumps({"launches": report, "chips": chips}), file=sys.stderr)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is a Linux shared library")
@pytest.mark.skipif(bool(torch.version.cuda), reason="this torch would load the real driver first")
def test_the_driver_gets_the_device_stream_grid_and_arguments(tmp_path, pytestconfig):
    require_nvrtc()
    library = tmp_path / "libcuda.so.1"
    gxx("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", HOST / "driver.cpp", "-o", library)
    done = subprocess.run(
        [sys.executable, "-m", "tests.backends.cuda.test_driver"],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stderr)
    assert report["chips"] == [["sm_75", 40, 64 * 1024], ["sm_90", 132, 227 * 1024]]

    calls = [line.split() for line in done.stdout.splitlines()]
    assert " ".join(name for name, *_ in calls) == (
        "load launch load launch launch load launch pin launch unpin launch"
    )
    assert ["pin", str(ADDRESS), str(2**20), "1"] in calls
    assert ["unpin", str(ADDRESS)] in calls
    seen = [list(map(int, numbers)) for name, *numbers in calls if name == "launch"]
    streams = [[1, 1], [0, SIDE_STREAM], [1, SIDE_STREAM], [1, 1], [0, 1], [0, 1]]
    assert [call[:2] for call in seen] == streams
    assert [call[2:] for call in seen] == report["launches"]
    assert all(call[4] > 48 * 1024 for call in seen)

    cached = [path for path in (tmp_path / "torchentropy").rglob("*") if path.is_file()]
    assert len(cached) == 2


if __name__ == "__main__":
    launch_on_two_devices()
