"""Which classes a config may name.

A class of this package has its name to itself. A user's may have namesakes, since a notebook reuses
names, and `Configurable` tells those apart by their values.
"""

from typing import Any

from torch import serialization

_built_in: dict[str, type] = {}
#: Every other class, oldest first.
_own: list[type] = []


class MissingClassError(ValueError):
    """A config is valid, but a class that it names is not defined in this process."""


def register(kind: type) -> None:
    """Make a class known to `find`, and to `torch.load` under `weights_only`."""
    _allow(kind)
    if kind.__module__.startswith("torchentropy."):
        _built_in[kind.__name__] = kind
    else:
        _own.append(kind)


def _allow(kind: type) -> None:
    # torch would take any one of the classes that have had a name, where pickle takes the last.
    path = kind.__module__, kind.__qualname__
    if earlier := [other for other in _own if (other.__module__, other.__qualname__) == path]:
        kept = [entry for entry in serialization.get_safe_globals() if entry not in earlier]
        serialization.clear_safe_globals()
        serialization.add_safe_globals(kept)
    serialization.add_safe_globals([kind])


def is_built_in(kind: type) -> bool:
    """Whether a class is the package's own, and no user's subclass of `Configurable`."""
    return kind not in _own


def find(name: str, base: type, is_own: bool = False) -> list[Any]:
    """List the subclasses of `base` with this name, newest first; if `is_own`, only a user's."""
    if not is_own and name in _built_in:
        if not issubclass(_built_in[name], base):
            raise ValueError(f"the config names {name!r}, which is no {base.__name__}")
        return [_built_in[name]]
    namesakes = [kind for kind in _own[::-1] if kind.__name__ == name and issubclass(kind, base)]
    if not namesakes:
        raise MissingClassError(
            f"the config names {name!r}, a class that is missing here; import or define it first, "
            "or upgrade torchentropy if it is from a later release"
        )
    return namesakes
