"""The rounds before the policy starts, and arms that are never pulled or come late."""

import numpy as np
import pytest
from scipy import stats

import rmab_fast as rf
from tests.checks import assert_mean, row, rows

ARMS = rf.Gaussian([1, 0.5, 0])


def run(policy, replications=6000, traces=True, arms=ARMS, **design):
    design = rf.Design(policy, **design)
    return rf.simulate(arms, design, replications=replications, seed=1, traces=traces)


@pytest.mark.parametrize(("opening", "orders"), [("shuffled", 90), ("random", 729), ("turns", 1)])
def test_every_order_of_a_burn_in_is_as_likely(opening, orders):
    batches = rf.Batches(size=2, burn_in=6)
    result = run(rf.Greedy(), 20_000, horizon=8, batches=batches, opening=opening)
    found, counts = np.unique(result.arm_trace[:, :6], axis=0, return_counts=True)
    assert len(found) == orders
    assert orders == 1 or stats.chisquare(counts).pvalue > 1e-5
    assert opening == "random" or (np.sort(found) == [0, 0, 1, 1, 2, 2]).all()
    assert_mean(result.propensities[:, 4] - (result.arm_trace[:, [4]] == np.arange(3)), 0)


def test_the_default_is_shuffled_and_traces_do_not_change_it():
    traced, plain = (run(rf.UCB1(), traces=traces, horizon=20) for traces in (True, False))
    assert_mean(traced.arm_trace[:, :3] == 0, 1 / 3)
    assert (np.sort(traced.arm_trace[:, :3]) == [0, 1, 2]).all()
    assert (traced.pulls == plain.pulls).all()


def test_with_no_opening_each_policy_treats_untried_arms_in_its_own_way():
    greedy = run(rf.Greedy(initial=0.5), horizon=2, opening="none")
    stays = greedy.arm_trace[:, 0] == greedy.arm_trace[:, 1]
    assert (stays == (greedy.reward_trace[:, 0] > 0.5)).all()
    for policy in rf.UCB1(), rf.Thompson():
        assert (run(policy, horizon=3, opening="none").pulls == 1).all()
    # After one failure, Beta(1, 2) beats two uniform draws with probability E[X²] = 1/6.
    beta = run(rf.Thompson(), arms=rf.Bernoulli([0] * 3), horizon=2, opening="none").arm_trace
    assert_mean(beta[:, 0] == beta[:, 1], 1 / 6)


def test_an_arm_that_is_never_pulled_is_counted_and_left_out():
    result = run(rf.Greedy(), traces=False, horizon=30, opening="none")
    table, missed = result.summary(), result.pulls == 0
    assert np.isnan(result.means[missed]).all()
    assert not missed[np.arange(len(result)), result.chosen].any()
    for k, mean in enumerate(ARMS.means):
        errors = result.means[~missed[:, k], k] - mean
        assert row(table, metric="never_pulled", arm=k)["estimate"] == missed[:, k].mean() > 0
        bias = row(table, method="sample_mean", metric="bias", arm=k)
        expected = errors.mean(), stats.sem(errors), len(errors)
        assert (bias["estimate"], bias["mcse"], bias["n"]) == pytest.approx(expected)
        other = row(table, metric="covariance_bias", arm=k)
        assert abs(other["estimate"] - bias["estimate"]) < 3 * (bias["mcse"] + other["mcse"])
        last = row(result.curves(), metric="bias", arm=k, round=30)
        assert last["estimate"] == pytest.approx(bias["estimate"])
    assert all(np.isfinite(each["estimate"]) for each in rows(table, method="sample_mean"))


def test_a_design_with_no_opening_can_be_compared_with_one_that_has_it(tmp_path):
    study = {"arms": ARMS, "policy": "greedy", "horizon": 30, "opening": "none"}
    run = rf.sweep(study | {"baseline": {"opening": "turns"}}, tmp_path)
    own, base = rows(run.summary, method="sample_mean", metric="bias", arm=2)
    difference = row(run.comparisons, method="sample_mean", metric="bias", arm=2)
    assert difference["estimate"] == pytest.approx(own["estimate"] - base["estimate"])


@pytest.mark.parametrize("opening", ["shuffled", "turns", "random", "none"])
def test_an_arm_that_is_added_late_meets_the_others_history(opening):
    log = rf.Log([0, 1] * 20, [1, 1, 0, 1, 1, 0, 0, 1] * 5)  # 10 and 15 successes of 20

    def chances(policy):
        design = rf.Design(policy, horizon=200, opening=opening)
        return rf.allocate(log, design, arms=3, family="bernoulli", seed=1).probabilities[0]

    assert chances(rf.UCB1()).tolist() == [0, 0, 1]
    assert chances(rf.Greedy())[2] == (opening != "none")
    draws = np.random.default_rng(0).beta([11, 16, 1], [11, 6, 1], (50_000, 3))
    assert_mean(draws.argmax(axis=1)[:, None] == np.arange(3), chances(rf.Thompson()))
