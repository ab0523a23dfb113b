"""What an output may replace, and that it does so in one step."""

import errno
import os
import stat
import subprocess
import sys

import pytest

import torchentropy as te
from tests.archive.archives import WINDOW, contents, make_archive
from tests.monitoring.plant import Logger
from tests.released.fixtures import unpack
from torchentropy.cli import main
from torchentropy.common import outputs
from torchentropy.report import publish, publish_fleet, publish_verdicts
from torchentropy.report.publishing import publish_bearings

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
OWN_PAGE = "<!doctype html>\n<html><head><title>torchentropy: my notes</title></head></html>"
PAGES = ["features.html", "diagnosis.html", "fleet.html", "bearing.html", "comparison.html"]
FILES = ["bearing.html", "table.csv", "figure.svg", "model"]


@pytest.fixture(scope="module")
def writers(tmp_path_factory):
    """For each kind of page and file, the call in Python that writes one."""
    folder = tmp_path_factory.mktemp("outputs")
    table = te.compute_features(make_archive(folder / "archive"), window=WINDOW)
    model, comparison = te.train(table), te.compare(table)
    verdicts = te.diagnose(model, table)
    recordings = Logger(folder / "pump").add(2)
    fleet = te.monitor(folder / "pump", folder / "history")
    bearings = te.analyse_bearing(recordings[:1], rpm=1797, geometry=(9, 7.94, 39.04))
    return {
        "features.html": lambda path: publish(table, report=path),
        "diagnosis.html": lambda path: publish_verdicts(verdicts, path),
        "fleet.html": lambda path: publish_fleet(fleet, report=path),
        "bearing.html": lambda path: publish_bearings(bearings, path, ["pump"]),
        "comparison.html": lambda path: comparison.publish(report=path),
        "table.csv": comparison.save_table,
        "figure.svg": comparison.save_figure,
        "model": model.save,
    }


@pytest.mark.parametrize("name", sorted({*PAGES, *FILES}))
def test_python_refuses_a_users_file(writers, tmp_path, name):
    (tmp_path / name).write_text(OWN_PAGE)
    with pytest.raises(FileExistsError, match="that torchentropy wrote"):
        writers[name](tmp_path / name)
    assert contents(tmp_path) == {name: OWN_PAGE.encode()}


@pytest.mark.parametrize(
    "command",
    [
        "inspect missing",
        "train missing --out model",
        "evaluate missing",
        "compare missing",
        "diagnose model missing",
        "monitor missing --out history",
        "bearing missing",
    ],
)
def test_a_command_refuses_a_users_page_before_any_work(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "index.html").write_text(OWN_PAGE)
    assert main([*command.split(), "--report", "index.html"]) == 2
    assert "index.html exists and is no HTML page that torchentropy" in capsys.readouterr().err
    assert contents(tmp_path) == {"index.html": OWN_PAGE.encode()}


@pytest.mark.slow
@pytest.mark.parametrize("commit", ["03d8e71", "7b07e62"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_released_page_is_replaced(writers, tmp_path, commit, line_end):
    page = unpack(commit, tmp_path) / "page.html"
    page.write_bytes(page.read_bytes().replace(b"\n", line_end))
    writers["bearing.html"](page)
    assert "Bearing analysis" in page.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file_whole(writers, tmp_path, monkeypatch, name):
    path = tmp_path / "new folder" / name
    writers[name](path)
    with path.open("ab") as file:
        file.write(b"the old one")
    before = contents(path.parent)
    for error in (OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()):

        def fail(descriptor, error=error):
            raise error

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail)
            with pytest.raises(type(error)) as raised:
                writers[name](path)
        assert raised.value is error
        assert contents(path.parent) == before
    writers[name](path)
    assert b"the old one" not in path.read_bytes()


@posix_only
@pytest.mark.parametrize("name", FILES)
def test_a_link_and_its_targets_permissions_stay(writers, tmp_path, name):
    target, link = tmp_path / "target", tmp_path / name
    target.touch()
    target.chmod(0o604)
    link.symlink_to(target)
    writers[name](link)
    assert link.readlink() == target
    assert target.stat().st_size > 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o604


@posix_only
def test_a_new_file_has_the_usual_permissions(writers, tmp_path):
    (tmp_path / "usual").touch()
    writers["model"](tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode == (tmp_path / "usual").stat().st_mode


@posix_only
def test_a_store_made_of_links_leaves_its_original_alone(tmp_path):
    archive, store, linked = make_archive(tmp_path / "a"), tmp_path / "store", tmp_path / "linked"
    te.extract(archive / "good" / "0.npy", store, window=WINDOW)
    before = contents(store)
    linked.mkdir()
    for name in before:
        (linked / name).symlink_to(store / name)
    te.extract(archive, linked, window=WINDOW)
    assert len(te.read_store(linked).recordings) == 6
    assert contents(store) == before


def test_no_output_goes_into_a_store(writers, tmp_path):
    archive, store = make_archive(tmp_path / "archive", files=2), tmp_path / "store"
    te.extract(archive, store, window=WINDOW)
    before = contents(store)
    for name in FILES:
        with pytest.raises(ValueError, match="is in a store"):
            writers[name](store / name)
    with pytest.raises(ValueError, match="is in a store"):
        te.extract(archive, store / "inner", window=WINDOW)
    assert contents(store) == before


def test_each_kind_recognises_only_its_own_files(writers, tmp_path):
    kinds = [outputs.PAGE, outputs.TABLE, outputs.FIGURE, outputs.MODEL]
    for name, own in zip(FILES, kinds, strict=True):
        writers[name](tmp_path / name)
        assert [kind for kind in kinds if kind.recognises(tmp_path / name)] == [own]


def test_outputs_are_checked_without_torch():
    script = "import sys, torchentropy.common.outputs; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
