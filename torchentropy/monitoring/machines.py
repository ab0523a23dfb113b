"""Which machine each recording belongs to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchentropy.archive.calls import list_sources
from torchentropy.data import Source
from torchentropy.data.discovery import Input, Inputs, as_list
from torchentropy.data.sources.conditions import machine_name
from torchentropy.data.sources.folders import is_document, list_files
from torchentropy.data.spelling import plain_spelling


@dataclass
class MachineInput:
    """One machine's share of the input.

    Attributes:
        home: The folder or manifest that it is named after. None if a `machine` column names it.
    """

    name: str
    home: Path | None = None
    sources: list[Source] = field(default_factory=list)


def find_machines(inputs: Inputs, out: Path) -> dict[str, MachineInput]:
    """The machines of the input, by the plain spelling of their names."""
    deliveries: dict[str, MachineInput] = {}
    known: dict[tuple[str, Path | None], MachineInput] = {}

    def delivery(name: str, home: Path | None) -> MachineInput:
        if (name, home) not in known:
            one = deliveries.setdefault(plain_spelling(name), MachineInput(name, home))
            if home and one.home and home != one.home:
                raise ValueError(
                    f"{one.home} and {home} would both be the machine {name!r}; rename one, or "
                    "list them in a manifest with a `machine` column"
                )
            known[name, home] = one
        return known[name, home]

    sources, emptied = _listed(inputs, out)
    for folder in emptied:
        delivery(folder.name, folder)
    homes = _homes(sources)
    for source in sources:
        if name := machine_name(source.groups):
            delivery(name, None).sources.append(source)
        else:
            home = homes.get(source.origin) or source.path.absolute().parent
            delivery(_name_of(home), home).sources.append(source)
    return deliveries


def share_baseline(inputs: Inputs, machines: Collection[str], out: Path) -> dict[str, list[Source]]:
    """Each machine's healthy recordings: those that name it, or all of them if none names any."""
    sources, _ = _listed(inputs, out)
    if not sources:
        raise ValueError("the input of --baseline holds no recordings")
    shares: dict[str, list[Source]] = {}
    for source in sources:
        path = source.path
        top = len(Path(source.folder).parts) - 1 if source.folder else -2
        stated = machine_name(source.groups)
        names = map(plain_spelling, [stated] if stated else reversed(path.parts[top:-1]))
        if owner := next((name for name in names if name in machines), None):
            shares.setdefault(owner, []).append(source)
    if shares or any(machine_name(source.groups) for source in sources):
        return shares
    return dict.fromkeys(machines, sources)


def _listed(inputs: Inputs, out: Path) -> tuple[list[Source], list[Path]]:
    """The recordings, and the folders that have none, as after old ones were cleared away."""
    sources: list[Source] = []
    emptied = []
    items = as_list(inputs)
    for item in items:
        if len(items) > 1 and _is_bystander(item, out):
            continue
        try:
            sources += list_sources(item)
        except ValueError:
            if isinstance(item, Source) or not Path(item).is_dir() or list_files(Path(item)):
                raise
            emptied.append(Path(item).resolve())
    sources = list_sources(sources) if len(items) > 1 else sources
    # Sub-folders are no classes here.
    return [replace(one, label=None) for one in sources], emptied


def _is_bystander(item: Input, out: Path) -> bool:
    """Whether it is what `plant/*` takes in beside the machines: a note, a report or the output."""
    if isinstance(item, Source):
        return False
    path = Path(item)
    return path.resolve() == out if path.is_dir() else is_document(path.name) and path.exists()


def _homes(sources: Sequence[Source]) -> dict[str | None, Path]:
    """What the machine of each input but a loose file is named after."""
    members: dict[str, list[Source]] = {}
    for source in sources:
        if source.origin and source.origin != source.name:
            members.setdefault(source.origin, []).append(source)
    homes: dict[str | None, Path] = {}
    for origin, own in members.items():
        unnamed = [one for one in own if not machine_name(one.groups)]
        if own[0].folder and origin.endswith(own[0].folder):
            homes[origin] = Path(own[0].folder)
        elif unnamed and len(unnamed) < len(own):
            raise ValueError(f"{origin} gives no machine for {unnamed[0].path.name}; fill it in")
        elif unnamed:
            folders = {Path(one.folder or one.path.parent) for one in own}
            homes[origin] = folders.pop() if len(folders) == 1 else Path(origin).with_suffix("")
    return homes


def _name_of(home: Path) -> str:
    return (
        home.name if home.name.isascii() else home.name.encode(errors="backslashreplace").decode()
    )
