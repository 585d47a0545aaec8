"""The null scenarios that stand for "no effect" when the user names none."""

from collections.abc import Sequence
from typing import Any

from rmab_fast.model.arms import Arms, Gaussian, Resample, StudentT
from rmab_fast.model.drift import Steps, Trend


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
