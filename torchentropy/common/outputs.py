"""Describe each kind of output, decide what it may replace, and replace it in one step.

An output may take the place of nothing, of an empty file or folder, or of an earlier output of its
own kind. It may not lie inside a store.
"""

import os
import re
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# A store's files beside its parts. Parquet readers pass over names that start with an underscore.
IDENTITY = "_store.json"
CONTENTS = "_contents.json"
LOCK = "_lock"
UNFINISHED = "_unfinished"

# What each machine's folder in the output of `monitor` is known by.
LOGBOOK = "machine.json"

# What writers put in their files, and what those are therefore known by.
MODEL_HEADER = "torchentropy-model.json"
FIGURE_CREATOR = "torchentropy compare"
LATEX_START = "% From torchentropy compare. It needs no package."


@dataclass(frozen=True)
class FileKind:
    """A kind of output that is one file.

    Attributes:
        name: What messages call it.
        suffixes: How its name may end. If there are none, any name will do.
        signature: A regular expression that matches from the first byte of every such file,
            whichever release wrote it.
        signature_bytes: How much of a file that needs, or -1 for all of it.
    """

    name: str
    suffixes: tuple[str, ...]
    signature: str
    signature_bytes: int = 512

    def recognises(self, path: Path) -> bool:
        """Tell whether `path` is a file of this kind, by its content alone."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return self.recognises_start(file.read(self.signature_bytes))

    def recognises_start(self, start: bytes) -> bool:
        """Tell whether a file is of this kind by its first bytes, where those are at hand."""
        return re.match(self.signature.encode(), start, re.DOTALL) is not None

    def check(self, destination: str | os.PathLike[str]) -> None:
        """Refuse a destination that this output cannot take, or where it would do harm.

        Raises:
            ValueError: Its name does not suit this kind, or it is in a store.
            FileExistsError: It holds something else.
            OSError: It cannot be written.
        """
        path = Path(destination)
        is_folder = path.is_dir() or os.fspath(destination).endswith(("/", os.sep))
        if self.suffixes and (is_folder or path.suffix.lower() not in self.suffixes):
            raise ValueError(
                f"{destination} names no {self.name}; give a file name that ends in "
                f"{' or '.join(self.suffixes)}"
            )
        check_place(path)
        is_empty = path.is_file() and path.stat().st_size == 0
        if path.exists() and not (is_empty or self.recognises(path)):
            raise FileExistsError(
                f"{path} exists and is no {self.name} that torchentropy wrote; choose another "
                "name, or remove it"
            )

    @contextmanager
    def writing(self, path: Path) -> Iterator[IO[bytes]]:
        """Check `path`, make its folder, and open the file that will replace it.

        A symbolic link stays, and its target is replaced.
        """
        self.check(path)
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        # No lock guards this folder, so each writer needs a name of its own.
        with replacing(target, f".torchentropy-{secrets.token_hex(8)}.tmp") as file:
            yield file


@dataclass(frozen=True)
class FolderKind:
    """A kind of output that is a folder.

    Attributes:
        name: What messages call it.
        recognises: Tells whether a path is such a folder, which may then be added to.
        is_leftover: Tells whether an entry is one that a writer leaves if it is stopped early.
            With only such entries, a folder counts as empty.
    """

    name: str
    recognises: Callable[[Path], bool]
    is_leftover: Callable[[Path], bool] = lambda entry: False

    def check(
        self,
        destination: str | os.PathLike[str],
        passes_over: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """Refuse a destination that this output cannot take, or where it would do harm.

        Args:
            destination: The folder, which need not exist.
            passes_over: Tells by its name whether an entry is of no account.

        Raises:
            ValueError: It holds something else, or it is in a store.
            OSError: It cannot be written.
        """
        path = Path(destination)
        if self is not STORE and STORE.recognises(path):
            raise _in_store(path)
        check_place(path)
        if not path.exists() or self.recognises(path):
            return
        if not path.is_dir():
            raise ValueError(f"{path} is a file, and is not {self.name}; give a folder")
        if not all(self.is_leftover(entry) or passes_over(entry.name) for entry in path.iterdir()):
            raise ValueError(f"{path} exists and is not {self.name}; give a new or empty folder")


PAGE = FileKind(
    "HTML page",
    (".html", ".htm"),
    # The title alone could be that of a user's notes.
    r"<!doctype html>.*default-src 'none'; img-src data:;[^>]*>\s*<title>torchentropy",
)
TABLE = FileKind(
    "table",
    (".csv", ".md", ".tex"),
    f'"preset","head","snr"|Accuracy in percent|{re.escape(LATEX_START)}',
)
FIGURE = FileKind(
    "figure",
    (".pdf", ".svg", ".png"),
    # pdfTeX copies a figure's mark into the paper that includes it, and adds its own.
    rf"(?!.*/PTEX\.).*(/Creator \(|<dc:title>|Software\x00){FIGURE_CREATOR}",
    signature_bytes=-1,
)
# The header's name comes first in the archive, so a cut-off model has it too.
MODEL = FileKind("model", (), rf"PK.{{28}}{re.escape(MODEL_HEADER)}")

STORE = FolderKind(
    "a store",
    recognises=lambda path: (path / IDENTITY).is_file(),
    is_leftover=lambda entry: entry.name in (LOCK, UNFINISHED, CONTENTS),
)
MONITORING = FolderKind(
    "from monitor",
    recognises=lambda path: any(path.glob(f"*/{LOGBOOK}")),
    # A machine's folder gets its logbook last.
    is_leftover=lambda entry: entry.name == LOCK or _is_machine_folder(entry),
)
# Each run gets a new folder inside it, so any folder will do.
LOGDIR = FolderKind("a folder of runs", Path.is_dir)
DEMO = FolderKind("an empty folder", lambda path: False)


def check_place(path: Path) -> None:
    """Refuse a path at which no output can be written, whatever its kind.

    Raises:
        ValueError: It is in a store.
        OSError: It is inside a file, or is protected from writing.
    """
    path = Path(os.path.realpath(path))
    if any(map(STORE.recognises, path.parents)):
        raise _in_store(path)
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if nearest != path and not nearest.is_dir():
        raise NotADirectoryError(f"{path} cannot be inside {nearest}, which is a file")
    # A file is replaced by way of its folder.
    written = [nearest] if nearest.is_dir() else [nearest, nearest.parent]
    for place in written:
        if not os.access(place, os.W_OK):
            raise PermissionError(f"there is no permission to write to {place}; give another path")


@contextmanager
def replacing(path: Path, unfinished_name: str = UNFINISHED) -> Iterator[IO[bytes]]:
    """Open a file that becomes `path` only once it is whole and on the disk.

    It takes over the permissions of the file that it replaces. A symbolic link at `path` is itself
    replaced, so that a store made of links does not change the one that they lead to.

    Args:
        path: The file to write, in a folder that exists.
        unfinished_name: Its name until then. The default is for a folder whose lock is held.
    """
    unfinished = path.with_name(unfinished_name)
    try:
        with unfinished.open("w+b") as file:
            _copy_permissions(path, unfinished, stat.S_IWUSR)  # A library may open it by name.
            yield file
            _copy_permissions(path, unfinished)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Put a folder's renames on the disk, so that they reach it in order."""
    # Windows, and some network file systems, cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _is_machine_folder(path: Path) -> bool:
    return re.fullmatch(r".+-[0-9a-f]{8}", path.name) is not None and path.is_dir()


def _in_store(path: Path) -> ValueError:
    return ValueError(f"{path} is in a store, which holds only features; give another path")


def _copy_permissions(old: Path, new: Path, added: int = 0) -> None:
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    # Only root may give a file away, and some file systems have no owners or modes.
    if os.name == "posix":
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    with suppress(OSError):
        new.chmod(stat.S_IMODE(status.st_mode) | added)
