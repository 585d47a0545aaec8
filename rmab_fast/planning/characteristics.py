"""A trial's operating characteristics: the figures that a protocol gives for one scenario."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.tabular import Estimate

_MOST_LOOKS = 20
_QUANTILES = (10, 25, 50, 75, 90)
_IMBALANCE = 0.1  # of the sample size, after Thall, Fox and Wathen (2015)


class Figure(NamedTuple):
    """A metric of the whole trial or of one `arm`. A decision's chance is that by a `round`."""

    metric: str
    value: Estimate
    arm: int | None = None
    round: int | None = None


def shown_looks(design: Any, arms: int) -> list[int]:
    """The looks and the horizon; of very many, some that are evenly spaced."""
    looks = design.looks(arms)
    step = -(-(len(looks) + 1) // _MOST_LOOKS)
    return [*looks[step - 1 :: step], design.horizon]


def _by_round(word: str, rounds: Any, looks: list[int], count: int, arm: Any) -> Iterator[Figure]:
    reached = np.bincount(np.searchsorted(looks, rounds), minlength=len(looks)).cumsum()
    for t, total in zip(looks, reached, strict=True):
        yield Figure(word, Estimate.share(total, count), arm, t)


def _decisions(data: Replications, stop: Any) -> Iterator[Figure]:
    looks, (decisions, rounds) = shown_looks(data.design, len(data.arms)), stop.arm_decisions(data)
    for each in stop.decisions:
        ended = data.stopping_time[data.decision == each]
        yield from _by_round(each.word, ended, looks, len(data), None)
    for each in stop.decisions_for_arms:
        for k in range(len(data.arms)):
            yield from _by_round(each.word, rounds[decisions[:, k] == each, k], looks, len(data), k)


def characteristics(data: Replications) -> Iterator[Figure]:
    if data.design.stop:
        for level in _QUANTILES:
            size = Estimate.quantile(data.stopping_time, level / 100)
            yield Figure(f"stopping_time_p{level}", size)
    outcomes = data.arrays.get("outcomes", data.arrays["pulls"])[-1]
    total = np.nansum(outcomes * data.means, axis=1)
    if data.arms.family == "bernoulli":
        good = outcomes.sum(axis=1) - total if data.design.lower_is_better else total
        yield Figure("successes", Estimate.of(good))
    else:
        yield Figure("total_reward", Estimate.of(total))
    merits = data.design.sign * data.truth()
    worse = merits < merits.max(axis=1, keepdims=True)
    if worse.any():
        lead = (data.pulls * worse).max(axis=1) - (data.pulls * ~worse).max(axis=1)
        yield Figure("imbalance", Estimate.of(lead > _IMBALANCE * data.stopping_time))
    for k in range(len(data.arms)):
        yield Figure("pulls", Estimate.of(data.pulls[:, k]), k)
    if data.design.stop:
        yield from _decisions(data, data.design.stop)
