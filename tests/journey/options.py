"""The options of the commands, sample values for them, and the refusals that they earn."""

import argparse
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import torch

from torchentropy import cli

LEARNING = ("train", "evaluate", "compare")
COMMANDS = ("extract", "inspect", *LEARNING, "diagnose", "monitor", "bearing")
# Two traits of a journey that are drawn as if they were options.
BARE, FROM_STORE = "the files state no rate, speed or bearing", "learning starts from the store"
CLUSTER = "the test's own cluster"

# A switch, and an option with `choices`, needs no entry.
SAMPLES = {
    "--band": ["3000", "0"],
    "--baseline": ["5", "healthy"],
    "--channels": ["DE", "1,0", "FE,DE"],
    "--dates": ["dmy"],
    "--device": ["cpu"],
    "--figure": ["figure.svg"],
    "--figure-kind": ["confusion"],
    "--geometry": ["9,7.94,39.04"],
    "--head": ["extension", "discriminant"],
    "--heads": ["extension,lda"],
    "--hold-out": ["recording", "load", "time", "random"],
    "--hop": ["1500"],
    "--label-by": ["health"],
    "--logdir": ["runs"],
    "--orders": ["3.585,5.415,4.714"],
    "--preset": ["mhde", "mde", "recipe.json"],
    "--presets": ["mhde,mde"],
    "--pulses": ["2"],
    "--rate": ["12000"],
    "--readers": ["0", "1"],
    "--renew": ["pump"],
    "--accept": ["pump"],
    "--signal-unit": ["mg"],
    "--iso-group": ["2-rigid"],
    "--repeats": ["2"],
    "--report": ["page.html"],
    "--resample": ["10000"],
    "--rpm": ["1772"],
    "--scheduler": [CLUSTER],
    "--seed": ["7"],
    "--since": ["2025-06-15"],
    "--snr": ["10"],
    "--test-snr": ["5"],
    "--table": ["table.csv", "table.md", "table.tex"],
    "--tacho": ["tach"],
    "--train-share": ["0.6"],
    "--where": ["load=0,1"],
    "--window": ["1024"],
}
DRAWINGS = ("--report", "--logdir", "--figure")

PARSERS = next(
    action.choices
    for action in cli.build_parser()._actions
    if isinstance(action, argparse._SubParsersAction)
)


def options_of(command):
    """The action of each option that may be left out, by its flag."""
    return {
        action.option_strings[-1]: action
        for action in PARSERS[command]._actions
        if action.option_strings and not action.required and action.dest != "help"
    }


def values_by_option():
    """Each option's values, of which a switch has only True. One with no samples has none."""
    values = {BARE: [True], FROM_STORE: [True]}
    for command in COMMANDS:
        for flag, action in options_of(command).items():
            values[flag] = [True] if action.nargs == 0 else SAMPLES.get(flag, action.choices or [])
    return {flag: list(values[flag]) for flag in sorted(values)}


class Refusal(NamedTuple):
    """The commands that must refuse when `is_due(options)`, with a flag or a word as the cause."""

    commands: tuple[str, ...]
    is_due: Callable[[dict], bool]
    cause: str


def taking(flag):
    return tuple(command for command in COMMANDS if flag in options_of(command))


def lacks(options, *flags):
    return BARE in options and options.keys().isdisjoint(flags)


def reads_withdrawn(options, *flags):
    return {FROM_STORE, "--include-withdrawn"} <= options.keys() and any(
        flag in options for flag in flags
    )


def exclusions():
    for command in COMMANDS:
        for group in PARSERS[command]._mutually_exclusive_groups:
            for pair in combinations([a.option_strings[-1] for a in group._group_actions], 2):
                yield Refusal(
                    (command,), lambda o, pair=pair: o.keys() >= {*pair}, "not allowed with"
                )


HAS_GPU = torch.cuda.is_available()
REFUSALS = [
    *exclusions(),
    Refusal(
        taking("--backend"),
        lambda o: o.get("--backend") == "cuda" and ("--device" in o or not HAS_GPU),
        "cuda",
    ),
    Refusal(
        taking("--repeats"),
        lambda o: ("--repeats" in o or "--train-share" in o) and o.get("--hold-out") != "random",
        "--repeats",
    ),
    Refusal(
        taking("--train-on-one"),
        lambda o: "--train-on-one" in o and o.get("--hold-out") != "load",
        "--train-on-one",
    ),
    Refusal(("monitor",), lambda o: "--accept" in o and "--renew" not in o, "--renew"),
    Refusal(("monitor",), lambda o: "--since" in o and "--renew" not in o, "--renew"),
    Refusal(taking("--resample"), lambda o: "--resample" in o and lacks(o, "--rate"), "--rate"),
    Refusal(
        taking("--band"), lambda o: o.get("--band", "0") != "0" and lacks(o, "--rate"), "--rate"
    ),
    Refusal(("bearing",), lambda o: lacks(o, "--rate"), "--rate"),
    Refusal(("bearing",), lambda o: lacks(o, "--rpm", "--tacho"), "--rpm"),
    Refusal(taking("--pulses"), lambda o: "--pulses" in o and "--tacho" not in o, "--tacho"),
    Refusal(("bearing",), lambda o: lacks(o, "--geometry", "--orders"), "--geometry"),
    Refusal(
        ("evaluate",),
        lambda o: reads_withdrawn(o, "--snr", "--test-snr"),
        "need the store's recordings",
    ),
    Refusal(
        ("compare",),
        lambda o: reads_withdrawn(o, "--snr", "--test-snr", "--presets"),
        "need the store's recordings",
    ),
]


def in_python(cause):
    """A cause as Python's error has it, which names a keyword in place of a flag."""
    if cause.startswith("--"):
        return "`" + cause.removeprefix("--").replace("-", "_")
    return cause


def causes_due(command, options):
    return [rule.cause for rule in REFUSALS if command in rule.commands and rule.is_due(options)]


def is_refused(options):
    return any(rule.is_due(options) for rule in REFUSALS)
