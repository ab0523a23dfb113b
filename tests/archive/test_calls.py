"""One call in Python, its released forms, and what it refuses at once."""

import os
import sys

import numpy as np
import pytest

import torchentropy as te
from tests.archive.archives import WINDOW, contents, noise, save, settings
from tests.data.files import write_cwru
from torchentropy import backends
from torchentropy.archive import Settings
from torchentropy.cli import main
from torchentropy.common import memory
from torchentropy.data import find_sources
from torchentropy.data.sources import folders


def test_every_form_of_the_call_makes_the_same_store(archive, tmp_path):
    sources, extractor = find_sources(archive), te.preset("mhde")
    calls = [
        lambda out: te.extract(archive, out, window=WINDOW),
        lambda out: te.extract(
            inputs=[str(archive)], out=out, preset=extractor, window=np.int64(WINDOW)
        ),
        lambda out: te.extract(archive, out, Settings(extractor, WINDOW)),
        lambda out: te.archive.extract(sources, out, settings(), "cpu", None, False),
        lambda out: te.archive.extract(
            inputs=iter(sources), out=out, preset=settings(), device="cpu,cpu"
        ),
        lambda out: main(["extract", str(archive), "--out", str(out), "--window", "256"]),
    ]
    for number, call in enumerate(calls):
        call(tmp_path / str(number))
        assert contents(tmp_path / str(number)) == contents(tmp_path / "0")
    table = te.compute_features(sources, settings())
    np.testing.assert_array_equal(table.values, te.read_store(tmp_path / "0").values)
    assert [column.name for column in table.columns] == table.feature_names
    with pytest.raises(TypeError, match="windw"):
        te.extract(archive, tmp_path / "typo", windw=1)


def test_python_and_the_command_resume_each_others_stores_of_a_data_set(tmp_path, capsys):
    for number in (97, 105):
        write_cwru(tmp_path / f"{number}.mat", number, length=8192)
    command = ["extract", f"cwru:{tmp_path}", "--out"]
    te.extract(f"cwru:{tmp_path}", tmp_path / "a")
    assert main([*command, str(tmp_path / "a")]) == 0
    assert "0 extracted, 2 unchanged" in capsys.readouterr().out
    assert main([*command, str(tmp_path / "b")]) == 0
    assert len(te.extract(f"cwru:{tmp_path}", tmp_path / "b").unchanged) == 2


def test_an_extractor_keeps_its_back_end(archive, tmp_path, monkeypatch):
    used, choose = set(), backends.choose
    monkeypatch.setattr(
        backends, "choose", lambda name, *rest: used.add(name) or choose(name, *rest)
    )
    extractor = te.preset("mhde", backend="torch")
    te.extract(archive, tmp_path / "store", extractor, window=WINDOW)
    te.compute_features(archive, extractor, window=WINDOW)
    model = te.train(archive, preset=extractor, window=WINDOW)
    te.diagnose(model, archive)
    model.save(tmp_path / "model")
    assert main(["diagnose", str(tmp_path / "model"), str(archive), "--backend", "torch"]) == 0
    assert (
        main(
            [
                "extract",
                str(archive),
                "--out",
                str(tmp_path / "b"),
                "--window",
                "256",
                "--backend",
                "torch",
            ]
        )
        == 0
    )
    assert used == {"torch"}


def test_features_that_cannot_fit_in_memory_are_refused_with_their_size(
    tmp_path, monkeypatch, capsys
):
    for index in range(4):
        save(tmp_path / "in" / "ab"[index % 2] / f"{index}.npy", noise(index, 500_000))
    monkeypatch.setattr(
        memory.psutil, "virtual_memory", lambda: type("Memory", (), {"available": 5e9})
    )
    monkeypatch.setattr(memory.psutil, "swap_memory", lambda: type("Swap", (), {"free": 0}))
    command = ["train", str(tmp_path / "in"), "--out", str(tmp_path / "m"), "--preset", "diagnosis"]
    assert main([*command, "--window", "2048", "--hop", "1"]) == 2
    assert "about 1,991,812 windows would need about 8.4 GB of memory" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_limit_on_the_process_counts():
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (memory.psutil.Process().memory_info().vms + 10**8, before[1])
    )
    try:
        assert memory.free_memory() <= 10**8
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_folders_nested_too_deep_are_refused(tmp_path):
    deepest = tmp_path.joinpath(*"d" * folders.MOST_DEPTH)
    save(deepest / "a.npy", noise(0, WINDOW))
    assert len(find_sources(tmp_path)) == 1
    (deepest / "d").mkdir()
    with pytest.raises(ValueError, match="more than 64 deep"):
        find_sources(tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "m", "--report", "m"], "both write to"),
        (["--out", "m", "--logdir", "link"], "both write to"),
        (["--out", "m", "--report", "m/page.html"], "both write to"),
        (["--out", "m", "--report", "notes.txt"], "no HTML page"),
        (["--out", "m", "--report", "notes.txt/page.html"], "is a file"),
        (["--out", "m", "--logdir", "notes.txt"], "is a file"),
        (["--out", "notes.txt"], "no model that torchentropy wrote"),
    ],
)
def test_outputs_are_refused_before_any_work(tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "link").symlink_to("m")
    assert main(["train", "no such folder", *options]) == 2
    assert cause in capsys.readouterr().err
    assert sorted(os.listdir()) == ["link", "notes.txt"]  # noqa: PTH208


@pytest.mark.slow
def test_the_products_own_outputs_in_an_input_folder_are_not_read(archive):
    before = find_sources(archive)
    outputs = {"--out": "good/m", "--report": "page.html", "--logdir": "runs"}
    options = [word for option, name in outputs.items() for word in (option, str(archive / name))]
    assert main(["train", str(archive), "--preset", "mhde", "--window", "256", *options]) == 0
    assert find_sources(archive) == before
