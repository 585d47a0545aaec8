import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import rmab_fast as rf
from rmab_fast.planning import bounds
from rmab_fast.study.matching import _search

COINS = rf.Bernoulli([0.9, 0.7, 0.5, 0.3, 0.1])
NORMALS = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])


def pseudo_regret(result, checkpoint=-1):
    means = np.array(result.arms.means)
    return result.arrays["pulls"][checkpoint] @ (means.max() - means)


def test_bounds_equal_the_theorems_worked_by_hand():
    log = math.log(1000)
    assert bounds.ucb_bound([0.25, 0.75, 0.75], 1000) == pytest.approx(16.5 * log + 2.144934)
    divergence = 0.2 * math.log(0.2 / 0.8) + 0.8 * math.log(0.8 / 0.2)
    assert bounds.bernoulli_thompson_bound([0.8, 0.2], 1000, epsilon=0.5) == pytest.approx(
        (2.25 / divergence + 1) * 0.6 * log
    )
    assert bounds.bernoulli_thompson_bound([1, 0], 1000) == pytest.approx(log)
    unit = [13, 0.5 * log + 36 * math.log(250) + 13]
    assert bounds.gaussian_thompson_bound([1, 0.5], [1, 1000]) == pytest.approx(unit)
    assert bounds.gaussian_thompson_bound([3, 1.5], [1, 1000], sd=3) / 3 == pytest.approx(unit)


@given(
    st.lists(st.integers(0, 1000), min_size=2, max_size=6), st.sampled_from(["ucb1", "thompson"])
)
def test_bounds_rise_and_mirror_with_the_goal(thousandths, policy):
    means, rounds = np.array(thousandths) / 1000, [1, 10, 1000]
    design = rf.Design(policy, "uniform_sampling", horizon=1000)
    bound = rf.regret_bound(rf.Bernoulli(means), design, rounds)
    assert np.all(np.diff(bound, prepend=0) >= 0)
    lower = design.replace(lower_is_better=True)
    assert rf.regret_bound(rf.Bernoulli(1 - means), lower, rounds) == pytest.approx(bound)


@pytest.mark.parametrize(
    ("arms", "policy", "settings"),
    [
        (NORMALS, rf.UCB1(), {}),
        (COINS, rf.UCB1(sd=0.1), {}),
        (COINS, rf.Greedy(), {}),
        (COINS, rf.Thompson(prior_alpha=9), {}),
        (COINS, rf.Thompson(family="gaussian"), {}),
        (NORMALS, rf.NarrowThompson(), {}),
        (NORMALS, rf.Thompson(sd=0.1), {}),
        (NORMALS, rf.Thompson(prior_sd=0.01), {}),
        (rf.Gaussian([1, 0], sd=[1, 2]), rf.Thompson(), {}),
        (rf.StudentT([1, 0], df=3), rf.Thompson(), {}),
        (COINS, rf.UCB1(), {"randomizer": rf.WaterFilling(scale=6)}),
        (COINS, rf.UCB1(), {"randomizer": rf.WaterFilling(decay=0.5)}),
        (COINS, rf.UCB1(), {"randomizer": rf.GumbelNoise()}),
        (COINS, rf.UCB1(), {"delay": 3}),
        (COINS, rf.UCB1(), {"batches": rf.Batches(size=10)}),
        (COINS, rf.UCB1(), {"stop": rf.LilStop()}),
    ],
)
def test_no_bound_outside_the_conditions(arms, policy, settings):
    assert rf.regret_bound(arms, rf.Design(policy, horizon=100, **settings), [100]) is None


@pytest.mark.parametrize("t", [0, [10, math.nan], "ten"])
def test_bad_rounds_are_refused(t):
    with pytest.raises(rf.InputError, match="at least 1"):
        rf.regret_bound(COINS, rf.Design(rf.UCB1(), horizon=100), t)


@pytest.mark.parametrize("randomizer", [rf.UniformSampling(), rf.WaterFilling()])
def test_rucb_regret_is_under_its_bound_and_logarithmic(randomizer):
    rounds = [10, 100, 1000, 10_000, 100_000, 1_000_000]
    arms, design = rf.Bernoulli([0.8, 0.2]), rf.Design(rf.UCB1(), randomizer, horizon=rounds[-1])
    result = rf.simulate(arms, design, replications=64, seed=1, checkpoints=rounds)
    regret = pseudo_regret(result, slice(None))
    assert np.all(regret.mean(axis=1) < rf.regret_bound(arms, design, rounds))
    # The worse arm is pulled until its bonus √(2·ln T/n) is the gap plus the best arm's bonus.
    late = np.array(rounds[-3:])
    pulls = 2 * np.log(late) / (0.6 + np.sqrt(2 * np.log(late) / late)) ** 2
    gain = np.diff(regret[-3:], axis=0)
    mcse = gain.std(axis=1, ddof=1) / math.sqrt(len(result))
    assert np.all(abs(gain.mean(axis=1) - 0.6 * np.diff(pulls)) < 4 * mcse)


@pytest.mark.parametrize(
    ("policy", "randomizer", "parameter"),
    [
        (rf.Greedy(), rf.GumbelNoise(), "randomizer_scale"),
        (rf.Greedy(), rf.LaplaceNoise(100), "randomizer_epsilon"),
        (rf.Greedy(), rf.PrivateCounter(1, bounds=(-3, 4)), "randomizer_epsilon"),
        (rf.Greedy(), rf.WaterFilling(), "randomizer_scale"),
        (rf.EpsilonGreedy(), None, "policy_epsilon"),
        (rf.DecayingEpsilonGreedy(), None, "policy_c"),
    ],
)
def test_a_match_holds_on_fresh_replications(policy, randomizer, parameter):
    reference = rf.Design(rf.UCB1(), horizon=100)
    design = rf.Design(policy, randomizer, horizon=100)
    match = rf.match_regret(NORMALS, design, reference, replications=4000, seed=1)
    assert (match.matched, match.parameter) == (True, parameter)
    own, other = (
        pseudo_regret(rf.simulate(NORMALS, d, replications=4000, seed=2))
        for d in (match.design, reference)
    )
    assert abs(own.mean() - other.mean()) < 4 * math.sqrt(2) * match.mcse
    assert match.mcse == pytest.approx(np.std(own - other) / math.sqrt(4000), rel=0.1)


def test_matching_recovers_a_known_setting():
    reference = rf.Design(rf.EpsilonGreedy(0.5), rf.GumbelNoise(0.3), horizon=100)
    design = reference.replace(policy=rf.EpsilonGreedy(0.01))
    match = rf.match_regret(
        NORMALS, design, reference, parameter="epsilon", replications=2000, seed=1
    )
    assert match.design.policy.epsilon == pytest.approx(0.5, rel=0.01)
    assert match.design.randomizer == reference.randomizer


def test_no_match_is_said_so():
    arms, reference = rf.Bernoulli([0.8, 0.2]), rf.Design(rf.Thompson(), horizon=500)
    design = rf.Design(rf.UCB1(), rf.UniformSampling(), horizon=500)
    match = rf.match_regret(arms, design, reference, replications=200, seed=1)
    assert (match.matched, match.design) == (False, None)
    assert match.regret == min(regret for _, regret in match.scanned) > match.reference_regret
    assert str(match).startswith("no match for randomizer_scale")


def test_search_takes_the_first_zero_even_inside_a_narrow_dip():
    grid = [8.0, 4.0, 2.0, 1.0]
    assert _search(lambda x: (x - 5) * (x - 1.5), grid) == pytest.approx(5, rel=1e-3)
    assert _search(lambda x: (x - 3) * (x - 2.5), grid) == pytest.approx(3, rel=1e-3)
    assert _search(lambda x: -((x - 3) ** 2) - 1, grid) == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize(
    ("design", "parameter", "message"),
    [
        (rf.Design("greedy", horizon=50), None, "nothing to tune"),
        (rf.Design("greedy", "gumbel_noise", horizon=60), None, "reference.horizon = 50"),
        (rf.Design("greedy", "gumbel_noise", horizon=50), "delta", "choices: randomizer_scale"),
        (rf.Design("epsilon_greedy", rf.LaplaceNoise(1), horizon=50), "epsilon", "policy_epsilon"),
    ],
)
def test_matching_refuses_what_it_cannot_tune(design, parameter, message):
    reference = rf.Design("greedy", horizon=50)
    with pytest.raises(rf.InputError, match=message):
        rf.match_regret(NORMALS, design, reference, parameter=parameter, replications=9, seed=1)
