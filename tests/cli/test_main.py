import subprocess
import sys

import pytest

from torchentropy.cli import COMMANDS, build_parser, main


def test_help_lists_every_command_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "torchentropy", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert set(COMMANDS) <= set(result.stdout.split())
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not imported & {"torch", "numpy", "pandas", "sklearn", "numba", "matplotlib"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"torchentropy {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "missing.npy does not exist"),
        (["--preset", "nope"], "mhde"),
        (["--window", "0"], "--window must be"),
    ],
)
def test_a_users_error_is_one_line(tmp_path, capsys, options, cause):
    arguments = ["extract", str(tmp_path / "missing.npy"), "--out", str(tmp_path / "store")]
    assert main([*arguments, *options]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not any(tmp_path.iterdir())


def test_a_wrong_option_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", "in", "--head", "oak"])
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("torchentropy evaluate: argument --head: invalid choice")


def test_a_missing_file_is_named_without_an_error_number(tmp_path, capsys):
    model = tmp_path / "pump.model"
    assert main(["diagnose", str(model), str(tmp_path)]) == 2
    assert capsys.readouterr().err == f"torchentropy: {model}: No such file or directory\n"


def test_channels_are_names_or_positions():
    args = build_parser().parse_args(["extract", "in", "--out", "out", "--channels", "DE, 1"])
    assert args.channels == ("DE", 1)
