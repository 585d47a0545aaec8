"""The four headline cases, each with water-filling, against the fastest baseline."""

import subprocess
import sys
from functools import partial

import numba
import pytest

from benchmarks import baselines
from benchmarks.cases import HEADLINE, assert_same_job, baseline_seconds, describe, ours
from benchmarks.timing import seconds

each_case = pytest.mark.parametrize("case", HEADLINE, ids=lambda c: f"{c.policy}-{c.family}")


def one_ahead(case, count):
    return case._replace(means=(0.7, *[0.5] * (count - 1)), horizon=10**6)


@each_case
@pytest.mark.parametrize(
    ("changes", "target", "group"),
    [
        ({}, 7, ("headline, T = 10,000", 17)),
        ({"horizon": 100}, 2, ("headline, T = 100", 5)),
        ({"horizon": 500, "means": (0.5,) * 5}, 2, ("headline, T = 500, equal means", 5)),
    ],
    ids=["long", "short", "equal"],
)
def test_headline(measure, report, case, changes, target, group):
    """The long horizon's target is that for AVX2. With AVX-512 it is 20."""
    case = case._replace(**changes)
    assert_same_job(case, ours(case)())
    report(
        describe(case), measure(ours(case), 20), baseline_seconds(case, 5_000_000), target, group
    )


@each_case
def test_a_million_rounds(measure, report, case):
    case = one_ahead(case, 5)
    time = measure(ours(case))
    report(describe(case), time, baseline_seconds(case), 2, ("headline, T = 10⁶, 0.2 ahead", 30))
    many = one_ahead(case, 50)
    report(
        describe(many), seconds(ours(many), 1), {"ours at K = 5": time}, 1 / 3, ("K = 50", 1 / 3)
    )
    # One arm so far ahead that nothing is left but to draw its rewards and add them up.
    drawing = case._replace(policy="greedy", randomizer="none", means=(1.0, 0.0))
    if case.family == "gaussian":
        drawing = drawing._replace(means=(100.0, 0.0))
    report(f"{describe(case)} (the limit)", time, {"only drawing rewards": seconds(ours(drawing))})


@each_case
def test_two_threads(measure, report, case):
    """The target is 1.7, or the plain loop's own gain if that is less."""
    plain = {}
    for threads in (1, 2):
        numba.set_num_threads(threads)
        plain[threads] = seconds(partial(baselines.plain_numba, case._replace(replications=100)))
    numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    one = {"one thread": seconds(ours(case, threads=1), 10)}
    time = measure(ours(case, threads=2), 10)
    report(f"{describe(case)}, two threads", time, one, min(1.7, plain[1] / plain[2]))


@each_case
def test_through_the_command(measure, report, case):
    """The command's time includes starting Python, the metrics and printing."""
    case = case._replace(replications=50_000)
    flags = {"arms": f"{case.family}:{','.join(map(str, case.means))}"}
    flags |= {
        name: getattr(case, name) for name in ("policy", "randomizer", "horizon", "replications")
    }
    command = [
        sys.executable,
        "-m",
        "rmab_fast",
        "simulate",
        *(f"--{k}={v}" for k, v in flags.items()),
    ]
    time = measure(partial(subprocess.run, command, check=True, capture_output=True), 2)
    times = baseline_seconds(case._replace(replications=1000))
    report(f"`rmab simulate`: {describe(case)}", time, {k: 50 * v for k, v in times.items()}, 2)


def test_a_small_call(measure, report):
    case = HEADLINE[0]._replace(horizon=100)
    kernel = seconds(ours(case._replace(replications=100_000))) / 100
    report(
        f"{describe(case)} (the call's own cost)", measure(ours(case), 100), {"its kernel": kernel}
    )
