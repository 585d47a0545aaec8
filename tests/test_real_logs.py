"""`analyze` on logs as they really come: counts, gaps, repeats, drift and uneven batches."""

import logging

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

import rmab_fast as rf
from rmab_fast.inference import replay
from rmab_fast.logs.evidence import evidence
from rmab_fast.logs.setting import Setting
from tests.test_replay import STUDY

FLOORED = rf.Design(
    rf.EpsilonGreedy(0.4), horizon=600, batches=rf.Batches(size=100), allocation=rf.Allocation()
)


def contrasts(findings):
    rows = findings.table.to_pylist()
    return {row["method"]: row for row in reversed(rows) if row["versus"]}


def counted(log, binary):
    """A row for each batch and arm."""
    cells = sorted(set(zip(log.batch, log.arm, strict=True)))
    rows = [np.flatnonzero((log.batch == b) & (log.arm == k)) for b, k in cells]
    first = [own[0] for own in rows]
    return rf.Log(
        log.arm[first],
        [log.reward[own].mean() for own in rows],
        count=list(map(len, rows)),
        sd=None if binary else [log.reward[own].std(ddof=1) for own in rows],
        batch=log.batch[first],
        propensities=log.propensities[first, log.arm[first]],
    )


@pytest.mark.parametrize("arms", [rf.Bernoulli([0.3, 0.4, 0.5]), rf.Gaussian([-1, -0.9, -0.7])])
def test_counts_give_the_answers_of_their_rows(arms):
    log = rf.simulate(arms, FLOORED.replace(opening="random"), replications=1, seed=1).log(0)
    pulled = log.propensities[np.arange(600), log.arm]
    rows = rf.Log(log.arm, log.reward, batch=log.batch, propensities=pulled)
    totals = counted(log, arms.family == "bernoulli")
    methods = ["concurrent", "sequence", "batched_ols", "aw_aipw"]
    long, short = (rf.analyze(each, methods=methods).table for each in (rows, totals))
    for name in "n", "estimate", "lower", "upper", "p_value", "ratio_upper":
        np.testing.assert_allclose(short[name].to_numpy(), long[name].to_numpy(), rtol=1e-5)
    long, short = (contrasts(rf.analyze(each, FLOORED))["replay"] for each in (rows, totals))
    assert short["estimate"] == pytest.approx(long["estimate"])
    width = long["upper"] - long["lower"]
    assert short["upper"] - short["lower"] == pytest.approx(width, rel=0.15)


def test_a_log_of_counts_takes_few_tests_a_target(monkeypatch):
    arms, runs, rerun = rf.Bernoulli([0.3, 0.31, 0.32]), [], replay.rerun
    design = FLOORED.replace(horizon=2800, batches=rf.Batches(size=200))
    log = counted(rf.simulate(arms, design, replications=1, seed=1).log(0), binary=True)
    monkeypatch.setattr(replay, "rerun", lambda *given: runs.append(1) or rerun(*given))
    rf.analyze(log, design)
    assert 5 < len(runs) <= 5 * 5


def test_traffic_that_moves_with_the_baseline_makes_no_winner():
    n, rate = np.array([500, 500, 100, 900]), np.array([0.1, 0.1, 0.4, 0.4])
    findings = rf.analyze(rf.Log([0, 1, 0, 1], rate, count=n))
    found = contrasts(findings)
    assert found["concurrent"]["estimate"] == pytest.approx(0, abs=1e-12)
    assert found["naive"]["p_value"] < 1e-6
    assert any("baseline drifts" in note for note in findings.notes)


def test_the_checks_are_quiet_on_a_designs_own_logs():
    result = rf.simulate(rf.Bernoulli([0.3, 0.4]), FLOORED, replications=60, seed=2)
    noted = [rf.analyze(result.log(r), FLOORED, methods="welch").notes for r in range(60)]
    assert sum(map(bool, noted)) <= 1  # each has two checks at 0.001


def test_a_split_that_the_design_would_not_give_is_reported():
    rng = np.random.default_rng(1)
    arm = np.r_[0, 1, rng.permutation(np.repeat([0, 1], [599, 399]))]
    log, design = (
        rf.Log(arm, rng.random(1000) < 0.3),
        rf.Design(rf.RandomAllocation(), horizon=1000),
    )
    (note,) = rf.analyze(log, design).notes
    assert "about 500 subjects, not 600" in note


def test_arms_that_never_ran_together_are_not_compared():
    arm = np.repeat([0, 1], [210, 190])
    findings = rf.analyze(rf.Log(arm, np.random.default_rng(1).normal(arm)))
    assert "no period holds both arms" in contrasts(findings)["concurrent"]["refused"]
    assert contrasts(findings)["naive"]["p_value"] < 1e-6


def test_a_step_at_a_handover_between_arms_is_no_effect():
    arm = np.r_[[0, 1] * 3, [0] * 5050, [1] * 4944]
    x = np.random.default_rng(1).normal(3.0 * (np.arange(10_000) >= 5056))
    row = contrasts(rf.analyze(rf.Log(arm, x)))["concurrent"]
    assert row["lower"] < 0 < row["upper"]


def test_rows_that_are_sorted_by_outcome_are_a_table_of_totals():
    rows = rf.Log(np.repeat([0, 1], [510, 490]), np.repeat([1, 0, 1, 0], [60, 450, 100, 390]))
    totals = rf.Log([0, 1], [60 / 510, 100 / 490], count=[510, 490])
    long, short = (contrasts(rf.analyze(log))["concurrent"] for log in (rows, totals))
    assert long == pytest.approx(short)


def test_a_repeated_subject_counts_once():
    arm, x = np.arange(12) % 2, np.array([1, 1, 1, 0, 1, 0, 0, 1, 1, 0, 1, 0])
    log = rf.Log(np.tile(arm, 30), np.tile(x, 30), subject=np.tile(np.arange(12), 30))
    findings = rf.analyze(log)
    assert findings.table == rf.analyze(rf.Log(arm, x)).table
    assert "360 rows come from 12" in findings.notes[0]


def test_an_empty_arm_leaves_the_others():
    log = rf.Log([1, 2] * 20, np.arange(40) % 3 == 0, names=["A", "B", "C"])
    findings = rf.analyze(log)
    assert "A has no outcomes." in findings.notes
    assert [reason is None for reason in findings.table["refused"].to_pylist()[:3]] == [0, 1, 1]


def test_a_long_job_says_so_before_it_starts(monkeypatch, caplog):
    log = rf.simulate(rf.Bernoulli([0.3, 0.4]), FLOORED, replications=1, seed=1).log(0)

    def started(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(rf.Replay, "answer", started)
    with caplog.at_level(logging.WARNING), pytest.raises(KeyboardInterrupt):
        rf.analyze(log, FLOORED, methods=rf.Replay(10**7))
    assert "replay will take about" in caplog.text


VALUES = {"binary": [0, 1], "rare": [0] * 9 + [37.5], "any": [-2.5, 0.1, 1, 4], "alike": [3]}


@settings(max_examples=60)
@given(
    st.sampled_from(list(VALUES)),
    st.integers(1, 4),
    st.integers(1, 60),
    st.sampled_from([None, 1, 7]),
    st.booleans(),
    st.integers(0, 999),
)
def test_any_small_log_gets_ordered_intervals_or_reasons(values, arms, rows, batch, replayed, seed):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(rows) < 0.1 * (seed % 2), np.nan, rng.choice(VALUES[values], rows))
    arm, design = rng.integers(arms, size=rows), None
    assume(not np.isnan(x).all())
    if replayed and 2 <= arms <= rows:
        arm[:arms], design = range(arms), rf.Design(rf.EpsilonGreedy(0.9), horizon=rows)
    log = rf.Log(arm, x, names=list("abcd")[:arms], batch=batch and np.arange(rows) // batch)
    findings = rf.analyze(log, design, arm_null=0.5)
    assert str(findings)
    for row in findings.table.to_pylist():
        assert row["refused"] or (row["lower"] <= row["upper"] and 0 <= row["p_value"] <= 1)


def test_an_opening_that_was_drawn_at_random_is_replayed_so():
    drawn = FLOORED.replace(opening="random")
    log = rf.simulate(rf.Bernoulli([0.3, 0.4, 0.5]), drawn, replications=1, seed=1).log(0)
    findings = rf.analyze(log, FLOORED)
    assert findings.table == rf.analyze(log, drawn).table
    assert "taken as drawn at random" in findings.notes[0]
    with pytest.raises(rf.InputError, match="equal turns"):
        rf.analyze(log, FLOORED.replace(opening="turns"))


def test_batches_of_uneven_size_are_replayed_as_they_were(shared):
    design = rf.Design(
        rf.Thompson(),
        rf.UniformSampling(scale=0.1, decay=0),
        horizon=1000,
        batches=rf.Batches(size=100),
    )
    findings = rf.analyze(shared / "logs" / "right_to_work.csv", design, methods=rf.Replay(99))
    rows = [row for row in findings.table.to_pylist() if row["method"] != "naive"]
    assert not any(row["refused"] for row in rows)
    assert (
        next(row for row in rows if row["versus"] and row["arm"] == "Proposal 4 (BM)")["lower"]
        > -0.1
    )


def shop(seed, rise, lost):
    """Batches go mostly to the arm that converts best. Revenue is equal, and conversion is not."""
    rng, rows = np.random.default_rng(seed), np.empty((0, 3))
    for batch in range(6):
        arm, seen = rng.permutation(100) % 2, rows[~np.isnan(rows[:, 1])]
        if batch:
            rates = np.array([seen[seen[:, 0] == k, 1].mean() for k in (0, 1)])
            arm = 1 * (rng.random(100) < 0.5 + 0.3 * np.sign(rates[1] - rates[0]))
        bought = np.where(rng.random(100) < lost, np.nan, 1.0)
        bought *= rng.random(100) < (0.1 + 0.02 * arm) * (1 + rise * batch / 5)
        rows = np.r_[rows, np.c_[arm, bought, bought * rng.lognormal(3, 1, 100) / (1 + 0.2 * arm)]]
    return rf.Log(rows[:, 0], rows[:, 2], feedback=rows[:, 1], names=["A", "B"])


def test_replay_holds_its_level_on_a_second_outcome_with_gaps_and_drift():
    method, p = rf.Replay(39), []
    for seed in range(300):
        data, _ = evidence(shop(seed, 1.0, 0.05), Setting(FLOORED, None, None, None, seed))
        p += list(method.answer(data, STUDY["QUESTION"])[STUDY["CONTRAST"]].p_value(0.0))
    assert np.mean(np.array(p) <= 0.2) == pytest.approx(0.2, abs=3.5 * np.sqrt(0.16 / 300))


@pytest.mark.parametrize("outcome", ["conversion", "revenue", "both", "binary pair"])
def test_replays_have_the_nulls_means_and_the_logs_gaps(outcome):
    log = shop(1, 0.0, 0.2)
    reward = {"conversion": log.feedback, "binary pair": np.sign(log.reward // 20)}.get(
        outcome, log.reward
    )
    log = rf.Log(
        log.arm, reward, names=log.names, feedback=log.feedback if outcome[0] == "b" else None
    )
    data, _ = evidence(
        log, Setting(FLOORED.replace(policy=rf.RandomAllocation()), None, None, None, 1)
    )
    (fit,) = rf.Replay().fits(data)
    means = fit.means(STUDY["CONTRAST"], 0.5 * np.nanmean(reward), drifts=True)
    ((n, mean, _),) = replay.rerun(data, 0, fit.world(means, drifts=True), range(2000), (600,))
    assert n.sum() / 2000 == pytest.approx(data.pulls.sum(), rel=0.02)
    assert (np.abs(mean[0].mean(axis=0) - means) < 4 * mean[0].std(axis=0) / np.sqrt(2000)).all()
