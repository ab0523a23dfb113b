"""Measure a recipe's accuracy on held-out recordings, beside a plain spectrum's."""

import argparse
import json

from torchentropy.cli.train import add_recipe_options, finish, tables_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_recipe_options(parser)
    parser.add_argument(
        "--hold-out",
        metavar="WHAT",
        help="recording, a manifest column such as load or bearing, time, or random (the papers' "
        "optimistic split); default: a group, machine, asset, unit or bearing column, else "
        "recording",
    )
    parser.add_argument(
        "--train-on-one",
        action="store_true",
        help="train on one value of that column at a time, and test on all the others",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from torchentropy.diagnosis.evaluation import evaluate

    table = tables_from(args)[0]
    evaluation = evaluate(
        table, head=args.head, hold_out=args.hold_out, train_on_one=args.train_on_one, progress=True
    )
    print(json.dumps(evaluation.to_dict()) if args.json else evaluation)
    return finish(args, table, evaluation=evaluation)
