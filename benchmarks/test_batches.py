"""Large batches against NumPy that draws their totals, and the planning and analysis they serve."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import stats

import rmab_fast as rf
from benchmarks.timing import seconds
from rmab_fast.engine import rerun
from rmab_fast.simulation import default_checkpoints

LOOKS, DRAWS, FLOOR = 14, 1000, 0.05


def experiment(family, size):
    """Three arms that stay in a close race, whatever the size of a batch."""
    gaps = np.array([0, 1, 2]) / np.sqrt(size * LOOKS)
    arms = rf.Gaussian(gaps) if family == "gaussian" else rf.Bernoulli(0.1 + 0.3 * gaps)
    batches, allocation = rf.Batches(size=size), rf.Allocation(floor=FLOOR)
    return arms, rf.Design(
        rf.Thompson(), horizon=size * LOOKS, batches=batches, allocation=allocation, opening="turns"
    )


def numpy_pulls(arms, size, replications, seed=1):
    """The same trials, vectorised over replications. It keeps no sums of squares, as we must."""
    rng, means = np.random.default_rng(seed), np.array(arms.means)
    added = np.tile(size // 3 + (np.arange(3) < size % 3), (replications, 1))
    pulls, sums, shape = np.zeros_like(added), np.zeros(added.shape), (DRAWS, *added.shape)
    for look in range(1, LOOKS + 1):
        binary = arms.family == "bernoulli"
        pulls += added
        sums += rng.binomial(added, means) if binary else rng.normal(added * means, np.sqrt(added))
        if look == LOOKS:
            return pulls
        if binary:
            draws = rng.beta(1 + sums, 1 + pulls - sums, shape)
        else:
            draws = sums / pulls + rng.standard_normal(shape) / np.sqrt(pulls)
        best = draws.argmax(axis=-1)
        excess = np.maximum(np.transpose([(best == k).mean(axis=0) for k in range(3)]) - FLOOR, 0)
        added = rng.multinomial(size, FLOOR + (1 - 3 * FLOOR) * excess / excess.sum(1)[:, None])


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("size", [1000, 30_000, 10**6])
def test_a_batch_costs_the_same_whatever_its_size(measure, report, family, size):
    def ours(size, replications=2000, **options):
        world = experiment(family, size)
        return rf.simulate(*world, replications=replications, seed=1, threads=1, **options).pulls

    arms, design = experiment(family, size)
    own, theirs = ours(size), numpy_pulls(arms, size, 200)
    error = np.hypot(stats.sem(own), stats.sem(theirs))
    assert (np.abs(own.mean(axis=0) - theirs.mean(axis=0)) < 4 * error).all()
    job, took = f"{family} Thompson, K = 3, 14 batches of {size:,}", measure(lambda: ours(size))
    baseline = {"NumPy with 1,000 draws": 10 * seconds(lambda: numpy_pulls(arms, size, 200), 1)}
    report(job, took, baseline, 15)
    report(job, took, {"twice batches of 100": 2 * seconds(lambda: ours(100))}, 1)
    rounds = default_checkpoints(3, design.horizon)
    report(f"{job}, 24 checkpoints", seconds(lambda: ours(size, checkpoints=rounds)), baseline)


WEB = rf.Design(
    rf.Thompson(),
    horizon=200_000 * LOOKS,
    batches=rf.Batches(size=200_000),
    allocation=rf.Allocation(floor=FLOOR),
)
RATES = rf.Bernoulli([0.03, 0.0303, 0.031])
SEARCHES = {
    "the web experiment": (RATES, WEB),
    "1% against 1.2%": (rf.Bernoulli([0.01, 0.012]), rf.Design(rf.RoundRobin(), horizon=1000)),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_sizing(measure, report, name):
    arms, design = SEARCHES[name]
    found = rf.sample_size(arms, design, seed=1)

    def simulated():
        return rf.simulate(arms, found.design, replications=found.calibration.replications, seed=1)

    seeds = range(1, 6)
    took = measure(lambda: [rf.sample_size(arms, design, seed=seed) for seed in seeds], 1)
    for baseline, job in [
        ("15 simulations", simulated),
        ("15 simulations with their summaries", lambda: simulated().summary()),
    ]:
        report(f"sample size, {name}", took / len(seeds), {baseline: 15 * seconds(job)}, 1)


def test_analysis_of_daily_counts(measure, report, note, monkeypatch):
    days = range(200_000, WEB.horizon + 1, 200_000)
    arrays = rf.simulate(RATES, WEB, replications=1, seed=1, checkpoints=days).arrays
    pulls, means = arrays["pulls"][:, 0], arrays["means"][:, 0]
    visitors, converted = (np.diff(x, axis=0, prepend=0).ravel() for x in (pulls, pulls * means))
    day, arm = np.divmod(np.arange(3 * LOOKS), 3)
    log = rf.Log(arm, converted.round() / visitors, count=visitors, batch=day)
    real, replays = rerun.rerun, []

    def counted(arms, design, some, *arguments, **options):
        replays.append(len(some))
        return real(arms, design, some, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(rerun, "rerun", counted)
        rf.analyze(log, WEB, seed=1)
    each, targets = rf.Replay().replays, 5  # three arms and two contrasts
    note(f"daily counts: an analysis replays {sum(replays) / each / targets:.1f} tests a target")
    assert 0 < sum(replays) <= 10 * each * targets
    test = seconds(lambda: rf.simulate(RATES, WEB, replications=each, seed=1, checkpoints=days))
    took = measure(lambda: rf.analyze(log, WEB, seed=1))
    report("default analysis of daily counts", took, {"10 tests a target": 10 * targets * test}, 1)


def test_large_poisson_means_are_set_up_quickly(measure, report):
    arms, design = rf.Poisson([1e6 - k for k in range(200)]), rf.Design(rf.Greedy(), horizon=200)
    counts = np.arange(10**6 - 7000, 10**6 + 7000)
    tables = seconds(lambda: [stats.poisson.cdf(counts, mean) for mean in arms.means[:20]], 1)
    took = measure(lambda: rf.simulate(arms, design, replications=1, seed=1))
    report("200 Poisson arms with means of a million", took, {"SciPy's tables": 10 * tables}, 4)


_INTERRUPTED = """
import signal
import rmab_fast as rf

class Hooked(rf.Randomizer):
    def chance(self, arms, t):
        return 1 / t

def run(size, replications, arms=rf.Gaussian([0, 0]), randomizer=None, traces=False):
    design = rf.Design(rf.Greedy(), randomizer, horizon=size, batches=rf.Batches(looks=[2]))
    rf.simulate(arms, design, replications=replications, seed=1, traces=traces)

signal.signal(signal.SIGINT, signal.default_int_handler)
run(10_000, 128, {0})
print(flush=True)
try:
    while True:
        run({1}, {0})
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""
HUGE = {
    "a decaying coin": ("randomizer=rf.UniformSampling(decay=0.5)", "10**9, 10**6"),
    "the plain step": ("rf.Exponential([1, 1]), rf.UniformSampling(decay=0.5)", "10**9, 128"),
    "a user's coin": ("randomizer=Hooked()", "10**9, 128"),
    "traces": ("traces=True", "3 * 10**7, 1"),
}


@pytest.mark.parametrize("name", HUGE)
def test_ctrl_c_inside_one_huge_batch(benchmark, report, name):
    command = [sys.executable, "-c", _INTERRUPTED.format(*HUGE[name])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        time.sleep(0.55)
        began = time.perf_counter()
        child.send_signal(signal.SIGINT)
        assert benchmark.pedantic(child.stdout.readline, rounds=1) == "interrupted\n"
        waited = time.perf_counter() - began
    report(f"Ctrl-C inside one huge batch, with {name}", waited, {"a second": 1.0}, 1)
