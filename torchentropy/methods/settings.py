"""Frozen settings that check their own ranges and round-trip through JSON."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from torchentropy.methods import registry


@dataclass(frozen=True)
class Configurable:
    """Base of every frozen setting. Defining a subclass makes it known to `from_config`."""

    def __init_subclass__(cls) -> None:
        registry.register(cls)

    @property
    def name(self) -> str:
        """The class name as it appears in feature names, such as `amplitude-aware`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", type(self).__name__).lower()

    def to_config(self) -> dict[str, Any]:
        """Return the settings as plain JSON values."""
        values = {field.name: _plain(getattr(self, field.name)) for field in fields(self)}
        kind = type(self)
        marks = {} if registry.is_built_in(kind) else {"type_definition": registry.definition(kind)}
        return {"type": kind.__name__, **marks, **values}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Rebuild the settings that `to_config` described."""
        values = {
            key: Configurable.from_config(value) if isinstance(value, Mapping) else value
            for key, value in config.items()
        }
        if (type_name := values.pop("type", None)) is None:
            raise ValueError(f"the config of a {cls.__name__} must name its type")
        definition: Any = values.pop("type_definition", None)
        kind = registry.find(str(type_name), definition, cls)
        try:
            return kind(**values)
        except TypeError as error:
            raise ValueError(f"the config of {type_name} is not valid: {error}") from error

    # The checks store plain Python values, so NumPy scalars from a parameter grid serialise.

    def _check_integer(self, field: str, least: int, most: float = math.inf) -> None:
        object.__setattr__(self, field, integer(field, getattr(self, field), least, most))

    def _check_number(self, field: str, least: float, most: float = math.inf) -> None:
        value = getattr(self, field)
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and math.isfinite(value) and least <= value <= most):
            raise ValueError(f"{field} must be a number {_span(least, most)}, got {value!r}")
        object.__setattr__(self, field, float(value))

    def _check_flag(self, field: str) -> None:
        value = getattr(self, field)
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{field} must be True or False, got {value!r}")
        object.__setattr__(self, field, bool(value))


def integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """Return `value` as an int, or raise a ValueError that states the range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ValueError(f"{name} must be an integer {_span(least, most)}, got {value!r}")
    return int(value)


def _span(least: float, most: float) -> str:
    return f"of at least {least}" if most == math.inf else f"from {least} to {most}"


def _plain(value: Any) -> Any:
    if isinstance(value, Configurable):
        return value.to_config()
    return list(value) if isinstance(value, tuple) else value
