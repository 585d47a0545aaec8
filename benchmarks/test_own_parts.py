"""A user's stateful policy, the manual's EXP3, against a plain Numba loop written for it alone."""

import math
from functools import partial

import numba
import numpy as np
import pytest

import rmab_fast as rf
from benchmarks.timing import seconds
from tests.checks import assert_same_mean
from tests.test_extending import MyExp3

GAMMA = 0.1


@numba.njit(parallel=True, error_model="numpy")
def plain_exp3(means, horizon, replications):
    """It keeps the weights themselves, so a round takes one exponential at most."""
    count = len(means)
    pulls, sums = np.zeros((replications, count)), np.zeros((replications, count))
    for r in numba.prange(replications):
        weights, total = np.ones(count), float(count)
        for t in range(horizon):
            left, arm, chance = np.random.random(), t, 1.0
            for arm in range(count if t >= count else 0):
                chance = (1 - GAMMA) * weights[arm] / total + GAMMA / count
                left -= chance
                if left < 0:
                    break
            pulls[r, arm] += 1
            if np.random.random() < means[arm]:
                sums[r, arm] += 1
                total -= weights[arm]
                weights[arm] *= math.exp(GAMMA / (count * chance))
                total += weights[arm]
                if total > 1e100:
                    weights, total = weights / total, 1.0
    return pulls, sums


class KeptWeights(rf.Policy):
    """EXP3 with the plain loop's shortcut."""

    state = rf.State(weight=1.0)

    def probabilities(self, arms, t, out):
        total = 0.0
        for k in range(len(out)):
            total += arms.weight[k]
        for k in range(len(out)):
            arms.weight[k] *= 1 / total
            out[k] = (1 - GAMMA) * arms.weight[k] + GAMMA / len(out)

    def update(self, arms, arm, reward, probability):
        arms.weight[arm] *= math.exp(GAMMA * reward / (self.arms * probability))


@pytest.mark.parametrize("policy", [KeptWeights(), MyExp3(GAMMA)], ids=lambda p: p.kind)
def test_exp3(measure, report, policy):
    means = np.array([0.9, 0.7, 0.5, 0.3, 0.1])
    design = rf.Design(policy, horizon=1000, opening="turns")
    ours = partial(rf.simulate, rf.Bernoulli(means), design, replications=1000, seed=1)
    plain = partial(plain_exp3, means, 1000, 1000)
    assert_same_mean(ours().pulls, plain()[0])
    job = f"a user's EXP3 ({policy.kind}), K 5, T 1,000, R 1,000"
    report(job, measure(ours), {"plain Numba": seconds(plain)}, 2)
