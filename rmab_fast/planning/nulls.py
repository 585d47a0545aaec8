"""The null scenarios that stand for "no effect" when the user names none."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rmab_fast.engine.totals.choice import segments_of
from rmab_fast.errors import InputError
from rmab_fast.model.arms import Arms, Bernoulli, Exponential, Gaussian, Resample, StudentT
from rmab_fast.model.design import Design
from rmab_fast.model.drift import Steps, Trend
from rmab_fast.model.stopping import Comparison

_LONG_TRIAL, _STEPS = 10_000, 50


def _each_mean(arms: Arms, change: Callable[[Any], Any]) -> Arms:
    """The arms, with a change made to their list of means and to each list of their drift."""
    changes: dict[str, Any] = {"means": change(arms.means)}
    if isinstance(arms.drift, Trend):
        changes["drift"] = arms.drift.replace(end=change(arms.drift.end))
    elif isinstance(arms.drift, Steps):
        changes["drift"] = arms.drift.replace(means=tuple(map(change, arms.drift.means)))
    return arms.replace(**changes)


def _levelled(arms: Arms, compared: Sequence[int], *models: int) -> Arms:
    """The arms, with the means of those `compared` following the `models`' average, drift too."""

    def copied(values: Sequence[Any]) -> tuple[Any, ...]:
        chosen = [values[model] for model in dict.fromkeys(models)]
        shared = sum(chosen, ()) if isinstance(arms, Resample) else sum(chosen) / len(chosen)
        return tuple(shared if k in compared else own for k, own in enumerate(values))

    if isinstance(arms, Resample):  # pilot data are pooled
        return arms.replace(rewards=copied(arms.rewards))
    return _each_mean(arms, copied)


def _moved(arms: Arms, shifts: Mapping[int, float], room: float = 1.0) -> Arms | None:
    """The arms with some means shifted, drift too, by at most this share of the `room` to a bound.

    With all of the room, there are no such arms if a shift does not fit.
    """
    low, high = arms.support

    def shifted(means: Sequence[float]) -> tuple[float, ...]:
        wanted = [mean + shifts.get(k, 0.0) for k, mean in enumerate(means)]
        if room < 1:
            ends = [(m + room * (low - m), m + room * (high - m)) for m in means]
            wanted = [min(max(x, a), b) for x, (a, b) in zip(wanted, ends, strict=True)]
        return tuple(float(f"{x:.15g}") if k in shifts else x for k, x in enumerate(wanted))

    try:
        return _each_mean(arms, shifted)
    except InputError:
        return None


def _apart(null: Arms, arms: Arms, others: Sequence[int], shift: float) -> Arms | None:
    """The null, with the `others` shifted. Pilot data go to their extreme."""
    if not isinstance(null, Resample):
        return _moved(null, dict.fromkeys(others, shift), room=0.9)
    extreme = (arms.support[shift > 0],) * 2
    return null.replace(rewards=[extreme if k in others else x for k, x in enumerate(null.rewards)])


def default_nulls(arms: Arms, sought: Sequence[Comparison], partial: bool) -> tuple[Arms, ...]:
    """The compared arms all at the control's mean, or at their margin from it.

    Where the spread depends on the mean, so does the error rate. Then there are three scenarios:
    at the lowest of their means, at the highest, and between the two. In `partial` nulls only some
    treatments are useless, and the rest are far worse, or else one of them is effective.
    """
    pairs: Any = [each[:2] for each in sought]
    direction, offset = sought[0].direction, sought[0].direction * sought[0].margin
    if any(each.versus is None for each in sought):
        raise InputError("this rule needs nulls: give arms whose mean is at its boundary")
    if offset and isinstance(arms, Resample):
        raise InputError("pilot data cannot be moved to a margin: give nulls")
    first = min(pairs[0]) if pairs[0][::-1] in pairs else pairs[0][1]
    compared = list(dict.fromkeys([first, *(arm for pair in pairs for arm in pair)]))
    control, *treatments = compared

    def level(*models: int) -> Any:
        null = _levelled(arms, compared, *models)
        return _moved(null, dict.fromkeys(treatments, offset)) if offset else null

    low, high = (end(compared, key=arms.means.__getitem__) for end in (min, max))
    steady = isinstance(arms, Gaussian | StudentT)
    nulls = [level(control)] if steady else [level(low), level(high), level(low, high)]
    if partial and (count := len(treatments)) > 1 and (base := level(control)):
        sd = base.sds[control] if 0 < base.sds[control] < math.inf else 1.0
        for useless in 1, (count + 1) // 2, count - 1:
            nulls.append(_apart(base, arms, treatments[useless:], -2 * direction * sd))
        effect = max(float(each.excess(np.array(arms.means))) for each in sought)
        nulls.append(_apart(base, arms, treatments[-1:], direction * abs(effect)))
    if not any(nulls):
        raise InputError(f"no mean of {arms!r} can be moved by the margin, {offset:g}: give nulls")
    return tuple(dict.fromkeys(filter(None, nulls)))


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
