"""Pickle the package's objects by class name, so that a file loads before its class is imported.

Finding a class by its name takes the whole package, so the function that does it is handed in from
above, by `registration`.
"""

from collections.abc import Callable
from typing import Any

_blank: Callable[[str], Any] | None = None


def unpickle_with(blank: Callable[[str], Any]) -> None:
    """Set the function that a pickle calls, with a class's name, for an empty instance of it."""
    global _blank
    _blank = blank


def by_class_name(instance: object, state: Any) -> tuple[Any, ...]:
    """Return what `__reduce_ex__` gives for an object of one of the package's own classes."""
    return _blank, (type(instance).__name__,), state
