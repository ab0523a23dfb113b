"""Fit a model to labelled recordings and write it to one file."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchentropy.cli import SOME_FAILED
from torchentropy.cli.options import add_extraction_options, given_options

if TYPE_CHECKING:
    from torchentropy.archive import FeatureTable


def configure(parser: argparse.ArgumentParser) -> None:
    add_recipe_options(parser)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="MODEL", help="the file to write"
    )


def run(args: argparse.Namespace) -> int:
    from torchentropy.diagnosis.model import fit_model
    from torchentropy.diagnosis.modelfile import check_destination

    check_destination(args.out)
    tables = tables_from(args)
    model = fit_model(tables, args.head)
    model.save(args.out)
    rate = f" at {model.rate:g} Hz" if model.rate else ""
    print(f"{args.out}: {model.recipe}, channels {', '.join(model.channels)}{rate}")
    print("Windows:", ", ".join(f"{label} {count:,}" for label, count in model.windows.items()))
    print(*model.notes, "Run `torchentropy evaluate` on the same input for its accuracy.", sep="\n")
    return finish(args, tables[0], model=model)


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `train` and `evaluate` share."""
    add_extraction_options(parser)
    parser.add_argument(
        "--head",
        default="discriminant",
        type=str.lower,
        choices=("discriminant", "extension", "forest", "tsne-forest"),
        help="the classifier (default: discriminant)",
    )
    parser.add_argument(
        "--include-withdrawn",
        action="store_true",
        help="also use a store's recordings whose files were deleted from their folder",
    )
    parser.add_argument("--logdir", type=Path, metavar="DIR", help="write a TensorBoard run here")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")
    parser.epilog = (
        "INPUT may also be one store. The default preset is resonance, with a window chosen from "
        "the rate. The exit code is 1 if a file could not be read and the rest were used."
    )


def tables_from(args: argparse.Namespace) -> list["FeatureTable"]:
    """The features that the input and the extraction options describe, longest windows first."""
    from torchentropy.diagnosis.inputs import load_tables

    options = given_options(args) | {"include_withdrawn": args.include_withdrawn}
    return load_tables(args.inputs, progress=True, **options)


def finish(args: argparse.Namespace, table: "FeatureTable", **results: Any) -> int:
    """Write the TensorBoard run and the report if they were asked for, and give the exit code."""
    if args.logdir or args.report:
        from torchentropy.report import how_to_open, publish

        publish(table, logdir=args.logdir, report=args.report, **results)
        print(how_to_open(args.logdir, args.report), file=sys.stderr)
    return SOME_FAILED if table.failures else 0
