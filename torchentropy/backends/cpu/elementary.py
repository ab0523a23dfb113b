"""Logarithms, exponentials and angles of vectors, as precise as their dtype's results must be."""

import math
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from torchentropy.compiled.jit import INLINE_OPTIONS, inline
from torchentropy.compiled.lanes import Vector, convert, multiply_add, reinterpret, select, spread


@inline
def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    value = spread(coefficients[0], x)
    for k in range(1, len(coefficients)):
        value = multiply_add(value, x, coefficients[k])
    return value


def log(x: Vector) -> Vector:
    """The natural logarithm of positive values. It is exactly 0 at 1, and finite at 0."""


@overload(log, jit_options=INLINE_OPTIONS)
def _log(x: Any) -> Any:
    kind = np.finfo(x.dtype.name)
    fraction_bits = kind.nmant
    root_half = int(kind.dtype.type(math.sqrt(0.5)).view(f"int{kind.bits}"))
    # ln m = 2 atanh((m - 1) / (m + 1)), for a mantissa m between √½ and √2.
    series = tuple(2 / (2 * k + 1) for k in reversed(range(4 if kind.bits == 32 else 9)))

    def implementation(x: Any) -> Any:
        bits = reinterpret(x)
        exponent = (bits - root_half) >> fraction_bits
        mantissa = reinterpret(bits - (exponent << fraction_bits))
        ratio = (mantissa - 1) / (mantissa + 1)
        whole = convert(convert(exponent, np.int32), x) * math.log(2)
        return multiply_add(_polynomial(ratio * ratio, series), ratio, whole)

    return implementation


def half_to_the(x: Vector) -> Vector:
    """2**-x for x ≥ 0. It is exactly 1 at 0, and 0 where the result would not be a normal float."""


@overload(half_to_the, jit_options=INLINE_OPTIONS)
def _half_to_the(x: Any) -> Any:
    kind = np.finfo(x.dtype.name)
    fraction_bits, limit = kind.nmant, -kind.minexp - 1
    # Adding this rounds to an integer, which then stands in the lowest bits.
    rounder = 1.5 * 2.0**fraction_bits
    # 1 + x·p(x) on [-1/2, 1/2], to within 1e-5 and 3e-12.
    slope = Chebyshev.interpolate(
        lambda x: np.expm1(-math.log(2) * x) / x, 3 if kind.bits == 32 else 7, (-0.5, 0.5)
    )
    series = (*map(float, slope.convert(kind=Polynomial).coef[::-1]), 1.0)

    def implementation(x: Any) -> Any:
        rounded = x + rounder
        power = _polynomial(x - (rounded - rounder), series)
        scaled = reinterpret(reinterpret(power) - (reinterpret(rounded) << fraction_bits))
        return select(x < limit, scaled, 0)

    return implementation


def turns_of_slope(x: Vector) -> Vector:
    """arctan(x) / 2π, for x from 0 to 1. It is exactly 0 at 0."""


@overload(turns_of_slope, jit_options=INLINE_OPTIONS)
def _turns_of_slope(x: Any) -> Any:
    # x·p(2x² - 1), to within 1e-8 and 1e-15.
    curve = Chebyshev.interpolate(
        lambda u: np.arctan(np.sqrt((u + 1) / 2)) / np.sqrt((u + 1) / 2) / math.tau,
        8 if x.dtype.bitwidth == 32 else 18,
    )
    series = tuple(map(float, curve.convert(kind=Polynomial).coef[::-1]))

    def implementation(x: Any) -> Any:
        return x * _polynomial(multiply_add(x, x + x, -1), series)

    return implementation
