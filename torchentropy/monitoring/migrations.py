"""Convert a logbook of an older format as it is loaded."""

from pathlib import Path
from typing import Any

from torchentropy.archive.contents import is_store
from torchentropy.archive.store import StoreState


def upgrade_logbook(config: dict[str, Any], version: int, store: Path) -> dict[str, Any]:
    """Return a logbook's fields in today's format.

    Args:
        config: The fields as they were written.
        version: The format that they were written in.
        store: The same machine's store.
    """
    if version == 1:  # It kept a rate that was given only with each recording.
        return config | {"rate": _given_rate(store)}
    return config


def _given_rate(store: Path) -> float | None:
    """Return the rate that was given for a store's recordings, if there is just one."""
    if not is_store(store):
        return None
    rates = {source.rate for source in StoreState.read(store).contents.sources.values()} - {None}
    return rates.pop() if len(rates) == 1 else None
