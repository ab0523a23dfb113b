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


def test_channels_are_names_or_positions():
    args = build_parser().parse_args(["extract", "in", "--out", "out", "--channels", "DE, 1"])
    assert args.channels == ("DE", 1)
