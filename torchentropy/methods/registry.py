"""Which classes and functions a config may name.

A class of this package has its name to itself. A user's may have namesakes, since a notebook reuses
names, and `Configurable` tells those apart by their values. A function is known only once the
program has handed it over, so a file can never choose code to run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import serialization

_built_in: dict[str, type] = {}
#: Every other class, oldest first.
_own: list[type] = []
#: For each class that wraps a function, those that it was given, oldest first and by their id.
_functions: dict[type, dict[int, Callable[..., Any]]] = {}


class MissingClassError(ValueError):
    """A config is valid, but a class or a function that it names is not known in this process."""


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
    """List the subclasses of `base` with this name, newest first; if `is_own`, a user's code."""
    if not is_own and name in _built_in:
        if not issubclass(_built_in[name], base):
            raise ValueError(f"the config names {name!r}, which is no {base.__name__}")
        return [_built_in[name]]
    namesakes = [kind for kind in _own[::-1] if kind.__name__ == name and issubclass(kind, base)]
    if wraps_function(name) and issubclass(_built_in[name], base):
        namesakes.append(_built_in[name])
    if not namesakes:
        raise MissingClassError(
            f"the config names {name!r}, a class that is missing here; import or define it first, "
            "or upgrade torchentropy if it is from a later release"
        )
    return namesakes


def wraps_function(name: str) -> bool:
    """Whether the package's class of this name stands for a user's function."""
    return getattr(_built_in.get(name), "wraps_function", False)


@dataclass(frozen=True)
class _Renamed:
    """A function under the name that a file has for it, so that its columns keep theirs."""

    function: Callable[..., Any]
    name: str

    def __call__(self, x: Any) -> Any:
        return self.function(x)


def function_name(function: Any) -> str:
    """Name any callable, in the same way in every process."""
    if isinstance(function, _Renamed):
        return function.name
    if isinstance(function, partial):
        return function_name(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def register_function(kind: type, function: Callable[..., Any]) -> None:
    """Make a function that was given to a class known to `find_functions`."""
    if not isinstance(function, _Renamed):
        _functions.setdefault(kind, {})[id(function)] = function


def find_functions(kind: type, name: str, any_name: bool) -> list[Callable[..., Any]]:
    """List a class's functions of this name, newest first, and then the others if `any_name`."""
    known = list(_functions.get(kind, {}).values())[::-1]
    found = [function for function in known if function_name(function) == name]
    if any_name:
        found += [_Renamed(other, name) for other in known if function_name(other) != name]
    return found
