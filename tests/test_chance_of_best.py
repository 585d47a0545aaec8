"""The chance that each arm has the highest posterior draw, against SciPy."""

from functools import cache

import numba
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import special, stats

import rmab_fast as rf
from rmab_fast.model import laws
from rmab_fast.model.laws.best import CONTENDER, WIDTH, chance_of_best, small_chances
from rmab_fast.native.routine import jit


@cache
def finder(law):
    integrate, refine = chance_of_best(law.density), small_chances(law.density)

    def find(arms, count, refined):
        integrate(arms, count)
        if refined:
            refine(arms, count)

    return jit(find, numba.void(numba.from_dtype(CONTENDER)[::1], numba.int64, numba.boolean))


def chances(law, terms, refined=False):
    """From terms of shape lanes × arms × 2."""
    a, b = np.array(terms, float).T
    arms, count = np.zeros(len(a), CONTENDER), len(terms)
    arms["a"][:, :count], arms["b"][:, :count], arms["competes"] = a, b, 1
    finder(law)(arms, count, refined)
    return arms["chance"][:, :count].T


def scipy_law(law, a, b):
    if law is laws.NORMAL:
        return stats.norm(a, b)
    if law is laws.BETA:
        return stats.betaprime(a, b)  # the odds, which keep their digits near 1
    return (stats.gamma if law is laws.GAMMA else stats.invgamma)(a, scale=abs(b))


def exact(law, terms):
    """∫ Π_{j≠k} F_j dF_k, on a grid that merges every arm's quantiles, with Richardson's step."""
    each, levels = [scipy_law(law, *pair) for pair in terms], special.ndtr(np.linspace(-6, 6, 801))
    lowest_wins = terms[0][1] < 0

    def trapezoid(levels):
        grid = np.sort(np.concatenate([one.ppf(levels) for one in each]))
        below = np.array([one.sf(grid) if lowest_wins else one.cdf(grid) for one in each])
        rivals = np.array([np.delete(below, k, 0).prod(axis=0) for k in range(len(each))])
        return abs(np.trapezoid(rivals, below))

    return (4 * trapezoid(levels) - trapezoid(levels[::2])) / 3


def random_terms(law, rng, arms, sign=1):
    """Close races, among arms whose counts differ by up to 10,000 times."""
    n = 10 ** (rng.uniform(0, 5) + rng.uniform(0, 4, arms))
    z = rng.normal(size=arms) / np.sqrt(n)
    if law is laws.NORMAL:
        return np.c_[1000 + z, 1 / np.sqrt(n)]
    if law is laws.BETA:
        p = special.expit(rng.uniform(-7, 7) + 3 * z)
        return np.c_[0.5 + n * p, 0.5 + n * (1 - p)]
    return np.c_[n / 2, sign * np.exp(z) * (1 / n if law is laws.GAMMA else n)]


LAWS = {"normal": laws.NORMAL, "beta": laws.BETA, "gamma": laws.GAMMA}
LAWS["inverse gamma"] = laws.INVERSE_GAMMA
each_law = pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)


@each_law
def test_chances_match_scipy(law):
    rng = np.random.default_rng(0)
    for case in range(8):
        terms = random_terms(law, rng, 2 + case % 4, (-1) ** (case // 4))
        np.testing.assert_allclose(chances(law, [terms])[0], exact(law, terms), atol=4e-6, rtol=0)


@given(st.lists(st.floats(-2, 9), min_size=2, max_size=2))
def test_power_laws_share_in_proportion(powers):
    """The highest of Beta(a, 1) draws is each one's with a chance in proportion to its a."""
    a = 10.0 ** np.array(powers)
    assert chances(laws.BETA, [np.c_[a, [1, 1]]])[0] == pytest.approx(a / a.sum(), abs=4e-6)


def test_tiny_shapes_and_many_arms():
    terms = [[0.01, 0.01], [0.01, 1.01], [1.01, 0.01]]
    # With shapes this small the logit is about E₂/b - E₁/a, so draw its logs exactly.
    rng, size = np.random.default_rng(1), 400_000
    logs = np.log(rng.gamma(np.add(terms, 1), size=(size, 3, 2)))
    logs -= rng.exponential(size=(size, 3, 2)) / terms
    share = np.bincount((logs[..., 0] - logs[..., 1]).argmax(axis=1)) / size
    ours = chances(laws.BETA, [terms])[0]
    assert (abs(ours - share) < 4 * np.sqrt(ours * (1 - ours) / size)).all()
    a = np.linspace(1, 30, 500)
    assert chances(laws.BETA, [np.c_[a, np.ones(500)]])[0] == pytest.approx(a / a.sum(), abs=1e-6)


@each_law
@pytest.mark.parametrize("refined", [False, True])
def test_a_lane_does_not_depend_on_the_others(law, refined):
    rng = np.random.default_rng(2)
    terms = np.array([random_terms(law, rng, 4) for _ in range(WIDTH - 3)])
    terms[::3, 1:3, 0] *= [1.5, 0.3]  # far apart
    alone = [chances(law, [lane], refined)[0] for lane in terms]
    np.testing.assert_array_equal(chances(law, terms, refined), alone)


def log_upset(behind, ahead, grid):
    return special.logsumexp(behind.logpdf(grid) + ahead.logcdf(grid)) + np.log(grid[1] - grid[0])


@pytest.mark.parametrize(
    ("law", "terms"),
    [
        (laws.NORMAL, [[1.5, 0.05], [1, 0.07], [0.1, 0.1]]),
        (laws.BETA, [[600, 400], [150, 250], [3, 90]]),
        (laws.GAMMA, [[400, 1 / 250], [100, 1 / 150], [4, 1 / 50]]),
        (laws.INVERSE_GAMMA, [[400, 700], [200, 150], [50, 10]]),
    ],
    ids=LAWS,
)
def test_tiny_chances_keep_their_size(law, terms):
    leader, *rest = (scipy_law(law, *pair) for pair in terms)
    expected = [log_upset(one, leader, np.linspace(0.3, 3, 4000)) for one in rest]
    assert max(expected) < -15
    assert np.log(chances(law, [terms], True)[0, 1:]) == pytest.approx(expected, abs=0.1)


def test_chances_that_would_underflow_keep_their_ratio():
    ours = chances(laws.NORMAL, [[[100, 0.6], [0, 0.8], [0.01, 0.8]]], True)[0]
    expected = special.log_ndtr(-99.99) - special.log_ndtr(-100)
    assert np.log(ours[2] / ours[1]) == pytest.approx(expected, abs=1e-3)


def test_tempering_sees_tiny_chances():
    policy, allocation = rf.Thompson(sd=1), rf.Allocation(temper=0.05)
    design = rf.Design(policy, horizon=3, opening="turns", allocation=allocation)
    log = rf.simulate(rf.Gaussian([12, 0]), design, replications=1, seed=1, traces=True).log(0)
    weight = special.ndtr((log.reward[1] - log.reward[0]) / np.sqrt(2)) ** 0.05
    assert log.propensities[2, 1] == pytest.approx(weight / (1 + weight), rel=1e-3)
