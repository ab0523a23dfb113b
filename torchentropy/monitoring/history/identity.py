"""Which logbook belongs to each machine of the input, after folders have moved or share a name."""

from collections.abc import Callable, Sequence
from pathlib import Path

from torchentropy.common.sampling import evenly_spaced
from torchentropy.data import Source
from torchentropy.data.spelling import plain_spelling
from torchentropy.monitoring.history.logbook import Logbook, folder_of
from torchentropy.monitoring.machines import MachineInput

#: So many of a folder's files are read to tell whether it is a known machine's.
_SAMPLED = 8
#: Reads files as a machine's are read, and gives their digests.
Digests = Callable[[Logbook, Sequence[Source]], set[str]]


def pair_machines(
    machines: Sequence[MachineInput], books: Sequence[Logbook], out: Path, digests: Digests
) -> list[tuple[Logbook, MachineInput | None]]:
    """Pair each machine of the input with its logbook, old or new, and each other one with None.

    A machine is known by its folder; or else by its name, unless the folder of that name is still
    there; or else by its recordings.
    """
    free, found = list(books), {}

    def has_contents(machine: MachineInput, book: Logbook) -> bool:
        return _has_contents(machine, book, digests)

    for fits in (_has_home, _has_name, has_contents):
        for at, machine in enumerate(machines):
            if at not in found and (book := next((b for b in free if fits(machine, b)), None)):
                found[at] = book
                free = [other for other in free if other is not book]
    known, pairs = list(books), list[tuple[Logbook, MachineInput | None]]()
    for at, machine in enumerate(machines):
        book = found.get(at) or _new_logbook(machine, known, out)
        if at not in found:
            known.append(book)
            _refuse_twin(machine, [other for _, other in pairs if other], books)
        elif book.damage or not (_has_home(machine, book) or _is_namesake(machine, book)):
            book.name = _free_name(machine, [other for other in known if other is not book])
        if machine.home and not machine.trouble:
            book.home = str(machine.home)
        pairs.append((book, machine))
    return [*pairs, *((book, None) for book in free)]


def _has_home(machine: MachineInput, book: Logbook) -> bool:
    return machine.home is not None and book.home == str(machine.home)


def _is_namesake(machine: MachineInput, book: Logbook) -> bool:
    if book.damage:
        return book.folder == folder_of(book.folder.parent, machine.name)
    return plain_spelling(book.name) == plain_spelling(machine.name)


def _has_name(machine: MachineInput, book: Logbook) -> bool:
    return _is_namesake(machine, book) and not (machine.home and _is_at_home(book))


def _is_at_home(book: Logbook) -> bool:
    return book.home is not None and Path(book.home).exists()


def _has_contents(machine: MachineInput, book: Logbook, digests: Digests) -> bool:
    """Tell whether a folder is a machine's that was renamed, or a whole copy of the same name."""
    entries = [entry for entry in book.entries if entry.digest and not entry.is_outside]
    if not (machine.home and book.home and machine.sources and entries):
        return False
    if _is_at_home(book):
        if not _is_namesake(machine, book):
            return False
        entries = entries[-1:]
    elif {entry.name for entry in entries} & {source.name for source in machine.sources}:
        return False  # The files have not moved, but are shared out anew.
    names = {Path(entry.name).name for entry in entries}
    likely = [source for source in machine.sources if source.path.name in names] or machine.sources
    sample = [likely[at] for at in evenly_spaced(len(likely), _SAMPLED)]
    return not digests(book, sample).isdisjoint(entry.digest for entry in entries)


def _new_logbook(machine: MachineInput, known: Sequence[Logbook], out: Path) -> Logbook:
    name = _free_name(machine, known)
    folder = folder_of(out, name)
    while any(book.folder == folder for book in known):  # A renamed machine keeps its folder.
        folder = folder_of(out, folder.name)
    return Logbook(name, folder)


def _free_name(machine: MachineInput, known: Sequence[Logbook]) -> str:
    """Return the machine's name, with as much of its path as tells it from the known ones."""
    taken, name = {plain_spelling(book.name) for book in known}, machine.name
    for parent in machine.home.parents if machine.home else []:
        if plain_spelling(name) not in taken:
            break
        name = f"{parent.name}/{name}"
    return name


def _refuse_twin(
    machine: MachineInput, others: Sequence[MachineInput], books: Sequence[Logbook]
) -> None:
    """Give a trouble to two new folders of one name, since neither has a claim to that."""
    if any(_is_namesake(machine, book) for book in books):
        return
    for other in others:
        if plain_spelling(other.name) == plain_spelling(machine.name):
            machine.trouble = other.trouble = ValueError(
                f"{other.home} and {machine.home} would both be the machine {machine.name!r}; "
                "rename one, or list them in a manifest with a `machine` column"
            )
