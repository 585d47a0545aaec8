"""What analysis costs beyond simulating and reading."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import rmab_fast as rf
from benchmarks.timing import seconds

GAUSSIAN = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])
BERNOULLI = rf.Bernoulli([0.9, 0.7, 0.5, 0.3, 0.1])


@pytest.mark.parametrize("policy", [rf.Greedy(), rf.Thompson()], ids=repr)
@pytest.mark.parametrize("arms", [GAUSSIAN, BERNOULLI], ids=lambda arms: arms.kind)
def test_replay(measure, report, arms, policy):
    design = rf.Design(policy, rf.WaterFilling(), horizon=500)
    result = rf.simulate(arms, design, replications=4, seed=1)
    question = rf.Analysis(contrasts=(1, 0)).question(arms)
    (contrast,) = question.contrasts

    def answer():
        return rf.Replay().answer(result, question)[contrast]

    def simulations():
        for seed in range(len(result)):
            rf.simulate(arms, design, replications=rf.Replay().replays, seed=seed)

    job = f"{policy.kind}, {arms.kind}"
    test = measure(lambda: answer().p_value(contrast.of(result.truth())))
    report(f"replay test, {job}", test, {"its simulations": seconds(simulations, 5)}, 1 / 1.5)
    interval = seconds(lambda: answer().interval(), 2)
    report(f"replay interval, {job}", interval, {"10 tests": 10 * test}, 1)


def test_replay_of_many_arms(measure, report):
    """Bisection would take 28 sets of replays for each of the 23 targets."""
    floor, arms = rf.Allocation(floor=0.04), rf.Gaussian(np.linspace(0, 0.1, 12))
    design = rf.Design(
        rf.Thompson(sd=1), horizon=500, batches=rf.Batches(size=50), allocation=floor
    )
    log = rf.simulate(arms, design, replications=1, seed=1).log(0)
    test = seconds(lambda: rf.simulate(arms, design, replications=rf.Replay().replays, seed=1))
    time = measure(lambda: rf.analyze(log, design), 1)
    report("analyze by replay, 12 arms, 500 rows", time, {"bisection's replays": 28 * 23 * test}, 5)


def test_many_arms(measure, report):
    def analysis(arms):
        log = rf.Log(np.arange(4 * arms) % arms, np.random.default_rng(0).random(4 * arms) < 0.1)
        return lambda: rf.analyze(log)

    baseline = {"12 analyses of 1,000 arms": 12 * seconds(analysis(1000))}
    report("analyze, 10,000 arms", measure(analysis(10_000), 3), baseline, 1)


def numpy_aw_aipw(arm, reward, e, a=0.7):
    """Two-point estimates and variances of the arms, then of each arm minus the first."""
    horizon, t = len(arm), np.arange(1.0, len(arm) + 1)
    e, pulled = np.ascontiguousarray(e.T), arm == np.arange(e.shape[1])[:, None]
    gained = pulled * reward
    before = (gained.cumsum(axis=1) - gained) / np.maximum(pulled.cumsum(axis=1) - pulled, 1)
    scores = before + pulled * (reward - before) / e
    falling = (1 - a) / (1 - a + horizon * (t / horizon) ** a - t)
    rate = falling + e * (1 / (horizon - t + 1) - falling)
    h = e * rate
    h[:, 1:] *= np.cumprod(1 - rate[:, :-1], axis=1)
    h = np.sqrt(h)
    h /= h.sum(axis=1, keepdims=True)
    estimates = np.vecdot(h, scores)
    terms = h * (scores - estimates[:, None])
    apart = terms[1:] - terms[0]
    variances = np.r_[np.vecdot(terms, terms), np.vecdot(apart, apart)]
    return np.r_[estimates, estimates[1:] - estimates[0]], variances


@pytest.mark.parametrize("rounds", [10**4, 10**6])
def test_aw_aipw(measure, report, rounds):
    rng = np.random.default_rng(1)
    chances = rng.dirichlet([3, 3, 3], rounds)
    arm = (rng.random((rounds, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    log = rf.Log(arm, rng.normal(arm / 2), propensities=chances, names=["a", "b", "c"])
    table = rf.analyze(log, methods="aw_aipw").table[:5]
    estimates, variances = numpy_aw_aipw(arm, log.reward, chances)
    assert table["upper"].to_numpy() == pytest.approx(estimates + 1.959964 * np.sqrt(variances))
    ours = measure(lambda: rf.analyze(log, methods="aw_aipw"), 9)
    plain = seconds(lambda: numpy_aw_aipw(arm, log.reward, chances), 9)
    report(f"analyze by aw_aipw, {rounds:,} rows", ours, {"NumPy": plain}, 1)


@pytest.mark.parametrize(
    ("suffix", "write", "read"),
    [("csv", csv.write_csv, csv.read_csv), ("parquet", parquet.write_table, parquet.read_table)],
    ids=["csv", "parquet"],
)
def test_large_log(measure, report, tmp_path, suffix, write, read):
    rows, rng, path = 10**7, np.random.default_rng(1), tmp_path / f"log.{suffix}"
    arm = pa.array(["control", "small", "medium", "large"]).take(rng.integers(4, size=rows))
    write(
        pa.table({"t": np.arange(rows), "arm": arm, "reward": rng.normal(size=rows).round(4)}), path
    )
    assert rf.analyze(path).rounds == rows
    ours, job = measure(lambda: rf.analyze(path), 2), f"read and analyze 10⁷ rows of {suffix}"
    report(job, ours, {"read_log": seconds(lambda: rf.read_log(path), 2)}, 1 / 2)
    report(f"{job}, against Arrow", ours, {"Arrow's reader": seconds(lambda: read(path), 2)}, 1 / 2)
    path.unlink()


@pytest.mark.parametrize(
    "method", ["welch", "concurrent", "sequence", "aw_aipw", "batched_ols", "bootstrap"]
)
def test_summary(measure, report, method):
    """What judging a method costs, beside the simulations that it cannot do without."""
    options = {"batches": rf.Batches(size=100), "allocation": rf.Allocation(floor=0.1)}
    design = rf.Design(rf.UCB1(), horizon=500, **options)
    count, replays = (20, rf.Bootstrap().replays) if method == "bootstrap" else (10_000, 1)
    result = rf.simulate(GAUSSIAN, design, replications=count, seed=1)
    bare = seconds(lambda: rf.simulate(GAUSSIAN, design, replications=count * replays, seed=1))
    time = measure(lambda: result.summary(method, contrasts=(1, 0)))
    report(f"summary by {method}, {count:,} batched runs, T = 500", time, {"simulating": bare})


@pytest.mark.parametrize("method", ["aw_aipw", "batched_ols"])
@pytest.mark.parametrize(("horizon", "size"), [(100, 20), (500, 10), (500, 50), (5000, 500)])
@pytest.mark.parametrize("arms", [GAUSSIAN, BERNOULLI], ids=lambda arms: arms.kind)
def test_summary_against_traces(measure, report, arms, horizon, size, method):
    options = {"batches": rf.Batches(size=size), "allocation": rf.Allocation(floor=0.1)}
    cell = arms, rf.Design(rf.Thompson(), horizon=horizon, **options)
    run = {"replications": 2 * 10**6 // horizon, "seed": 1}
    result, traced = (
        rf.simulate(*cell, **run),
        seconds(lambda: rf.simulate(*cell, **run, traces=True)),
    )
    job = f"summary by {method}, {arms.kind}, T = {horizon:,} in batches of {size}"
    report(job, measure(lambda: result.summary(method)), {"simulating with traces": traced}, 1 / 3)
