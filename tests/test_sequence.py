"""Confidence sequences, against their definitions and at every round."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import rmab_fast as rf
from rmab_fast.inference.method import Question, Target
from rmab_fast.inference.t_tests import Naive
from tests.test_replay import STUDY

RHO = 12.60056  # tightest at 100 pulls, for α = 0.05


def first_row(log, **settings):
    return rf.analyze(log, **settings).table.to_pylist()[0]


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
    findings = rf.analyze(rf.Log([0] * len(rewards), rewards), arm_null=0)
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
    wrong = STUDY["ever_wrong"](STUDY["ARMS"][arms], design, 1500, 3, rf.Sequence(sd))
    assert 0.005 < wrong <= 0.05
    assert STUDY["ever_wrong"](STUDY["ARMS"][arms], design, 100, 3, Naive()) > 0.3
