"""What `extract` and `compute_features` do with their arguments first."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torchentropy.archive.contents import is_store
from torchentropy.data import Source, find_sources
from torchentropy.data.discovery import Inputs, as_list
from torchentropy.data.pipeline.runner import storable
from torchentropy.data.sources.selection import Where, select

# New objects between two collections. Python's default is 700.
_YOUNG_OBJECTS = 100_000
_is_sparing = ContextVar("is_sparing", default=False)


def list_sources(
    inputs: Inputs, where: Where | None = None, label_by: str | None = None
) -> list[Source]:
    """List the selected recordings of files, folders, manifests and data sets. Refuse a store."""
    items = as_list(inputs)
    for item in items:
        if not isinstance(item, Source) and is_store(item):
            raise ValueError(
                f"{item} is a store of features; train, evaluate, compare and diagnose take one, "
                "and then alone"
            )
    return storable(select(find_sources(items), where, label_by))


@contextmanager
def sparing_collector() -> Iterator[None]:
    """Make collections of garbage rare, and keep them off what exists already.

    Many records make it walk all of torch's and numba's objects again and again, which takes
    longer than opening small files does.
    """
    # Counting what is frozen walks all of it, which a call within another must not pay for.
    is_ours = not (_is_sparing.get() or gc.get_freeze_count())
    token, thresholds = _is_sparing.set(True), gc.get_threshold()
    is_eager = 0 < thresholds[0] < _YOUNG_OBJECTS
    try:
        if is_eager:
            gc.set_threshold(_YOUNG_OBJECTS)
        if is_ours:
            gc.freeze()
        yield
    finally:
        _is_sparing.reset(token)
        if is_eager:
            gc.set_threshold(*thresholds)
        if is_ours:
            gc.unfreeze()
