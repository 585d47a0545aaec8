"""The null scenarios that stand for "no effect" when the user names none."""

import math
from collections.abc import Sequence
from typing import Any

from rmab_fast.engine.totals.choice import segments_of
from rmab_fast.model.arms import Arms, Bernoulli, Exponential, Gaussian, Resample, StudentT
from rmab_fast.model.design import Design
from rmab_fast.model.drift import Steps, Trend

_LONG_TRIAL, _STEPS = 10_000, 50


def _levelled(arms: Arms, compared: Sequence[int], *models: int) -> Arms:
    """The arms, with the means of those `compared` following the `models`' average, drift too."""

    def copied(values: Sequence[Any]) -> tuple[Any, ...]:
        chosen = [values[model] for model in dict.fromkeys(models)]
        shared = sum(chosen, ()) if isinstance(arms, Resample) else sum(chosen) / len(chosen)
        return tuple(shared if k in compared else own for k, own in enumerate(values))

    if isinstance(arms, Resample):  # pilot data are pooled
        return arms.replace(rewards=copied(arms.rewards))
    changes: dict[str, Any] = {"means": copied(arms.means)}
    if isinstance(arms.drift, Trend):
        changes["drift"] = arms.drift.replace(end=copied(arms.drift.end))
    elif isinstance(arms.drift, Steps):
        changes["drift"] = arms.drift.replace(means=tuple(map(copied, arms.drift.means)))
    return arms.replace(**changes)


def default_nulls(arms: Arms, compared: Sequence[int]) -> tuple[Arms, ...]:
    """The compared arms all at the control's mean, which is the first one's.

    Where the spread depends on the mean, so does the error rate. Then there are three scenarios:
    all at the lowest of their means, all at the highest, and all between the two.
    """
    if isinstance(arms, Gaussian | StudentT):
        return (_levelled(arms, compared, compared[0]),)
    low, high = (end(compared, key=arms.means.__getitem__) for end in (min, max))
    choices = (low,), (high,), (low, high)
    return tuple(dict.fromkeys(_levelled(arms, compared, *models) for models in choices))


def drifting(null: Arms, design: Design) -> Arms:
    """The null, with a baseline that rises by one sd over the trial.

    A bounded mean at most doubles, and moves at most halfway to its upper bound. Arms that cannot
    drift are replaced by ones of the same means that can, and that the policy can take. A trend
    is played round by round, so a long trial that can be played by totals rises in small steps.
    """
    means, (low, high) = null.means, design.policy.support
    if not isinstance(null, Gaussian | StudentT | Bernoulli | Exponential):
        if null.family == "bernoulli" or high < math.inf:
            null = Bernoulli(means)
        elif low > -math.inf:
            null = Exponential(tuple(max(mean, 1e-9) for mean in means))
        else:
            null = Gaussian(means, tuple(sd or 1.0 for sd in null.sds))
    low, high = null.support
    sd = null.sds[0] if null.sds[0] < math.inf else 1.0
    rise = min(sd, max(means) - low, (high - max(means)) / 2)
    trend = Trend(tuple(float(f"{mean + rise:.14g}") for mean in null.means))
    stepped = null.replace(drift=trend.replace(steps=_STEPS))
    quicker = design.horizon >= _LONG_TRIAL and segments_of(stepped, design)
    return stepped if quicker else null.replace(drift=trend)
