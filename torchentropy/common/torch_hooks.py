"""Let the lower layers reach what `registration` tells torch: the operator, and how to unpickle.

That module needs the whole package, so `startup` hands down the function that imports it.
"""

from __future__ import annotations

TYPE_CHECKING = False  # Importing `typing` would take longer than the rest of the package's start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

#: Registers the package with torch, unless that is done, and returns `registration`.
register: Callable[[], ModuleType] = NotImplemented


def reduce_by_class_name(instance: object, state: Any) -> tuple[Any, ...]:
    """Return what `__reduce_ex__` gives, so that a file loads before its class is imported."""
    return register().blank, (type(instance).__name__,), state
