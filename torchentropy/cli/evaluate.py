"""Measure a recipe's accuracy on held-out recordings, beside a plain spectrum's."""

import argparse
import json

from torchentropy.cli.exit_codes import SOME_FAILED
from torchentropy.cli.options import (
    ALL_HEADS,
    add_extraction_options,
    add_head_option,
    add_learning_options,
    add_screen_option,
    add_split_options,
    parse_noise_level,
)
from torchentropy.cli.results import publish_if_asked
from torchentropy.common.options import SplitOptions


def configure(parser: argparse.ArgumentParser) -> None:
    add_extraction_options(parser)
    add_head_option(parser, ALL_HEADS)
    parser.add_argument(
        "--snr",
        type=parse_noise_level,
        metavar="DB",
        help="add white noise to training and test windows, at this signal-to-noise ratio",
    )
    parser.add_argument(
        "--test-snr",
        type=parse_noise_level,
        metavar="DB",
        help="add white noise to the test windows only",
    )
    add_screen_option(parser, default=True)
    add_split_options(parser)
    add_learning_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from torchentropy.diagnosis.evaluation.evaluate import evaluate_with_table, one_noise
    from torchentropy.diagnosis.inputs import Loading

    split, loading = SplitOptions.pick(vars(args)), Loading.pick(vars(args))
    noise = one_noise(args.snr, args.test_snr)
    evaluation, table = evaluate_with_table(
        args.inputs, args.preset, args.head, noise, split, loading, screen=args.screen
    )
    print(json.dumps(evaluation.to_dict()) if args.json else evaluation)
    publish_if_asked(args, table, evaluation=evaluation)
    return SOME_FAILED if table.failures else 0
