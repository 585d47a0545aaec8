"""`aw_aipw` and `batched_ols`, against their formulas written out, and their coverage."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import rmab_fast as rf
from rmab_fast.inference.t_sum import TSum
from tests.test_replay import metric

FLOOR = rf.Allocation(floor=1 / 3, floor_decay=0.7)
Z = stats.norm.isf(0.025)


def naive_terms(log, k, weights, a=0.7):
    """The estimate, and the normalised terms whose squares sum to its variance."""
    horizon, h, scores, spent = len(log), [], [], 0.0
    for t in range(1, horizon + 1):
        e, past = log.propensities[t - 1, k], log.reward[: t - 1][log.arm[: t - 1] == k]
        m = past.mean() if len(past) else 0.0
        scores.append(m + (log.reward[t - 1] - m) / e if log.arm[t - 1] == k else m)
        rate = e / (horizon - t + 1) + (1 - e) * (1 - a) / (
            1 - a + horizon * (t / horizon) ** a - t
        )
        h.append(np.sqrt(e * rate * (1 - spent)) if weights == "two_point" else np.sqrt(e))
        spent += h[-1] ** 2 / e if e else 0.0
    estimate = np.average(scores, weights=h)
    return estimate, np.array(h) * (scores - estimate) / sum(h)


def random_log(shift=0.0):
    rng = np.random.default_rng(1)
    chances = rng.dirichlet([2, 2, 2], 200)
    arm = np.array([rng.choice(3, p=p) for p in chances])
    return rf.Log(arm, rng.normal(arm + shift), propensities=chances)


@pytest.mark.parametrize("weights", ["two_point", "constant"])
@pytest.mark.parametrize("simulated", [False, True])
def test_aw_aipw_matches_the_formula(weights, simulated):
    design = rf.Design(rf.Thompson(), horizon=200, allocation=FLOOR)
    result = rf.simulate(rf.Gaussian(1e8 + np.array([0.5, 1, 1.5])), design, replications=1, seed=1)
    log = result.log(0) if simulated else random_log()
    rows = rf.analyze(log, methods=rf.AwAipw(weights)).table.to_pylist()
    arms = [naive_terms(log, k, weights) for k in range(3)]
    contrasts = [(q - arms[0][0], terms - arms[0][1]) for q, terms in arms[1:]]
    for row, (estimate, terms) in zip(rows, arms + contrasts, strict=False):
        assert row["estimate"] == pytest.approx(estimate, abs=1e-6)
        assert row["upper"] - row["estimate"] == pytest.approx(Z * np.linalg.norm(terms), rel=1e-5)
    z = contrasts[0][0] / np.linalg.norm(contrasts[0][1])
    assert rows[3]["p_value"] == pytest.approx(2 * stats.norm.sf(abs(z)), rel=1e-4)


def test_the_design_stands_in_for_logged_propensities():
    design = rf.Design(rf.Thompson(sd=1), horizon=200, allocation=FLOOR, opening="turns")
    log = rf.simulate(rf.Gaussian([0.5, 1, 1.5]), design, replications=1, seed=2).log(0)
    shuffled = np.r_[2, 0, 1, 3:200]
    logged = rf.analyze(log, methods="aw_aipw").table
    followed = rf.analyze(
        rf.Log(log.arm[shuffled], log.reward[shuffled]), design, methods="aw_aipw"
    )
    assert followed.table["upper"].to_pylist() == pytest.approx(logged["upper"].to_pylist())


@pytest.mark.parametrize(("means", "least"), [([1, 1, 1], 0.875), ([0.5, 1, 1.5], 0.855)])
def test_aw_aipw_covers_in_a_shorter_version_of_hadads_setting(means, least):
    # Looks every 50 rounds spare integrating the posteriors in each. The full size is in examples/.
    design = rf.Design(rf.Thompson(), horizon=5000, allocation=FLOOR, batches=rf.Batches(size=50))
    result = rf.simulate(rf.Gaussian(means), design, replications=1500, seed=3)
    table = result.summary(methods=["aw_aipw"], alpha=0.1)
    for k in range(3):
        row = metric(table, "aw_aipw", "coverage", k, None)
        assert least - 2 * row["mcse"] <= row["estimate"] <= 0.92 + 2 * row["mcse"]


def test_aw_aipw_can_be_measured_on_a_design_that_records_no_propensities():
    design = rf.Design(rf.EpsilonGreedy(0.3), horizon=400)
    result = rf.simulate(rf.Gaussian([1, 1]), design, replications=600, seed=4)
    row = metric(result.summary(methods=["aw_aipw"]), "aw_aipw", "coverage")
    assert row["estimate"] == pytest.approx(0.95, abs=3.5 * 0.009)


@pytest.mark.parametrize("sd", [None, 1.5])
def test_batched_ols_matches_the_formula(sd):
    rng = np.random.default_rng(5)
    arm, batch = rng.integers(3, size=240), np.repeat(["a", "b", "c", "d"], 60)
    x = rng.normal(arm / 4 + 1e7 + np.arange(240) // 60)

    def statistic(null):
        total = 0.0
        for label in "abcd":
            first, second = (x[(batch == label) & (arm == k)] for k in (2, 0))
            scale = sd and sd * np.sqrt(1 / len(first) + 1 / len(second))
            own = stats.ttest_ind(first - null, second).statistic
            total += (first.mean() - second.mean() - null) / scale if sd else own
        return total / 2

    log = rf.Log(arm, x, batch=batch)
    row = rf.analyze(log, methods="batched_ols", contrasts=[(2, 0)], sd=sd).table.to_pylist()[0]
    found = [statistic(row[name]) for name in ("lower", "estimate", "upper")]
    assert found == pytest.approx([-found[2], 0, -found[0]], abs=1e-5)
    if sd:
        assert found[0] == pytest.approx(Z)
        assert row["p_value"] == pytest.approx(2 * stats.norm.sf(abs(statistic(0))), rel=1e-5)
        return
    df = [np.count_nonzero((batch == label) & (arm != 1)) - 2 for label in "abcd"]
    sums = np.abs(rng.standard_t(df, (10**6, 4)).sum(axis=1)) / 2
    for size, p in (found[0], 0.05), (abs(statistic(0)), row["p_value"]):
        assert (sums > size).mean() == pytest.approx(p, abs=4 * np.sqrt(p / 10**6))


@pytest.mark.parametrize("terms", [1, 2, 7])
def test_the_law_of_a_sum_of_t_has_cauchys_closed_form(terms):
    law, exact = TSum(np.ones((terms, 1))), stats.cauchy(scale=np.sqrt(terms))
    assert law.tail(np.array([3.0])) == pytest.approx(exact.sf(3), abs=1e-3)
    assert exact.sf(law.critical(0.05)) == pytest.approx(0.05, abs=2e-3)


def test_batched_ols_holds_its_level_in_small_batches():
    floor = rf.Allocation(floor=0.3)
    design = rf.Design(rf.Greedy(), horizon=80, batches=rf.Batches(size=8), allocation=floor)
    table = rf.simulate(rf.Gaussian([0, 0]), design, replications=20_000, seed=1).summary(
        "batched_ols"
    )
    row = metric(table, "batched_ols", "type1_error")
    assert row["estimate"] == pytest.approx(0.05, abs=4 * row["mcse"])


@given(st.integers(0, 99))
def test_batched_ols_is_blind_to_row_order_and_names_the_batches_that_it_skips(seed):
    rng = np.random.default_rng(seed)
    batch, arm = np.repeat(["mon", "tue", "wed"], 10), np.r_[[0, 1] * 5, [1] * 10, [0, 1] * 5]
    x, order, kept = rng.normal(size=30), rng.permutation(30), np.flatnonzero(batch != "tue")
    shuffled, short = (
        rf.analyze(rf.Log(arm[rows], x[rows], batch=batch[rows]), methods="batched_ols")
        for rows in (order, kept)
    )
    for name in "estimate", "lower", "p_value":
        assert shuffled.table[name][0].as_py() == pytest.approx(short.table[name][0].as_py())
    assert any("0 has no outcome in batch tue" in note for note in shuffled.notes)


def test_aw_aipw_needs_only_the_pulled_arms_propensity():
    design = rf.Design(rf.EpsilonGreedy(0.4), horizon=400, batches=rf.Batches(size=20))

    def pulled_only(log):
        return replace(log, propensities=log.propensities[np.arange(len(log)), log.arm])

    log = random_log()
    chance = log.propensities[:, 0]
    two = rf.Log(log.arm > 0, log.reward, propensities=np.c_[chance, 1 - chance])
    full, short = (rf.analyze(x, methods="aw_aipw").table["upper"] for x in (two, pulled_only(two)))
    assert short.to_pylist() == pytest.approx(full.to_pylist())
    result = rf.simulate(rf.Gaussian([1, 1, 1]), design, replications=400, seed=1)
    logs = (pulled_only(result.log(r)) for r in range(400))
    p = np.array([rf.analyze(log, methods="aw_aipw").table["p_value"][3].as_py() for log in logs])
    assert (p < 0.2).mean() == pytest.approx(0.2, abs=3.5 * 0.02)


def test_aw_aipw_stays_within_the_range_of_rates():
    log = rf.Log([0, 1] * 6, [1, 0] * 5 + [0, 1], propensities=np.full((12, 2), 0.5))
    rows = rf.analyze(log, methods="aw_aipw").table.to_pylist()
    assert (rows[0]["upper"], rows[1]["lower"], rows[2]["lower"]) == (1, 0, -1)


def test_batched_ols_holds_its_level_under_drift_where_welch_does_not():
    arms = rf.Gaussian([0, 0], drift=rf.Trend([2, 2]))
    floor = rf.Allocation(floor=0.1)
    design = rf.Design(rf.Thompson(), horizon=1000, batches=rf.Batches(size=100), allocation=floor)
    table = rf.simulate(arms, design, replications=4000, seed=6).summary(["batched_ols", "welch"])
    assert metric(table, "batched_ols", "coverage")["estimate"] == pytest.approx(0.95, abs=0.012)
    assert metric(table, "welch", "coverage")["estimate"] < 0.8


def test_batched_ols_counts_only_the_batches_before_a_stop():
    design = rf.Design(
        rf.RoundRobin(), horizon=400, batches=rf.Batches(size=40), stop=rf.GapStop(0.1)
    )
    result = rf.simulate(rf.Gaussian([1, 0]), design, replications=20, seed=7)
    method = rf.BatchedOls(sd=1)
    width = metric(result.summary([method]), method.label, "width")["estimate"]
    assert width == pytest.approx(np.mean(2 * Z * np.sqrt(4 / result.stopping_time)))
