import math
import pickle
import random

import numpy as np
import pytest

import rmab_fast as rf

ARMS = rf.Gaussian([1, 0.5, 0.2], sd=2)
WIDTH = 1.0


def run(policy, randomizer=None, **options):
    design = rf.Design(policy, randomizer, horizon=120, **options)
    return rf.simulate(ARMS, design, replications=50, seed=1).pulls


@rf.policy
def own_ucb1(mean, n, t, sd):
    return mean + sd * math.sqrt(2 * math.log(t) / n)


@rf.policy
def own_thompson(z, sd, n, mean):
    return mean + sd / np.sqrt(n) * z


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"randomizer": rf.UniformSampling()},
        {"randomizer": rf.WaterFilling(), "stop": rf.LilStop(2)},
        {"randomizer": rf.LaplaceNoise(5), "stop": rf.GapStop(1)},
        {"randomizer": rf.GumbelNoise(0.3), "stop": rf.SequentialTest(0.5)},
        {"randomizer": rf.PrivateCounter(50, (-3, 3)), "delay": 3},
        {"stop": rf.PosteriorStop(0.9), "lower_is_better": True},
    ],
    ids=str,
)
def test_it_makes_the_pulls_of_the_built_in_policy_that_it_spells(options):
    np.testing.assert_array_equal(run(own_ucb1, **options), run(rf.UCB1(), **options))
    np.testing.assert_array_equal(run(own_thompson, **options), run(rf.Thompson(), **options))


def test_batches_need_a_deterministic_score():
    options = {"batches": rf.Batches(size=10), "allocation": rf.Allocation(floor=0.1)}
    np.testing.assert_array_equal(run(own_ucb1, **options), run(rf.UCB1(), **options))
    with pytest.raises(rf.InputError, match="random score is not known"):
        run(own_thompson, **options)


def bonus(n):
    return WIDTH / math.sqrt(n)


def test_a_changed_global_or_helper_is_another_policy(monkeypatch):
    policy = rf.Custom(lambda mean, n: mean + bonus(n))
    design = rf.Design(policy, horizon=120)
    before = design.resolve(ARMS.known).to_dict()
    monkeypatch.setitem(globals(), "WIDTH", 2 * math.sqrt(2 * math.log(10)))
    assert design.resolve(ARMS.known).to_dict() != before
    np.testing.assert_array_equal(run(policy), run(rf.UCB()))
    monkeypatch.setitem(globals(), "bonus", lambda n: 0.0)
    np.testing.assert_array_equal(run(policy), run(rf.Greedy()))


def test_it_pickles_by_value():
    copy = pickle.loads(pickle.dumps(own_ucb1))
    assert copy == own_ucb1
    assert copy.resolve(ARMS.known) == own_ucb1.resolve(ARMS.known)
    np.testing.assert_array_equal(run(copy), run(own_ucb1))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda mean: open(mean), "cannot compile the policy 'lambda' at .*line.*open"),  # noqa: SIM115
        (lambda mean: np.random.normal(mean), "own random numbers"),
        (lambda mean: random.gauss(mean, 1), "own random numbers"),
        (lambda mean: (mean, mean), "must return one number"),
        (lambda mean, count: mean, "unknown score function argument 'count'"),
        (lambda mean: math.log(mean - 100), "in round 4: a score is NaN"),
    ],
)
def test_a_bad_function_gets_a_short_error(function, message):
    with pytest.raises(rf.InputError, match=message) as error:
        run(rf.policy(function))
    assert len(str(error.value)) < 450
