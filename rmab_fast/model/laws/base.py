"""What the engine needs to know of a random score with terms (a, b)."""

from collections.abc import Callable
from typing import NamedTuple

from rmab_fast.native.routine import inline
from rmab_fast.random.streams import Streams

Terms = tuple[float, float]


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

    `frame(a, b)` gives the mode, the width of the finest feature, and the log of the constant
    that normalises `log_density(y, a, b)`.
    """

    frame: Callable[[float, float], tuple[float, float, float]]
    log_density: Callable[[float, float, float], float]


@inline
def _unprepared(streams: Streams, lane: int, a: float, b: float) -> None:
    """For noise that does not depend on the terms."""


@inline
def _itself(rank: float) -> float:
    return rank


class ScoreLaw(NamedTuple):
    """To score one arm, `prepare` runs for each lane, then `fill` draws noise for all of them.

    `rank(streams, lane, a, b)` then orders the lanes' arms as their scores would, and
    `score(rank)` is the score itself.
    """

    fill: Callable[[Streams, int, int], None]
    rank: Callable[[Streams, int, float, float], float]
    prepare: Callable[[Streams, int, float, float], None] = _unprepared
    score: Callable[[float], float] = _itself
    tails: Tails | None = None
    density: Density | None = None
