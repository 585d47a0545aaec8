"""Search a noisy rising function, such as power, in few evaluations."""

import math
from collections.abc import Callable
from statistics import NormalDist

_NORMAL = NormalDist()


def probit(share: float, replications: float = 1e12) -> float:
    """The normal quantile, on which error rates are nearly linear. It is finite at 0 and 1."""
    return _NORMAL.inv_cdf(min(max(share, 0.5 / replications), 1 - 0.5 / replications))


def probit_error(share: float, replications: int) -> float:
    """The standard error of the probit of an estimated share."""
    return math.sqrt(share * (1 - share) / replications) / _NORMAL.pdf(probit(share))


def first_reaching(
    excess: Callable[[int], float],
    start: int,
    last: int,
    *,
    slope: float,
    stride: int,
    tolerance: float,
) -> int | None:
    """The place in 0..`last` where `excess` reaches zero, or None if it is negative at `last`.

    Any place with an excess from 0 to `tolerance` will do. Until the answer is bracketed, steps
    follow a `slope` that is learnt on the way, and go no further than `stride`.
    """
    low, high, place, seen = -1, last + 1, start, dict[int, float]()
    while True:
        value = excess(place)
        if 0 <= value < tolerance:
            return place
        low, high = (place, high) if value < 0 else (low, place)
        if high - low == 1:
            return high if high <= last else None
        if seen:
            before = next(reversed(seen))
            slope = min(max((value - seen[before]) / (place - before), slope / 2), 2 * slope)
        seen[place] = value
        if low in seen and high in seen:
            # Kept off the ends, so that a step in `excess` cannot stall the search.
            share = min(max((tolerance / 2 - seen[low]) / (seen[high] - seen[low]), 0.15), 0.85)
            aim = low + share * (high - low)
        else:
            aim = place + min(max((tolerance / 2 - value) / slope, -stride), stride)
        place = min(max(round(aim), low + 1), high - 1)
