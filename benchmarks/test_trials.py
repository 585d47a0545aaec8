"""A `ControlStop` trial against a `PosteriorStop` trial of the same size.

It should cost at most twice that of version 0.1.0.
"""

from functools import partial

import pytest

import rmab_fast as rf
from benchmarks.released import FOLDER, released_seconds
from benchmarks.timing import seconds

ARMS, REPLICATIONS = rf.Bernoulli([0.2, 0.22, 0.24, 0.18]), 10_000
TRIAL = rf.Design(rf.Thompson(), horizon=1000, batches=rf.Batches(size=100), lower_is_better=True)
# No threshold can be passed, so that every trial makes every comparison at all ten looks.
PLAIN = rf.ControlStop(superiority=1, inferiority=0)
STOPS = {
    "superiority and inferiority": PLAIN,
    "with futility": PLAIN.replace(futility=1, futility_margin=0.05),
    "with futility and equivalence": PLAIN.replace(
        futility=1, futility_margin=0.05, equivalence=1, equivalence_margin=0.03
    ),
}


def trials(stop):
    return partial(rf.simulate, ARMS, TRIAL.replace(stop=stop), replications=REPLICATIONS, seed=1)


@pytest.mark.parametrize("name", STOPS)
def test_control_stop(measure, report, name):
    assert (trials(STOPS[name])().stopping_time == TRIAL.horizon).all()
    baseline = {"PosteriorStop": seconds(trials(rf.PosteriorStop(superiority=1)))}
    job, ours = f"ControlStop, {name}", measure(trials(STOPS[name]), 3)
    report(job, ours, baseline)
    if FOLDER:
        plain = TRIAL.replace(stop=rf.PosteriorStop(superiority=1))
        before = released_seconds(ARMS, plain, REPLICATIONS, 2)
        report(f"{job}, against 0.1.0", ours, {"its PosteriorStop": before}, 0.5)
