"""cMLE against contrastive divergence at equal accuracy, and its cost as the horizon grows."""

import math
import time

import numba
import numpy as np
import pytest

import rmab_fast as rf
from benchmarks.timing import seconds

ARMS = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])


@numba.njit(fastmath=True)
def _sweep(arm, x, mu, scale, seen, odds, total, factor):
    """One random-walk Metropolis move of each reward. It touches only what the move changes."""
    rounds, count = odds.shape
    for s in range(rounds):
        k, move = arm[s], 2.4 * np.random.standard_normal()
        ratio, n, change = math.exp(-move * (x[s] - mu[k] + move / 2)), 0, 1.0
        for t in range(max(s + 1, count), rounds):
            if seen[t, k] != n:
                n = seen[t, k]
                change = math.exp(move / (n * scale))
            factor[t] = change
            ratio *= total[t] / (total[t] + odds[t, k] * (change - 1))
            ratio *= change if arm[t] == k else 1.0
        if np.random.random() < ratio:
            x[s] += move
            for t in range(max(s + 1, count), rounds):
                total[t] += odds[t, k] * (factor[t] - 1)
                odds[t, k] *= factor[t]


@numba.njit(fastmath=True)
def contrastive_divergence(arm, reward, count, scale, sweeps, seed):
    """Greedy with sd 1: one persistent chain, gradient steps scaled by the pulls, then averaged."""
    np.random.seed(seed)
    rounds = len(arm)
    seen, odds = np.zeros((rounds, count), np.int64), np.ones((rounds, count))
    pulls, sums = np.zeros(count, np.int64), np.zeros(count)
    for t in range(rounds):
        if t >= count:
            seen[t], odds[t] = pulls, np.exp(sums / (pulls * scale))
        pulls[arm[t]] += 1
        sums[arm[t]] += reward[t]
    x, mu, average = reward.copy(), sums / pulls, np.zeros(count)
    total, factor, burn_in = odds.sum(axis=1), np.empty(rounds), sweeps // 20
    for sweep in range(sweeps):
        _sweep(arm, x, mu, scale, seen, odds, total, factor)
        rate = 0.5 / (1 + sweep) ** 0.55
        for t in range(rounds):
            mu[arm[t]] += rate * (reward[t] - x[t]) / pulls[arm[t]]
        if sweep >= burn_in:
            average += mu
    return average / (sweeps - burn_in)


def simulated(policy, scale, horizon, replications):
    design = rf.Design(policy, rf.GumbelNoise(scale), horizon=horizon)
    return rf.simulate(ARMS, design, replications=replications, seed=1)


def test_against_contrastive_divergence(benchmark, report):
    result = simulated(rf.Greedy(), 1, 100, 8)
    logs = [result.log(r) for r in range(len(result))]

    def fits(tolerance, seed):
        settings = {"sd": 1, "seed": seed, "tolerance": tolerance}
        return [rf.cmle(log, result.design, **settings).means for log in logs]

    exact = np.array(fits(3e-4, seed=99))

    def error(means):
        return np.sqrt(np.mean((np.array(means) - exact) ** 2))

    own_error = error([fits(0.05, seed) for seed in range(10)])
    benchmark.pedantic(fits, (0.05, 0), rounds=20)
    own = seconds(lambda: fits(0.05, 0), repeats=20) / len(logs)
    contrastive_divergence(logs[0].arm, logs[0].reward, len(ARMS), 1.0, 1, 0)
    # The baseline is charged for the longest run that was still less accurate.
    charged = 0.0
    for sweeps in 500 * 2 ** np.arange(9):
        began = time.perf_counter()
        means = [
            contrastive_divergence(log.arm, log.reward, len(ARMS), 1.0, sweeps, seed)
            for seed, log in enumerate(logs)
        ]
        if error(means) <= own_error:
            break
        charged = (time.perf_counter() - began) / len(logs)
    else:
        pytest.fail(f"the baseline's error stayed at {error(means):.2g}, over {own_error:.2g}")
    report(
        "a cMLE fit, T = 100, scale 1", own, {"contrastive divergence, as accurate": charged}, 20
    )


def test_cost_is_linear_in_the_horizon(measure, report):
    def fit_at(horizon):
        result = simulated(rf.Greedy(), 1, horizon, 1)
        log = result.log(0)
        return lambda: rf.cmle(log, result.design, sd=1, tolerance=0.05)

    short = {"100 fits at T = 1,000": 100 * seconds(fit_at(1000), 5)}
    report("a cMLE fit, T = 100,000", measure(fit_at(100_000)), short, 1 / 1.5)


@pytest.mark.parametrize(("scale", "replications"), [(1, 1000), (0.18, 200)])
def test_many_long_replications(benchmark, report, scale, replications):
    simulated(rf.Greedy(), scale, 100, 4).summary("cmle")
    benchmark.pedantic(lambda: simulated(rf.Greedy(), scale, 10_000, replications).summary("cmle"))
    job = f"cMLE for {replications:,} replications, T = 10,000, scale {scale}"
    report(job, benchmark.stats["mean"], {"a minute for 1,000": 60 * replications / 1000}, 1)
