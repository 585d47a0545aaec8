"""The example trials, against the figures of adaptr 1.4.0, and the limits of an allocation."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import brentq

import rmab_fast as rf
from tests.checks import LIMIT, assert_mean

D = rf.Decision
EXAMPLES = {p.stem[0]: p for p in (Path(__file__).parent.parent / "examples/trials").glob("*.toml")}


def example(number):
    (cell,) = rf.Study.from_file(EXAMPLES[str(number)]).cells()
    return cell.arms, cell.design


@pytest.mark.parametrize("number", range(1, 10))
def test_each_example_keeps_its_shares(number):
    arms, design = example(number)
    result = rf.simulate(arms, design, replications=60, seed=1, traces=True)
    rule, first = design.allocation or rf.Allocation(), design.opening_rounds(4)
    opening = result.arm_trace[:, :first].reshape(-1, 1) == np.arange(4)
    assert_mean(opening, rule.start or 0.25)
    for r, end in enumerate(result.stopping_time):
        p, out = result.propensities[r, :end], result.dropped[r]
        np.testing.assert_allclose(p.sum(axis=1), 1)
        assert not any(t and p[t:, k].any() for k, t in enumerate(out))
        whole = p[first : out[out > 0].min(initial=end)]
        assert (whole >= np.array(rule.minimum or 0) - 1e-12).all()
        assert (whole <= np.array(rule.maximum or 1) + 1e-12).all()
        left = (out == 0) | (out >= end)
        if rule.control_share == "sqrt" and end > first:
            root = np.sqrt(left.sum() - 1)
            assert np.isclose(p[-1], root / (root + left.sum() - 1)).any()
        if number == 9 and end > first:
            assert p[-1, left].min() >= 0.15 * 4 / left.sum() - 1e-12


@settings(max_examples=25)
@given(
    least=st.lists(st.floats(0, 0.24), min_size=4, max_size=4),
    most=st.lists(st.floats(0.26, 1), min_size=4, max_size=4),
    share=st.sampled_from([None, "match"]),
    temper=st.sampled_from([1.0, (0.3, 2.0), "t/2T"]),
)
def test_limits_scale_and_clip_the_tempered_probabilities(least, most, share, temper):
    def run(allocation):
        design = rf.Design(rf.Thompson(), horizon=50, batches=rf.Batches(20), allocation=allocation)
        arms = rf.Bernoulli([0.3, 0.5, 0.7, 0.4])
        return rf.simulate(arms, design, replications=3, seed=1, traces=True).propensities[:, 20]

    power = {1.0: 1, (0.3, 2.0): 0.3, "t/2T": 20 / 100}[temper]
    held = run(rf.Allocation(temper=temper, control_share=share, minimum=least, maximum=most))
    for free, found in zip(run(rf.Allocation()) ** power, held, strict=True):
        free[0] = free[1:].max() if share else free[0]
        log = brentq(lambda x, p: np.clip(np.exp(x) * p, least, most).sum() - 1, -9, 60, (free,))
        np.testing.assert_allclose(found, np.clip(np.exp(log) * free, least, most), atol=1e-9)


def test_a_long_random_opening_keeps_its_start_probabilities():
    allocation = rf.Allocation(start=[0.7, 0.2, 0.1])
    design = rf.Design(
        rf.Thompson(),
        horizon=4000,
        batches=rf.Batches(4000),
        allocation=allocation,
        opening="random",
    )
    result = rf.simulate(rf.Bernoulli([0.5] * 3), design, replications=200, seed=1)
    assert_mean(result.pulls / 4000, allocation.start)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"start": [0.5, 0.5]}, "opening = 'random'"),
        ({"start": [0.5, 0.2]}, "sum to 1"),
        ({"minimum": [0.1] * 3}, "should have 2 values"),
        ({"minimum": [0.6, 0.5]}, "no probabilities"),
        ({"maximum": [0.4, 0.5]}, "no probabilities"),
        ({"maximum": [0.4, 1], "control_share": "sqrt"}, "outside its minimum and maximum"),
        ({"rescale": True}, "needs a minimum"),
    ],
)
def test_an_allocation_that_cannot_be_met_is_refused(given, message):
    known = rf.Bernoulli([0.5, 0.5]).known
    with pytest.raises(rf.InputError, match=message):
        rf.Design(rf.Thompson(), horizon=9, allocation=rf.Allocation(**given)).resolve(known)


def reference_design(name):
    if name == "best_equivalence":
        design = example(2)[1].replace(horizon=3000, batches=rf.Batches(300), allocation=None)
        return rf.Bernoulli([0.25] * 3), design
    arms, design = example({"control_promote": 7, "control_by_look": 8}.get(name, 3))
    if design.delay:  # adaptr's last look lacks the late outcomes too, and nothing follows it
        rules = {"superiority": [0.99] * 10 + [1], "inferiority": [0.01] * 10 + [0]}
        design = design.replace(horizon=1201, stop=design.stop.replace(**rules))
    if design.allocation:  # as arms drop, adaptr scales the others' first shares with the control's
        first = design.allocation.start[1:]
        fixed = design.allocation.replace(minimum=(0, *first), maximum=(1, *first))
        design = design.replace(allocation=fixed)
    return arms, design


def in_adaptrs_terms(result):
    """There, the last arm left is superior if inferiority removed its last rivals, and an arm
    that is both inferior and futile at one look is called futile."""
    decisions, out = result.state["decision"], result.dropped
    if result.design.stop.futility:
        promoted = np.where(result.state["superior_at"] > 0, result.state["superior_at"], np.inf)
        both = (decisions == D.INFERIORITY) & (out < promoted.min(axis=1, keepdims=True))
        decisions = np.where(both, D.FUTILITY, decisions)
    last = (out == result.stopping_time[:, None]) & (result.decision > 0)[:, None]
    futile = (last & (decisions == D.FUTILITY)).any(axis=1)
    alike = result.decision == D.EQUIVALENCE
    won = (result.decision > 0) & ~futile & ~alike
    figures = {"size": np.minimum(result.stopping_time, result.design.horizon // 100 * 100)}
    figures |= {"ended_superiority": won, "ended_equivalence": alike, "ended_futility": futile}
    figures["ended_max"] = result.decision == D.CAP
    for k in range(len(result.arms)):
        figures[f"pulls_{k}"] = result.pulls[:, k]
        figures[f"superior_{k}"] = won & (result.chosen == k)
        figures[f"inferior_{k}"] = decisions[:, k] == D.INFERIORITY
        figures[f"futile_{k}"] = decisions[:, k] == D.FUTILITY
    return figures


@pytest.mark.parametrize(
    "name", ["best_equivalence", "control_promote", "control_by_look", "control_sqrt_futility"]
)
def test_the_reference_designs_agree_with_adaptr(name, shared):
    ours = in_adaptrs_terms(rf.simulate(*reference_design(name), replications=6000, seed=1))
    scores = {}
    for row in csv.DictReader((shared / "reference/adaptr_trials.csv").read_text().splitlines()):
        if row["design"] == name:
            values = ours[row["metric"]]
            spread = max(values.std(), float(row["mcse"]) * np.sqrt(2000), 1e-9)
            error = spread * np.sqrt(1 / 2000 + 1 / len(values))
            scores[row["metric"]] = (values.mean() - float(row["estimate"])) / error
    print(name, len(scores), max(map(abs, scores.values())))
    assert len(scores) >= 17
    assert max(map(abs, scores.values())) < LIMIT, scores
