"""The null scenarios that stand for "no effect" when the user names none."""

from collections.abc import Sequence
from typing import Any

from rmab_fast.model.arms import Arms, Gaussian, Resample, StudentT
from rmab_fast.model.drift import Steps, Trend


def _levelled(arms: Arms, compared: Sequence[int], model: int) -> Arms:
    """The arms, with the means of those `compared` following arm `model`'s, drift included."""

    def copied(values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(values[model] if k in compared else own for k, own in enumerate(values))

    if isinstance(arms, Resample):
        return arms.replace(rewards=copied(arms.rewards))
    changes: dict[str, Any] = {"means": copied(arms.means)}
    if isinstance(arms.drift, Trend):
        changes["drift"] = arms.drift.replace(end=copied(arms.drift.end))
    elif isinstance(arms.drift, Steps):
        changes["drift"] = arms.drift.replace(means=tuple(map(copied, arms.drift.means)))
    return arms.replace(**changes)


def default_nulls(arms: Arms, compared: Sequence[int]) -> tuple[Arms, ...]:
    """The compared arms all at the control's mean, which is the first one's.

    Where the spread depends on the mean, so does the error rate. Then there are two scenarios: all
    at the lowest of their means, and all at the highest.
    """
    models = [compared[0]]
    if not isinstance(arms, Gaussian | StudentT):
        models = [end(compared, key=arms.means.__getitem__) for end in (min, max)]
    return tuple(dict.fromkeys(_levelled(arms, compared, model) for model in models))
