"""The options that the public functions and the commands share, as typed objects.

A public function names each option in its signature, and passes them on in these objects, which
check them. A field's `Flag` is how the command line offers it. This module imports nothing slow,
since `--help` waits for it.
"""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from torchentropy.common.option_names import option

if TYPE_CHECKING:
    import torch

#: One channel or several, each a name or a position from 0.
Channels = str | int | Sequence[str | int]
#: What a comparison's figure can show.
FIGURE_KINDS = ("accuracy", "heatmap", "panels", "confusion", "tsne")


class Flag(NamedTuple):
    """How the command line offers an option. The flag's name is that of the field it annotates.

    Attributes:
        metavar: What stands for the value in the help. None for a switch, or with `choices`.
        parse: Turns the text that was typed into the value.
        help: The option's line of `--help`.
        choices: The only values that it takes.
    """

    metavar: str | None
    parse: Callable[[str], Any] | None
    help: str
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Options:
    """A group of options, each named as its keyword in Python."""

    @classmethod
    def names(cls) -> tuple[str, ...]:
        """Return the options' names, in the order of the fields."""
        return tuple(field.name for field in fields(cls))

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Build the group from its own entries of a mapping, such as a command's arguments."""
        return cls(**{name: values[name] for name in cls.names() if name in values})

    def given(self) -> dict[str, Any]:
        """Return the options that are not None, by name."""
        values = {name: getattr(self, name) for name in self.names()}
        return {name: value for name, value in values.items() if value is not None}


def parse_channels(text: str) -> tuple[str | int, ...]:
    """Split `DE,FE` into names and `0,1` into positions."""
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise ArgumentTypeError("give names or positions, such as DE,FE or 0,1")
    return tuple(int(item) if item.isdecimal() else item for item in items)


def parse_condition(text: str) -> dict[str, list[str]]:
    """Turn `load=0,1` into `{"load": ["0", "1"]}`."""
    name, _, listed = text.partition("=")
    values = [value.strip() for value in listed.split(",")]
    if not (name.strip() and all(values)):
        raise ArgumentTypeError("give NAME=VALUE, such as load=1 or load=0,1")
    return {name.strip(): values}


@dataclass(frozen=True)
class WindowingOptions(Options):
    """What a user says of how recordings become windows. None leaves an option open.

    Each value is kept in one spelling, so that settings equal their own JSON round trip.
    """

    window: Annotated[
        int | None,
        Flag("N", int, "samples in a window (default: 2048; train may take more at a high rate)"),
    ] = None
    hop: Annotated[int | None, Flag("N", int, "samples between windows (default: the window)")] = (
        None
    )
    channels: Annotated[
        Channels | None,
        Flag(
            "A,B",
            parse_channels,
            "the signals to use, by name or by position from 0 (default: all)",
        ),
    ] = None
    rate: Annotated[
        float | None, Flag("HZ", float, "the sampling rate of files that state none")
    ] = None
    resample: Annotated[float | None, Flag("HZ", float, "bring every recording to this rate")] = (
        None
    )
    band: Annotated[
        float | None,
        Flag(
            "HZ",
            float,
            "cut every recording off above this; 0 for never (default: 0.75 of the lowest Nyquist "
            "frequency, if recordings of different rates are resampled)",
        ),
    ] = None

    def __post_init__(self) -> None:
        checked = {
            "window": _checked_count("window", self.window),
            "hop": _checked_count("hop", self.hop),
            "channels": _as_channels(self.channels),
            "rate": _checked_rate("rate", self.rate),
            "resample": _checked_rate("resample", self.resample),
            "band": _checked_band(self.band, self.resample),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class ResourceOptions(Options):
    """Where the work is done, and whether its progress is shown. None of this changes a feature."""

    device: Annotated[
        "str | torch.device | None",
        Flag(
            "D",
            str,
            "cpu, cuda (every GPU), cuda:1 or a list (default: cuda if there is a GPU, else cpu)",
        ),
    ] = None
    readers: Annotated[
        int | None,
        Flag(
            "N",
            int,
            "processes that read files; 0 for none (default: one a core, unless there is little)",
        ),
    ] = None
    scheduler: Annotated[str | None, Flag("ADDRESS", str, "run on this Dask cluster")] = None
    progress: bool = False
    backend: Annotated[
        str | None,
        Flag(
            None,
            str.lower,
            "what computes the features (default: auto, the fastest that works on the device)",
            choices=("auto", "torch", "numba", "cuda"),
        ),
    ] = None

    def __post_init__(self) -> None:
        readers = self.readers
        if readers is not None and not (isinstance(readers, Integral) and readers >= 0):
            raise ValueError(f"{option('readers')} must be a whole number from 0, not {readers}")


@dataclass(frozen=True)
class Selection(Options):
    """Which of the input's recordings are used, and what their classes are."""

    where: Annotated[
        Mapping[str, Any] | None,
        Flag(
            "NAME=A,B",
            parse_condition,
            "take only recordings with such a condition or label, as in load=0,1; may be repeated",
        ),
    ] = None
    label_by: Annotated[
        str | None, Flag("NAME", str, "take the classes from this condition, such as fault")
    ] = None
    include_withdrawn: Annotated[
        bool,
        Flag(
            None, None, "also use a store's recordings whose files were deleted from their folder"
        ),
    ] = False


@dataclass(frozen=True)
class SplitOptions(Options):
    """Which windows each fold of an evaluation holds out, and the seed of all that is random."""

    hold_out: Annotated[
        str | None,
        Flag(
            "WHAT",
            str,
            "recording, a manifest column such as load or bearing, time, or random (the papers' "
            "optimistic split); default: a group, machine, asset, unit or bearing column, else "
            "recording",
        ),
    ] = None
    train_on_one: Annotated[
        bool,
        Flag(None, None, "train on one value of that column at a time, and test on all the others"),
    ] = False
    repeats: Annotated[
        int | None, Flag("N", int, "how often a random split is drawn (default: 5)")
    ] = None
    train_share: Annotated[
        float | None,
        Flag("S", float, "the share of each class that trains in a random split (default: 0.5)"),
    ] = None
    seed: Annotated[int, Flag("N", int, "decides all that is random (default: 0)")] = 0

    def __post_init__(self) -> None:
        _checked_count("repeats", self.repeats)
        share = self.train_share
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise ValueError(f"{option('train_share')} must lie between 0 and 1, not {share!r}")
        check_seed(self.seed)
        if (self.repeats or share) and str(self.hold_out).lower() != "random":
            raise ValueError(
                f"{option('repeats')} and {option('train_share')} need "
                f"{option('hold_out', 'random')}"
            )


def check_seed(seed: int) -> None:
    """Refuse a seed that NumPy or scikit-learn would refuse only after the work is done."""
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise ValueError(
            f"{option('seed')} must be a whole number from 0 to {2**32 - 1}, not {seed!r}"
        )


def _checked_count(name: str, count: int | None) -> int | None:
    if count is None:
        return None
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"{option(name)} must be a whole number above 0, not {count!r}")
    return int(count)


def _checked_rate(name: str, hertz: float | None) -> float | None:
    if hertz is None:
        return None
    if not 0 < hertz < math.inf:
        raise ValueError(f"{option(name)} must be a rate in Hz above 0, not {hertz}")
    return float(hertz)


def _checked_band(band: float | None, rate: float | None) -> float | None:
    if band is None:
        return None
    if not (math.isfinite(band) and 0 <= band <= (rate or math.inf) / 2):
        raise ValueError(f"{option('band')} must be from 0 Hz to half the rate, not {band}")
    return float(band)


def _as_channels(given: Channels | None) -> tuple[str | int, ...] | None:
    if given is None:
        return None
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    channels: Any = given if is_several else [given]
    return tuple(str(channel) if isinstance(channel, str) else int(channel) for channel in channels)
