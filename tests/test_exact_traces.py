"""On one reward table, a deterministic design makes exactly the pulls of a naive loop."""

import numpy as np
import pytest

import rmab_fast as rf
from tests import naive

GAUSSIAN = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])
BERNOULLI = rf.Bernoulli([0.9, 0.7, 0.5, 0.3, 0.1])
POLICIES = [rf.Greedy(), rf.UCB1(), rf.UCB(), rf.LilUCB(), rf.LilUCB(offset=0), rf.RoundRobin()]


def assert_traces(arms, design, replications=4, score=None):
    design = design.replace(ties="first", opening="turns")
    result = rf.simulate(arms, design, replications=replications, seed=5, traces=True)
    for r, rewards in enumerate(naive.table(arms, 5, replications, design.horizon)):
        pulled, gains = naive.play(result.design, rewards, score)
        assert result.stopping_time[r] == len(pulled)
        np.testing.assert_array_equal(result.arm_trace[r, : len(pulled)], pulled)
        np.testing.assert_array_equal(result.reward_trace[r, : len(pulled)], gains)
        assert (result.arm_trace[r, len(pulled) :] == -1).all()
        assert np.isnan(result.reward_trace[r, len(pulled) :]).all()
    return result


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
@pytest.mark.parametrize(
    "arms",
    [
        GAUSSIAN,
        BERNOULLI,
        rf.Gaussian([0, 0, 0], sd=[0.5, 1, 2]),
        rf.Bernoulli([0.5] * 11),
        rf.Bernoulli([0, 0]),
    ],
    ids=["gaussian", "bernoulli", "equal", "eleven", "all-tied"],
)
def test_policies(arms, policy):
    # From 1,000 rounds on, equal turns are drawn as totals, and do not read the reward table.
    assert_traces(arms, rf.Design(policy, horizon=999 if policy.rotates else 2500))


@pytest.mark.parametrize("policy", POLICIES[:4], ids=repr)
@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize("arms", [GAUSSIAN, BERNOULLI, rf.Poisson([3, 2.5, 1])], ids=repr)
def test_streaks_change_no_pull_of_millions(arms, policy, lower_is_better):
    design = rf.Design(policy, horizon=30_000, ties="first", lower_is_better=lower_is_better)
    skipped = rf.simulate(arms, design, replications=64, seed=2, traces=True)
    stepped = skipped.again(range(64), traces=True, skip=False)
    np.testing.assert_array_equal(skipped.arm_trace, stepped.arm_trace)
    np.testing.assert_array_equal(skipped.reward_trace, stepped.reward_trace)


@pytest.mark.parametrize(
    "options",
    [
        {"lower_is_better": True},
        {"delay": 1},
        {"delay": 17},
        {"delay": 1000},
        {"batches": rf.Batches(size=25)},
        {"batches": rf.Batches(size=7, burn_in=30), "delay": 11},
        {"batches": rf.Batches(size=10), "delay": 23},
        {"batches": rf.Batches(looks=[3, 40, 41, 150, 300])},
        {"stop": rf.GapStop(0.6)},
        {"stop": rf.GapStop(0.3), "lower_is_better": True, "delay": 4},
        {"stop": rf.GapStop(0.4), "batches": rf.Batches(size=12)},
        {"stop": rf.LilStop(ratio=1.2)},
        {"stop": rf.MeanStop(0.6, width=1, arm=1)},
        {"stop": rf.MeanStop(0.7, arm=1, side="below")},
        {"stop": rf.SequentialTest(alpha=0.3, versus=4, sd=0.6, tightest=20)},
    ],
    ids=str,
)
@pytest.mark.parametrize("policy", [rf.UCB1(), rf.RoundRobin()], ids=repr)
def test_delay_batches_and_stopping(policy, options):
    assert_traces(GAUSSIAN, rf.Design(policy, horizon=300, **options), replications=20)


def test_a_users_table_is_read_in_order():
    rewards = np.random.default_rng(0).normal(size=(3, 200))
    result = assert_traces(rf.RewardTable(rewards), rf.Design(rf.UCB(sd=1), horizon=200))
    assert result.reward_trace[0].tolist() == naive.play(result.design, rewards)[1]


def test_a_users_policy():
    @rf.policy
    def root(mean, n, t, arms, horizon, c):
        return mean + c * (t / horizon / arms / n) ** 0.25

    design = rf.Design(root.replace(c=3), horizon=400)
    assert_traces(GAUSSIAN, design, score=lambda m, n, t: m + 3 * (t / 400 / 5 / n) ** 0.25)
