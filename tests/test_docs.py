"""The manual's code runs, its links resolve and its reference is current."""

import doctest
import re
import shlex
import sys
import types
from importlib import import_module
from pathlib import Path

import pytest

import torchentropy.functional as F
from docs import build_api
from tests.journey.outputs import open_outputs
from torchentropy import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Its commands work on the files that its Python blocks write. Other pages' commands name the
# user's files, and journey/test_manual.py runs them on stand-ins.
SELF_CONTAINED = "tutorial.md"


def blocks(page):
    return re.findall(r"(?ms)^```(python|sh|bash)\n(.*?)^```", page.read_text(encoding="utf-8"))


def commands_in(script):
    return re.findall(r"(?m)^torchentropy (.*)", script.replace("\\\n", ""))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_on_the_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", script)
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(script))
        elif page.name == SELF_CONTAINED:
            for command in commands_in(code):
                words = shlex.split(command, comments=True)
                stated = re.search(r"# Exit code (\d)", command)
                assert cli.main(words) == (int(stated[1]) if stated else 0)
                open_outputs(words[0], cli.build_parser().parse_args(words))
    if page.name == SELF_CONTAINED:
        printed, loosely = capsys.readouterr().out, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        for shown in re.findall(r"(?ms)^```text\n(.*?)^```", page.read_text(encoding="utf-8")):
            assert doctest.OutputChecker().check_output(f"...{shown.strip()}...", printed, loosely)


def test_the_measures_give_the_values_on_their_page():
    text = (ROOT / "docs/measures.md").read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, "measures.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > failed == 0
    assert all(f"F.{name}(" in text for name in F.__all__ if name.endswith("_entropy"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def links_on(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def test_links_resolve():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in links_on(page):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {link}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", prose(target))
                slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in titles]
                assert anchor in slugs, f"{page.name} links to {link}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {f"docs/{page.name}" for page in others} <= set(links_on(readme))


@pytest.mark.parametrize(
    ("section", "page"), [("Speed", "performance.md"), ("Accuracy and limits", "accuracy.md")]
)
def test_each_row_of_figures_in_the_readme_is_a_row_of_its_page(section, page):
    def rows(text):
        figure = r"(?<=\| )\d[\d,.]*(?: [µm]s|×)?(?= )"
        return [re.findall(figure, line.replace("*", "")) for line in text.splitlines()]

    text = prose(ROOT / "README.md").partition(f"## {section}\n")[2].partition("\n## ")[0]
    quoted = [row for row in rows(text) if row]
    sources = rows(prose(ROOT / "docs" / page))
    assert quoted
    for row in quoted:
        assert any(set(row) <= set(source) for source in sources), row


def test_the_reference_is_current():
    current = build_api.PAGE.read_text(encoding="utf-8")
    assert current == build_api.build(), "run `python -m docs.build_api`"


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in sorted(ROOT.glob("torchentropy/**/*.py"))
        if ">>>" in path.read_text(encoding="utf-8")
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted > failed == 0
