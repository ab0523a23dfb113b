"""Add the shared options of `common.options` to a command, and hand their values on."""

import argparse
import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from torchentropy.common.option_names import flag
from torchentropy.common.options import (
    Flag,
    ResourceOptions,
    Selection,
    SplitOptions,
    WindowingOptions,
    parse_condition,
)

SAVABLE_HEADS = ("discriminant", "extension", "forest", "tsne-forest")
ALL_HEADS = (*SAVABLE_HEADS, "svm", "knn", "lda", "logistic", "mlp", "tree", "bayes")

_FIELDS = {
    field.name: field
    for group in (WindowingOptions, ResourceOptions, Selection, SplitOptions)
    for field in fields(group)
}


class _AddCondition(argparse.Action):
    """Gather the conditions of each `--where` into one dict of lists."""

    def __call__(self, parser: Any, args: Any, condition: Any, option: str | None = None) -> None:
        where = dict(getattr(args, self.dest) or {})
        for name, values in condition.items():
            where[name] = [*where.get(name, ()), *values]
        setattr(args, self.dest, where)


def add_option(parser: argparse.ArgumentParser, name: str, help: str | None = None) -> None:
    """Add a shared option as its field's `Flag` describes it, or with this command's own help."""
    field = _FIELDS[name]
    offered: Flag = get_args(field.type)[1]
    help = help or offered.help
    if offered.parse is None:
        parser.add_argument(flag(name), action="store_true", help=help)
        return
    parser.add_argument(
        flag(name),
        action=_AddCondition if offered.parse is parse_condition else "store",
        type=offered.parse,
        default=field.default,
        choices=offered.choices,
        metavar=offered.metavar,
        help=help,
    )


def add_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add shared options, in this order."""
    for name in names:
        add_option(parser, name)


def add_resource_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say where on this machine the work is done."""
    add_options(parser, "device", "backend", "readers")


def add_extraction_options(parser: argparse.ArgumentParser, with_preset: bool = True) -> None:
    """Add INPUT, and the options that say what to read and which features to compute."""
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a recording, a folder (its sub-folders name the labels), a manifest (a table "
        "that lists files in a `path` column), or a data set: cwru:DIR, phm2009:DIR or qpzz:DIR",
    )
    add_option(parser, "where")
    if with_preset:
        parser.add_argument(
            "--preset",
            metavar="NAME",
            help="the features to compute, such as mhde or imvmaape, or a recipe's .json file",
        )
    add_options(parser, *WindowingOptions.names())
    add_resource_options(parser)


def add_head_option(parser: argparse.ArgumentParser, heads: tuple[str, ...]) -> None:
    """Add `--head`, whose help lists `heads`."""
    parser.add_argument(
        "--head",
        default="discriminant",
        type=parse_head,
        metavar="NAME",
        help=f"the classifier: {', '.join(heads)} (default: discriminant)",
    )


def add_split_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose the folds, but for the seed, which `train` has too."""
    add_options(parser, *(name for name in SplitOptions.names() if name != "seed"))


def add_screen_option(parser: argparse.ArgumentParser, default: bool) -> None:
    """Add the switch that turns screening from its default: `--no-screen` or `--screen`."""
    what = "the recordings that seem misfiled, or from a faulty sensor"
    if default:
        help = f"also fit to {what}"
        parser.add_argument("--no-screen", dest="screen", action="store_false", help=help)
    else:
        help = f"leave out of every row's fit {what}"
        parser.add_argument("--screen", action="store_true", help=help)


def add_learning_options(parser: argparse.ArgumentParser) -> None:
    """Add what `train`, `evaluate` and `compare` share beside the extraction options."""
    add_options(parser, "label_by", "seed", "include_withdrawn")
    parser.add_argument("--logdir", type=Path, metavar="DIR", help="write a TensorBoard run here")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")
    parser.set_defaults(progress=True)
    parser.epilog = (
        "INPUT may also be one store. The default preset is resonance, with a window chosen from "
        "the rate. The exit code is 1 if a file could not be read and the rest were used."
    )


def keywords_for(function: Callable[..., Any], args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments that were given and that `function` has a parameter for."""
    parameters = inspect.signature(function).parameters
    given = {name: value for name, value in vars(args).items() if value is not None}
    return {name: value for name, value in given.items() if name in parameters}


def parse_head(text: str) -> str:
    """Return a head's name in lower case. `train` itself says why it cannot take some of them."""
    if (name := text.strip().lower()) not in ALL_HEADS:
        choices = ", ".join(ALL_HEADS)
        raise argparse.ArgumentTypeError(f"invalid choice: {text!r} (choose from {choices})")
    return name


def parse_noise_level(text: str) -> float | None:
    """Return a number of dB, or None for no noise."""
    word = text.strip().lower().replace("−", "-")
    if word in ("none", "clean", "inf"):
        return None
    try:
        return float(word.removesuffix("db"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number of dB or none, not {text!r}") from None
