"""Logarithms and their kin as plain arithmetic, since a call to libm stops a loop vectorising.

They also give the same bits on every machine.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rmab_fast.native.intrinsics import horner, multiply_add, reinterpret
from rmab_fast.native.routine import inline

f32 = np.float32


def coefficients(values: Iterable[float], kind: Any = f32) -> tuple[Any, ...]:
    """A polynomial for `horner`, from its coefficients in rising order."""
    return tuple(kind(value) for value in values)[::-1]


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
        return multiply_add(s, horner(series, s * s), real(np.int32(exponent)) * ln2)

    return logarithm


log32 = _logarithm(np.float32, np.int32, 5)
log64 = _logarithm(np.float64, np.int64, 10)

_EXPM1 = coefficients((1 / math.factorial(i + 1) for i in range(13)), np.float64)
_LN2_ERROR = 2.3190468138462996e-17  # ln 2, less the double that is nearest to it
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in a double's last bits
_EXP2 = coefficients(math.log(2) ** i / math.factorial(i) for i in range(7))
_EXPM1MX = coefficients(1 / math.factorial(i + 2) for i in range(6))
LARGEST_POWER = f32(60)
_STIRLING = coefficients([1 / 12, -1 / 360, 1 / 1260, -1 / 1680], np.float64)
_RISING = coefficients(np.poly(-np.arange(1, 10)), np.float64)  # (1 + r)(1 + 2r)…(1 + 9r)
_SINE = coefficients((-1) ** i / math.factorial(2 * i + 1) for i in range(7))
_COSINE = coefficients((-1) ** i / math.factorial(2 * i) for i in range(7))


@inline
def _power_of_two(whole: float) -> float:
    """AVX2 cannot convert doubles to 64-bit integers, so the exponent comes from `_ROUNDER`."""
    return reinterpret((reinterpret(whole + _ROUNDER, np.int64) + 1023) << 52, np.float64)


@inline
def _reduced(x: float) -> tuple[float, float]:
    """The whole p and the small r for which e^x = 2^p·(1 + r)."""
    power = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = multiply_add(power, -_LN2_ERROR, multiply_add(power, -math.log(2), x))
    return power, rest * horner(_EXPM1, rest)


@inline
def expm1(x: float) -> float:
    """e^x - 1, for x between -700 and 700."""
    power, rest = _reduced(x)
    return _power_of_two(power) * rest + (_power_of_two(power) - 1)


@inline
def exp(x: float) -> float:
    """`math.exp` for any x, to the last digit or two."""
    power, rest = _reduced(-800.0 if x < -800 else 800.0 if x > 800 else x)
    half = np.floor(power / 2)  # in two steps, to reach infinity and the subnormal numbers
    return (1 + rest) * _power_of_two(half) * _power_of_two(power - half)


@inline
def log(x: float) -> float:
    """`math.log` for any x, to the last digit or two."""
    tiny = x < 2.0**-1000
    value = log64(x * 2.0**100 if tiny else x) - (100 * math.log(2) if tiny else 0.0)
    return value if (x > 0) & (x < np.inf) else -np.inf if x == 0 else x if x > 0 else np.nan


@inline
def exp2_32(x: Any) -> Any:
    """2^x for x ≤ 0."""
    x = x if x > f32(-100) else f32(-100)
    power = np.floor(x + f32(0.5))
    return horner(_EXP2, x - power) * reinterpret(np.int32((np.int32(power) + 127) << 23), f32)


@inline
def expm1mx32(x: Any) -> Any:
    """e^x - 1 - x, accurate near 0 too. The power is capped at `LARGEST_POWER`."""
    capped = x if x > -LARGEST_POWER else -LARGEST_POWER
    capped = capped if capped < LARGEST_POWER else LARGEST_POWER
    power = np.rint(capped * f32(1 / math.log(2)))
    rest = multiply_add(power, f32(-math.log(2)), capped)
    scale = reinterpret(np.int32((np.int32(power) + 127) << 23), f32)
    linear = multiply_add(scale - f32(1), rest + f32(1), rest - x)
    return multiply_add(scale * rest * rest, horner(_EXPM1MX, rest), linear)


@inline
def log1p32(x: Any) -> Any:
    """ln(1 + x) for x ≥ 0. What the sum rounds away is added back."""
    rounded = f32(1) + x
    return log32(rounded) + (x - (rounded - f32(1)) if x < f32(1) else f32(0))


@inline
def stirling_error(x: float) -> float:
    """ln Γ(x) less Stirling's formula. The series is good to 1e-12 from 10 on."""
    inverse = 1 / (x + 10 if x < 10 else x)
    series = horner(_STIRLING, inverse * inverse) * inverse
    if x < 10:
        return series + (x + 9.5) * log64(1 + 10 * (1 / x)) - log64(horner(_RISING, 1 / x)) - 10
    return series


@inline
def sine32(x: Any) -> Any:
    """sin x, for x between -π/2 and π/2."""
    return x * horner(_SINE, x * x)


@inline
def cosine32(x: Any) -> Any:
    """cos x, for x between -π/2 and π/2."""
    return horner(_COSINE, x * x)
