"""Every policy × randomizer once, each on a fresh draw of family, size, means and traces."""

import itertools

import numpy as np
import pytest

from benchmarks.baselines import Case
from benchmarks.cases import baseline_seconds, describe, ours

POLICIES = [
    *("greedy", "epsilon_greedy", "decaying_epsilon_greedy", "ucb1", "ucb", "lil_ucb"),
    *("thompson", "narrow_thompson", "round_robin", "random_allocation"),
]
COINS = ["none", "uniform_sampling", "water_filling"]
NOISES = ["laplace_noise", "gumbel_noise", "private_counter"]
PAIRS = [
    (policy, randomizer)
    for policy, randomizer in itertools.product(POLICIES, COINS + NOISES)
    if randomizer in COINS or policy != "round_robin"
]
FAMILIES = ["gaussian", "bernoulli", "poisson", "exponential", "student_t"]
# K, T and replications, sized to take a few seconds at most.
SIZES = [
    (2, 100, 10_000),
    (5, 100, 1000),
    (5, 1000, 1000),
    (2, 10**4, 1000),
    (5, 10**4, 1000),
    (5, 10**5, 256),
    (5, 10**6, 64),
    (2, 10**7, 32),
    (50, 1000, 1000),
    (50, 10**5, 64),
    (1000, 10**4, 64),
]


@pytest.mark.parametrize("index", range(len(PAIRS)), ids=["-".join(pair) for pair in PAIRS])
def test_sample(pytestconfig, measure, report, index):
    # Shuffled, not drawn one by one, so that every family and size comes up equally often.
    shuffle = np.random.default_rng(pytestconfig.option.draw).permutation(len(PAIRS))[index]
    count, horizon, replications = SIZES[shuffle % len(SIZES)]
    rng = np.random.default_rng([pytestconfig.option.draw, index])
    means = rng.uniform(0.05, 0.95, count if rng.random() < 0.7 else 1) * np.ones(count)
    traces = horizon * replications <= 10**7 and rng.random() < 0.3
    family = FAMILIES[shuffle % len(FAMILIES)]
    case = Case(*PAIRS[index], family, tuple(means), horizon, replications, traces)
    time = measure(ours(case), 2)
    report(describe(case), time, baseline_seconds(case, 500_000), 2, ("sampled jobs", 2))
