"""Write the fixtures again with the code of each released commit, which needs the git history.

Run it from the repository's root: `python -m tests.released.regenerate`.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.released import fixtures
from tests.released.fixtures import HEALTHY, HERE, MODELS, ORIGIN, REPAIRED, WORN

COMMANDS = """
import shlex, sys
import torchentropy as te
from torchentropy.cli import main

assert te.__file__.startswith(sys.argv[1])
for command in sys.argv[2:]:
    assert main(shlex.split(command)) in (0, 1, 3)
"""
# A store of format 1 gets its levels from its files, so these two must find them anywhere.
RELATIVE_STORES = """
from dataclasses import replace
from pathlib import Path
import torchentropy as te
from torchentropy.archive import Settings, extract
from torchentropy.data import find_sources

here = Path.cwd()
found = {name: find_sources(name) for name in ("data", "odd")}
Path.absolute = lambda path: path
for name, sources in found.items():
    paths = {source.path.relative_to(here): source for source in sources}
    relative = [replace(source, path=path, name=str(path)) for path, source in paths.items()]
    extract(relative, f"{name}-mhde", Settings(te.preset("mhde").to_config(), window=2048))
"""


class Release:
    """The code of one commit, unpacked into the folder `code`."""

    def __init__(self, commit, code):
        command = ["git", "archive", commit, "torchentropy"]
        packed = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", code], input=packed.stdout, check=True)
        self.code = str(code)

    def python(self, folder, script, *arguments):
        command = [sys.executable, "-c", script, self.code, *arguments]
        environment = os.environ | {"PYTHONPATH": self.code}
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    def run(self, folder, *commands):
        """Run commands in a folder, and give what they print."""
        return self.python(folder, COMMANDS, *commands)

    def json_lines(self, folder, *commands):
        return [json.loads(line) for line in self.run(folder, *commands).splitlines()]


def verdicts(release, folder, names):
    lines = release.json_lines(folder, *(f"diagnose {name}.model new --json" for name in names))
    return [{key: line[key] for key in ("label", "known", "votes", "distance")} for line in lines]


def first_release(release, folder):
    release.run(
        folder,
        "extract side --out side-store --window 256",
        "train side-store --out side-model",
        "extract list.csv --out store --window 256",
        "train store --out model",
        "extract rates --out resampled --window 256 --resample 8000",
        "inspect side-store --report page.html",
        *(f"train data --out {name}.model {options}" for name, options in MODELS.items()),
        "extract data --out gone-mhde",
        "extract data --out gone-diagnosis --preset diagnosis --hop 16384",
    )
    release.python(folder, RELATIVE_STORES)
    # A page is known by its start, and the rest of this one is large figures.
    os.truncate(folder / "page.html", 4096)
    return {"verdicts": verdicts(release, folder, MODELS)}


def second_release(release, folder):
    fixtures.write_pump(folder, HEALTHY + WORN)
    release.run(
        folder,
        "extract list.csv --out store --window 256",
        "extract pair --out channel-store --window 256 --channels FE",
        "train data --out discriminant.model",
        "diagnose discriminant.model odd --report page.html",
        f"monitor pump --out history --baseline {HEALTHY}",
    )
    repaired = sorted(fixtures.write_pump(folder, HEALTHY + WORN + REPAIRED).iterdir())[-REPAIRED:]
    since = repaired[0].stem.replace("_", "T")
    release.run(folder, f"monitor pump --out history --renew pump --since {since}")
    # Only the history before these recordings is kept.
    shutil.copytree(folder / "history", folder / "history-ahead")
    fixtures.write_pump(folder, None)
    readings = release.json_lines(folder, "monitor pump --out history-ahead --json")
    shutil.rmtree(folder / "history-ahead")
    return {"verdicts": verdicts(release, folder, ["discriminant"]), "readings": readings}


def pack(folder, paths, destination):
    """Archive the files' names and bytes, without their owners and times."""
    with tarfile.open(destination, "w:xz") as archive:
        for path in paths:
            member = tarfile.TarInfo(path.relative_to(folder).as_posix())
            member.size = path.stat().st_size
            archive.addfile(member, io.BytesIO(path.read_bytes()))


def regenerate(commit, write_outputs):
    folder = Path(ORIGIN)
    folder.mkdir()
    try:
        fixtures.write_archives(folder)
        fixtures.write_bearings(folder)
        recordings = [*(path.name for path in folder.iterdir()), "pump"]
        with tempfile.TemporaryDirectory() as code:
            values = write_outputs(Release(commit, code), folder)
        written = [
            path
            for path in sorted(folder.rglob("*"))
            if path.is_file() and path.relative_to(folder).parts[0] not in recordings
        ]
        pack(folder, written, HERE / f"{commit}.tar.xz")
        (HERE / f"{commit}.json").write_text(json.dumps(values, indent=1) + "\n")
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    regenerate("03d8e71", first_release)
    regenerate("7b07e62", second_release)
