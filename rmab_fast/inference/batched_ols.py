"""Batched least squares (Zhang, Janson and Murphy 2020)."""

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.inference.method import Answer, Evidence, Method, Question, Target, Vector
from rmab_fast.inference.needs import why_not_fixed
from rmab_fast.inference.t_tests import Normal
from rmab_fast.model.spec import Positive

_WHY = (
    "in some batch an arm has no outcome, or the outcomes do not vary and no sd was given. It "
    "needs both arms in every batch, which larger batches or a higher floor would provide"
)


def _batches(data: Evidence) -> np.ndarray:
    """Each round's batch, from 0."""
    if "batch" in data.arrays:
        return data.arrays["batch"]
    if data.design is None or data.design.batches is None:
        raise InputError("batched_ols needs batches: a log's batch column, or a design's Batches")
    return data.design.batch_of(len(data.arms), data.arrays["arm_trace"].shape[1])


def _moments(data: Evidence, batch: np.ndarray, arm: int) -> tuple[Vector, Vector, Vector]:
    """An arm's count, mean and sum of squared deviations, as rows × batches."""
    shape = len(data), int(batch.max()) + 1
    row, t = np.nonzero(data.arrays["arm_trace"] == arm)
    cell, reward = row * shape[1] + batch[t], data.arrays["reward_trace"][row, t]

    def total(values: Vector | None) -> Vector:
        return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape).astype(float)

    # Deviations from one of the batch's own rewards are exactly 0 if none differs.
    origin = np.zeros(shape)
    origin.flat[cell] = reward
    n, offset = total(None), reward - origin.flat[cell]
    shift = total(offset) / n
    return n, origin + shift, total(offset**2) - n * shift**2


class BatchedOls(Method):
    """Standardise a contrast within each batch, and give the batches equal weight.

    Each batch has its own sd, pooled over the two arms, unless `sd` is given.
    """

    sd: Positive | None = None

    def _fit(self, data: Evidence, batch: np.ndarray, contrast: Target) -> Vector:
        (n, mean, squares), (other_n, other_mean, other_squares) = (
            _moments(data, batch, arm) for arm in contrast.arms
        )
        sd = self.sd or np.sqrt((squares + other_squares) / (n + other_n - 2))
        last = batch[np.count_nonzero(data.arrays["arm_trace"] >= 0, axis=1) - 1]
        played = np.arange(n.shape[1]) <= last[:, None]
        weight = np.sqrt(n * other_n / (n + other_n)) / sd
        total = weight.sum(axis=1, where=played)
        estimate = (weight * (mean - other_mean)).sum(axis=1, where=played) / total
        return np.array([estimate, np.sqrt(last + 1) / total])

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        fits: dict[Target, list[Vector]] = {contrast: [] for contrast in question.contrasts}
        for chunk in data.traced():
            batch = _batches(chunk)
            for contrast, parts in fits.items():
                with np.errstate(divide="ignore", invalid="ignore"):
                    parts.append(self._fit(chunk, batch, contrast))
        joined = {contrast: np.hstack(parts) for contrast, parts in fits.items()}
        return {c: Normal(fit[0], fit[1], question, _WHY) for c, fit in joined.items()}

    def objection(self, data: Evidence) -> str | None:
        return why_not_fixed(data)

    def assumptions(self, data: Evidence) -> str:
        return (
            "allocation that changed only between batches, a number of batches fixed in advance, "
            "one sd for both arms within a batch, and batches large enough for normal errors"
        )
