"""Say which machine to look at, from healthy recordings alone."""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

from torchentropy.cli.bearing import add_bearing_options, add_tachometer_options
from torchentropy.cli.exit_codes import ALARM, SOME_FAILED
from torchentropy.cli.options import add_option, add_options, add_resource_options, keywords_for
from torchentropy.cli.outputs import check_outputs
from torchentropy.common.wording import decibels

if TYPE_CHECKING:
    from torchentropy.monitoring.results import Fleet

FAILURES_SHOWN, MOST_INDENT = 20, 30


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a machine's folder, a recording, or a manifest with `machine` and `time` columns",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="keeps each machine's history and baseline; a rerun reads only new files",
    )
    add(
        "--baseline",
        action="append",
        metavar="N|INPUT",
        help="how many of each machine's first recordings are healthy, or a folder of healthy ones "
        "(default: as in the last run, and at first 100, or as few as five if they span 30 days)",
    )
    add(
        "--renew",
        action="append",
        default=[],
        metavar="MACHINE",
        help="start this machine's baseline again with its new recordings, as after maintenance",
    )
    add("--since", metavar="TIME", help="with --renew: start at this time, such as 2025-06-12")
    add(
        "--accept",
        action="append",
        default=[],
        metavar="MACHINE",
        help="take this machine's renewed baseline even though it looks like the fault",
    )
    add("--dates", metavar="ORDER", help="dmy, mdy or ymd, for dates such as 01/02/2024")
    add_options(parser, "channels", "rate", "resample")
    add_option(parser, "window", "samples in a window (default: 2048, or fewer for snapshots)")
    add(
        "--signal-unit",
        metavar="UNIT",
        help="the unit of files that state none, such as g, m/s2, mm/s or um; it gives mm/s and "
        "the ISO 20816-3 zone",
    )
    add(
        "--iso-group",
        metavar="GROUP",
        help="2-rigid or 2-flexible for 15 to 300 kW, and 1-rigid or 1-flexible above (default: "
        "1-flexible, the most lenient)",
    )
    add_bearing_options(parser)
    add_tachometer_options(parser)
    add_resource_options(parser)
    add("--json", action="store_true", help="print only one JSON object a line for each recording")
    add("--per-machine", action="store_true", help="as --json, but with a line for each machine")
    add("--report", type=Path, metavar="FILE", help="write one HTML page")
    add("--logdir", type=Path, metavar="DIR", help="write a TensorBoard run")
    parser.set_defaults(checks_outputs_last=True)
    parser.epilog = (
        "Each machine keeps the options from --dates to --pulses for later runs. With a speed and "
        "a geometry, it also analyses the bearing in every recording. The exit code is 3 if a "
        "machine is in alarm; else 1 if a file failed, a machine cannot be judged or its "
        "recordings have ceased; and 2 if the run was refused."
    )


def run(args: argparse.Namespace) -> int:
    from torchentropy.monitoring.fleet import logged_fleet, monitor

    args.json |= args.per_machine
    keywords = keywords_for(monitor, args)
    keywords["baseline"] = _baseline(args.baseline)
    fleet = None
    try:
        fleet = monitor(**keywords, progress=True)
        _print_fleet(fleet, args)
        _publish(fleet, args)
    except Exception as error:  # Nothing that fails may keep an alarm from waking someone.
        known = fleet or logged_fleet(args.out)
        if not _has_alarm(known):
            check_outputs(args)
            raise
        with suppress(OSError):
            print("torchentropy:", *str(error).splitlines(), file=sys.stderr)
            if not fleet:
                print("As last logged:", *ranked_lines(known), sep="\n", file=sys.stderr)
        return ALARM
    if _has_alarm(fleet):
        return ALARM
    is_blind = any(
        machine.has_ceased or machine.trouble or machine.state == "error"
        for machine in fleet.machines
    )
    return SOME_FAILED if fleet.failures or is_blind else 0


def _has_alarm(fleet: "Fleet") -> bool:
    return any(machine.state == "alarm" for machine in fleet.machines)


def _print_fleet(fleet: "Fleet", args: argparse.Namespace) -> None:
    aside = sys.stderr if args.json else sys.stdout
    if args.json:
        rows = fleet.machines if args.per_machine else fleet.readings
        sys.stdout.writelines(f"{json.dumps(row.to_dict())}\n" for row in rows)
    else:
        print(*ranked_lines(fleet), sep="\n", flush=True)
    for machine in fleet.machines:
        if machine.warning:
            print(f"Warning on {machine.name}: {machine.warning}", file=aside)
    for note, names in fleet.notes().items():
        print(f"Note on {names}: {note}", file=aside)
    owners = {name: machine.name for machine in fleet.machines for name in machine.failures}
    for name, cause in islice(fleet.failures.items(), FAILURES_SHOWN):
        owner = f" (machine {owners[name]})" if name in owners else ""
        print(f"failed: {name}: {cause}{owner}", file=sys.stderr)
    if len(fleet.failures) > FAILURES_SHOWN:
        print(f"{len(fleet.failures) - FAILURES_SHOWN:,} more files failed", file=sys.stderr)


def _publish(fleet: "Fleet", args: argparse.Namespace) -> None:
    check_outputs(args)
    if args.report or args.logdir:
        from torchentropy.report import how_to_open, publish_fleet

        publish_fleet(fleet, args.logdir, args.report)
        print(how_to_open(args.logdir, args.report), file=sys.stderr if args.json else sys.stdout)


def _baseline(given: list[str] | None) -> int | list[str] | None:
    """Return the count if `--baseline` gave one number, and otherwise its inputs."""
    if given and len(given) == 1 and given[0].removeprefix("-").isdecimal():
        return int(given[0])
    return given


def ranked_lines(fleet: "Fleet") -> Iterator[str]:
    """Yield a line for each machine, worst first, and then the counts.

    On a terminal a machine's line is folded, so that its finding stands apart from its evidence.
    """
    width = max((len(machine.name) for machine in fleet.machines), default=0)
    for machine in fleet.machines:
        rise = "" if machine.rise is None else decibels(machine.rise)
        start = f"{machine.state:<8} {machine.name:<{width}} {rise:>8}  "
        evidence = f"{machine.details} Newest recording: {machine.recency}."
        if sys.stdout.isatty():
            columns, indent = shutil.get_terminal_size().columns, " " * min(len(start), MOST_INDENT)
            fold = partial(fill, width=columns, subsequent_indent=indent, break_on_hyphens=False)
            yield fold(machine.headline, initial_indent=start)
            yield fold(evidence, initial_indent=indent)
        else:
            yield f"{start}{machine.headline} {evidence}"
    yield f"\n{fleet.headline()}"
