"""The Fourier transform of real segments, with a segment in each lane.

A library's transform is about as quick, but its input and output would pass through memory several
times. Here they stay in cache from the samples to the powers. Lengths are powers of two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchentropy.compiled.jit import inline, keep_small, routine
from torchentropy.compiled.lanes import WIDTH, Vector, load, multiply_add, scratch, store

Complex = tuple[Vector, Vector]


class Transform(NamedTuple):
    """Tables and scratch, for segments up to the length that they were made for."""

    #: (n, 2): the real and imaginary part of exp(-2πi n / length).
    turns: NDArray
    #: The numbers below half the length, with their bits reversed.
    reversed: NDArray
    #: Pairs of samples as complex numbers: a vector of real parts, then one of imaginary parts.
    points: NDArray


def transform_for(length: int) -> Transform:
    """Tables and fresh scratch."""
    angles = 2 * np.pi * np.arange(length) / length
    reversed_bits = np.arange(length // 2).reshape((2,) * (length.bit_length() - 2)).T.flatten()
    turns = np.stack([np.cos(angles), -np.sin(angles)], axis=1)
    return Transform(turns, reversed_bits, scratch(length * WIDTH, np.float64))


@inline
def put_pair(fft: Transform, thinning: int, n: int, even: Vector, odd: Vector) -> None:
    """Set samples 2n and 2n + 1 of segments that are `thinning` times shorter than the longest."""
    _put(fft.points, fft.reversed[np.uint64(n * thinning)], even, odd)


@routine
def transform(fft: Transform, length: int) -> None:
    """Transform the pairs that were put, two halvings at a time."""
    keep_small()
    z, count = fft.points, length // 2
    quarter = 1 if count & 0x55555555 else 2
    for k in range(0, count if quarter == 2 else 0, 2):
        (ar, ai), (br, bi) = _get(z, k), _get(z, k + 1)
        _put(z, k, ar + br, ai + bi)
        _put(z, k + 1, ar - br, ai - bi)
    while quarter < count:
        step = len(fft.turns) // (4 * quarter)
        for j in range(quarter):
            one, two, three = (
                _turn(fft, j * step),
                _turn(fft, 2 * j * step),
                _turn(fft, 3 * j * step),
            )
            k = j
            while k < count:
                ar, ai = _get(z, k)
                br, bi = _times(_get(z, k + quarter), two)
                cr, ci = _times(_get(z, k + 2 * quarter), one)
                dr, di = _times(_get(z, k + 3 * quarter), three)
                ar, ai, br, bi = ar + br, ai + bi, ar - br, ai - bi
                cr, ci, dr, di = cr + dr, ci + di, cr - dr, ci - di
                _put(z, k, ar + cr, ai + ci)
                _put(z, k + quarter, br + di, bi - dr)
                _put(z, k + 2 * quarter, ar - cr, ai - ci)
                _put(z, k + 3 * quarter, br - di, bi + dr)
                k += 4 * quarter
        quarter *= 4


@inline
def power(fft: Transform, length: int, thinning: int, k: int) -> Vector:
    """Four times the squared size of bin k of the transformed segments."""
    last = length // 2 - 1
    (ar, ai), (br, bi) = _get(fft.points, k & last), _get(fft.points, -k & last)
    real, imaginary = _times((ai + bi, br - ar), _turn(fft, k * thinning))
    real, imaginary = real + (ar + br), imaginary + (ai - bi)
    return multiply_add(real, real, imaginary * imaginary)


@inline
def _get(points: NDArray, k: int) -> Complex:
    return load(points, 2 * WIDTH * k), load(points, 2 * WIDTH * k + WIDTH)


@inline
def _put(points: NDArray, k: int, real: Vector, imaginary: Vector) -> None:
    store(points, 2 * WIDTH * k, real)
    store(points, 2 * WIDTH * k + WIDTH, imaginary)


@inline
def _turn(fft: Transform, n: int) -> tuple[float, float]:
    return fft.turns[np.uint64(n), 0], fft.turns[np.uint64(n), 1]


@inline
def _times(a: Complex, b: tuple[float, float]) -> Complex:
    return multiply_add(a[0], b[0], a[1] * -b[1]), multiply_add(a[0], b[1], a[1] * b[0])
