"""Make the frozen dataclasses of which an archive has one for each file."""

from typing import Any, TypeVar

Instance = TypeVar("Instance")


def with_fields(kind: type[Instance], fields: dict[str, Any]) -> Instance:
    """Make an instance that owns `fields`, as unpickling would, and several times sooner.

    A frozen dataclass's own constructor makes a call for each field. A field that is left out has
    its class's default.
    """
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", fields)
    return instance
