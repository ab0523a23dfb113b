"""Which machine each recording belongs to."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchentropy.archive.calls import list_sources
from torchentropy.common.option_names import option
from torchentropy.data import Source
from torchentropy.data.discovery import Input, Inputs, as_list
from torchentropy.data.sources.conditions import machine_name
from torchentropy.data.sources.folders import is_document, list_files
from torchentropy.data.sources.source import input_folder
from torchentropy.data.spelling import plain_spelling


@dataclass
class MachineInput:
    """One machine's share of the input.

    Attributes:
        home: The folder or manifest that it is named after. None if a `machine` column names it.
        trouble: Why its input cannot be used.
    """

    name: str
    home: Path | None = None
    sources: list[Source] = field(default_factory=list)
    trouble: Exception | None = None


def find_machines(inputs: Inputs, out: Path) -> list[MachineInput]:
    """Sort the input's recordings into machines. An unusable input is a machine with a `trouble`.

    Args:
        inputs: What `monitor` was given.
        out: Its output folder, which a pattern such as `plant/*` may have taken in.
    """
    sources, emptied, troubles = _list_inputs(inputs, out)
    homes = _homes_by_origin(sources)
    by_home = {folder: MachineInput(_printable(folder.name), folder) for folder in emptied}
    by_name: dict[str, MachineInput] = {}
    for source in sources:
        if name := machine_name(source.groups):
            machine = by_name.setdefault(plain_spelling(name), MachineInput(name))
        else:
            home = homes.get(source.origin) or source.path.absolute().parent
            if home not in by_home:
                by_home[home] = MachineInput(_printable(home.name), home)
            machine = by_home[home]
        machine.sources.append(source)
    for machine in by_home.values():
        if named := by_name.pop(plain_spelling(machine.name), None):
            machine.sources += named.sources
    unusable = [
        MachineInput(_printable(path.name), path, trouble=error) for path, error in troubles.items()
    ]
    return [*by_home.values(), *by_name.values(), *unusable]


def share_baseline(inputs: Inputs, machines: Collection[str], out: Path) -> dict[str, list[Source]]:
    """Return each machine's healthy recordings: those that name it, or all if none names any."""
    sources, _, troubles = _list_inputs(inputs, out)
    if troubles:
        raise next(iter(troubles.values()))
    if not sources:
        raise ValueError(f"the input of {option('baseline')} holds no recordings")
    shares: dict[str, list[Source]] = {}
    for source in sources:
        names = map(plain_spelling, _possible_machines(source))
        if owner := next((name for name in names if name in machines), None):
            shares.setdefault(owner, []).append(source)
    if shares or any(machine_name(source.groups) for source in sources):
        return shares
    return dict.fromkeys(machines, sources)


def _possible_machines(source: Source) -> Sequence[str]:
    """Return the machine that its manifest names, or else its folders from the innermost out."""
    if name := machine_name(source.groups):
        return [name]
    folders = source.path.parts[:-1]
    if not source.folder:
        return folders[-1:]
    outermost = len(Path(source.folder).parts) - 1
    return folders[outermost:][::-1]


def _list_inputs(
    inputs: Inputs, out: Path
) -> tuple[list[Source], list[Path], dict[Path, Exception]]:
    """Return the recordings, the folders that have none, and the error of each unusable input."""
    sources: list[Source] = []
    emptied = []
    troubles: dict[Path, Exception] = {}
    items = as_list(inputs)
    for item in items:
        if len(items) > 1 and _is_bystander(item, out):
            continue
        try:
            sources += _list_input(item)
        except (ValueError, OSError) as error:
            path = (item.path if isinstance(item, Source) else Path(item)).expanduser().resolve()
            if _is_emptied(path):
                emptied.append(path)
            else:
                troubles[path] = error
    if len(items) > 1:  # Several inputs may list one file.
        sources = list_sources(sources)
    # Sub-folders are no classes here.
    return [replace(source, label=None) for source in sources], emptied, troubles


def _list_input(item: Input) -> list[Source]:
    """Return one input's recordings, but refuse a manifest that names only some machines."""
    sources = list_sources(item)
    unnamed = [source for source in sources if not machine_name(source.groups)]
    if 0 < len(unnamed) < len(sources):
        raise ValueError(f"{item} gives no machine for {unnamed[0].path.name}; fill it in")
    return sources


def _is_emptied(path: Path) -> bool:
    """Tell whether a path is a folder with no recordings, as after old ones were cleared."""
    try:
        return not list_files(path)
    except (ValueError, OSError):
        return False


def _is_bystander(item: Input, out: Path) -> bool:
    """Tell whether `plant/*` took it in beside the machines: a note, a report or the output."""
    if isinstance(item, Source):
        return False
    path = Path(item)
    if path.is_dir():
        return path.resolve() == out
    return is_document(path.name) and path.exists()


def _homes_by_origin(sources: Sequence[Source]) -> dict[str | None, Path | None]:
    """Return what the machine of each input but a loose file is named after."""
    members = defaultdict(list)
    for source in sources:
        if source.origin and source.origin != source.name:
            members[source.origin].append(source)
    return {
        origin: input_folder(own[0]) or _home_of_manifest(origin, own)
        for origin, own in members.items()
    }


def _home_of_manifest(manifest: str, sources: list[Source]) -> Path | None:
    """Return the one folder of a manifest's files, or else itself; None if it names machines."""
    if machine_name(sources[0].groups):
        return None
    folders = {Path(source.folder or source.path.parent) for source in sources}
    return folders.pop() if len(folders) == 1 else Path(manifest).with_suffix("")


def _printable(name: str) -> str:
    """Escape the bytes of a file's name that are no text."""
    return name.encode(errors="backslashreplace").decode()
