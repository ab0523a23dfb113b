"""The `torchentropy` command.

Each command is a module with `configure(parser)` and `run(args)`. It imports torch and the rest of
the package inside `run`, so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Any, NoReturn

from torchentropy.cli.exit_codes import INTERRUPTED, PIPE_CLOSED, REFUSED
from torchentropy.cli.outputs import check_outputs
from torchentropy.common.option_names import naming_flags

COMMANDS = (
    "demo",
    "extract",
    "train",
    "evaluate",
    "compare",
    "diagnose",
    "monitor",
    "bearing",
    "inspect",
    "info",
)
# Between two full collections of garbage. Python's default is 10.
_YOUNGER_COLLECTIONS = 1000


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, and which takes a value such as -4,0."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        # Before Python 3.14, argparse takes such a value for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(REFUSED, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of every command."""
    parser = _Parser(
        prog="torchentropy",
        description="Entropy features and fault diagnosis for vibration recordings.",
        epilog="Start with `torchentropy demo`. With labelled faults, use train, evaluate and "
        "diagnose. With healthy recordings alone, use monitor. Each command takes --help.",
    )
    parser.add_argument("--version", action="version", version=version("torchentropy"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary)
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def _spare_full_collections() -> None:
    """Make full collections of garbage rare, in a process that is one command.

    They free little, and take over a second of a short run. Each walks all that torch and
    scikit-learn have defined: as they are imported, and at exit.
    """
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNGER_COLLECTIONS)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. A user's error becomes one line on stderr."""
    if argv is None:
        _spare_full_collections()
    args = build_parser().parse_args(argv)
    try:
        with naming_flags():
            if "checks_outputs_last" not in args:
                check_outputs(args)
            return args.run(args)
    except BrokenPipeError:
        # The reader of our output, such as `head`, has left. Keep the flush at exit quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename and error.strerror:
            cause = f"{error.filename}: {error.strerror}"
        print("torchentropy:", *cause.splitlines(), file=sys.stderr)
        return REFUSED
    except MemoryError as error:
        print("torchentropy: out of memory.", error, file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("torchentropy: interrupted", file=sys.stderr)
        return INTERRUPTED
