"""The commands and the Python functions offer the same options."""

import argparse
import inspect

import pytest

import torchentropy as te
from torchentropy import backends, lightning
from torchentropy.cli import build_parser, main
from torchentropy.common.options import Selection, SplitOptions, WindowingOptions

COMMANDS = next(
    action.choices
    for action in build_parser()._actions
    if isinstance(action, argparse._SubParsersAction)
)
# For each command: its function, and the parameters that have no flag.
FUNCTIONS = {
    "extract": (te.extract, {"progress"}),
    "train": (te.train, {"progress"}),
    "evaluate": (te.evaluate, {"progress", "baseline"}),
    "compare": (te.compare, {"progress", "baseline"}),
    "diagnose": (te.diagnose, set()),
    "monitor": (te.monitor, {"progress"}),
    "bearing": (te.analyse_bearing, set()),
}
# What a function returns, a command prints or writes.
OUTPUTS = {"help", "json", "per_machine", "report", "logdir", "table", "figure", "figure_kind"}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_a_command_has_its_functions_options_and_defaults(command):
    function, python_only = FUNCTIONS[command]
    parameters = inspect.signature(function).parameters
    outputs = OUTPUTS | {"out"} if command == "train" else OUTPUTS
    actions = [action for action in COMMANDS[command]._actions if action.dest not in outputs]
    assert {action.dest for action in actions} == parameters.keys() - python_only
    for action in actions:
        default = parameters[action.dest].default
        assert action.required == (default is inspect.Parameter.empty), action.dest
        if action.default not in (None, []):
            assert action.default == default, action.dest


@pytest.mark.parametrize(
    "public",
    [
        *(function for function, _ in FUNCTIONS.values()),
        te.compute_features,
        te.archive.Settings,
        lightning.RecordingsDataModule,
        lightning.CWRUDataModule,
        lightning.PHM2009DataModule,
        lightning.QPZZDataModule,
    ],
)
def test_every_option_is_in_the_signature(public):
    parameters = inspect.signature(public).parameters
    assert not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    assert {"channels", "rate"} <= parameters.keys()


@pytest.mark.parametrize("function", [te.evaluate, te.compare])
@pytest.mark.parametrize("group", [WindowingOptions, Selection, SplitOptions])
def test_a_function_has_its_groups_defaults(function, group):
    parameters = inspect.signature(function).parameters
    assert group(**{name: parameters[name].default for name in group.names()}) == group()


def test_the_command_offers_every_back_end():
    [action] = [action for action in COMMANDS["extract"]._actions if action.dest == "backend"]
    assert set(action.choices) == set(backends.BACKEND_NAMES)


def test_conditions_add_up():
    conditions = ["--where", "load=0", "--where", "speed = 5", "--where", "load=1, 2"]
    args = build_parser().parse_args(["evaluate", "in", *conditions])
    assert args.where == {"load": ["0", "1", "2"], "speed": ["5"]}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("window", 0),
        ("hop", -1),
        ("rate", 0.0),
        ("resample", float("inf")),
        ("band", -1.0),
        ("readers", -1),
        ("repeats", 2),
        ("train_share", 1.5),
        ("seed", -1),
    ],
)
def test_a_refusal_names_the_option_as_its_reader_gave_it(name, value, capsys):
    with pytest.raises(ValueError, match=f"`{name}`") as refusal:
        te.evaluate("never read", **{name: value})
    assert "--" not in str(refusal.value)
    flag = "--" + name.replace("_", "-")
    assert main(["evaluate", "never read", flag, str(value)]) == 2
    assert flag in capsys.readouterr().err
