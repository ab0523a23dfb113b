"""What is remembered of a machine: a log of its recordings, its baselines, and what was chosen."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from torchentropy.archive.contents import is_store
from torchentropy.archive.writer import locked
from torchentropy.common.checked_json import DamageError, read_checked_json, write_checked_json
from torchentropy.common.outputs import LOCK, LOGBOOK, MONITORING, replacing
from torchentropy.data.sources.folders import is_clutter
from torchentropy.data.sources.taps import NamedUnits
from torchentropy.data.spelling import plain_spelling
from torchentropy.monitoring.history.entries import Entry

#: The name of a machine's store, in the machine's folder.
STORE = "store"
#: The name of the logbook's copy, from which a damaged one is mended.
SPARE = "machine.spare"
FORMAT_VERSION = 2

#: How many recordings make a baseline, or the inputs that hold them.
Request = int | list[str]


@dataclass
class Period:
    """The time from one renewal of the baseline to the next.

    Attributes:
        size: How many of its first recordings make its baseline, unless that is `given`. None is
            the default.
        since: The time at which it starts, in ISO 8601, if one was given.
        after: The last arrival before it was asked for.
        until: The last arrival of the run that asked for it. None until that run has ended.
        is_accepted: Whether its recordings may be the baseline even if they look like the fault.
        given: The names of the recordings that were given as its baseline.
        members: Once the baseline is fixed, the digest of each recording that it was learnt from.
        baseline: Its config, once it is fixed.
    """

    size: int | None = None
    since: str | None = None
    after: int = 0
    until: int | None = 0
    is_accepted: bool = False
    given: list[str] = field(default_factory=list)
    members: list[str] = field(default_factory=list)
    baseline: dict[str, Any] | None = None


@dataclass
class Logbook:
    """All that one machine is judged from. Its store only spares reading a file twice.

    Attributes:
        folder: Where it is kept.
        home: The folder or manifest that the machine was last named after.
        entries: Its recordings, in the order of their arrival.
        arrivals: How many runs have brought a recording.
        disowned: The files in its store that have turned out to be another machine's.
        channels, sampling_rate: Those of its profiles.
        units: Each channel's unit as the files state it, or "".
        input_stamp, store_stamp: Hashes of the files of both, as they were when last logged.
        request: The `baseline` that was last given. Giving it again changes nothing.
        options: Those on reading, severity and the bearing, which later runs need not repeat.
        dates: Likewise, the order of day, month and year.
        rate: Likewise, the sampling rate of files that state none.
        is_mended: Whether it had to be read from its copy.
        damage: Why it could not be read at all. It is then empty, and is never written.
    """

    name: str
    folder: Path
    home: str | None = None
    entries: list[Entry] = field(default_factory=list)
    arrivals: int = 0
    disowned: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    sampling_rate: float | None = None
    input_stamp: str = ""
    store_stamp: str = ""
    periods: list[Period] = field(default_factory=lambda: [Period()])
    request: Request | None = None
    options: dict[str, Any] = field(default_factory=dict)
    dates: str | None = None
    rate: float | None = None
    is_mended: bool = False
    damage: str | None = None

    @property
    def store(self) -> Path:
        """The folder of the machine's store."""
        return self.folder / STORE

    @property
    def named_units(self) -> NamedUnits:
        """Each channel's name and unit."""
        return tuple(zip(self.channels, self.units, strict=False))

    def is_open_to(self, request: Request) -> bool:
        """Tell whether this `baseline` is new, or may now have the recordings that it lacked."""
        last = self.periods[-1]
        return request != self.request or bool(last.given and not last.baseline)

    def to_config(self) -> dict[str, Any]:
        """Return what is written, as plain values for JSON."""
        config = {name: value for name, value in vars(self).items() if name not in _UNWRITTEN}
        lists = {name: [vars(item) for item in config[name]] for name in ("entries", "periods")}
        return {"format_version": FORMAT_VERSION} | config | lists

    def write(self) -> None:
        """Write the logbook and its copy, unless they say the same already."""
        self.folder.mkdir(exist_ok=True)
        path, spare, config = self.folder / LOGBOOK, self.folder / SPARE, self.to_config()
        written = None
        with suppress(DamageError):
            written = read_checked_json(path)
        if config != written:
            write_checked_json(path, config)
        content = path.read_bytes()
        if not spare.is_file() or spare.read_bytes() != content:
            with replacing(spare) as file:
                file.write(content)


_UNWRITTEN = ("folder", "is_mended", "damage")
#: Makes a logbook from its folder, and from the fields of an older format.
Upgrade = Callable[[Path, dict[str, Any]], Logbook]


def read_logbooks(out: Path, upgrade: Upgrade) -> list[Logbook]:
    """Read every machine's logbook. One that cannot be read or mended has its `damage`."""
    books = []
    for folder in sorted(out.glob("*-????????")):
        if (folder / LOGBOOK).exists() or (folder / SPARE).exists() or is_store(folder / STORE):
            try:
                books.append(read_logbook(folder, upgrade))
            except (ValueError, OSError) as error:
                books.append(Logbook(folder.name.rpartition("-")[0], folder, damage=str(error)))
    return books


def read_logbook(folder: Path, upgrade: Upgrade) -> Logbook:
    """Read the logbook in a machine's folder, or its copy if it is damaged."""
    try:
        config, is_mended = read_checked_json(folder / LOGBOOK), False
    except DamageError as error:
        try:
            config, is_mended = read_checked_json(folder / SPARE), True
        except DamageError:
            raise DamageError(
                f"{error}, and has no whole copy; restore it, or delete {folder} to give up the "
                "machine's history and its alarms"
            ) from None
    version = config.pop("format_version")
    if version > FORMAT_VERSION:
        raise ValueError(f"{folder} is from a later release; upgrade torchentropy")
    if version < FORMAT_VERSION:
        return upgrade(folder, config)
    config["entries"] = [Entry(**entry) for entry in config["entries"]]
    config["periods"] = [Period(**period) for period in config["periods"]]
    return Logbook(folder=folder, is_mended=is_mended, **config)


def folder_of(out: Path, name: str) -> Path:
    """Return a machine's folder, whose name is safe on any system whatever the machine's is."""
    plain = plain_spelling(name)
    readable = re.sub(r"\W+", "-", plain)[:40].strip("-") or "machine"
    return out / f"{readable}-{xxhash.xxh32_hexdigest(plain.encode())}"


@contextmanager
def holding(out: Path) -> Iterator[None]:
    """Check, make and lock the output folder."""
    MONITORING.check(out, passes_over=is_clutter)
    is_new = not out.exists()
    try:
        with locked(out):
            yield
    except (ValueError, FileNotFoundError):
        if is_new and all(path.name == LOCK for path in out.iterdir()):  # A refusal leaves nothing.
            (out / LOCK).unlink(missing_ok=True)
            out.rmdir()
        raise
