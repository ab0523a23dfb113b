"""The gearbox data of Jiangsu Qianpeng's QPZZ-II test rig."""

import re
from pathlib import Path

from torchentropy.data.folders import list_files, report_skipped
from torchentropy.data.recording import Source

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
    """The runs under `folder`, labelled by their file names."""
    found, others = [], []
    for path in list_files(folder) if folder.is_dir() else []:
        if match := _FILE_NAME.fullmatch(path.name.lower()):
            groups = {"speed": match[2], "load": match[3] or "0"}
            found.append(Source(path, str(path), _LABELS[match[1]], RATE, _ACCELEROMETERS, groups))
        else:
            others.append(path)
    if not found:
        raise FileNotFoundError(
            f"{folder} holds no QPZZ-II files such as 'normal880.txt': get the gearbox data "
            "from the rig's maker, Jiangsu Qianpeng Diagnosis Engineering"
        )
    report_skipped(folder, others, "not named as QPZZ-II runs")
    return found
