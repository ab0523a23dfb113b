"""Keep kernels on disk, under a name that changes with every source file that they compile in."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

_COMPILED = Path(__file__).parent
# Parsing the files would take longer than loading a kernel does.
_IMPORT = re.compile(rb"^from torchentropy\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_CONSTANT = re.compile(rb"\b[A-Z][A-Z0-9_]+\b")


def cache_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Keep what the dispatcher `compiled` makes of `function` between runs, if that can be done."""
    # numba notices edits to the entry point's own file only.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    # Each run compiles anew if no folder is writable, or if numba's private classes have changed.
    with suppress(Exception):
        from torchentropy.compiled.checked_cache import CheckedCache

        compiled._cache = CheckedCache(function)


def covered_files(folder: Path) -> set[Path]:
    """List the files whose edits make the kernels of a folder compile again.

    They are that folder's, this one's, and those that any of them imports a constant from. A kernel
    must take compiled code and values from no other file.
    """
    covered = {*folder.rglob("*.py"), *_COMPILED.rglob("*.py")}
    unread = list(covered)
    while unread:
        found = set(_sources_of_constants(unread.pop())) - covered
        covered |= found
        unread += found
    return covered


def _sources_of_constants(path: Path) -> Iterator[Path]:
    for module, names in _IMPORT.findall(path.read_bytes()):
        if _CONSTANT.search(names):
            source = _COMPILED.parent.joinpath(*module.decode().split("."))
            yield source / "__init__.py" if source.is_dir() else source.with_suffix(".py")


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(covered_files(folder)))
    return xxhash.xxh3_64_hexdigest(sources)
