"""What is remembered of a machine beside its store: its baselines, and what the user chose."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from torchentropy.archive.writer import locked
from torchentropy.common.checked_json import DamageError, read_checked_json, write_checked_json
from torchentropy.common.outputs import LOCK, LOGBOOK, MONITORING
from torchentropy.data.sources.folders import is_clutter
from torchentropy.data.spelling import plain_spelling
from torchentropy.monitoring.migrations import upgrade_logbook

#: The name of a machine's store, in the machine's folder.
STORE = "store"
FORMAT_VERSION = 2
DEFAULT_BASELINE = 100

#: How many recordings make a baseline, or the inputs that hold them.
Request = int | list[str]


@dataclass
class Period:
    """The time from one renewal of the baseline to the next.

    Attributes:
        size: How many of its first recordings make its baseline, unless that is `given`.
        since: The time at which it starts, in ISO 8601.
        after: For recordings with no times, the last one before it.
        given: The recordings that were given as its baseline.
        members: Once the baseline is fixed, the digest of each recording that it was learnt from.
        baseline: Its config, once it is fixed.
    """

    size: int = DEFAULT_BASELINE
    since: str | None = None
    after: str | None = None
    given: list[str] = field(default_factory=list)
    members: dict[str, str] = field(default_factory=dict)
    baseline: dict[str, Any] | None = None


@dataclass
class Logbook:
    """What is remembered of one machine from run to run.

    Attributes:
        request: The `baseline` that was last given. Giving it again changes nothing.
        outside: The recordings that only ever came as a `baseline`.
        options: The window, channels and resampling, which later runs need not repeat.
        dates: Likewise, the order of day, month and year.
        rate: Likewise, the sampling rate of files that state none.
    """

    name: str
    periods: list[Period] = field(default_factory=lambda: [Period()])
    request: Request | None = None
    outside: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    dates: str | None = None
    rate: float | None = None

    def is_open_to(self, request: Request) -> bool:
        """Tell whether this `baseline` is new, or may now have the recordings that it lacked."""
        last = self.periods[-1]
        return request != self.request or bool(last.given and not last.baseline)

    @classmethod
    def read(cls, folder: Path) -> "Logbook":
        """Read the logbook in a machine's folder."""
        try:
            config = read_checked_json(folder / LOGBOOK)
        except DamageError as error:
            raise DamageError(
                f"{error}; restore it, or delete it to learn a new baseline"
            ) from None
        version = config.pop("format_version")
        if version > FORMAT_VERSION:
            raise ValueError(f"{folder} is from a later release; upgrade torchentropy")
        config = upgrade_logbook(config, version, folder / STORE)
        return cls(periods=[Period(**period) for period in config.pop("periods")], **config)

    def write(self, folder: Path) -> None:
        """Write the logbook to a machine's folder, unless the file there says the same."""
        periods = [vars(period) for period in self.periods]
        config = {"format_version": FORMAT_VERSION} | vars(self) | {"periods": periods}
        if not (folder / LOGBOOK).exists() or config != read_checked_json(folder / LOGBOOK):
            write_checked_json(folder / LOGBOOK, config)


def folder_of(out: Path, name: str) -> Path:
    """Return a machine's folder, whose name is safe on any system whatever the machine's is."""
    plain = plain_spelling(name)
    readable = re.sub(r"\W+", "-", plain)[:40].strip("-") or "machine"
    return out / f"{readable}-{xxhash.xxh32_hexdigest(plain.encode())}"


@contextmanager
def open_logbooks(out: Path) -> Iterator[dict[str, Logbook]]:
    """Lock the output folder, and give its logbooks by the plain spelling of their names."""
    MONITORING.check(out, passes_over=is_clutter)
    is_new = not out.exists()
    try:
        with locked(out):
            books = (Logbook.read(path.parent) for path in sorted(out.glob(f"*/{LOGBOOK}")))
            yield {plain_spelling(book.name): book for book in books}
    except ValueError:
        if is_new and all(path.name == LOCK for path in out.iterdir()):  # A refusal leaves nothing.
            (out / LOCK).unlink(missing_ok=True)
            out.rmdir()
        raise
