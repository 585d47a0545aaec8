"""A design walked along a log: with late outcomes, past decisions and rows of counts."""

import numpy as np
import pytest
from scipy import stats

import rmab_fast as rf
from rmab_fast.engine.follow import History, follow, seen_at

BINARY, NORMAL = rf.Bernoulli([0.3, 0.4, 0.6]), rf.Gaussian([1e4, 1e4 + 0.3, 1e4 + 0.5])
TRIAL = rf.Design(
    rf.Thompson(),
    horizon=150,
    batches=rf.Batches(size=20, burn_in=30),
    allocation=rf.Allocation(floor=0.05),
    stop=rf.PosteriorStop(0.97, drop=0.05),
)


class Recency(rf.Policy):
    """Its probabilities depend on the order of the outcomes, and on the chances that they had."""

    state = rf.State(weight=1.0)

    def probabilities(self, arms, t, out):
        for k in range(2):
            out[k] = arms.weight[k] / (arms.weight[0] + arms.weight[1])

    def update(self, arms, arm, reward, probability):
        arms.weight[arm] = arms.weight[arm] / 2 + reward / probability


def late_log(rounds, seed):
    rng = np.random.default_rng(seed)
    arm, reward = np.r_[0, 1, rng.integers(2, size=rounds - 2)], rng.random(rounds)
    reward[2:][rng.random(rounds - 2) < 0.1] = np.nan
    lateness = rng.integers(12, size=rounds) * (rng.random(rounds) < 0.5)
    return rf.Log(arm, reward), np.arange(1, rounds + 1) + np.r_[0, 0, lateness[2:]]


@pytest.mark.parametrize("delay", [0, 3])
def test_a_late_outcome_counts_from_the_round_after_it_arrives(delay):
    log, arrival = late_log(60, delay)
    design = rf.Design(rf.Thompson(family="gaussian", sd=1), horizon=99, delay=delay)
    chances = follow(design, log, 2, history=History(arrival)).propensities
    for t in range(2 + delay, 60):
        known = (arrival <= t) & (np.arange(60) < t - delay) & ~np.isnan(log.reward)
        first, second = (log.reward[known & (log.arm == k)] for k in range(2))
        z = (first.mean() - second.mean()) / np.sqrt(1 / len(first) + 1 / len(second))
        assert chances[t, 0] == pytest.approx(stats.norm.cdf(z), abs=1e-6)
        _, n, total = seen_at(design, log, t, History(arrival))
        assert (n[0], total[1]) == pytest.approx((len(first), second.sum()))


def test_a_policy_with_a_state_gets_outcomes_in_their_order_of_arrival():
    log, arrival = late_log(60, 5)
    design = rf.Design(Recency(), horizon=99, opening="none").resolve(rf.Gaussian([0, 0]).known)
    weight, expected = np.ones(2), []
    for t in range(1, 61):
        expected.append(weight / weight.sum())
        rows = np.flatnonzero((arrival == t) & ~np.isnan(log.reward)).tolist()
        for row in sorted(rows, key=lambda row: row != t - 1):
            k = log.arm[row]
            weight[k] = weight[k] / 2 + log.reward[row] / expected[row][k]
    found = follow(design, log, 2, history=History(arrival)).propensities
    assert found == pytest.approx(np.array(expected))


def test_a_look_that_the_log_contradicts_is_passed_over_and_a_ruling_stands():
    design = TRIAL.resolve(BINARY.known)
    arm = np.arange(50) % 3
    log = rf.Log(arm, np.r_[arm[:30] == 2, arm[30:] != 2])
    path = follow(design, log, 3, extra=20, last_look_held=False)
    assert (path.rounds, path.overruled, path.decision) == (70, (30, 1), rf.Decision.CAP)
    assert path.propensities[30:].min() >= 0.05 - 1e-12
    ruling = {name: np.zeros(3) for name in path.state} | {"dropped": [0, 30, 0]}
    path = follow(design, log, 3, extra=20, history=History(rulings={30: ruling}))
    assert (path.overruled, path.propensities[30:, 1].max()) == ((0, 0), 0)


def counted(log, ends, binary, feedback):
    """A row for each arm between these rounds, and the same subjects in the same order."""
    piece = np.searchsorted(ends, np.arange(len(log)), side="right")
    order = np.lexsort((log.arm, piece))
    rows = rf.Log(log.arm[order], log.reward[order], names="abc")
    starts = np.flatnonzero(np.diff(piece * 3 + rows.arm, prepend=-1))
    cells = np.split(rows.reward, starts[1:])
    columns = {"count": list(map(len, cells)), "batch": piece[starts], "names": "abc"}
    means = np.array([cell.mean() for cell in cells])
    if feedback:
        return rows, rf.Log(rows.arm[starts], -7 * means, sd=means, feedback=means, **columns)
    sd = None if binary else [cell.std(ddof=len(cell) > 1) for cell in cells]
    return rows, rf.Log(rows.arm[starts], means, sd=sd, **columns)


@pytest.mark.parametrize(
    ("arms", "design", "feedback"),
    [
        (BINARY, TRIAL, False),
        (BINARY, TRIAL.replace(delay=10), True),
        (NORMAL, TRIAL.replace(delay=10, lower_is_better=True), False),
        (BINARY, rf.Design(rf.Greedy(), rf.WaterFilling(9), horizon=150, batches=TRIAL.batches), 0),
        (BINARY, rf.Design(rf.Greedy(), rf.WaterFilling(9), horizon=150), False),
    ],
)
def test_rows_of_counts_give_what_their_subjects_would(arms, design, feedback):
    result = rf.simulate(arms, design, replications=6, seed=1)
    for r in range(6):
        whole = result.log(r)
        for played in {min(t, len(whole)) for t in (10, 30, 60, 70, 150)}:
            log = rf.Log(whole.arm[:played], whole.reward[:played])
            rows, counts = counted(log, np.arange(10, 150, 10), arms is BINARY, feedback)
            extra = min(45, 150 - played)
            one, other = (follow(result.design, x, 3, extra=extra, seed=r) for x in (rows, counts))
            assert (other.decision, other.chosen, other.rounds) == one[2:5]
            assert other.arm[len(counts) :].tolist() == one.arm[played:].tolist()
            assert other.propensities[len(counts) :] == pytest.approx(one.propensities[played:])
            if design.batches:
                later = (starts := counts.count.cumsum() - counts.count) >= 30
                expected = one.propensities[starts[later]]
                assert other.propensities[: len(counts)][later] == pytest.approx(expected)


def test_a_look_inside_a_day_of_counts_sees_its_arms_in_proportion():
    design = rf.Design(rf.Thompson(family="bernoulli"), horizon=10**9, batches=rf.Batches(size=60))
    log = rf.Log([0, 1], [0.2, 0.6], count=[50, 50], batch=[1, 1])
    _, n, total = seen_at(design, log, 60)
    assert (n, total) == (pytest.approx([30, 30]), pytest.approx([6, 18]))
    better = stats.beta(7, 25).expect(stats.beta(19, 13).cdf)
    assert follow(design, log, 2, extra=1).propensities[-1, 0] == pytest.approx(better, abs=1e-6)
    huge = rf.Log([0, 1], [0.5, 0.5], count=[3 * 10**8] * 2, batch=[1, 1])
    assert follow(design, huge, 2, extra=1).propensities[-1] == pytest.approx([0.5, 0.5], abs=1e-4)
