"""Confidence sequences, against their definitions and at every round."""

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st
from scipy import integrate, stats

import rmab_fast as rf
from rmab_fast.inference.method import Question, Target
from rmab_fast.inference.t_tests import Naive
from tests.test_replay import STUDY

RHO = 12.60056  # tightest at 100 pulls, for α = 0.05


def first_row(log, **settings):
    return rf.analyze(log, methods="sequence", **settings).table.to_pylist()[0]


@pytest.mark.parametrize(("arms", "alpha"), [(1, 0.05), (2, 0.1)])
def test_known_sd_matches_howards_boundary_with_a_union_bound(arms, alpha):
    log = rf.Log(np.arange(100 * arms) % arms, np.full(100 * arms, 3.0))
    row = first_row(log, sd=2, alpha=alpha)
    assert (row["upper"] - 3) * 100 / 2 == pytest.approx(30.35209, abs=1e-5)
    assert row["lower"] + row["upper"] == pytest.approx(6)


def test_the_mixture_does_not_follow_the_logs_length():
    row = first_row(rf.Log([0] * 900, [3.0] * 900), sd=1)
    expected = np.sqrt((900 + RHO) * (np.log1p(900 / RHO) + 2 * np.log(20))) / 900
    assert row["upper"] - 3 == pytest.approx(expected)


def test_bernoulli_bounds_are_where_the_integrated_ratio_is_one_over_alpha():
    row = first_row(rf.Log([0] * 50, [1] * 20 + [0] * 30))
    for p in row["lower"], row["upper"]:
        prior = stats.beta(RHO * p, RHO * (1 - p))
        ratio = prior.expect(lambda q, p=p: (q / p) ** 20 * ((1 - q) / (1 - p)) ** 30)
        assert ratio == pytest.approx(20, rel=1e-4)


def test_unknown_sd_bounds_are_where_the_integrated_ratio_is_one_over_alpha():
    x = np.random.default_rng(1).normal(5, 3, 25)
    row = first_row(rf.Log([0] * 25, x))

    def marginal(y, covariance):  # over the scale, with the measure dσ/σ
        square = y @ np.linalg.solve(covariance, y)
        mass = integrate.quad(lambda s: (3 / s) ** 26 * np.exp(-square / (2 * s * s) + 12), 0.5, 40)
        return mass[0] / np.sqrt(np.linalg.det(covariance))

    for mean in row["lower"], row["upper"]:
        ratio = marginal(x - mean, np.eye(25) + 1 / RHO) / marginal(x - mean, np.eye(25))
        assert ratio == pytest.approx(20, rel=1e-4)


@pytest.mark.parametrize("rewards", [[2.5], [2.5, 7.0], [2.5] * 500])
def test_too_little_spread_leaves_the_interval_unbounded(rewards):
    findings = rf.analyze(rf.Log([0] * len(rewards), rewards), methods="sequence", arm_null=0)
    row = findings.table.to_pylist()[0]
    assert (row["lower"], row["upper"], row["p_value"] > 0.05) == (-np.inf, np.inf, True)
    assert "unbounded" in str(findings)


def test_a_huge_mean_costs_no_digits():
    x = np.random.default_rng(2).normal(size=400)
    near, far = (first_row(rf.Log([0] * 400, x + shift)) for shift in (0, 1e9))
    assert far["upper"] - 1e9 == pytest.approx(near["upper"], abs=1e-6)


@given(st.sampled_from([None, 0.7]), st.booleans(), st.floats(-1.2, 1.2), st.integers(0, 99))
def test_p_values_agree_with_the_intervals(sd, binary, null, seed):
    arms = (rf.Bernoulli if binary else rf.Gaussian)([0.7, 0.2, 0.0])
    design = rf.Design(rf.Greedy(), rf.UniformSampling(), horizon=300)
    result = rf.simulate(arms, design, replications=30, seed=seed)
    for side in "two-sided", "greater", "less":
        question = Question((Target(0, 1), Target(2, 0)), 0.05, side)
        for answer in rf.Sequence(sd).answer(result, question).values():
            assert ((answer.p_value(null) < 0.05) == answer.rejects(null)).all()


@pytest.mark.parametrize(
    ("arms", "sd"),
    [("Gaussian, 2 equal", 1.0), ("Gaussian, 2 equal", None), ("Bernoulli, 2 equal", None)],
)
def test_the_truth_is_seldom_excluded_at_any_round(arms, sd):
    design = rf.Design(rf.LilUCB(), rf.WaterFilling(), horizon=500)
    world = STUDY["ARMS"][arms]
    assert 0 < STUDY["ever_wrong"](world, design, 1500, 3, rf.Sequence(sd), peeks=20) <= 0.05
    assert STUDY["ever_wrong"](world, design, 400, 3, Naive(), peeks=20) > 0.15


def test_a_contrast_with_a_known_sd_has_the_closed_form():
    n, x = np.array([300, 40]), np.random.default_rng(3).normal(size=340)
    rows = rf.analyze(rf.Log(np.repeat([0, 1], n), x), methods="sequence", sd=2).table.to_pylist()
    half = 2 * np.sqrt((2 * np.log(20) + np.log1p(n / RHO).sum()) * ((n + RHO) / n**2).sum())
    assert rows[2]["upper"] - rows[2]["estimate"] == pytest.approx(half, rel=1e-5)
    assert rows[2]["estimate"] - rows[2]["lower"] == pytest.approx(half, rel=1e-5)


@settings(max_examples=30)
@given(st.booleans(), st.integers(1, 200), st.integers(1, 200), st.floats(0, 1), st.integers(0, 99))
def test_a_contrast_spans_the_pairs_of_means_that_the_product_allows(binary, n0, n1, rate, seed):
    rng, arm = np.random.default_rng(seed), np.repeat([0, 1], [n0, n1])
    x = 1.0 * (rng.random(len(arm)) < rate) if binary else rng.normal(arm, 1 + 3 * arm * rate)
    row = rf.analyze(rf.Log(arm, x), methods="sequence").table.to_pylist()[2]
    assume(np.isfinite(row["upper"]) and row["upper"] - row["lower"] < 8)
    means = np.linspace(1e-9, 1 - 1e-9, 1001) if binary else np.linspace(-8, 9, 1001)

    def log_mixture(y):
        n, wins = len(y), y.sum()
        if binary:
            return stats.betabinom.logpmf(
                wins, n, RHO * means, RHO * (1 - means)
            ) - stats.binom.logpmf(wins, n, means)
        squares = ((y[:, None] - means) ** 2).sum(axis=0)
        shrunk = squares - (wins - n * means) ** 2 / (n + RHO)
        return (n * np.log(squares / shrunk) - np.log1p(n / RHO)) / 2

    inside = np.add.outer(log_mixture(x[arm == 1]), log_mixture(x[arm == 0])) < np.log(20)
    differences, step = np.subtract.outer(means, means)[inside], means[1] - means[0]
    assert differences.min() - 2.1 * step <= row["lower"] <= differences.min() + 1e-6
    assert differences.max() - 1e-6 <= row["upper"] <= differences.max() + 2.1 * step
