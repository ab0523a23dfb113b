"""What `torch.compile` runs once, while it traces. Importing this imports the compiler.

Settings are taken apart in the trace, so that a change of any one compiles anew. They are put
together outside it, where their checks may be any Python.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from torch.compiler import assume_constant_result
from torch.fx.experimental.symbolic_shapes import guard_scalar

from torchentropy.functional import gradients
from torchentropy.methods import Configurable, HistogramMeasure

#: A class with its arguments' names and parts, `tuple` with its items' parts, or None with a value.
Parts = tuple[Any, Any]


def constant(kind: type[Configurable], settings: Mapping[str, Any]) -> Any:
    """Build `kind(**settings)` as a constant of the trace."""
    return _put_together(_arguments(kind, settings))


def constant_text(call: Configurable) -> str:
    """Return `call.text()` as a constant of the trace."""
    return _text(_taken_apart(call))


@assume_constant_result
def warn_of_gradients() -> bool:
    """Warn that no gradient flows, outside the trace, which cannot hold a warning."""
    gradients.warn_once()
    return True


def _arguments(kind: type, settings: Mapping[str, Any]) -> Parts:
    return kind, tuple((name, _taken_apart(value)) for name, value in settings.items())


def _taken_apart(value: Any) -> Parts:
    if isinstance(value, Configurable):
        kind = type(value)
        return _arguments(kind, {name: _setting(value, name) for name in _field_names(kind)})
    if isinstance(value, tuple | list):
        return tuple, tuple(_taken_apart(item) for item in value)
    return None, guard_scalar(value) if isinstance(value, int | float) else value


def _setting(settings: Configurable, name: str) -> Any:
    # On a constant, the compiler cannot follow a descriptor that is inherited through two classes.
    is_form = name == "entropy" and isinstance(settings, HistogramMeasure)
    return getattr(settings, "_form_name" if is_form else name)


@assume_constant_result
def _put_together(parts: Parts) -> Any:
    kind, value = parts
    if kind is tuple:
        return tuple(map(_put_together, value))
    return kind(**{name: _put_together(part) for name, part in value}) if kind else value


@assume_constant_result
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


@assume_constant_result
def _text(parts: Parts) -> str:
    return _put_together(parts).text()
