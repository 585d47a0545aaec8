"""Metrics against SciPy, closed forms and direct calculation."""

import numpy as np
import pytest
from scipy import stats

import rmab_fast as rf
from tests.checks import LIMIT, row, rows

ARMS = rf.Gaussian([1, 0.5, 0.4], sd=[1, 2, 1], names=["a", "b", "c"])


@pytest.fixture(scope="module")
def result():
    design = rf.Design(rf.Greedy(), horizon=40)
    return rf.simulate(ARMS, design, replications=2000, seed=1, traces=True, checkpoints=[10, 20])


def assert_row(found, values):
    assert found["n"] == len(values)
    assert found["estimate"] == pytest.approx(np.mean(values))
    assert found["mcse"] == pytest.approx(stats.sem(np.asarray(values, float)))


def test_design_metrics(result):
    summary, error = result.summary(), result.means - ARMS.means
    assert summary.column_names == ["method", "metric", "arm", "versus", "estimate", "mcse", "n"]
    assert_row(row(summary, metric="bias", arm=1), error[:, 1])
    assert_row(row(summary, metric="pulls", arm=2), result.pulls[:, 2])
    assert_row(row(summary, metric="pseudo_regret"), result.pulls @ [0, 0.5, 0.6])
    assert_row(
        row(summary, metric="realized_regret_per_round"), 1 - result.reward_trace.mean(axis=1)
    )
    assert_row(row(summary, metric="best_chosen"), result.chosen == 0)
    assert_row(row(summary, metric="chosen_bias"), error[np.arange(2000), result.chosen])
    assert_row(row(summary, metric="bias_given_chosen", arm=1), error[result.chosen == 1, 1])
    assert row(summary, metric="rmse", arm=0)["estimate"] == pytest.approx(
        np.mean(error[:, 0] ** 2) ** 0.5
    )


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("method", ["welch", "pooled_t"])
def test_t_tests_match_scipy(result, method, alternative):
    summary = result.summary([method], alpha=0.1, alternative=alternative, contrasts=[("a", "b")])
    n, m, sd = result.pulls.T, result.means.T, np.sqrt(np.nan_to_num(result.variances.T))
    defined = (n[:2] > 1).all(axis=0) if method == "welch" else n[0] + n[1] > 2

    def p_values(null, side=alternative):
        given = (a[defined] for a in (m[0] - null, sd[0], n[0], m[1], sd[1], n[1]))
        p = np.ones(len(defined))
        p[defined] = stats.ttest_ind_from_stats(*given, method == "pooled_t", side).pvalue
        return p

    assert 0.05 < np.mean(~defined) < 0.95
    assert_row(row(summary, metric="undefined"), ~defined)
    assert_row(row(summary, metric="type1_error"), p_values(0.5) < 0.1)
    assert_row(row(summary, metric="power"), p_values(0) < 0.1)
    assert_row(row(summary, metric="coverage"), p_values(0.5, "two-sided")[defined] > 0.1)


def test_published_t_keeps_every_run(result):
    error, df = [], result.pulls[:, :2].min(axis=1)
    for arm, reward in zip(result.arm_trace, result.reward_trace, strict=True):
        error.append(np.sqrt(sum(reward[arm == k].var() / (arm == k).sum() for k in (0, 1))))
    excess, half = result.means[:, 0] - result.means[:, 1] - 0.5, stats.t.isf(0.025, df) * error
    summary = result.summary(["published_t"], contrasts=(0, 1))
    assert_row(row(summary, metric="type1_error"), excess > stats.t.isf(0.05, df) * error)
    assert_row(row(summary, metric="coverage"), np.abs(excess) < half)
    assert_row(row(summary, metric="width"), 2 * half)


def test_without_adaptivity_the_test_has_its_level_and_power():
    design = rf.Design(rf.RoundRobin(), horizon=128)
    summary = rf.simulate(rf.Gaussian([0.5, 0]), design, replications=40_000, seed=1).summary(
        ["pooled_t"]
    )
    power = stats.nct.sf(stats.t.isf(0.025, 126), 126, 0.5 * np.sqrt(32))
    for metric, expected in {"type1_error": 0.05, "coverage": 0.95, "power": power}.items():
        found = row(summary, metric=metric)
        assert abs(found["estimate"] - expected) < LIMIT * found["mcse"]


def test_standard_errors_match_the_spread_between_seeds():
    design = rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=30)
    tables = [rf.simulate(ARMS, design, replications=1000, seed=s).summary() for s in range(300)]
    estimates, errors = (
        np.array([t[name].to_numpy() for t in tables]) for name in ("estimate", "mcse")
    )
    varies = errors.min(axis=0) > 0
    ratio = estimates.std(axis=0)[varies] / np.sqrt((errors**2).mean(axis=0))[varies]
    assert np.abs(ratio - 1).max() < LIMIT / np.sqrt(2 * 300)


def test_curves_are_the_metrics_at_each_checkpoint(result):
    curves = result.curves()
    assert [r["round"] for r in rows(curves, metric="pseudo_regret")] == [10, 20, 40]
    pulled, rewards = result.arm_trace[:, :20] == 1, result.reward_trace[:, :20]
    assert_row(
        row(curves, metric="bias", arm=1, round=20), (pulled * rewards).sum(1) / pulled.sum(1) - 0.5
    )
    assert_row(row(curves, metric="realized_regret_per_round", round=20), 1 - rewards.mean(axis=1))


def test_curves_without_checkpoints_end_at_the_summary():
    design = rf.Design(rf.Thompson(), horizon=500, stop=rf.LilStop(3))
    result = rf.simulate(ARMS, design, replications=300, seed=1)
    curves = result.curves()
    assert len(rows(curves, metric="stopped")) > 20
    assert_row(row(curves, metric="bias", arm=1, round=500), result.means[:, 1] - 0.5)
    assert_row(row(curves, metric="stopped", round=500), result.decision != rf.Decision.CAP)
    assert_row(row(result.summary(), metric="hit_cap"), result.decision == rf.Decision.CAP)


@pytest.mark.parametrize(
    "arms", [rf.Gaussian([0, 0], sd=[1, 2]), rf.Bernoulli([0.5, 0.5])], ids=repr
)
def test_the_sequential_test_holds_its_level_under_a_bandit(arms):
    design = rf.Design(rf.UCB1(), horizon=3000, stop=rf.SequentialTest(0.1))
    assert np.mean(rf.simulate(arms, design, replications=2000, seed=1).decision) < 0.1


def test_stopping_one_arm_at_a_boundary_biases_it_by_the_closed_form():
    """With a cap of 2, the mean is X₁ if X₁ ≥ 0 and else (X₁ + X₂)/2: the bias is φ(0)/2."""
    design = rf.Design(rf.RoundRobin(), horizon=2, stop=rf.MeanStop(0))
    bias = row(
        rf.simulate(rf.Gaussian([0]), design, replications=50_000, seed=1).summary(), metric="bias"
    )
    assert abs(bias["estimate"] - stats.norm.pdf(0) / 2) < LIMIT * bias["mcse"]
