"""Adaptively weighted AIPW (Hadad, Hirshberg, Zhan, Wager and Athey 2021)."""

from functools import cache
from typing import Annotated, Any, Literal

import numba
import numpy as np
from pydantic import Field

from rmab_fast.inference.logged import Logged, row_scatter
from rmab_fast.inference.method import Answer, Evidence, Method, Question, Target, Vector, limits
from rmab_fast.inference.needs import propensities_of, support_of, traces, why_not_fixed
from rmab_fast.inference.t_tests import Normal
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.randomizers import GumbelNoise, UniformSampling
from rmab_fast.model.spec import Real
from rmab_fast.native.routine import inline, jit

_DECAY = 0.7
_STRETCH_NUMBERS = 1024
_WHY = "an arm's rewards never vary, or it never had a chance of being pulled"


@inline
def _score(
    arm: Any, reward: Vector, chances: Vector, rates: Vector, state: Vector, h: Vector, term: Vector
) -> int:
    """Write h² and the scores for some rounds, and return how many of them were played.

    `state` has each arm's count, its mean so far and the share of variance that it has left.
    """
    n, mean, left = state[0], state[1], state[2]
    for t in range(len(arm)):
        if arm[t] < 0:
            return t
        for k in range(len(n)):
            e, share = chances[t, k], 1.0
            if len(rates):
                share = left[k] * (e * rates[t, 0] + (1 - e) * rates[t, 1])
                left[k] = max(left[k] - share, 0.0) if e > 0 else left[k]
            h[k, t], term[k, t] = e * share, mean[k]
        pulled = np.uint64(arm[t])
        surprise = reward[t] - mean[pulled]
        term[pulled, t] += surprise / chances[t, pulled]
        n[pulled] += 1
        mean[pulled] += surprise * (1 / n[pulled])
    return len(arm)


def _weigh(
    arm: np.ndarray,
    reward: np.ndarray,
    chances: np.ndarray,
    rates: np.ndarray,
    centres: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row, each arm's estimate and the covariance of each of the `pairs` of estimates.

    Rounds are scored a stretch at a time, so that the sums over them are SIMD code. Scores are
    offsets from `centres`, so that expanding their squares loses no digits. Without `rates` the
    weights are √e.
    """
    rounds, count = chances.shape[1:]
    size = max(_STRETCH_NUMBERS // count, 16)
    h, term = np.empty((count, size)), np.empty((count, size))
    state, sums = np.empty((5, count)), np.empty((len(pairs), 4))
    weight, total = state[3], state[4]
    for r in range(len(chances)):
        state[:], state[2], sums[:] = 0.0, 1.0, 0.0
        for first in range(0, rounds, size):
            part = slice(first, min(first + size, rounds))
            played = _score(
                arm[r, part], reward[r, part], chances[r, part], rates[part], state, h, term
            )
            for k in range(count):
                centre, own_weight, own_total = centres[r, k], 0.0, 0.0
                for t in range(played):
                    h[k, t] = root = np.sqrt(h[k, t])
                    term[k, t] = weighted = root * (term[k, t] - centre)
                    own_weight, own_total = own_weight + root, own_total + weighted
                weight[k] += own_weight
                total[k] += own_total
            for i in range(len(pairs)):
                j, k = pairs[i, 0], pairs[i, 1]
                a, b, c, d = sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3]
                for t in range(played):
                    a, b = a + term[j, t] * term[k, t], b + term[j, t] * h[k, t]
                    c, d = c + h[j, t] * term[k, t], d + h[j, t] * h[k, t]
                sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3] = a, b, c, d
            if played < size:
                break
        for k in range(count):
            total[k] /= weight[k]
            out[r, k] = centres[r, k] + total[k]
        for i in range(len(pairs)):
            j, k = pairs[i, 0], pairs[i, 1]
            product = sums[i, 0] - total[k] * sums[i, 1]
            product -= total[j] * (sums[i, 2] - total[k] * sums[i, 3])
            out[r, count + i] = product / (weight[j] * weight[k])


@cache
def _kernel() -> Any:
    def given(kind: Any, dimensions: int) -> Any:
        return numba.types.Array(kind, dimensions, "C", readonly=True)

    table, chances = given(numba.float64, 2), given(numba.float64, 3)
    arm, pairs = given(numba.int16, 2), given(numba.uint64, 2)
    signature = numba.void(arm, table, chances, table, table, pairs, numba.float64[:, ::1])
    return jit(_weigh, signature, fastmath={"reassoc"})  # which lets a sum be split among lanes


def _two_point_rates(horizon: int, decay: float) -> Vector:
    """The share of the remaining variance that a round takes if e stays high, and if it decays."""
    t = np.arange(1.0, horizon + 1)
    falling = (1 - decay) / (1 - decay + horizon * (t / horizon) ** decay - t)
    return np.stack([1 / (horizon - t + 1), falling], axis=1)


def _from_pulled(log: Log, chances: Vector) -> tuple[Vector, Vector]:
    """Each arm's estimate and its variance, from the pulled arm's propensity e alone.

    The weights are √e, and the estimate itself stands for the running mean in the scores. A round
    then adds nothing for an arm that it did not pull, so counts and missing outcomes do no harm.
    """
    pulled = chances if chances.ndim == 1 else chances[np.arange(len(log)), log.arm]
    arrived = ~np.isnan(log.reward)
    arm, reward, weight = log.arm[arrived], log.reward[arrived], pulled[arrived] ** -0.5
    n, scatter = (1, 0) if log.count is None else (log.count[arrived], row_scatter(log)[arrived])
    with np.errstate(divide="ignore", invalid="ignore"):
        total = np.bincount(arm, weight * n, log.arms)
        means = np.bincount(arm, weight * n * reward, log.arms) / total
        squares = weight**2 * (scatter + n * (reward - means[arm]) ** 2)
        return means, np.bincount(arm, squares, log.arms) / total**2


def _starves(arm: np.ndarray, chances: Vector) -> bool:
    """Whether an arm had no chance in some round, other than while the arms took opening turns."""
    if chances.all():
        return False
    rounds = np.flatnonzero(chances.min(axis=1) == 0)[-1] + 1
    counts = np.bincount(arm[:rounds], minlength=chances.shape[1])
    return bool(rounds == len(arm) or np.ptp(counts) > 1)


def _floor_decay(design: Design) -> float:
    """The least a for which the design keeps every arm's probability above a multiple of t^-a."""
    rates = [design.policy.explore_rate]
    if isinstance(design.randomizer, UniformSampling):
        rates.append(design.randomizer.rate)
    decays = [rate.decay for rate in rates if rate.scale]
    if design.allocation and design.allocation.floor:
        decays.append(design.allocation.floor_decay)
    if design.allocation and min(design.allocation.minimum or [0]) > 0:
        decays.append(0.0)
    if isinstance(design.randomizer, GumbelNoise) or (
        design.allocation and design.allocation.temper == 0
    ):
        decays.append(0.0)
    return min(decays, default=np.inf)


class AwAipw(Method):
    """A weighted mean of AIPW scores, with weights that make its error normal.

    `weights` are "two_point", or √e for "constant" allocation of variance. Two-point weights
    allow for propensities that fall as t^-`decay`: by default as the design's floor, or else 0.7.
    """

    weights: Literal["two_point", "constant"] = "two_point"
    decay: Annotated[Real, Field(ge=0, lt=1)] | None = None

    def _rates(self, data: Evidence) -> Vector:
        if self.weights == "constant":
            return np.empty((0, 2))
        decay = self.decay
        if decay is None:
            decay = _floor_decay(data.design) if data.design else _DECAY
        horizon = int(data.checkpoints[-1])
        return _two_point_rates(horizon, decay if decay < 1 else _DECAY)

    def _fits(self, data: Evidence, question: Question) -> Vector:
        """For each row: the arms' estimates, their variances, and each contrast's covariance."""
        if isinstance(data, Logged):
            log, chances = data.whole, propensities_of(data, 0, self.kind)
            if chances.ndim == 1 or log.count is not None or np.isnan(log.reward).any():
                return np.hstack([*_from_pulled(log, chances), [0.0] * len(question.contrasts)])[
                    None
                ]
        count, rates, rows = len(data.arms), self._rates(data), []
        pairs = np.array([*((k, k) for k in range(count)), *question.contrasts], np.uint64)
        for chunk in traces(data):
            arm, reward = chunk.arrays["arm_trace"], chunk.arrays["reward_trace"]
            centres = np.ascontiguousarray(np.nan_to_num(chunk.means))
            if "propensities" in chunk.arrays:
                parts: Any = [(slice(None), np.ascontiguousarray(chunk.arrays["propensities"]))]
            else:
                each = range(len(chunk))
                parts = (
                    (slice(r, r + 1), propensities_of(chunk, r, self.kind)[None]) for r in each
                )
            for part, chances in parts:
                rows.append(out := np.empty((len(chances), count + len(pairs))))
                _kernel()(arm[part], reward[part], chances, rates, centres[part], pairs, out)
        return np.concatenate(rows)

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        count, support = len(data.arms), support_of(data)
        means, own, shared = np.split(self._fits(data, question), [count, 2 * count], axis=1)
        # With one outcome, or all alike, the scores' spread says nothing of the rewards'.
        own = np.where(data.variances > 0, own, np.nan)
        variances = [*own.T]
        for contrast, covariance in zip(question.contrasts, shared.T, strict=True):
            variances.append(own[:, contrast.arms].sum(axis=1) - 2 * covariance)
        return {
            target: Normal(
                target.of(means),
                np.sqrt(np.maximum(variance, 0.0)),
                question,
                _WHY,
                limits(support, target.versus is not None),
            )
            for target, variance in zip(question.targets(count), variances, strict=True)
        }

    def objection(self, data: Evidence) -> str | None:
        if data.design and _floor_decay(data.design) >= 1:
            return (
                "it needs allocation probabilities that fall more slowly than 1/t, and the design "
                "has no such floor (see Allocation)"
            )
        if "propensities" in data.arrays:
            if _starves(data.arrays["arm_trace"][0], data.arrays["propensities"][0]):
                return "it needs every arm to keep a positive propensity, and in this log one is 0"
        elif (chances := data.log(0).propensities) is not None and not chances.all():
            return "it needs positive propensities, and in this log one is 0"
        return why_not_fixed(data)

    def assumptions(self, data: Evidence) -> str:
        return (
            "independent rewards with constant means, true propensities that fall more slowly "
            "than 1/t, and a length fixed in advance and large enough for normal errors"
        )
