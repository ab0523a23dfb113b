"""The gearbox data of Jiangsu Qianpeng's QPZZ-II test rig."""

import re
from pathlib import Path

from torchentropy.data.datasets.collecting import collect
from torchentropy.data.sources.source import Source

RATE = 5120.0

_LABELS = {
    "normal": "normal",
    "dianshi": "pitting",
    "duanchi": "broken",
    "mosun": "wear",
    "dianmo": "pitting_wear",
    "duanmo": "broken_wear",
}
_FILE_NAME = re.compile(rf"({'|'.join(_LABELS)})(\d+)(?:-(\d+))?\.txt(\.gz|\.zip)?")
# A tachometer and two displacement probes come before them, and a velocity sensor after.
_ACCELEROMETERS = ("ch3", "ch4", "ch5", "ch6", "ch7")


def sources(folder: Path) -> list[Source]:
    """Return the runs under `folder`, labelled by their file names."""
    advice = (
        "get the gearbox data, with names such as 'normal880.txt', from the rig's maker, "
        "Jiangsu Qianpeng"
    )
    return collect(folder, _identify, "QPZZ-II", advice)


def shaft_rpm(source: Source) -> float | None:
    """Return the shaft's speed if the source's `speed` is the one in a run's name."""
    match = _FILE_NAME.fullmatch(source.path.name.lower())
    if match and match[2] == source.groups.get("speed"):
        return float(match[2])
    return None


def _identify(path: Path) -> tuple[tuple[str, int, str], Source] | None:
    match = _FILE_NAME.fullmatch(path.name.lower())
    if match is None:
        return None
    label, speed, load = _LABELS[match[1]], match[2], match[3] or "0"
    groups = {"speed": speed, "load": load}
    return (label, int(speed), load), Source(path, str(path), label, RATE, _ACCELEROMETERS, groups)
