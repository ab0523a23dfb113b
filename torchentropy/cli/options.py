"""The options that say which recordings to read and which features to compute."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchentropy.archive import Settings


def channel_list(text: str) -> tuple[str | int, ...]:
    """Split `DE,FE` into names and `0,1` into positions."""
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise argparse.ArgumentTypeError("give names or positions, such as DE,FE or 0,1")
    return tuple(int(item) if item.isdecimal() else item for item in items)


def add_extraction_options(parser: argparse.ArgumentParser) -> None:
    """Add INPUT... (as `inputs`) and the extraction options, each None where it is not given."""
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a recording, a folder (its sub-folders name the labels), a manifest, "
        "cwru:DIR, phm2009:DIR or qpzz:DIR",
    )
    add("--preset", metavar="NAME", help="the features to compute, such as mhde or imvmaape")
    add("--window", type=int, metavar="N", help="samples in a window (default: 2048)")
    add("--hop", type=int, metavar="N", help="samples between windows (default: the window)")
    add("--channels", type=channel_list, metavar="A,B", help="names, or positions from 0")
    add("--rate", type=float, metavar="HZ", help="the sampling rate of files that state none")
    add("--resample", type=float, metavar="HZ", help="bring every recording to this rate")
    add(
        "--device",
        metavar="D",
        help="cpu, cuda (every GPU), cuda:1 or a list (default: cuda if there is a GPU, else cpu)",
    )


def settings_from(args: argparse.Namespace, default_preset: str = "mhde") -> "Settings":
    """The settings that the extraction options describe."""
    from torchentropy.archive import Settings
    from torchentropy.features import preset

    options = {name: vars(args)[name] for name in ("window", "hop", "channels", "rate", "resample")}
    given = {name: value for name, value in options.items() if value is not None}
    return Settings(preset(args.preset or default_preset).to_config(), **given)
