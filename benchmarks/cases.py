"""One job, spelt for `rf.simulate` and timed on the three baselines."""

import math
from functools import partial

import numba
import numpy as np

import rmab_fast as rf
from benchmarks import baselines as base
from benchmarks.baselines import Case
from benchmarks.timing import seconds
from rmab_fast.model.arms import Arms

MEANS = {"gaussian": (1, 0.75, 0.5, 0.375, 0.25), "bernoulli": (0.9, 0.7, 0.5, 0.3, 0.1)}
HEADLINE = [
    Case(policy, "water_filling", family, MEANS[family], 10_000, 1000)
    for policy, family in [
        ("greedy", "gaussian"),
        ("ucb1", "bernoulli"),
        ("thompson", "gaussian"),
        ("thompson", "bernoulli"),
    ]
]
_SETTINGS = {
    "laplace_noise": {"epsilon": base.LAPLACE_EPSILON},
    "gumbel_noise": {"scale": base.GUMBEL_SCALE},
    "private_counter": {"epsilon": base.COUNTER_EPSILON, "bounds": base.BOUNDS},
    "gap_stop": {"gap": base.GAP},
    "student_t": {"df": base.DF},
    **{kind: {"sd": 1} for kind in ("ucb1", "ucb", "lil_ucb", "narrow_thompson")},
}


@rf.policy
def moss(mean, n, arms, horizon):
    return mean + math.sqrt(max(math.log(horizon / (arms * n)), 0.0) / n)


def _table(kind):
    return {"kind": kind, **_SETTINGS.get(kind, {})}


def experiment(case):
    """The arms and the design."""
    arms = Arms.from_dict({**_table(case.family), "means": case.means})
    policy = moss if case.policy == "moss" else _table(case.policy)
    if (case.policy, case.family) == ("thompson", "student_t"):
        policy |= {"sd": 1}
    return arms, rf.Design(
        policy, _table(case.randomizer), horizon=case.horizon, stop=_table(case.stop)
    )


def ours(case, **options):
    """The library call for a case, ready to be timed."""
    options |= {"replications": case.replications, "seed": 1, "traces": case.traces}
    return partial(rf.simulate, *experiment(case), **options)


def describe(case):
    extras = [case.stop] * (case.stop != "none") + ["traces"] * case.traces
    extras += ["equal means"] * (len(set(case.means)) == 1)
    size = f"K {len(case.means)}, T {case.horizon:,}, R {case.replications:,}"
    return ", ".join([case.policy, case.randomizer, case.family, size, *extras])


def _vectorised_seconds(baseline, case, threads, work):
    """Every round after the opening K costs the same, so some of them stand for all."""
    count = len(case.means)
    rounds = min(case.horizon - count, max(work // (case.replications * count), 10))
    time = seconds(partial(baseline, case._replace(horizon=count + rounds), threads), budget=1)
    return time * (case.horizon - count) / rounds


def baseline_seconds(case, work=2_000_000, vectorised=True):
    """Each baseline's time, on all cores. A job of more than `work` arm-rounds is timed in part.

    The plain loop then plays fewer replications in full, and the others fewer rounds of all.
    """
    threads = numba.get_num_threads()
    rows = min(case.replications, max(20 * work // (case.horizon * len(case.means)), threads))
    rows = case.replications if case.stop != "none" else rows + -rows % threads
    time = seconds(partial(base.plain_numba, case._replace(replications=rows)), budget=1)
    times = {"plain Numba": time * case.replications / rows}
    if vectorised and base.vectorises(case):
        for name, baseline in {"NumPy": base.vectorised_numpy, "JAX": base.jax_scan}.items():
            times[name] = min(_vectorised_seconds(baseline, case, n, work) for n in {1, threads})
    return times


def assert_same_job(case, result):
    """The plain loop's answer is ours, or the comparison would mean nothing."""
    pulls = base.plain_numba(case)[0]
    first, second = np.log(np.sort(pulls)[:, -2:]), np.log(np.sort(result.pulls)[:, -2:])
    error = np.sqrt((first.var(axis=0) + second.var(axis=0)) / len(first))
    assert (np.abs(first.mean(axis=0) - second.mean(axis=0)) <= 6 * error).all()
