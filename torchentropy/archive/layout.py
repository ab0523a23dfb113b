"""The rule that one table holds one rate and one set of channels."""

import logging
import math
import re
import time
from collections.abc import Sequence
from itertools import accumulate

from torchentropy.archive.reading import Signal, open_signal
from torchentropy.archive.records import Record
from torchentropy.archive.settings import Settings
from torchentropy.data import Source

logger = logging.getLogger(__name__)

# Rates worked out from time columns differ in their last digits.
RATE_TOLERANCE = 1e-3
PROBED_FILES = 16
PROBE_SECONDS = 2.0


class MismatchError(ValueError):
    """Recordings differ in rate or channels, so their features are not comparable."""


class Layout:
    """The rate and channels that the recordings seen so far have in common."""

    def __init__(self, settings: Settings) -> None:
        self.channels: tuple[str, ...] = ()
        self.rate: float | None = None
        self._chosen = settings.channels is not None
        self._named: tuple[str, ...] = ()
        self._channels_from = self._rate_from = ""
        self._spellings: dict[str, str] = {}

    def admit(self, name: str, recording: Record | Signal) -> None:
        """Take in one more recording, or raise `MismatchError`."""
        self.admit_rate(name, recording.rate)
        channels = tuple(recording.channels)
        spelling = ",".join(channels)
        self._spellings.setdefault(spelling.casefold(), spelling)
        if not self.channels:
            self.channels = self._named = channels
            self._channels_from = name
        elif channels != self._named:
            if not self._fits(channels):
                raise MismatchError(self._explain(name, channels))
            if _unnamed(self._named):
                self._named, self._channels_from = channels, name

    def admit_rate(self, name: str, rate: float | None) -> None:
        """The same, for a recording whose channels are not known yet."""
        if self.rate is None:
            self.rate, self._rate_from = rate, name
        elif rate is not None and not math.isclose(rate, self.rate, rel_tol=RATE_TOLERANCE):
            raise MismatchError(
                f"{name} is at {rate:g} Hz but {self._rate_from} is at {self.rate:g} Hz, and "
                "features at different rates are not comparable; "
                f"add --resample {min(rate, self.rate):g} to bring them to one rate"
            )

    def warn_of_names(self) -> None:
        """Say so if channels of different names were taken to be the same."""
        if len(self._spellings) > 1:
            names = " | ".join([*self._spellings.values()][:8])
            logger.warning("Channels with different names were matched by position: %s", names)

    def _fits(self, channels: tuple[str, ...]) -> bool:
        if len(channels) != len(self._named):
            return False
        # Names cannot disagree where the user matched them up, or where there is only one signal.
        if self._chosen or len(channels) == 1 or _unnamed(channels) or _unnamed(self._named):
            return True
        return [*map(str.casefold, channels)] == [*map(str.casefold, self._named)]

    def _explain(self, name: str, channels: tuple[str, ...]) -> str:
        positions = map(str, range(min(len(channels), len(self._named))))
        common = [channel for channel in self._named if channel in channels]
        return (
            f"{name} has the channels {', '.join(channels)} but {self._channels_from} has "
            f"{', '.join(self._named)}; choose the ones to use by name or position, such as "
            f"--channels {','.join(common or positions)}"
        )


def _unnamed(channels: tuple[str, ...]) -> bool:
    """Whether these are the names that readers make up for a file that has none."""
    return all(re.fullmatch(r"ch\d+", channel) for channel in channels)


def probe(sources: Sequence[Source], settings: Settings, layout: Layout) -> None:
    """Refuse a mixed archive before any work, as far as its listing and a few files show it."""
    for source in sources:
        layout.admit_rate(source.name, settings.resample or source.resample or source.rate)
    if len(sources) + bool(layout.channels) < 2:
        return
    # Instruments mostly differ by folder and by format. Then look evenly through the rest.
    kinds = {(source.path.parts[:-1], source.path.suffix): source for source in sources}
    spread = sources[:: math.ceil(len(sources) / PROBED_FILES) or 1]
    sample = {source.name: source for source in [*[*kinds.values()][:PROBED_FILES], *spread]}
    deadline = time.monotonic() + PROBE_SECONDS
    for source in sample.values():
        try:
            with open_signal(source, settings) as signal:
                lengths = accumulate(block.shape[1] for block in signal.blocks)
                usable = any(length >= settings.window for length in lengths)
        except Exception:  # The job meets this file again, and reports its cause.
            usable = False
        if usable:
            layout.admit(source.name, signal)
        if time.monotonic() > deadline:
            break
