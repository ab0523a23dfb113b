"""Compute the features of recordings into a Parquet store."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from torchentropy.cli.exit_codes import SOME_FAILED
from torchentropy.cli.options import add_extraction_options, add_option, keywords_for
from torchentropy.common.notes import Note
from torchentropy.common.wording import listing

if TYPE_CHECKING:
    from torchentropy.archive import Record, Summary

NOTES_SHOWN = 8


def configure(parser: argparse.ArgumentParser) -> None:
    add_extraction_options(parser)
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="STORE",
        help="a new folder, or a store to resume: only new and changed files are done",
    )
    add_option(parser, "scheduler")
    parser.epilog = (
        "The default preset is mhde. The exit code is 1 if a file failed and the rest were stored, "
        "and 2 if the run was refused or could not go on."
    )


def run(args: argparse.Namespace) -> int:
    from torchentropy.archive import extract

    try:
        summary = extract(**keywords_for(extract, args), progress=True)
    except KeyboardInterrupt:
        print("Finished recordings are stored. Run the same command to resume.", file=sys.stderr)
        raise

    for name, cause in summary.failures.items():
        print(f"failed: {name}: {cause}", file=sys.stderr)
    print(
        f"{args.out}: {len(summary.extracted):,} extracted, {len(summary.unchanged):,} unchanged, "
        f"{len(summary.failures):,} failed"
    )
    if windows := sum(record.windows for record in summary.extracted):
        print(f"{windows:,} windows in {summary.seconds:.1f} s on {_where_computed(args)}")
    for line in (*_changes(summary), *_remarks([*summary.unchanged, *summary.extracted])):
        print(line)
    return SOME_FAILED if summary.failures else 0


def _where_computed(args: argparse.Namespace) -> str:
    from torchentropy.archive.settings import settings_for
    from torchentropy.backends.devices import resolve_devices

    if args.scheduler:
        return f"Dask at {args.scheduler}"
    devices = resolve_devices(args.device)
    backends = settings_for(args.preset or "mhde", args.backend).module.backends(devices[0])
    return f"{', '.join(devices)} (back end: {', '.join(backends)})"


def _changes(summary: "Summary") -> Iterator[str]:
    """Yield a line for each thing that the run did beside adding valid rows."""
    if summary.undefined:
        yield (
            f"Undefined entropies: {summary.undefined:,}, in windows with no flag. They are stored "
            "as NaN or infinity, and training fills them in. A longer --window gives fewer."
        )
    if summary.restated:
        yield f"New label or conditions, with the same features: {listing(summary.restated)}"
    if summary.withdrawn:
        yield (
            "Withdrawn, since their files were deleted (their rows stay, and training leaves them "
            f"out): {listing(summary.withdrawn)}"
        )


def _remarks(records: Sequence["Record"]) -> Iterator[str]:
    """Yield what the user should know before trusting these rows."""
    from torchentropy.data.quality.flags import FLAGS

    flagged = [record for record in records if record.flagged]
    for flag, cause in FLAGS.items():
        if names := [record.name for record in flagged if record.count(flag)]:
            count = sum(record.count(flag) for record in flagged)
            yield f"Windows flagged {flag}: {count:,}, in {listing(names)}. They have {cause}."
    noted: dict[Note, list[str]] = {}
    for record in records:
        for note in record.notes:
            noted.setdefault(note, []).append(record.name)
    for text, names in islice(noted.items(), NOTES_SHOWN):
        yield f"{text}: in {listing(names)}"
    if len(noted) > NOTES_SHOWN:
        yield f"The store's records hold {len(noted) - NOTES_SHOWN:,} more such notes."
    rate = next((record.rate for record in records if record.rate), None)
    if rate and (names := [record.name for record in records if not record.rate]):
        yield f"Taken to be at {rate:g} Hz like the rest, but with no stated rate: {listing(names)}"
