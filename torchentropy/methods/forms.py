"""The entropies of a histogram: Shannon's, Rényi's, Tsallis's and the reverse entropy."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torchentropy.methods.numerics import total


class Form(IntEnum):
    """What is taken of the symbols' shares. In lower case, these are the values of `entropy=`."""

    SHANNON, RENYI, TSALLIS, REVERSE = range(4)


FORM_NAMES = tuple(form.name.lower() for form in Form)
#: For kernels, whose cache follows the files that they import a constant from.
RENYI_CODE, REVERSE_CODE = int(Form.RENYI), int(Form.REVERSE)


class Reduction(NamedTuple):
    """A form, with the power that it takes of each share, and the number of possible symbols."""

    form: Form
    power: float
    symbols: int

    @property
    def largest(self) -> float:
        """The largest value that any shares can have."""
        if self.form is Form.REVERSE:
            return 1 - 1 / self.symbols
        if self.form is Form.TSALLIS:
            return math.expm1((1 - self.power) * math.log(self.symbols)) / (1 - self.power)
        return math.log(self.symbols)

    def of(self, shares: Tensor) -> Tensor:
        """Reduce the last axis. No shares at all count as one certain symbol."""
        if self.form is Form.SHANNON:
            return shannon(shares)
        # Beside the commonest symbol, no power is too high for the sum to underflow.
        top = shares.amax(-1)
        ratios = (shares / top.unsqueeze(-1)).where(shares > 0, 1.0)
        terms = (ratios.log() * self.power).exp().where(shares > 0, 0.0)
        logarithm = (total(terms).log() + self.power * top.log()).where(top > 0, 0.0)
        if self.form is Form.REVERSE:
            return (logarithm.exp() - 1 / self.symbols).abs()
        rise = logarithm if self.form is Form.RENYI else logarithm.expm1()
        return (rise / (1 - self.power)).abs()


def shannon(shares: Tensor) -> Tensor:
    """-Σ p ln p over the last axis."""
    return total(shares * shares.where(shares > 0, 1.0).log()).abs()


class SettingAndMethod:
    """A descriptor by which `entropy` is both a setting and the method that views call.

    It reads as the form's name, which can be called.
    """

    def __init__(self, method: Callable[..., Tensor], default: str = "shannon") -> None:
        self.method, self.default = method, default

    def __set__(self, measure: object, name: Any) -> None:
        measure.__dict__["entropy"] = plain = str(name) if isinstance(name, str) else name
        # torch 2.11's compiler would read that key through this descriptor, without end.
        object.__setattr__(measure, "_form_name", plain)

    def __get__(self, measure: object, kind: type | None = None) -> Any:
        name = getattr(measure, "_form_name", self.default)
        if is_dynamo_compiling():  # A trace only reads settings.
            return name
        named = _CallableName(name)
        named.call = self.method.__get__(measure, kind)
        return named


class _CallableName(str):
    call: Callable[..., Tensor]

    def __call__(self, *arguments: Any, **options: Any) -> Tensor:
        return self.call(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)
