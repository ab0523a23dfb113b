"""Fit a model to labelled recordings and write it to one file."""

import argparse
from pathlib import Path

from torchentropy.cli.exit_codes import SOME_FAILED
from torchentropy.cli.options import (
    SAVABLE_HEADS,
    add_extraction_options,
    add_head_option,
    add_learning_options,
    add_screen_option,
)
from torchentropy.cli.results import publish_if_asked
from torchentropy.common.outputs import MODEL


def configure(parser: argparse.ArgumentParser) -> None:
    add_extraction_options(parser)
    add_head_option(parser, SAVABLE_HEADS)
    add_screen_option(parser, default=True)
    add_learning_options(parser)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="MODEL", help="the file to write"
    )


def run(args: argparse.Namespace) -> int:
    MODEL.check(args.out)

    from torchentropy.diagnosis.inputs import Loading
    from torchentropy.diagnosis.training import train_with_table

    loading = Loading.pick(vars(args))
    model, table = train_with_table(
        args.inputs, args.preset, args.head, args.seed, loading, args.screen
    )
    model.save(args.out)
    rate = f" at {model.rate:g} Hz" if model.rate else ""
    print(f"{args.out}: {model.recipe}, channels {', '.join(model.channels)}{rate}")
    print("Windows:", ", ".join(f"{label} {count:,}" for label, count in model.windows.items()))
    print(*model.notes, "Run `torchentropy evaluate` on the same input for its accuracy.", sep="\n")
    publish_if_asked(args, table, model=model)
    return SOME_FAILED if table.failures else 0
