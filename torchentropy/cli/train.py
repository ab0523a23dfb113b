"""Fit a model to labelled recordings and write it to one file."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchentropy.cli import SOME_FAILED
from torchentropy.cli.options import add_extraction_options, given_options
from torchentropy.common.outputs import MODEL

if TYPE_CHECKING:
    from torchentropy.archive import FeatureTable

SAVABLE_HEADS = ("discriminant", "extension", "forest", "tsne-forest")
ALL_HEADS = (*SAVABLE_HEADS, "svm", "knn", "lda", "logistic", "mlp", "tree", "bayes")


def configure(parser: argparse.ArgumentParser) -> None:
    add_extraction_options(parser)
    parser.add_argument(
        "--head",
        default="discriminant",
        type=head_choice,
        metavar="NAME",
        help=f"the classifier: {', '.join(SAVABLE_HEADS)} (default: discriminant)",
    )
    add_learning_options(parser)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="MODEL", help="the file to write"
    )


def run(args: argparse.Namespace) -> int:
    MODEL.check(args.out)

    from torchentropy.data.splits.folds import check_seed
    from torchentropy.diagnosis.heads.classifier import savable_head
    from torchentropy.diagnosis.inputs import load_tables
    from torchentropy.diagnosis.training import fit_model

    check_seed(args.seed)
    head = savable_head(args.head)
    tables = load_tables(args.inputs, **learning_options(args))
    model = fit_model(tables, head, args.seed)
    model.save(args.out)
    rate = f" at {model.rate:g} Hz" if model.rate else ""
    print(f"{args.out}: {model.recipe}, channels {', '.join(model.channels)}{rate}")
    print("Windows:", ", ".join(f"{label} {count:,}" for label, count in model.windows.items()))
    print(*model.notes, "Run `torchentropy evaluate` on the same input for its accuracy.", sep="\n")
    return finish(args, tables[0], model=model)


def head_choice(text: str) -> str:
    """A head's name in lower case. `train` itself says why it cannot take some of them."""
    if (name := text.strip().lower()) not in ALL_HEADS:
        choices = ", ".join(ALL_HEADS)
        raise argparse.ArgumentTypeError(f"invalid choice: {text!r} (choose from {choices})")
    return name


def add_learning_options(parser: argparse.ArgumentParser) -> None:
    """Add what `train`, `evaluate` and `compare` share beside the extraction options."""
    parser.add_argument(
        "--label-by", metavar="NAME", help="take the classes from this condition, such as fault"
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="decides all that is random (default: 0)"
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


def learning_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those options and the extraction options, as keyword arguments."""
    own = {name: vars(args)[name] for name in ("label_by", "seed", "include_withdrawn")}
    return given_options(args) | own | {"progress": True}


def finish(args: argparse.Namespace, table: "FeatureTable", **results: Any) -> int:
    """Write the TensorBoard run and the report if they were asked for, and give the exit code."""
    if args.logdir or args.report:
        from torchentropy.report import how_to_open, publish

        publish(table, logdir=args.logdir, report=args.report, **results)
        print(how_to_open(args.logdir, args.report), file=sys.stderr)
    return SOME_FAILED if table.failures else 0
