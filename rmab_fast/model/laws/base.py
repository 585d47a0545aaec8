"""What the engine needs to know of a random score with terms (a, b)."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rmab_fast.native.routine import inline
from rmab_fast.random.streams import Streams

Terms = tuple[float, float]
Shape = tuple[Any, Any, Any, Any]
WIDEST_SPREAD = 0.8  # on a log scale, where a tail bends over about one unit


class Tails(NamedTuple):
    """What skipping ahead needs.

    `moments(a, b)` are the score's mean and sd, and `draw(streams, a, b)` is one score.
    `bound(a, b, c)` is at least the chance of a score beyond c, on the side away from the mean; it
    must not grow as the mean moves away from c, or as n grows. `overshoot(streams, a, b, c)`
    returns such a score with that chance divided by the bound, and otherwise NaN.
    """

    moments: Callable[[float, float], Terms]
    draw: Callable[[Streams, float, float], float]
    bound: Callable[[float, float, float], float]
    overshoot: Callable[[Streams, float, float, float], float]


class Density(NamedTuple):
    """What allocation probabilities need: the law on a rising scale y where its log density is
    smooth and concave.

    `frame(a, b)` gives the mode, a spread (the width of the finest feature), the peak of the
    density of x = (y - mode) / spread, and four numbers for its `Shape`. `log_density(x, shape)`
    is measured from the peak, in single precision. Neither may branch or call libm.

    `lead(a, b, c, d)` says how far the first law is ahead of the second, at the y where the product
    of their densities is highest. It gives the drop of both log densities from their peaks, and
    the score statistic: the first one's slope times √(h / (h₁·h₂)), where h₁, h₂ and h are the
    curvatures of the two log densities and their sum, each at its own peak.
    """

    frame: Callable[[float, float], tuple[float, float, float, Shape]]
    log_density: Callable[[Any, Shape], Any]
    lead: Callable[[float, float, float, float], Terms]


@inline
def _unprepared(streams: Streams, lane: int, a: float, b: float) -> None:
    """For noise that does not depend on the terms."""


@inline
def _itself(rank: float) -> float:
    return rank


class ScoreLaw(NamedTuple):
    """To score one arm, `prepare` runs for each lane, then `fill` draws noise for all of them.

    `rank(streams, lane, a, b)` then orders the lanes' arms as their scores would, and
    `score(rank)` is the score itself. `paged_rank(streams, position, a, b)` gives a lone lane the
    same rank more quickly.
    """

    fill: Callable[[Streams, int, int], None]
    rank: Callable[[Streams, int, float, float], float]
    prepare: Callable[[Streams, int, float, float], None] = _unprepared
    score: Callable[[float], float] = _itself
    tails: Tails | None = None
    density: Density | None = None
    paged_rank: Callable[[Streams, int, float, float], float] | None = None
