"""Print and publish results, in the ways that several commands share."""

import argparse
import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from torchentropy.cli.exit_codes import SOME_FAILED

if TYPE_CHECKING:
    from torchentropy.archive import FeatureTable
    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.diagnosis.model import Model
    from torchentropy.diagnosis.verdicts import Verdict
    from torchentropy.monitoring.bearing.verdict import BearingVerdict

AnyVerdict = TypeVar("AnyVerdict", "Verdict", "BearingVerdict")


def print_verdicts(
    verdicts: Iterable[AnyVerdict], args: argparse.Namespace
) -> tuple[int, list[AnyVerdict]]:
    """Print each verdict as soon as it is known, and each error to stderr.

    Returns:
        The exit code, and the verdicts if a report needs them.
    """
    code, kept = 0, []
    for verdict in verdicts:
        if verdict.error:
            print(verdict, file=sys.stderr)
            code = SOME_FAILED
        if args.json:
            print(json.dumps(verdict.to_dict()), flush=True)
        elif not verdict.error:
            print(verdict, flush=True)
        if args.report:
            kept.append(verdict)
    return code, kept


def publish_if_asked(
    args: argparse.Namespace,
    table: "FeatureTable",
    evaluation: "Evaluation | None" = None,
    model: "Model | None" = None,
) -> None:
    """Write the TensorBoard run and the report that the options ask for."""
    if args.logdir or args.report:
        from torchentropy.report import how_to_open, publish

        publish(table, evaluation=evaluation, model=model, logdir=args.logdir, report=args.report)
        print(how_to_open(args.logdir, args.report), file=sys.stderr)
