"""Every command in the manual runs, and whatever it writes opens."""

import re
import shlex
from pathlib import Path

import pytest
import torch

from tests.journey.manual_inputs import INPUTS
from tests.journey.outputs import open_outputs
from tests.test_docs import PAGES, SELF_CONTAINED, blocks, commands_in
from torchentropy import cli
from torchentropy.cli import exit_codes

pytestmark = pytest.mark.slow


def sequences():
    """Each page's commands, which run in order in one folder, and the README's table's."""
    for page in PAGES:
        scripts = [code for language, code in blocks(page) if language != "python"]
        if page.name != SELF_CONTAINED and (commands := commands_in("".join(scripts))):
            yield pytest.param(commands, id=page.name)
        text = page.read_text(encoding="utf-8")
        if cells := re.findall(r"\| `torchentropy (\w+ [^`]*--[^`]*)` \|", text):
            yield pytest.param(cells, id=f"table in {page.name}")


def provided(word):
    """Write the input that the word names, and give what a shell would pass for it."""
    if word not in INPUTS:
        return [word]
    write, place = INPUTS[word]
    if not Path(place).exists():
        write(Path(place))
    if "*" in word:
        return sorted(map(str, Path().glob(word)))
    return [word.removeprefix("/")]


@pytest.mark.parametrize("commands", list(sequences()))
def test_commands_run(commands, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for command in commands:
        words = [own for word in shlex.split(command, comments=True) for own in provided(word)]
        assert not any(Path(word).is_absolute() for word in words), "add its input to INPUTS"
        if "--scheduler" in words:
            words[words.index("--scheduler") + 1] = request.getfixturevalue("scheduler")
        if "cuda" in words and not torch.cuda.is_available():
            assert cli.main(words) == exit_codes.REFUSED
            assert "cuda" in capsys.readouterr().err
            words[words.index("cuda")] = "cpu"
        assert cli.main(words) == 0, command
        open_outputs(words[0], cli.build_parser().parse_args(words))
