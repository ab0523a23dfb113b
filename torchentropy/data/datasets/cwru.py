"""The bearing data of the Case Western Reserve University Bearing Data Center."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.common.option_names import option
from torchentropy.common.optional import optional
from torchentropy.data.datasets.collecting import collect
from torchentropy.data.sources.folders import list_files
from torchentropy.data.sources.source import Source

URL = "https://engineering.case.edu/sites/default/files/"
RATE = 12_000.0

_RPM = (1797, 1772, 1750, 1730)
# File numbers at 0, 1, 2 and 3 hp; a single number starts a run of four. Outer-race faults are
# at 6 o'clock unless the name says otherwise.
_FILES: dict[float, dict[str, int | tuple[int | None, ...]]] = {
    12_000.0: {
        "inner_007": 105, "inner_014": 169, "inner_021": 209, "inner_028": 3001,
        "ball_007": 118, "ball_014": 185, "ball_021": 222, "ball_028": 3005,
        "outer_007": 130, "outer_014": 197, "outer_021": 234,
        "outer_007_at3": 144, "outer_021_at3": 246,
        "outer_007_at12": (156, 158, 159, 160), "outer_021_at12": 258,
        "fan_inner_007": 278, "fan_inner_014": 274, "fan_inner_021": 270,
        "fan_ball_007": 282, "fan_ball_014": 286, "fan_ball_021": 290,
        "fan_outer_007": 294, "fan_outer_014": (313,), "fan_outer_021": (315,),
        "fan_outer_007_at3": 298, "fan_outer_014_at3": (310, 309, 311, 312),
        "fan_outer_021_at3": (None, 316, 317, 318), "fan_outer_007_at12": (302, 305, 306, 307),
    },
    48_000.0: {
        "normal": 97,
        "inner_007": 109, "inner_014": 174, "inner_021": (213, 214, 215, 217),
        "ball_007": 122, "ball_014": 189, "ball_021": 226,
        "outer_007": 135, "outer_014": 201, "outer_021": 238,
        "outer_007_at3": 148, "outer_021_at3": 250,
        "outer_007_at12": 161, "outer_021_at12": 262,
    },
}  # fmt: skip
# Files whose variables carry another number than their own.
_FILE_OF_VARIABLE = {173: 174} | {56 + n: 3001 + n for n in range(4)}
_FILE_OF_VARIABLE |= {48 + n: 3005 + n for n in range(4)}
# Files that also hold a stray copy of another record.
_OWNER_OF_PAIR: dict[tuple[int, ...], int] = {(98, 99): 99, (175, 217): 175, (215, 217): 217}
# Records last about 10 s. Those at 48 kHz may be much shorter.
_LENGTHS = {12_000.0: range(120_000, 125_000), 48_000.0: range(60_000, 500_000)}
# Balls, their diameter and the pitch diameter, in inches.
_DRIVE_END, _FAN_END = (9, 0.3126, 1.537), (8, 0.2656, 1.122)
_CHANNELS = ("DE", "FE", "BA")
_VARIABLE = re.compile(rf"X(\d{{3,4}})_({'|'.join(_CHANNELS)})_time")


@dataclass(frozen=True)
class PublishedFile:
    """A published file: its number, class, motor load in hp and sampling rate in Hz."""

    number: int
    label: str
    load: int
    rate: float

    @property
    def bearing(self) -> str:
        """The seeded bearing, which was run at every load and turned for each clock position."""
        return self.label.partition("_at")[0]

    def source(self, path: Path) -> Source:
        """Describe a copy of this file that lies at `path`."""
        groups = {
            "load": str(self.load),
            "speed": str(_RPM[self.load]),
            "bearing": self.bearing,
            "fault": self.label.removeprefix("fan_").partition("_")[0],
        }
        return Source(path, str(path), self.label, self.rate, ("DE",), groups, RATE)


#: Every published file, by its number.
RECORDS = {
    number: PublishedFile(number, label, load, rate)
    for rate, classes in _FILES.items()
    for label, numbers in classes.items()
    for load, number in enumerate(
        range(numbers, numbers + 4) if isinstance(numbers, int) else numbers
    )
    if number
}
#: The usual ten classes: normal, and nine drive-end faults at 12 kHz.
TEN_CLASSES = tuple(
    number
    for number, record in sorted(RECORDS.items())
    if record.label == "normal"
    or (record.rate == RATE and re.fullmatch(r"(inner|ball|outer)_0(07|14|21)", record.label))
)
_BEARINGS = {record.bearing for record in RECORDS.values()}


def signal_variables(names: Iterable[str]) -> dict[str, tuple[int, str]]:
    """Return the number and channel of each name like `X105_DE_time`, in the order DE, FE, BA."""
    matches = filter(None, map(_VARIABLE.fullmatch, names))
    ordered = sorted(matches, key=lambda match: (int(match[1]), _CHANNELS.index(match[2])))
    return {match[0]: (int(match[1]), match[2]) for match in ordered}


def own_number(path: Path, numbers: set[int]) -> int | None:
    """Return which of the records in a file is its own, or None if that cannot be told."""
    if len(numbers) == 1:
        return min(numbers)
    named = numbers & {int(digits) for digits in re.findall(r"\d+", path.stem)}
    return min(named) if len(named) == 1 else _OWNER_OF_PAIR.get(tuple(sorted(numbers)))


def record_for(variable_number: int) -> PublishedFile | None:
    """Return the published record whose variables carry this number."""
    return RECORDS.get(_FILE_OF_VARIABLE.get(variable_number, variable_number))


def is_as_published(record: PublishedFile, samples: Any) -> bool:
    """Tell whether a variable has a record's length and converter steps, and not only its name.

    Resampling, filtering and most other recorders leave values off an even grid.
    """
    if max(samples.shape) not in _LENGTHS[record.rate] or samples.dtype != np.float64:
        return False
    levels = np.unique(np.ravel(samples[..., :2048])[:2048])
    steps = np.diff(levels)
    if len(steps) < 16 or not np.isfinite(steps).all():
        return False
    counts = steps / steps.min()
    return bool(np.median(counts) < 64 and np.abs(counts - np.rint(counts)).max() < 0.01)


def sources(folder: Path) -> list[Source]:
    """Return the CWRU files under `folder`, whatever their names, in the order of their numbers."""
    advice = (
        "get them from https://engineering.case.edu/bearingdatacenter, "
        "or with torchentropy.data.datasets.cwru.download(folder)"
    )
    return collect(folder, _identify, "CWRU", advice)


def shaft_rpm(source: Source) -> float | None:
    """Return the shaft's speed if the source is one of this data set's."""
    return float(source.groups["speed"]) if _bearing_of(source) else None


def bearing_geometry(source: Source) -> tuple[float, ...] | None:
    """Return the geometry of the seeded bearing if the source is one of this data set's.

    Raises:
        ValueError: The fault is one of 0.028 inches.
    """
    bearing = _bearing_of(source)
    if not bearing:
        return None
    if bearing.endswith("028"):
        raise ValueError(
            "CWRU's 0.028-inch faults are in another maker's bearing, whose geometry is not "
            f"published; give {option('geometry')} or {option('orders')}"
        )
    return _FAN_END if bearing.startswith("fan_") else _DRIVE_END


def bearing_channels(source: Source) -> tuple[str, ...] | None:
    """Return the fan end's channel if the source is of a fault in that bearing."""
    return ("FE",) if _bearing_of(source).startswith("fan_") else None


def cache_folder() -> Path:
    """Return the folder that downloads go to by default."""
    return Path(optional("pooch").os_cache("torchentropy"), "cwru")


def download(
    folder: str | Path | None = None, numbers: Iterable[int] = TEN_CLASSES, url: str = URL
) -> list[Source]:
    """Fetch the files that `folder` lacks, and return the sources of all of `numbers`.

    The publisher gives no checksums, so a download is kept only if it reads to its end and holds
    the record that was asked for.

    Args:
        folder: Where the files are kept. The default is in the user's cache.
        numbers: The files' published numbers.
        url: Where they are published.

    Returns:
        A source for each number.

    Raises:
        ValueError: No file has such a number.
        OSError: A download failed.
    """
    folder = Path(folder or cache_folder()).expanduser().resolve()
    numbers = list(numbers)
    if unknown := set(numbers) - set(RECORDS):
        raise ValueError(f"CWRU published no file numbered {min(unknown)}")
    present = [*map(Path, list_files(folder))] if folder.is_dir() else []
    paths = {number: source.path for number, source in filter(None, map(_identify, present))}
    for number in numbers:
        if number not in paths:
            paths[number] = _fetch(number, folder, url)
    return [RECORDS[number].source(paths[number]) for number in numbers]


def _bearing_of(source: Source) -> str:
    """Return the seeded bearing's name, or "" if the source is not one of this data set's."""
    bearing = source.groups.get("bearing", "")
    is_cwru = source.resample == RATE and "speed" in source.groups
    return bearing if is_cwru and bearing in _BEARINGS else ""


def _fetch(number: int, folder: Path, url: str) -> Path:
    from scipy.io import loadmat

    pooch, name = optional("pooch"), f"{number}.mat"
    address = f"{url.rstrip('/')}/{name}"

    def checked_download(address: str, temporary: str, cache: object) -> None:
        pooch.HTTPDownloader(timeout=60)(address, temporary, cache)
        if _record_in(Path(name), loadmat(temporary, appendmat=False)) != RECORDS[number]:
            raise ValueError("it holds another record")

    cache = pooch.create(folder, url, registry={name: None}, urls={name: address})
    try:
        return Path(cache.fetch(name, downloader=checked_download))
    except Exception as error:
        raise OSError(
            f"could not download {address} ({error}): try again, or save it in {folder}"
        ) from error


def _identify(path: Path) -> tuple[int, Source] | None:
    from scipy.io import whosmat

    if path.suffix.lower() != ".mat":
        return None
    try:
        record = _record_in(path, [name for name, *_ in whosmat(path)])
    except Exception:
        # A damaged file keeps its place, so that reading it reports the damage.
        record = RECORDS.get(int(path.stem)) if path.stem.isdecimal() else None
    return (record.number, record.source(path)) if record else None


def _record_in(path: Path, variables: Iterable[str]) -> PublishedFile | None:
    number = own_number(path, {number for number, _ in signal_variables(variables).values()})
    return None if number is None else record_for(number)
