"""pyproject.toml declares what the package imports, and the changelog has its version."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def normalised(names):
    return {re.sub(r"[-_.]", "-", name).lower() for name in names}


def declared(requirements):
    """The distributions that requirements name. Dask's extra `distributed` is one of its own."""
    return normalised(
        name for line in requirements for name in re.findall(r"(?:^|\[)([\w.-]+)", line)
    )


def libraries(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def test_every_import_is_declared_and_an_extra_is_imported_only_on_use():
    extras = PROJECT["optional-dependencies"]
    required = declared(PROJECT["dependencies"])
    optional = declared(extras["formats"] + extras["cuda"] + extras["dask"])
    # The CUDA bindings cannot be installed on macOS.
    distributions = packages_distributions() | {"cuda": ["cuda-bindings"]}
    for path in ROOT.glob("torchentropy/**/*.py"):
        module = ast.parse(path.read_text(encoding="utf-8"))
        for nodes, allowed in ((module.body, required), (ast.walk(module), required | optional)):
            for library in set(libraries(nodes)) - sys.stdlib_module_names - {"torchentropy"}:
                assert normalised(distributions[library]) & allowed, f"{path}: {library}"


def test_the_changelog_opens_with_this_version():
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^## (.*)", changelog)[0] == PROJECT["version"]
