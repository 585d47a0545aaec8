"""The interval that a test's accepted values span, in few tests."""

from collections.abc import Callable

# Distances from the estimate, in standard errors. With the bisections, at most 14 tests a side.
_PROBES = (1e4, 100.0, 20.0, 10.0, 6.5, 4.5, 3.25, 2.25, 1.5)
_BISECTIONS = 5


def _edge(accepts: Callable[[float], bool], centre: float, step: float, limit: float) -> float:
    reach = (limit - centre) / step
    outer, inner = None, 0.0
    # From the outside in, so that an accepted stretch beyond a gap is not missed.
    for distance in dict.fromkeys(min(probe, reach) for probe in _PROBES):
        if distance <= 0 or accepts(limit if distance == reach else centre + step * distance):
            inner = distance
            break
        outer = distance
    if outer is None:
        return limit
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        inner, outer = (middle, outer) if accepts(centre + step * middle) else (inner, middle)
    return limit if outer == reach else centre + step * outer


def invert(
    accepts: Callable[[float], bool], centre: float, error: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """The smallest interval round `centre` that holds every accepted value found, rounded outward.

    A side on which even the farthest probe is accepted runs to its limit, which may be infinite.
    """
    return _edge(accepts, centre, -error, limits[0]), _edge(accepts, centre, error, limits[1])
