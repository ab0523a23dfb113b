"""The files that released code wrote, and the simulated recordings that it wrote them from.

`COMMIT.tar.xz` holds a commit's outputs, and `COMMIT.json` the values that it gave. The recordings
are simulated again from their seeds. To today's code they are an archive that has been moved.
"""

import json
import tarfile
from pathlib import Path

import numpy as np

from tests.archive.archives import WINDOW, make_archive, noise, save
from tests.diagnosis import rig
from tests.monitoring.plant import Logger

HERE = Path(__file__).parent
#: Where the recordings were when the released code read them.
ORIGIN = "/tmp/torchentropy-fixtures"
# With the default preset, a model of each head would take several times the space.
MODELS = {"discriminant": "", "mhde": "--preset mhde"} | {
    head: f"--preset mhde --head {head}" for head in ("extension", "forest", "tsne-forest")
}
HISS = 1e-4 * np.random.default_rng(0).standard_normal(8 * 2048)
#: The pump's recordings: healthy, then worn, then repaired, and then worn again.
HEALTHY, WORN, REPAIRED, WORN_AGAIN = 10, 5, 10, 5


def unpack(commit, folder):
    """Put a commit's outputs into `folder`."""
    with tarfile.open(HERE / f"{commit}.tar.xz") as archive:
        for member in archive:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return folder


def expected(commit):
    return json.loads((HERE / f"{commit}.json").read_text())


def at_origin(name, folder):
    """A recording's name, as it would be if `folder` were where the released code ran."""
    return name.replace(str(folder), ORIGIN).replace("\\", "/")


def write_with_temperature(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = np.c_[noise(seed, 4 * WINDOW), 20 + np.arange(4 * WINDOW) // 100 % 3 / 10]
    np.savetxt(path, columns, "%.4f", ",", header="acc,temp_C", comments="")
    return path


def write_archives(folder):
    """Noise: a manifest with a bad file, two rates, a side channel, and two channels."""
    archive = make_archive(folder / "archive", files=8)
    save(archive / "good" / "wide.npy", noise(20, 3 * WINDOW).astype(float) + 1e6)
    (archive / "worn" / "bad.npy").write_bytes(b"junk")
    rows = [
        f"{path.relative_to(folder).as_posix()},{path.parent.name},{len(path.stem)},500"
        for path in sorted(archive.glob("*/*"))
    ]
    (folder / "list.csv").write_text("\n".join(["path,label,load,rate", *rows]))
    for index, rate in enumerate([8000, 8000, 16_000, 16_000]):
        save(folder / "rates" / str(rate) / f"{index}.wav", noise(index, 8 * WINDOW), rate)
    for index in range(4):
        label = "ab"[index % 2]
        write_with_temperature(folder / "side" / label / f"{index}.csv", index)
        columns = dict(zip(("DE", "FE"), noise(40 + index, 2, 4 * WINDOW), strict=True))
        rig.save(folder / "pair" / label / f"{index}.csv", columns)


def write_bearings(folder):
    """Labelled bearings to learn from, new ones to diagnose, and a dead quiet one."""
    rig.labelled_folders(folder / "data", recordings=4)
    for seed, state in enumerate([*rig.TRAINED, "ball"] * 2):
        rig.save(folder / "new" / f"{seed}.wav", rig.samples(state, 900 + seed, 1 + 3 * seed))
    rig.save(folder / "odd" / "hiss.wav", HISS)


def write_pump(folder, count):
    """The first `count` recordings of the pump's life."""
    logger = Logger(folder / "pump")
    severities = [0] * HEALTHY + [2] * WORN + [0] * REPAIRED + [2] * WORN_AGAIN
    for severity in severities[:count]:
        logger.add(severity=severity)
    return logger.folder
