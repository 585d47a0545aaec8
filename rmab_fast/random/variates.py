"""Variates from 32-bit words, without branches or tables, so that loops over them vectorise."""

import math
from typing import Any

import numpy as np

from rmab_fast.native.intrinsics import horner, reinterpret
from rmab_fast.native.routine import inline
from rmab_fast.random.elementary import coefficients, cosine32, expm1, f32, log32, sine32

_STEP = 2.0**-32

# Wichura's rational approximations to the normal quantile (AS 241, PPND7), good to 7 digits.
_CENTRE = coefficients([3.3871327179, 50.434271938, 159.29113202, 59.109374720])
_CENTRE_DIVISOR = coefficients([1, 17.895169469, 78.757757664, 67.187563600])
_TAIL = coefficients([1.4234372777, 2.7568153900, 1.3067284816, 0.17023821103])
_TAIL_DIVISOR = coefficients([1, 0.73700164250, 0.12021132975])
_SMALL_EXPONENTIAL = coefficients([1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6])


@inline
def uniform(word: Any) -> float:
    """Uniform on the midpoints of 2^32 equal cells, so never 0 or 1."""
    return (np.float64(word) + 0.5) * _STEP


@inline
def _fold(word: Any) -> tuple[Any, Any]:
    """Whether the uniform is above ½, and its distance from the nearer end, at full precision."""
    signed = np.int32(word)
    return signed < 0, (f32(np.int32(signed ^ (signed >> 31))) + f32(0.5)) * f32(_STEP)


@inline
def normal(word: Any) -> Any:
    upper, tail = _fold(word)
    offset = f32(0.5) - tail
    r, s = f32(0.180625) - offset * offset, np.sqrt(-log32(tail)) - f32(1.6)
    centre, centre_divisor = offset * horner(_CENTRE, r), horner(_CENTRE_DIVISOR, r)
    outer, outer_divisor = horner(_TAIL, s), horner(_TAIL_DIVISOR, s)
    central = offset <= f32(0.425)
    z = (centre if central else outer) / (centre_divisor if central else outer_divisor)
    return z if upper else -z


@inline
def normal_pair(word: Any, second_word: Any) -> tuple[Any, Any]:
    """Two independent normal draws (Box and Muller 1958), at the cost of one by `normal`.

    The second word gives an angle in the right half of the plane, and its last bit the side.
    """
    radius = np.sqrt(f32(-2) * log32((f32(np.int32(word >> 1)) + f32(0.5)) * f32(2 * _STEP)))
    angle = f32(np.int32(second_word | 1)) * f32(math.pi * _STEP)
    flipped = reinterpret(
        np.int32(reinterpret(radius, np.int32) ^ np.int32(second_word << 31)), f32
    )
    return radius * sine32(angle), flipped * cosine32(angle)


@inline
def exponential(word: Any) -> Any:
    upper, tail = _fold(word)
    # 1 - tail rounds away a small tail, which is where the Gumbel's upper tail comes from.
    small, large = tail * horner(_SMALL_EXPONENTIAL, tail), -log32(tail if upper else f32(1) - tail)
    return large if upper | (tail > f32(1 / 16)) else small


@inline
def gumbel(word: Any) -> Any:
    return -log32(exponential(word))


@inline
def laplace(word: Any) -> Any:
    upper, tail = _fold(word)
    size = log32(tail + tail)
    return -size if upper else size


@inline
def student_t(word: Any, second_word: Any, df: float) -> Any:
    """Bailey's (1994) polar form: a radius with Student's tail, times the sine of an angle."""
    radius = np.sqrt(df * expm1(exponential(word) * (2 / df)))
    return f32(radius) * sine32(f32((uniform(second_word) - 0.5) * math.pi))
