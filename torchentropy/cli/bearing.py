"""Name a bearing's fault from its geometry and the shaft's speed, with no training."""

import argparse
import sys
from pathlib import Path

from torchentropy.cli.options import add_option, add_options
from torchentropy.cli.results import print_verdicts


def parse_numbers(text: str) -> tuple[float, ...]:
    """Split `9,7.94,39.04` into numbers."""
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"give numbers with commas between, not {text!r}"
        ) from None


def add_bearing_options(parser: argparse.ArgumentParser) -> None:
    """Add `--rpm`, `--geometry` and `--orders`, each None where it is not given."""
    parser.add_argument(
        "--rpm",
        type=float,
        metavar="R",
        help="the shaft's speed, to within 4%% (default: what the input states)",
    )
    bearing = parser.add_mutually_exclusive_group()
    bearing.add_argument(
        "--geometry",
        type=parse_numbers,
        metavar="BALLS,BALL_DIAMETER,PITCH_DIAMETER[,ANGLE]",
        help="the number of balls, two diameters in one unit, and the contact angle in degrees, "
        "such as 9,7.94,39.04 (default: what the input states)",
    )
    bearing.add_argument(
        "--orders",
        type=parse_numbers,
        metavar="OUTER,INNER,BALL",
        help="or each fault's impacts in a turn of the shaft, such as 3.585,5.415,4.714: a "
        "catalogue's BPFO, BPFI and twice its BSF",
    )


def add_tachometer_options(parser: argparse.ArgumentParser) -> None:
    """Add `--tacho` and `--pulses`, each None where it is not given."""
    parser.add_argument(
        "--tacho",
        metavar="CHANNEL",
        help="the name or position of a tachometer's channel, which gives the speed and is never "
        "judged as vibration",
    )
    parser.add_argument(
        "--pulses", type=int, metavar="N", help="the tachometer's pulses in a turn (default: 1)"
    )


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a recording, a folder, a manifest, cwru:DIR or phm2009:DIR",
    )
    add_bearing_options(parser)
    add_tachometer_options(parser)
    add_options(parser, "channels", "rate")
    add_option(parser, "device", "cpu or a GPU (default: cpu)")
    add("--json", action="store_true", help="print one JSON object a line for each recording")
    add("--report", type=Path, metavar="FILE", help="write an HTML page with the envelope spectra")
    parser.epilog = (
        "The verdict `none` means no evidence, and never that the bearing is healthy. "
        "The exit code is 1 if a recording could not be analysed."
    )


def run(args: argparse.Namespace) -> int:
    from torchentropy.monitoring.bearing.analysis import each_bearing_verdict

    bearing = args.rpm, args.geometry, args.orders, args.tacho, args.pulses
    given = *bearing, args.channels, args.rate, args.device
    code, verdicts = print_verdicts(each_bearing_verdict(args.inputs, *given), args)
    if args.report:
        from torchentropy.report import how_to_open
        from torchentropy.report.publishing import publish_bearings

        publish_bearings(verdicts, args.report, args.inputs)
        print(how_to_open(None, args.report), file=sys.stderr)
    return code
