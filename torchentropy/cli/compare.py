"""Score several recipes, heads and noise levels on the same folds, for a table and a figure."""

import argparse
import json
import sys
from pathlib import Path

from torchentropy.cli.exit_codes import SOME_FAILED
from torchentropy.cli.options import (
    ALL_HEADS,
    add_extraction_options,
    add_learning_options,
    add_screen_option,
    add_split_options,
    keywords_for,
    parse_head,
    parse_noise_level,
)
from torchentropy.common.options import FIGURE_KINDS


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--presets",
        type=_parse_names,
        action="extend",
        metavar="A,B",
        help="presets such as mhde,mhpe, or recipes' .json files",
    )
    add(
        "--heads",
        type=_parse_heads,
        action="extend",
        metavar="A,B",
        help=f"any of {', '.join(ALL_HEADS)} (default: discriminant)",
    )
    add(
        "--snr",
        type=_parse_noise_levels,
        action="extend",
        metavar="DB,DB",
        help="add white noise to training and test windows at each signal-to-noise ratio, as in "
        "-4,0,none (default: none)",
    )
    add(
        "--test-snr",
        type=_parse_noise_levels,
        action="extend",
        metavar="DB,DB",
        help="train on clean windows, and test with white noise at each of these ratios",
    )
    add_screen_option(parser, default=False)
    add("--table", type=Path, metavar="FILE", help="write the table as .csv, .md or .tex")
    add("--figure", type=Path, metavar="FILE", help="write the figure as .pdf, .svg or .png")
    add(
        "--figure-kind",
        choices=FIGURE_KINDS,
        help="what the figure shows; confusion and tsne are of the best row (default: accuracy)",
    )
    add("--json", action="store_true", help="print one JSON object a line for each row")
    add_extraction_options(parser, with_preset=False)
    add_split_options(parser)
    add_learning_options(parser)


def run(args: argparse.Namespace) -> int:
    from torchentropy.comparison import compare

    comparison = compare(**keywords_for(compare, args))
    # The files come first, so that `| head` cannot cost them. If one fails, the rows still show.
    try:
        if args.table:
            comparison.save_table(args.table)
        if args.figure:
            comparison.save_figure(args.figure, args.figure_kind)
        if args.logdir or args.report:
            comparison.publish(args.logdir, args.report)
    finally:
        lines = (json.dumps(row.to_dict()) for row in comparison.rows)
        print("\n".join(lines) if args.json else comparison)
    if args.logdir or args.report:
        from torchentropy.report import how_to_open

        print(how_to_open(args.logdir, args.report), file=sys.stderr)
    return SOME_FAILED if comparison.table.failures else 0


def _parse_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError("give names with a comma, and no blank, between them")
    return names


def _parse_heads(text: str) -> list[str]:
    return [parse_head(name) for name in _parse_names(text)]


def _parse_noise_levels(text: str) -> list[float | None]:
    return [parse_noise_level(level) for level in text.split(",")]
