"""Print and publish results, in the ways that several commands share."""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from torchentropy.cli.exit_codes import SOME_FAILED
from torchentropy.common.wording import listing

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

    Alike files leave out the same columns, so that is said once, after the last.

    Returns:
        The exit code, and the verdicts if a report needs them.
    """
    from torchentropy.data.formats.streams.stream import ReadingNote

    code, kept = 0, []
    left_out: dict[str, list[str]] = {}
    for verdict in verdicts:
        if verdict.error:
            print(verdict, file=sys.stderr)
            code = SOME_FAILED
        if args.json:
            print(json.dumps(verdict.to_dict()), flush=True)
        elif not verdict.error:
            shared = [note for note in verdict.notes if note.kind == ReadingNote.SIDE_CHANNELS]
            for note in shared:
                left_out.setdefault(note, []).append(verdict.source)
            own = [note for note in verdict.notes if note not in shared]
            print(replace(verdict, notes=type(verdict.notes)(own)), flush=True)
        if args.report:
            kept.append(verdict)
    for text, sources in left_out.items():
        print(f"{text}: in {listing(sources)}")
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
