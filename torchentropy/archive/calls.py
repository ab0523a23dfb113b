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
    """Keep the garbage collector off what exists already, unless the caller has seen to that.

    Many records make it walk all of torch's and numba's objects again and again, which takes
    longer than opening small files does.
    """
    # Counting what is frozen walks all of it, which a call within another must not pay for.
    is_ours = not (_is_sparing.get() or gc.get_freeze_count())
    token = _is_sparing.set(True)
    try:
        if is_ours:
            gc.freeze()
        yield
    finally:
        _is_sparing.reset(token)
        if is_ours:
            gc.unfreeze()
