"""Convert a logbook of an older format as it is loaded."""

import time
from pathlib import Path
from typing import Any

from torchentropy.archive import extract
from torchentropy.archive.store import StoreState
from torchentropy.data.sources.conditions import machine_name
from torchentropy.data.sources.source import Source, input_folder
from torchentropy.monitoring.history.intake import Intake, timeline_of, untimed
from torchentropy.monitoring.history.logbook import Logbook, Period
from torchentropy.monitoring.history.stored import read_stored
from torchentropy.monitoring.timeline import path_key

_DEFAULT_BASELINE = 100


def upgrade_logbook(folder: Path, config: dict[str, Any]) -> Logbook:
    """Return a logbook of format 1 in today's. That had no log, which is made from its store.

    Args:
        folder: The machine's folder.
        config: The fields as they were written.
    """
    kept = {name: config[name] for name in ("request", "options", "dates")}
    book = Logbook(config["name"], folder, **kept)
    state = StoreState.read(book.store)
    sources = [*state.contents.sources.values()]
    if state.damage:
        extract(sources, book.store, state.contents.settings, readers=0)
    rates = {source.rate for source in sources} - {None}
    book.rate = rates.pop() if len(rates) == 1 else None

    stored, outside = read_stored(book.store), set(config["outside"])
    own = stored.sources.keys() - outside
    book.home = _home([source for source in sources if source.name in own], book.name)
    book.periods = [Period(given=[*outside])]
    try:
        timeline = timeline_of(book, stored, own)
    except ValueError:
        timeline = untimed(book, stored)
    Intake(book, stored, own, time.time()).enter(timeline)
    book.periods = [_period(book, period) for period in config["periods"]]
    book.entries.sort(key=lambda entry: entry.arrival)
    return book


def _period(book: Logbook, config: dict[str, Any]) -> Period:
    """Convert a period. If it starts after a name, what follows that counts as a later arrival."""
    period = Period(config["size"], config["since"], given=config["given"])
    period.members, period.baseline = [*config["members"].values()], config["baseline"]
    period.is_accepted = period.baseline is not None
    if period.size == _DEFAULT_BASELINE != book.request:
        period.size = None
    if config["since"] or config["after"]:
        period.after = book.arrivals
    if config["after"] and not config["since"]:
        book.arrivals += 1
        for entry in book.entries:
            if path_key(entry.name) > path_key(config["after"]):
                entry.arrival = book.arrivals
    return period


def _home(sources: list[Source], name: str) -> str | None:
    """Return the folder that a machine was named after, if it was."""
    for source in reversed(sources):
        folder = input_folder(source) or source.path.parent
        if folder.name == name and not machine_name(source.groups):
            return str(folder)
    return None
