"""Compute the features of recordings into a Parquet store."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchentropy.cli.options import add_extraction_options, settings_from

if TYPE_CHECKING:
    from torchentropy.archive import Record

SOME_FAILED = 1
NAMES_SHOWN = 3


def configure(parser: argparse.ArgumentParser) -> None:
    add_extraction_options(parser)
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="STORE",
        help="a new folder, or a store to resume: only new and changed files are done",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.epilog = (
        "The default preset is mhde. The exit code is 1 if a file failed and the rest were stored, "
        "and 2 if the run was refused or could not go on."
    )


def run(args: argparse.Namespace) -> int:
    from torchentropy.archive import extract
    from torchentropy.archive.workers import resolve_devices
    from torchentropy.data import find_sources
    from torchentropy.features import Extractor

    settings = settings_from(args)
    sources = find_sources(args.inputs)
    try:
        summary = extract(sources, args.out, settings, args.device, args.scheduler, progress=True)
    except KeyboardInterrupt:
        print("Finished recordings are stored. Run the same command to resume.", file=sys.stderr)
        raise

    for name, cause in summary.failures.items():
        print(f"failed: {name}: {cause}", file=sys.stderr)
    windows = sum(record.windows for record in summary.extracted)
    print(
        f"{args.out}: {len(summary.extracted):,} extracted, {len(summary.unchanged):,} unchanged, "
        f"{len(summary.failures):,} failed"
    )
    if windows:
        where = f"Dask at {args.scheduler}"
        if not args.scheduler:
            devices = resolve_devices(args.device)
            backends = Extractor.from_config(settings.extractor).backends(devices[0])
            where = f"{', '.join(devices)} (back end: {', '.join(backends)})"
        print(f"{windows:,} windows in {summary.seconds:.1f} s on {where}")
    for remark in _remarks([*summary.unchanged, *summary.extracted]):
        print(remark)
    return SOME_FAILED if summary.failures else 0


def _remarks(records: Sequence["Record"]) -> Iterator[str]:
    """What the user should know before trusting these rows."""
    for flag, meaning in (("gap", "with a gap (their features are NaN)"), ("dead", "dead")):
        if names := [record.name for record in records if record.count(flag)]:
            count = sum(record.count(flag) for record in records)
            yield f"Windows flagged {meaning}: {count:,}, in {_some(names)}"
    rate = next((record.rate for record in records if record.rate), None)
    if rate and (names := [record.name for record in records if not record.rate]):
        yield f"Taken to be at {rate:g} Hz like the rest, but with no stated rate: {_some(names)}"


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return "; ".join(names[:NAMES_SHOWN]) + more
