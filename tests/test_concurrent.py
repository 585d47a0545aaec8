"""Comparisons within periods: the statistic, `concurrent`, ratios and re-randomisation."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

import rmab_fast as rf
from rmab_fast.inference.comparison import Spread, compare
from rmab_fast.inference.logged import tabulated
from rmab_fast.inference.periods import design_ends, simulated_periods
from tests.test_replay import STUDY

ANY = Spread((-np.inf, np.inf))


def contrast(log, method, *design, **settings):
    rows = rf.analyze(log, *design, **settings).table.to_pylist()
    return next(row for row in rows if row["method"] == method and row["versus"])


@given(st.integers(0, 999), st.sampled_from([0, 1e8]))
def test_the_estimate_is_least_squares_with_an_effect_for_each_period(seed, shift):
    rng = np.random.default_rng(seed)
    period = np.sort(rng.integers(5, size=80))
    arm = (rng.random(80) < np.array([0.5, 0.1, 0.0, 0.9, 0.3])[period]).astype(int)
    x = rng.normal(arm + 3 * period)
    regressors = np.c_[arm, np.eye(5)[period]]
    periods = tabulated(rf.Log(arm, x + shift), period)
    found = compare(periods, ([1], [0]), ANY._replace(variances=np.ones(2)))
    assert found.estimate.item() == pytest.approx(np.linalg.lstsq(regressors, x)[0][0], abs=1e-6)
    assert found.error.item() ** 2 == pytest.approx(np.linalg.pinv(regressors.T @ regressors)[0, 0])


def test_the_error_is_the_estimates_spread_even_with_one_pull_a_period():
    n = np.array([[12, 12], *[[23, 1]] * 12])
    arm = np.concatenate([np.repeat([0, 1], counts) for counts in n])
    period, rng = np.repeat(np.arange(len(n)), 24), np.random.default_rng(1)
    logs = (rf.Log(arm, rng.normal(period, 1 + 2 * arm)) for _ in range(1500))
    found = np.array([compare(tabulated(log, period), ([1], [0]), ANY) for log in logs])
    spread = found[:, 0].var()
    assert found[:, 2:4].sum(axis=1).mean() == pytest.approx(spread, rel=4 * np.sqrt(2 / 1500))


def test_a_simulations_periods_are_those_of_its_traces():
    design = rf.Design(rf.UCB1(), horizon=300, stop=rf.GapStop(0.9))
    result = rf.simulate(rf.Gaussian([1e6, 1e6 + 0.5]), design, replications=10, seed=1)
    ends = design_ends(design, 2, 300)
    (periods,) = simulated_periods(result, ends)
    for r in range(10):
        log = result.log(r)
        own = tabulated(log, np.searchsorted(ends, np.arange(1, len(log) + 1)))
        n, mean, scatter = (column[: len(own.n)] for column in periods.row(r))
        assert periods.n[:, r].sum() == len(log)
        np.testing.assert_array_equal(n, own.n)
        np.testing.assert_allclose(mean[n > 0], own.mean[n > 0], atol=1e-6, rtol=0)
        np.testing.assert_allclose(scatter, own.scatter, atol=1e-5)


@pytest.mark.parametrize("rows", [200, 3000, 100_000])
@pytest.mark.parametrize("rewards", ["sds 1 and 3", "rates"])
def test_on_a_plain_ab_test_it_is_under_twice_as_wide_as_welch(rows, rewards):
    rng = np.random.default_rng(rows)
    arm = rng.integers(2, size=rows)
    x = rng.random(rows) < 0.1 + 0.1 * arm if rewards == "rates" else rng.normal(arm, 1 + 2 * arm)
    ours, welch = (contrast(rf.Log(arm, x), method) for method in ("concurrent", "naive"))
    assert 1.4 < (ours["upper"] - ours["lower"]) / (welch["upper"] - welch["lower"]) <= 1.9
    for end in "lower", "upper":
        assert contrast(rf.Log(arm, x), "concurrent", null=ours[end])["p_value"] == pytest.approx(
            0.05
        )


@pytest.mark.parametrize(
    ("arms", "baseline", "policy", "rule"),
    [
        ("Gaussian, 2 equal", "trend", "Thompson", "WF"),
        ("sds 1 and 3", "steps", "lil'UCB", "WF"),
        ("2% events", "weekly", "Greedy", "US"),
        ("revenue", "flat", "Greedy", "batches, floor"),
    ],
)
def test_it_covers_at_ten_peeks(arms, baseline, policy, rule):
    world, design = STUDY["moving"](STUDY["ARMS"][arms], baseline), STUDY["design_of"](policy, rule)
    assert STUDY["ever_wrong"](world, design, 1500, 1, rf.Concurrent()) <= 0.05
    assert STUDY["ever_wrong"](world, design, 1500, 1, rf.Welch()) > 0.1


def counts(*rows):
    batch, arm, n, wins = np.array(rows).T
    return rf.Log(arm, wins / n, count=n, batch=batch)


def test_ratios_are_mantel_and_haenszels_and_reduce_to_katz_and_woolf():
    row = contrast(
        counts((0, 0, 100, 10), (0, 1, 50, 10), (1, 0, 40, 20), (1, 1, 200, 120)), "concurrent"
    )
    risk = (10 * 100 / 150 + 120 * 40 / 240) / (10 * 50 / 150 + 20 * 200 / 240)
    odds = (10 * 90 / 150 + 120 * 20 / 240) / (10 * 40 / 150 + 20 * 80 / 240)
    assert (row["ratio"], row["lift"], row["odds_ratio"]) == pytest.approx((risk, risk - 1, odds))
    row = contrast(counts((0, 0, 5000, 500), (0, 1, 4000, 600)), "naive")
    katz = np.sqrt(1 / 500 - 1 / 5000 + 1 / 600 - 1 / 4000)
    woolf = np.sqrt(1 / 500 + 1 / 4500 + 1 / 600 + 1 / 3400)
    assert row["ratio_upper"] == pytest.approx(1.5 * np.exp(1.96 * katz), rel=1e-3)
    assert row["odds_ratio_lower"] == pytest.approx(27 / 17 * np.exp(-1.96 * woolf), rel=1e-3)


def test_rerandomization_under_a_fair_coin_matches_enumeration():
    x, arm = np.array([0.3, 1.9, 0.2, 2.4, 1.1, 0.0, 1.7, 0.8]), np.array([0, 1, 0, 1, 1, 0, 1, 0])
    design = rf.Design(rf.RandomAllocation(), horizon=8)

    def z(arms):
        first, second = x[arms == 1], x[arms == 0]
        return abs(first.mean() - second.mean()) / np.sqrt(1 / len(first) + 1 / len(second))

    openings = (0, 1), (1, 0)
    every = [np.r_[o, rest] for o in openings for rest in itertools.product((0, 1), repeat=6)]
    exact = np.mean([z(arms) >= z(arm) - 1e-9 for arms in every])
    method = rf.Rerandomization(19_999, sd=1)
    found = contrast(rf.Log(arm, x), method.label, design, methods=method)["p_value"]
    assert found == pytest.approx(exact, abs=4 * np.sqrt(exact / 20_000))


def test_rerandomization_holds_its_level_under_drift():
    arms = rf.Bernoulli([0.1, 0.1], drift=rf.Trend([0.8, 0.8]))
    result = rf.simulate(
        arms, rf.Design(rf.EpsilonGreedy(0.3), horizon=100), replications=500, seed=1
    )
    rows = result.summary([rf.Rerandomization(19)], alpha=0.2).to_pylist()
    row = next(row for row in rows if row["metric"] == "type1_error")
    assert row["estimate"] == pytest.approx(0.2, abs=4 * row["mcse"])
