"""Tallies, and the metrics made from them, against exact arithmetic and plain NumPy."""

import math
import statistics
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, strategies as st

import rmab_fast as rf
from rmab_fast import chunks
from rmab_fast.inference import tally
from rmab_fast.inference.tally import Key, Measure, Tally, paired
from tests.studies import ARMS, assert_same, rows

KEY = [Key(None, "x")]


def tallied(form, *variables):
    return Tally.of(Measure(KEY, form, np.array(variables, float)[:, None]))


@pytest.mark.parametrize("level", [0, 1e9])
def test_mean_and_error_match_exact_arithmetic(level):
    x = level + np.random.default_rng(1).normal(size=1001)
    estimate, mcse, n = tallied(tally.mean, x).finished()
    assert (estimate[0], n[0]) == (math.fsum(x) / 1001, 1001)
    assert mcse[0] == pytest.approx(statistics.stdev(x.tolist()) / math.sqrt(1001), rel=1e-11)


def test_a_constant_has_no_error_and_an_infinite_width_stays_infinite():
    assert tallied(tally.mean, np.full(777, 0.1)).finished()[1][0] == 0
    wide = tallied(tally.mean, [1, np.inf]).merged(tallied(tally.mean, [2, 3]))
    assert wide.finished()[0][0] == np.inf


@given(st.integers(0, 1000), st.sets(st.integers(1, 499), max_size=6))
def test_any_split_gives_the_same_bits(seed, cuts):
    x, n = np.random.default_rng(seed).lognormal(size=(2, 500))
    values = np.array([x, x * n, n])
    parts = [tallied(tally.covariance_ratio, *part) for part in np.split(values, sorted(cuts), 1)]
    whole = tallied(tally.covariance_ratio, *values).finished()
    np.testing.assert_array_equal(reduce(Tally.merged, parts[::-1]).finished(), whole)


def test_paired_error_of_a_ratio_matches_its_spread_over_repeats():
    generator, repeats = np.random.default_rng(2), 2000
    x = generator.normal(size=(repeats, 400))
    y = x + 0.3 * generator.normal(size=x.shape)
    counts = generator.random((2, *x.shape)) < 0.9

    def measure(values, counted):
        return [
            Measure(
                KEY * repeats, tally.root_conditional_mean, np.array([values**2 * counted, counted])
            )
        ]

    (difference,) = paired(measure(x, counts[0]), measure(y, counts[1]))
    estimate, mcse, _ = Tally.of(difference).finished()
    assert estimate.mean() == pytest.approx(
        1 - math.sqrt(1.09), abs=4 * estimate.std() / repeats**0.5
    )
    assert mcse.mean() == pytest.approx(estimate.std(), rel=4 / math.sqrt(2 * repeats))


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize("drift", [None, rf.Trend([0, 0.75, 2])])
def test_regret_and_bias_match_the_traces(drift, lower_is_better):
    arms = ARMS.replace(drift=drift)
    design = rf.Design(rf.Greedy(), rf.WaterFilling(), horizon=30, lower_is_better=lower_is_better)
    result = rf.simulate(arms, design, replications=200, seed=3, traces=True, checkpoints=[10])
    means = np.linspace(arms.means, drift.end if drift else arms.means, 30)
    best = (design.sign * means).max(axis=1)
    pulled = means[np.arange(30), result.arm_trace]
    for table, t in (result.curves(), 10), (rf.Analysis().summary(result), 30):
        second = result.arm_trace[:, :t] == 2
        own = (result.reward_trace[:, :t] * second).sum(axis=1) / second.sum(axis=1)
        expected = {
            ("pseudo_regret", None): (best - design.sign * pulled)[:, :t].sum(axis=1),
            ("realized_regret_per_round", None): (best - design.sign * result.reward_trace)[
                :, :t
            ].mean(axis=1),
            ("bias", 2): own - means[:t, 2].mean(),
            ("pulls", 2): second.sum(axis=1),
        }
        for (metric, arm), values in expected.items():
            row = rows(table, metric=metric, arm=arm)[0]
            assert row["estimate"] == pytest.approx(values.mean())
            assert row["mcse"] == pytest.approx(values.std(ddof=1) / math.sqrt(200))


def test_a_summary_in_chunks_is_the_same_and_takes_little_memory(monkeypatch):
    design = rf.Design(rf.Greedy(), rf.WaterFilling(), horizon=10)
    result = rf.simulate(ARMS, design, replications=50_000, seed=1, checkpoints=[5])
    analysis = rf.Analysis(contrasts=[(0, 1), (0, 2)], correction="holm")
    whole = analysis.summary(result)
    monkeypatch.setattr(chunks, "_NUMBERS", 1 << 15)
    tracemalloc.start()
    chunked = analysis.summary(result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(chunked, whole)
    assert rows(whole, metric="any_power")
    assert peak < result.means.nbytes
