"""Name the fault in each new recording, or say that it fits no trained class."""

import argparse
import sys
from pathlib import Path

from torchentropy.cli.options import add_option, add_resource_options
from torchentropy.cli.results import print_verdicts
from torchentropy.common.options import WindowingOptions


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from `torchentropy train`")
    add("inputs", nargs="+", metavar="INPUT", help="a recording, folder or manifest; or one store")
    add_option(parser, "rate", "the sampling rate of files that state none (default: the model's)")
    add_option(
        parser,
        "channels",
        "where the model's channels are in these files, if they have other names",
    )
    add_resource_options(parser)
    add("--json", action="store_true", help="print one JSON object a line for each recording")
    add("--report", type=Path, metavar="FILE", help="write an HTML page of the verdicts")
    parser.epilog = "The exit code is 1 if a recording could not be diagnosed."


def run(args: argparse.Namespace) -> int:
    from torchentropy.archive.computing import Resources
    from torchentropy.diagnosis.judging.diagnose import each_verdict
    from torchentropy.diagnosis.model import Model

    resources, model = Resources.pick(vars(args)), Model.load(args.model)
    judged = each_verdict(model, args.inputs, WindowingOptions.pick(vars(args)), resources)
    code, verdicts = print_verdicts(judged, args)
    if args.report:
        from torchentropy.report import how_to_open, publish_verdicts

        publish_verdicts(verdicts, args.report, model)
        print(how_to_open(None, args.report), file=sys.stderr)
    return code
