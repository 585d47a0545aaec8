"""Adaptively weighted AIPW (Hadad, Hirshberg, Zhan, Wager and Athey 2021)."""

from functools import cache
from typing import Annotated, Any, Literal

import numba
import numpy as np
from pydantic import Field

from rmab_fast.engine.follow import follow
from rmab_fast.errors import InputError
from rmab_fast.inference.method import Answer, Evidence, Method, Question, Target, Vector
from rmab_fast.inference.needs import hides_noise, traces, why_not_fixed
from rmab_fast.inference.t_tests import Normal
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.randomizers import GumbelNoise, UniformSampling
from rmab_fast.model.spec import Real
from rmab_fast.native.routine import jit

_DECAY = 0.7
_WHY = "an arm's rewards never vary, or it never had a chance of being pulled"


def _weigh(
    arm: np.ndarray,
    reward: np.ndarray,
    chances: np.ndarray,
    rates: np.ndarray,
    centre: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each arm's estimate, and the covariance of each of the `pairs` of estimates, in one pass.

    Scores are kept as offsets from `centre`, so that expanding their squares loses no digits.
    Without `rates` the weights are √e.
    """
    count = len(centre)
    n, mean, left = np.zeros(count), np.zeros(count), np.ones(count)
    h, term, weight, total = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count)
    sums = np.zeros((len(pairs), 4))
    for t in range(len(arm)):
        pulled = arm[t]
        if pulled < 0:
            break
        for k in range(count):
            e, share = chances[t, k], 1.0
            if len(rates):
                share = left[k] * (e * rates[t, 0] + (1 - e) * rates[t, 1])
                left[k] = max(left[k] - share, 0.0) if e > 0 else left[k]
            h[k] = np.sqrt(e * share)
            term[k] = h[k] * (mean[k] - centre[k])
        surprise = reward[t] - mean[pulled]
        term[pulled] += h[pulled] * surprise / chances[t, pulled]
        n[pulled] += 1
        mean[pulled] += surprise / n[pulled]
        for k in range(count):
            weight[k] += h[k]
            total[k] += term[k]
        for i in range(len(pairs)):
            j, k = pairs[i, 0], pairs[i, 1]
            sums[i, 0] += term[j] * term[k]
            sums[i, 1] += term[j] * h[k]
            sums[i, 2] += h[j] * term[k]
            sums[i, 3] += h[j] * h[k]
    for k in range(count):
        total[k] /= weight[k]
        out[k] = centre[k] + total[k]
    for i in range(len(pairs)):
        j, k = pairs[i, 0], pairs[i, 1]
        product = (
            sums[i, 0] - total[k] * sums[i, 1] - total[j] * (sums[i, 2] - total[k] * sums[i, 3])
        )
        out[count + i] = product / (weight[j] * weight[k])


@cache
def _kernel() -> Any:
    def given(kind: Any, dimensions: int) -> Any:
        return numba.types.Array(kind, dimensions, "C", readonly=True)

    vector, table = given(numba.float64, 1), given(numba.float64, 2)
    arm, pairs = given(numba.int16, 1), given(numba.uint64, 2)
    return jit(_weigh, numba.void(arm, vector, table, table, vector, pairs, numba.float64[::1]))


def _two_point_rates(horizon: int, decay: float) -> Vector:
    """The share of the remaining variance that a round takes if e stays high, and if it decays."""
    t = np.arange(1.0, horizon + 1)
    falling = (1 - decay) / (1 - decay + horizon * (t / horizon) ** decay - t)
    return np.stack([1 / (horizon - t + 1), falling], axis=1)


def _propensities(data: Evidence, r: int) -> Vector:
    if "propensities" in data.arrays:
        return np.ascontiguousarray(data.arrays["propensities"][r])
    if data.design is None:
        raise InputError(
            "aw_aipw needs every arm's propensity in every round, not just the pulled arm's: "
            "give a column for each arm, or the design"
        )
    reason = data.design.why_no_probabilities()
    if reason or hides_noise(data.design):
        reason = reason or "they depend on noise that was not recorded"
        raise InputError(f"aw_aipw needs the allocation probabilities, but {reason}")
    played = data.arrays["arm_trace"][r] >= 0
    log = Log(data.arrays["arm_trace"][r, played], data.arrays["reward_trace"][r, played])
    chances = follow(data.design, log, len(data.arms)).propensities
    assert chances is not None
    return chances


def _floor_decay(design: Design) -> float:
    """The least a for which the design keeps every arm's probability above a multiple of t^-a."""
    rates = [design.policy.explore_rate]
    if isinstance(design.randomizer, UniformSampling):
        rates.append(design.randomizer.rate)
    decays = [rate.decay for rate in rates if rate.scale]
    if design.allocation and design.allocation.floor:
        decays.append(design.allocation.floor_decay)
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

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        count, rates, rows = len(data.arms), self._rates(data), []
        pairs = np.array([*((k, k) for k in range(count)), *question.contrasts], np.uint64)
        for chunk in traces(data):
            arm, reward = chunk.arrays["arm_trace"], chunk.arrays["reward_trace"]
            for r, centre in enumerate(np.nan_to_num(chunk.means)):
                chances, out = _propensities(chunk, r), np.empty(count + len(pairs))
                _kernel()(arm[r, : len(chances)], reward[r], chances, rates, centre, pairs, out)
                rows.append(out)
        means, own, shared = np.split(np.array(rows), [count, 2 * count], axis=1)
        # With one outcome, or all alike, the scores' spread says nothing of the rewards'.
        own = np.where(data.variances > 0, own, np.nan)
        variances = [*own.T]
        for contrast, covariance in zip(question.contrasts, shared.T, strict=True):
            variances.append(own[:, contrast.arms].sum(axis=1) - 2 * covariance)
        return {
            target: Normal(target.of(means), np.sqrt(np.maximum(variance, 0.0)), question, _WHY)
            for target, variance in zip(question.targets(count), variances, strict=True)
        }

    def objection(self, data: Evidence) -> str | None:
        if data.design and _floor_decay(data.design) >= 1:
            return (
                "it needs allocation probabilities that fall more slowly than 1/t, and the design "
                "has no such floor (see Allocation)"
            )
        if "propensities" in data.arrays:
            chances = data.arrays["propensities"][0]
            # Until the first round that was drawn, the arms took turns.
            pulled = chances[np.arange(len(chances)), data.arrays["arm_trace"][0]]
            if pulled.min() == 1 or chances[(pulled < 1).argmax() :].min() == 0:
                return "it needs every arm to keep a positive propensity, and in this log one is 0"
        return why_not_fixed(data)

    def assumptions(self, data: Evidence) -> str:
        return (
            "independent rewards with constant means, true propensities that fall more slowly "
            "than 1/t, and a length fixed in advance and large enough for normal errors"
        )
