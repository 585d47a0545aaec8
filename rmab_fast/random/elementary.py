"""Logarithms and their kin as plain arithmetic, since a call to libm stops a loop vectorising.

They also give the same bits on every machine.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rmab_fast.native.intrinsics import multiply_add, reinterpret
from rmab_fast.native.routine import inline

f32 = np.float32


def coefficients(values: Iterable[float], kind: Any = f32) -> tuple[Any, ...]:
    """A polynomial for `horner`, from its coefficients in rising order."""
    return tuple(kind(value) for value in values)[::-1]


@inline
def horner(polynomial: tuple[Any, ...], x: Any) -> Any:
    value = polynomial[0]
    for coefficient in polynomial[1:]:
        value = multiply_add(value, x, coefficient)
    return value


def _logarithm(real: Any, integer: Any, terms: int) -> Callable[[Any], Any]:
    """ln x for a positive normal x = m·2^e, with m near 1: 2·atanh((m-1)/(m+1)) + e·ln 2."""
    series = coefficients((2 / (2 * i + 1) for i in range(terms)), real)
    digits = np.finfo(real).nmant
    root_half = real(math.sqrt(0.5)).view(integer)
    one, ln2 = real(1), real(math.log(2))

    @inline
    def logarithm(x: Any) -> Any:
        bits = reinterpret(x, integer)
        exponent = integer(integer(bits - root_half) >> digits)
        mantissa = reinterpret(integer(bits - (exponent << digits)), real)
        s = (mantissa - one) / (mantissa + one)
        return multiply_add(s, horner(series, s * s), real(exponent) * ln2)

    return logarithm


log32 = _logarithm(np.float32, np.int32, 5)
log64 = _logarithm(np.float64, np.int64, 10)

_EXPM1 = coefficients((1 / math.factorial(i + 1) for i in range(12)), np.float64)
_EXP2 = coefficients(math.log(2) ** i / math.factorial(i) for i in range(7))
_SINE = coefficients((-1) ** i / math.factorial(2 * i + 1) for i in range(7))


@inline
def expm1(x: float) -> float:
    """e^x - 1, for x between -700 and 700."""
    power = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = x - power * math.log(2)
    scale = reinterpret((np.int64(power) + 1023) << 52, np.float64)
    return scale * rest * horner(_EXPM1, rest) + (scale - 1)


@inline
def exp2_32(x: Any) -> Any:
    """2^x for x ≤ 0."""
    x = x if x > f32(-100) else f32(-100)
    power = np.floor(x + f32(0.5))
    return horner(_EXP2, x - power) * reinterpret(np.int32((np.int32(power) + 127) << 23), f32)


@inline
def sine32(x: Any) -> Any:
    """sin x, for x between -π/2 and π/2."""
    return x * horner(_SINE, x * x)
