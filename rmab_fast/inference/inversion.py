"""Where a test turns from accepting to rejecting, found from its critical values in few tests.

A null is placed by the size x of the observed statistic under it, and is accepted while x is at
most its own critical value c(x). That moves slowly with x, so the edge is close to c itself.
"""

import math
from collections.abc import Callable

_STEPS = 4
_SETTLED = 0.08  # a step this small leaves an error far below the replays' own
_FAST = 1.4  # critical values that differ by this factor may leave gaps in the accepted nulls
_PROBES = (30.0, 3.0, 1.8, 1.3)  # where to look beyond a gap, in multiples of the edge


def _crossing(known: dict[float, float], reach: float) -> float:
    """The best guess at the edge beyond the outermost null that was accepted."""
    inner = max(x for x, critical in known.items() if x <= critical)
    outer = min((x for x in known if x > inner), default=None)
    if outer is None:
        return min(known[inner], reach)
    slack, excess = min(known[inner] - inner, outer), outer - known[outer]
    return inner + (outer - inner) * slack / (slack + excess)


def _settle(critical: Callable[[float], float], known: dict[float, float], reach: float) -> bool:
    for _ in range(_STEPS):
        x = _crossing(known, reach)
        if x in known or math.isinf(x):
            return True
        known[x] = critical(x)
        if abs(_crossing(known, reach) - x) <= _SETTLED * x:
            return True
    return False


def edge(critical: Callable[[float], float], known: dict[float, float], reach: float) -> float:
    """The largest accepted x up to `reach`, given the critical values `known` at 0 and elsewhere.

    The answer agrees with every test that was made, the known ones included.
    """
    known = dict(known)
    settled = _settle(critical, known, reach)
    found = _crossing(known, reach)
    near = [c for x, c in known.items() if x <= 2 * found]
    if found == reach or (settled and max(near) <= _FAST * min(near)):
        return found
    for x in dict.fromkeys(min(probe * found, reach) for probe in _PROBES):
        known[x] = known[x] if x in known else critical(x)
        if x <= known[x]:
            break
    if _settle(critical, known, reach) or _settle(critical, known, reach):
        return _crossing(known, reach)
    inner = max(x for x, c in known.items() if x <= c)
    return min((x for x in known if x > inner), default=reach)
