"""The further policies at K = 5, T = 1,000 and 1,000 replications, and random instances."""

from functools import partial

import numpy as np
import pytest

import rmab_fast as rf
from benchmarks import policy_baselines as plain
from benchmarks.cases import MEANS
from benchmarks.timing import seconds
from tests.checks import assert_same_mean

REPLICATIONS = 1000
POLICIES = {
    "top_two_thompson": rf.TopTwoThompson(),
    "exploration_sampling": rf.ExplorationSampling(),
    "kl_ucb": rf.KLUCB(),
    "ucbv": rf.UCBV(),
    "exp3": rf.Exp3(plain.GAMMA),
    "sliding_window_ucb": rf.SlidingWindowUCB(plain.WINDOW),
    "successive_elimination": rf.SuccessiveElimination(plain.DELTA),
    "sequential_halving": rf.SequentialHalving(),
    "gittins": rf.Gittins(plain.DISCOUNT),
    "play_the_winner": rf.PlayTheWinner(),
    "doubly_adaptive_coin": rf.DoublyAdaptiveCoin(),
    "permuted_blocks": rf.PermutedBlocks(10, plain.QUOTA),
    "ratio": rf.RandomAllocation(plain.QUOTA),
    "unknown_sd": rf.Thompson(sd="unknown"),
    "discount": rf.Thompson(discount=plain.DISCOUNT),
}
INTEGRATING = ("top_two_thompson", "exploration_sampling")
GAUSSIAN = (*INTEGRATING, "sliding_window_ucb", "unknown_sd")


def ours(arms, policy, replications=REPLICATIONS):
    design = rf.Design(policy, horizon=plain.T, opening="turns")
    return partial(rf.simulate, arms, design, replications=replications, seed=1, threads=1)


def jobs(name):
    """Ours, the baselines, and their replications: fewer where each would take many seconds."""
    gaussian = name in GAUSSIAN
    arms = rf.Gaussian(MEANS["gaussian"]) if gaussian else rf.Bernoulli(MEANS["bernoulli"])
    count = 100 if name in INTEGRATING else REPLICATIONS
    arguments = np.random.default_rng(1), np.array(arms.means), count
    baselines = {
        "plain Numba": partial(plain.plain_loop(name, gaussian), *arguments),
        "NumPy": partial(plain.vectorised, name, gaussian, *arguments),
    }
    return ours(arms, POLICIES[name]), baselines, count


@pytest.mark.parametrize("name", POLICIES)
def test_policy(measure, report, name):
    job, baselines, count = jobs(name)
    pulls = job().pulls
    for baseline in baselines.values():
        assert_same_mean(np.log(pulls), np.log(baseline()[0]))
    times = {kind: seconds(baseline) * REPLICATIONS / count for kind, baseline in baselines.items()}
    report(f"{POLICIES[name]!r}, T = 1,000", measure(job), times, 2, ("further policies", 5))


@pytest.mark.parametrize("policy", [rf.EpsilonGreedy(), rf.UCB1(), rf.Thompson()], ids=repr)
@pytest.mark.parametrize(
    "arms", [rf.Gaussian(rf.NormalMeans(5)), rf.Bernoulli(rf.BetaMeans(5, 2, 2))], ids=repr
)
def test_random_instances(measure, report, arms, policy):
    """Against the mean time of 20 of its own instances, since the gaps decide what is skipped."""
    job = ours(arms, policy)
    fixed = [seconds(ours(arms.replace(means=means), policy)) for means in job().true_means[:20]]
    report(f"{policy!r} on {arms!r}", measure(job, 20), {"fixed means": np.mean(fixed)}, 1 / 1.2)
