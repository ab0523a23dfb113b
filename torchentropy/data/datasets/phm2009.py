"""The gearbox data of the PHM Society's 2009 challenge."""

import re
from pathlib import Path

from torchentropy.data.folders import list_files, report_skipped
from torchentropy.data.recording import Source

RATE = 200_000 / 3
FILE_NAME = re.compile(r"(spur|helical)[ _]?(\d)_(\d\d)hz_(high|low)_(\d)(\.|$)", re.I)
# The input and output accelerometers. The third column is the tachometer.
_ACCELEROMETERS = ("ch0", "ch1")


def sources(folder: Path) -> list[Source]:
    """The labelled runs under `folder`. One that is there both zipped and unzipped counts once."""
    found: dict[tuple[str, ...], Source] = {}
    others, copies = [], []
    for path in list_files(folder) if folder.is_dir() else []:
        match = FILE_NAME.match(path.name.lower())
        if match is None:
            others.append(path)
        elif (run := match.groups()[:5]) in found:
            copies.append(path)
        else:
            gear, case, speed, load, repeat = run
            groups = {"gear": gear, "speed": speed, "load": load, "repeat": repeat}
            found[run] = Source(path, str(path), f"{gear} {case}", RATE, _ACCELEROMETERS, groups)
    if not found:
        raise FileNotFoundError(
            f"{folder} holds no PHM 2009 files such as 'spur 1_30hz_High_1.txt': get the "
            "labelled gearbox data of the 2009 challenge from the PHM Society, phmsociety.org"
        )
    report_skipped(folder, others, "not named as PHM 2009 runs")
    report_skipped(folder, copies, "second copies")
    return [found[run] for run in sorted(found)]
