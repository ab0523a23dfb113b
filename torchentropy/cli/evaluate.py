"""Measure a recipe's accuracy on held-out recordings, beside a plain spectrum's."""

import argparse
import json
from typing import Any

from torchentropy.cli.options import add_extraction_options
from torchentropy.cli.train import (
    ALL_HEADS,
    add_learning_options,
    finish,
    head_choice,
    learning_options,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_extraction_options(parser)
    add = parser.add_argument
    add(
        "--head",
        default="discriminant",
        type=head_choice,
        metavar="NAME",
        help=f"the classifier: {', '.join(ALL_HEADS)} (default: discriminant)",
    )
    add(
        "--snr",
        type=noise_level,
        metavar="DB",
        help="add white noise to training and test windows, at this signal-to-noise ratio",
    )
    add_split_options(parser)
    add_learning_options(parser)
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from torchentropy.diagnosis.evaluation.evaluate import evaluate_with_table

    options = learning_options(args) | split_options(args)
    evaluation, table = evaluate_with_table(args.inputs, head=args.head, snr=args.snr, **options)
    print(json.dumps(evaluation.to_dict()) if args.json else evaluation)
    return finish(args, table, evaluation=evaluation)


def noise_level(text: str) -> float | None:
    """A number of dB, or None for no noise."""
    word = text.strip().lower().replace("−", "-")
    try:
        return None if word in ("none", "clean", "inf") else float(word.removesuffix("db"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number of dB or none, not {text!r}") from None


def add_split_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose the folds."""
    add = parser.add_argument
    add(
        "--hold-out",
        metavar="WHAT",
        help="recording, a manifest column such as load or bearing, time, or random (the papers' "
        "optimistic split); default: a group, machine, asset, unit or bearing column, else "
        "recording",
    )
    add(
        "--train-on-one",
        action="store_true",
        help="train on one value of that column at a time, and test on all the others",
    )
    add("--repeats", type=int, metavar="N", help="how often a random split is drawn (default: 5)")
    add(
        "--train-share",
        type=float,
        metavar="S",
        help="the share of each class that trains in a random split (default: 0.5)",
    )


def split_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those options, as keyword arguments."""
    names = "hold_out", "train_on_one", "repeats", "train_share"
    return {name: vars(args)[name] for name in names}
