"""What it costs to know Thompson sampling's allocation probabilities in every round."""

from functools import partial

import pytest

import rmab_fast as rf
from benchmarks.timing import seconds


@pytest.mark.parametrize(
    "arms", [rf.Gaussian([1, 0.9, 0.8]), rf.Bernoulli([0.5, 0.45, 0.4])], ids=lambda arms: arms.kind
)
def test_sequential_thompson(measure, report, note, arms):
    plain = rf.Design(rf.Thompson(), horizon=500)
    run = partial(rf.simulate, arms, replications=1024, seed=1, threads=1)
    time = measure(partial(run, plain.replace(allocation=rf.Allocation(floor=0.02))))
    job = f"sequential Thompson with a floor, three {arms.kind} arms, one core"
    report(job, time, {"with no probabilities": seconds(partial(run, plain))})
    note(f"{job}: {time / 1024 / plain.horizon * 1e9:.0f} ns a pull")
