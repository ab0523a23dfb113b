"""Frozen settings that check their own ranges and round-trip through JSON."""

import math
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np

from torchentropy.common import torch_hooks
from torchentropy.methods import probes, registry

#: In the config of a user's class, its values on the probes. A random class has an empty list.
PROBES = "type_probes"
#: Beside them, the class's `definition` if it has one. A released file may have a digest here.
DEFINITION = "type_definition"
#: The setting that holds a user's function. A config has only its name there.
FUNCTION = "function"


@dataclass(frozen=True)
class Configurable:
    """The base of all frozen settings. Defining a subclass makes it known to `from_config`."""

    #: Whether the setting `function` is a user's, so that the class is known by its probe values.
    wraps_function: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        registry.register(cls)

    @property
    def name(self) -> str:
        """The class name as it appears in feature names, such as `amplitude-aware`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", type(self).__name__).lower()

    def changed(self, **settings: Any) -> Self:
        """Return a copy with other values for these settings."""
        return replace(self, **settings)

    def to_config(self) -> dict[str, Any]:
        """Describe the settings in plain JSON values.

        Returns:
            The class's name and its fields. For a user's code, also what shows an edit to it.

        Raises:
            ValueError: A user's code gives two answers on one probe, and has no `definition`.
        """
        values = {field.name: _plain(getattr(self, field.name)) for field in fields(self)}
        config = {"type": type(self).__name__, **values}
        if self.wraps_function:
            config[FUNCTION] = registry.function_name(values[FUNCTION])
        if _has_own_code(self):
            config[PROBES] = _answers(self)
            if definition := _definition(self):
                config[DEFINITION] = definition
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Rebuild the settings that `to_config` described.

        Raises:
            MissingClassError: A class or a function that the config names is missing here, or has
                been edited.
            ValueError: The config is not valid.
        """
        if config.get("type") is None:
            raise ValueError(f"the config of a {cls.__name__} must name its type")
        name = str(config["type"])
        keys = config.keys() - {"type", PROBES, DEFINITION}
        values = {key: _rebuilt(config[key]) for key in keys}
        candidates, errors = [], []
        for kind in registry.find(name, cls, is_own(config)):
            try:
                candidates += _instances(kind, values, config.get(PROBES))
            except ValueError as error:  # A namesake may have other settings.
                errors.append(error)
        if not candidates:
            raise errors[0]
        candidates = _of_definition(candidates, config.get(DEFINITION))
        if PROBES in config:
            return _agreeing(candidates, config[PROBES])
        return _only(candidates)

    def _probe_calls(self) -> list[probes.Call]:
        """The ways in which a user's subclass is run on the probes."""
        return []

    def _takes_probe(self, length: int) -> bool:
        """Whether a probe of this length is long enough for those calls."""
        return True

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if registry.is_built_in(type(self)):
            state = {field.name: vars(self)[field.name] for field in fields(self)}
            return torch_hooks.reduce_by_class_name(self, state)
        return super().__reduce_ex__(protocol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if registry.is_built_in(type(self)):  # Kernels trust the ranges, and a file may lie.
            given = {name: value for name, value in state.items() if not name.startswith("_")}
            type(self).__init__(self, **given)
        else:
            vars(self).update(state)

    # The checks store plain Python values, so NumPy scalars from a parameter grid serialise.

    def _check_integer(self, field: str, least: int, most: float = math.inf) -> None:
        object.__setattr__(self, field, integer(field, getattr(self, field), least, most))

    def _check_number(self, field: str, least: float, most: float = math.inf) -> None:
        value = getattr(self, field)
        if not (is_number(value) and least <= value <= most):
            raise ValueError(f"{field} must be a number {_span(least, most)}, got {value!r}")
        object.__setattr__(self, field, float(value))

    def _check_flag(self, field: str) -> None:
        value = getattr(self, field)
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{field} must be True or False, got {value!r}")
        object.__setattr__(self, field, bool(value))


def is_own(config: Mapping[str, Any]) -> bool:
    """Whether a config says that its class or its function is a user's."""
    return PROBES in config or DEFINITION in config


def names_function(config: Mapping[str, Any]) -> bool:
    """Whether a config names a user's function that its probe values vouch for."""
    has_values = bool(config.get(PROBES)) and not probes.is_blank(config[PROBES])
    return has_values and FUNCTION in config and registry.wraps_function(config["type"])


def definitions_differ(first: str | None, second: str | None) -> bool:
    """Whether two versions of a user's class both have a `definition`, and not the same one."""
    return first is not None and second is not None and first != second


def is_all_built_in(settings: Configurable) -> bool:
    """Whether these settings, and any inside them, run only this package's own code."""
    for part in vars(settings).values():
        if isinstance(part, Configurable) and not is_all_built_in(part):
            return False
    return not _has_own_code(settings)


def _has_own_code(settings: Configurable) -> bool:
    return settings.wraps_function or not registry.is_built_in(type(settings))


def is_number(value: Any) -> bool:
    """Whether this is a finite real number, and no flag."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and -math.inf < value < math.inf


def integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """Return `value` as an int, or raise a ValueError that states the range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ValueError(f"{name} must be an integer {_span(least, most)}, got {value!r}")
    return int(value)


def _instances(kind: Any, values: Mapping[str, Any], saved: probes.Answers | None) -> list[Any]:
    """Make what a config may stand for: one instance, or one for each function that it may name."""
    if not kind.wraps_function:
        return [_made(kind, values)]
    if not isinstance(name := values.get(FUNCTION), str):
        raise ValueError(f'the config of {kind.__name__} needs the name of its "{FUNCTION}"')
    functions = registry.find_functions(kind, name, any_name=any(saved or ()))
    if not functions:
        raise _missing_function(kind, name)
    return [_made(kind, {**values, FUNCTION: function}) for function in functions]


def _missing_function(kind: type, name: str) -> registry.MissingClassError:
    count = ", count" if "count" in {field.name for field in fields(kind)} else ""
    return registry.MissingClassError(
        f"the config needs your function {name!r}, and none that is known here gives its values; "
        f"supply it as it was then, by calling te.{kind.__name__}(function{count}) first, or "
        "extract and train again"
    )


def _made(kind: Any, values: Mapping[str, Any]) -> Any:
    given = dict(values)
    for field in fields(kind):
        if isinstance(field.default, tuple) and isinstance(given.get(field.name), list):
            given[field.name] = tuple(given[field.name])
    try:
        return kind(**given)
    except TypeError as error:
        raise ValueError(f"the config of {kind.__name__} is not valid: {error}") from error


def _definition(settings: Configurable) -> str | None:
    # An inherited one says nothing of a subclass's code.
    definition = vars(type(settings)).get("definition")
    return str(definition) if definition else None


def _answers(settings: Configurable) -> probes.Answers:
    """Run a user's class on the probes. A random one has no values, so it needs a `definition`."""
    kind: type = type(settings)
    if function := _function(settings):
        name = f"the function {registry.function_name(function)!r}"
        marking, otherwise = "rename it at each edit", ""
    else:
        name = kind.__name__
        marking = 'give it a line `definition = "1"` and change that at each edit'
        otherwise = f", or {marking}"
    try:
        answers = probes.answers(settings._probe_calls(), settings._takes_probe)
    except probes.TwoAnswersError as error:
        if _definition(settings):
            return []
        raise probes.TwoAnswersError(
            f"{name} {error}, so an edit to it could not be noticed; seed what is random in it on "
            f"each call{otherwise}"
        ) from None
    if probes.is_blank(answers) and not _definition(settings):
        _warn_of_failed_probes(kind, name, marking)
    return answers


def _function(settings: Configurable) -> Callable[..., Any] | None:
    return getattr(settings, FUNCTION) if settings.wraps_function else None


@cache
def _warn_of_failed_probes(kind: type, name: str, remedy: str) -> None:
    warnings.warn(
        f"{name} fails on every probe signal, so only its name tells it apart; {remedy}",
        stacklevel=1,
    )


def _of_definition(candidates: list[Any], saved: str | None) -> list[Any]:
    """Return the namesakes that may be the saved class, those with its very `definition` first."""
    possible = [found for found in candidates if not definitions_differ(saved, _definition(found))]
    if not possible:
        raise registry.MissingClassError(
            f"the config names a class {type(candidates[0]).__name__!r} with `definition = "
            f"{saved!r}`, and the one defined here has {_definition(candidates[0])!r}; restore "
            "that code and that line, or extract and train again"
        )
    return sorted(possible, key=lambda found: _definition(found) != saved)


def _agreeing(candidates: list[Any], saved: probes.Answers) -> Any:
    """Return the first namesake that gives the saved values."""
    for candidate in candidates:
        with suppress(probes.TwoAnswersError):
            if probes.agree(saved, _answers(candidate)):
                return candidate
    if function := _function(candidates[0]):
        raise _missing_function(type(candidates[0]), registry.function_name(function))
    raise registry.MissingClassError(
        f"the config names a class {type(candidates[0]).__name__!r} that gave other values than "
        "the one defined here; restore that code, or extract and train again"
    )


def _only(candidates: list[Any]) -> Any:
    """Return the newest namesake, if all give the same values."""
    newest, *older = candidates
    if not all(probes.agree(_answers(other), _answers(newest)) for other in older):
        if function := _function(newest):
            name, namesakes = registry.function_name(function), "functions"
        else:
            name, namesakes = type(newest).__name__, "classes"
        raise registry.MissingClassError(
            f"the config names {name!r}, and different {namesakes} have had that name here; start "
            "Python again, and define only the right one"
        )
    return newest


def _span(least: float, most: float) -> str:
    return f"of at least {least}" if most == math.inf else f"from {least} to {most}"


def _plain(value: Any) -> Any:
    if isinstance(value, Configurable):
        return value.to_config()
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def _rebuilt(value: Any) -> Any:
    if isinstance(value, Mapping) and "type" in value:
        return Configurable.from_config(value)
    return [_rebuilt(item) for item in value] if isinstance(value, list) else value
