"""A kernel's cache is named after every file that the kernel compiles in."""

import ast
import inspect
import shutil
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import get_origin

import pytest

import torchentropy
from torchentropy.compiled import cache

PACKAGE = Path(torchentropy.__file__).parent
KERNEL_FOLDERS = sorted(
    {path.parent for path in PACKAGE.rglob("*.py") if b"\n@kernel" in path.read_bytes()}
)


def imported_names(path):
    """(module, name) for each name that a file imports from the package."""
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("torchentropy"):
            yield from ((import_module(node.module), alias.name) for alias in node.names)


def home_of(module, name):
    """The file that defines a name, through any modules that pass it on."""
    for source, imported in imported_names(Path(module.__file__)):
        if imported == name and source is not module:
            return home_of(source, name)
    return Path(module.__file__)


def can_be_compiled_in(value):
    """numba freezes values and compiled functions. Plain functions and classes stay in Python."""
    if inspect.isclass(value):
        return issubclass(value, Enum)
    return not (inspect.isfunction(value) or get_origin(value))


def uncovered_names(folder):
    covered = cache.covered_files(folder)
    return [
        f"{path.name}: {name}"
        for path in folder.rglob("*.py")
        if b"from torchentropy.compiled" in path.read_bytes()
        for module, name in imported_names(path)
        if can_be_compiled_in(getattr(module, name)) and home_of(module, name) not in covered
    ]


def test_the_kernels_are_found():
    assert {PACKAGE / "backends" / "cpu", PACKAGE / "data" / "quality"} <= set(KERNEL_FOLDERS)


@pytest.mark.slow
@pytest.mark.parametrize("folder", KERNEL_FOLDERS, ids=lambda folder: folder.name)
def test_kernels_compile_in_only_what_their_key_covers(folder):
    assert uncovered_names(folder) == []


def test_a_value_from_an_uncovered_file_is_noticed(tmp_path):
    (tmp_path / "stray.py").write_text(
        "from torchentropy.compiled.jit import kernel\n"
        "from torchentropy.backends.cpu.views import entropies\n"
    )
    assert uncovered_names(tmp_path) == ["stray.py: entropies"]


@pytest.mark.parametrize(
    ("edited", "counts"),
    [("methods/numerics.py", True), ("backends/operations.py", True), ("comparison.py", False)],
)
def test_an_edit_to_an_imported_constant_changes_the_key(tmp_path, monkeypatch, edited, counts):
    package = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("*cache__"))
    monkeypatch.setattr(cache, "_COMPILED", package / "compiled")
    before = cache._digest.__wrapped__(package / "backends" / "cpu")
    with (package / edited).open("a") as source:
        source.write("# An edit.\n")
    assert (cache._digest.__wrapped__(package / "backends" / "cpu") != before) == counts
