"""Refuse a command's outputs before any work, if one could not be written or would harm another."""

import argparse
import os
from itertools import permutations
from pathlib import Path

from torchentropy.common.option_names import flag
from torchentropy.common.outputs import FIGURE, LOGDIR, PAGE, TABLE, check_place

# The kind of `--out` depends on the command, which checks that itself.
_CHECKS = {
    "out": check_place,
    "report": PAGE.check,
    "logdir": LOGDIR.check,
    "table": TABLE.check,
    "figure": FIGURE.check,
}


def check_outputs(args: argparse.Namespace) -> None:
    """Raise a ValueError or an OSError for the first output that is refused."""
    given = {name: path for name in _CHECKS if (path := vars(args).get(name)) is not None}
    paths = {name: Path(os.path.realpath(path)) for name, path in given.items()}
    for (name, path), (other, outer) in permutations(paths.items(), 2):
        # Only the folder of TensorBoard's runs has room for something else.
        if path == outer or (other != "logdir" and path.is_relative_to(outer)):
            raise ValueError(
                f"{flag(name)} and {flag(other)} both write to {outer}; give each its own path"
            )
    for name, path in given.items():
        _CHECKS[name](path)
