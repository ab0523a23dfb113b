"""The gearbox data of the PHM Society's 2009 challenge."""

import re
from pathlib import Path

from torchentropy.data.datasets.collecting import collect
from torchentropy.data.sources.source import Source

RATE = 200_000 / 3
FILE_NAME = re.compile(r"(spur|helical)[ _]?(\d)_(\d\d)hz_(high|low)_(\d)(\.|$)", re.I)
#: The bearings' balls, and their own and their pitch diameter in inches.
GEOMETRY = (8, 0.3125, 1.319)
# The input and output accelerometers. The third column is the tachometer.
_ACCELEROMETERS = ("ch0", "ch1")


def sources(folder: Path) -> list[Source]:
    """Return the labelled runs under `folder`. One that is also there zipped counts once."""
    advice = (
        "get the 2009 challenge's labelled gearbox data, with names such as "
        "'spur 1_30hz_High_1.txt', from the PHM Society at phmsociety.org"
    )
    return collect(folder, _identify, "PHM 2009", advice)


def shaft_rpm(source: Source) -> float | None:
    """Return the speed of the input shaft if the file has a run's name, which gives it in Hz."""
    match = FILE_NAME.match(source.path.name)
    if match and int(match[3]):
        return 60 * float(match[3])
    return None


def bearing_geometry(source: Source) -> tuple[float, ...] | None:
    """Return the geometry of the gearbox's bearings if the file has a run's name."""
    return GEOMETRY if shaft_rpm(source) else None


def _identify(path: Path) -> tuple[tuple[str, ...], Source] | None:
    match = FILE_NAME.match(path.name.lower())
    if match is None:
        return None
    gear, case, speed, load, repeat = run = match.groups()[:5]
    groups = {"gear": gear, "speed": speed, "load": load, "repeat": repeat}
    return run, Source(path, str(path), f"{gear} {case}", RATE, _ACCELEROMETERS, groups)
