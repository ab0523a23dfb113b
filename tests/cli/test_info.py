from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.backends.machines import OLD_DRIVER, fit
from tests.data.files import noise, write_table
from torchentropy import backends
from torchentropy.cli import info, main
from torchentropy.features import PRESET_NAMES


def rows(output, device):
    section = next(part for part in output.split("\n\n") if part.startswith(f"{device}:"))
    return [line.split(maxsplit=1) for line in section.splitlines()[1:]]


@pytest.mark.parametrize(("build", "cause"), [(None, "has no CUDA"), ("13.0", "finds no GPU")])
def test_without_a_gpu_it_shows_the_cpu_and_says_why(build, cause, capsys, monkeypatch):
    fit(monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", build)
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert f"torch {torch.__version__.partition('+')[0]}" in output
    assert {name for name, _ in rows(output, "cpu")} == set(PRESET_NAMES)
    assert all(rest.endswith(" numba") for _, rest in rows(output, "cpu"))
    assert f"cuda: not available, because this build of torch {cause}" in output


def test_it_shows_each_operations_back_end_and_the_reason(capsys, monkeypatch):
    def refusal(operation, windows):
        return "it did not compile" if "UPEMD" in str(operation) else None

    monkeypatch.setattr(info, "_devices", lambda: [(torch.device("meta"), "a card")])
    monkeypatch.setattr(
        backends, "fused_for", lambda device: SimpleNamespace(NAME="cuda", refusal=refusal)
    )
    assert main(["info"]) == 0
    shown = [(name, " ".join(rest.split())) for name, rest in rows(capsys.readouterr().out, "meta")]
    assert ("mhde", "hierarchical diversity entropy cuda") in shown
    assert ("upemd-imvmaape", "UPEMD reconstruction torch, not cuda: it did not compile") in shown


def test_it_describes_each_gpu(monkeypatch):
    fit(monkeypatch, 90, 86)
    assert list(info._devices())[2] == (torch.device("cuda:1"), "Card, sm_86, 24 GiB")


@pytest.mark.parametrize(
    ("capability", "driver_error", "cause"), [(90, OLD_DRIVER, OLD_DRIVER), (61, None, "is sm_61")]
)
def test_it_says_why_a_gpu_cannot_be_used(capability, driver_error, cause, capsys, monkeypatch):
    fit(monkeypatch, capability, driver_error=driver_error)
    assert main(["info"]) == 0
    (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("cuda")]
    assert line.startswith("cuda:0: cannot be used: ")
    assert cause in line


def test_it_shows_how_each_file_is_read(tmp_path, capsys):
    steps, path = np.arange(3000), tmp_path / "a.csv"
    columns = {"t": steps + 9000 * (steps >= 2000), "DE": noise(3000), "rpm": noise(3000) + 900}
    columns["DE"][5] = np.nan
    rows = write_table(path, columns).read_text()
    path.write_text(rows.replace("\n", "\nms,g,rpm\n", 1))
    np.save(tmp_path / "b.npy", noise(500))
    files = [str(tmp_path / name) for name in ("a.csv", "gone.csv", "b.npy")]
    assert main(["info", *files, "--rate", "250"]) == 2
    shown = capsys.readouterr()
    assert [" ".join(line.split()) for line in shown.out.splitlines()] == [
        files[0],
        "Channels DE [g]",
        "Rate 1000 Hz, from the time column 't ms'",
        "Duration 3 s, 3,000 samples",
        "Missing 1 in DE",
        "Breaks time jumps before sample 2000",
        "Left out t (time) and rpm (a slow side channel)",
        "Note Left out as no vibration: rpm (a slow side channel)",
        files[2],
        "Channels ch0",
        "Rate 250 Hz, from --rate",
        "Duration 2 s, 500 samples",
    ]
    assert shown.err == f"torchentropy: {files[1]}: No such file or directory\n"
