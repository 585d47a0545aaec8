"""Bad input is refused with the field, the value and what is valid."""

import numpy as np
import pandas as pd
import pytest

import rmab_fast as rf

ARMS = rf.Gaussian([1, 0])
NUMBERED = rf.Gaussian([1, 0], names=["1", "2"])


def run(arms=ARMS, policy="greedy", randomizer=None, design=None, **options):
    design = rf.Design(policy, randomizer, **{"horizon": 50} | (design or {}))
    return rf.simulate(arms, design, **{"replications": 3, "seed": 1} | options)


CASES = {
    "one arm is too few": lambda: run(rf.Gaussian([1])),
    r"Gaussian.means\[1\] = nan: should be a finite number": lambda: rf.Gaussian([1, np.nan]),
    r"means\[0\] = 1.2: should be less than or equal to 1": lambda: rf.Bernoulli([1.2, 0]),
    r"Gaussian.sd = -1: should be greater than 0": lambda: rf.Gaussian([1, 0], sd=-1),
    r"Gaussian.sd\[1\] = 0: should be greater than 0": lambda: rf.Gaussian([1, 0], sd=[1, 0]),
    "one for each of 2 arms": lambda: rf.Gaussian([1, 0], sd=[1, 2, 3]),
    "at most 10000 items": lambda: rf.Gaussian(np.zeros(10_001)),
    "2 different names": lambda: rf.Gaussian([1, 0], names=["a", "a"]),
    r"drift means\[0\] = 2": lambda: rf.Bernoulli([1, 0], drift=rf.Trend([2, 0])),
    "horizon = 1: should be at least the number of arms, 2": lambda: run(design={"horizon": 1}),
    "horizon = 10.5": lambda: run(design={"horizon": 10.5}),
    "less than or equal to 1000000000": lambda: run(design={"horizon": 10**10}),
    "ties = 'last': should be 'random' or 'first'": lambda: run(design={"ties": "last"}),
    "Did you mean 'thompson'": lambda: run(policy="tompson"),
    r"Design.policy = .*should be an object, as in Greedy\(\)": lambda: run(policy=rf.Greedy),
    r"Design.randomizer = .*should be one of .*UniformSampling": lambda: run(
        randomizer=rf.Greedy()
    ),
    "replications = 0": lambda: run(replications=0),
    "replications = True": lambda: run(replications=True),
    "seed = -1": lambda: run(seed=-1),
    "at most 2\\^32": lambda: run(start=2**32 - 1),
    "checkpoint 51": lambda: run(checkpoints=[10, 51]),
    "GB, more than fits in memory": lambda: run(
        design={"horizon": 10**8}, replications=10**5, traces=True
    ),
    "int16 array of shape \\(3, 50\\)": lambda: run(out=(np.empty((3, 50)), np.empty((3, 50)))),
    "bonus is undefined": lambda: rf.LilUCB(delta=0.1, offset=0),
    "needs rewards from 0 to 1": lambda: run(policy=rf.Thompson(family="bernoulli")),
    "do not apply to the bernoulli": lambda: run(rf.Bernoulli([1, 0]), rf.Thompson(0, 1)),
    "UCB1.sd needs a positive value": lambda: run(rf.StudentT([1, 0], df=2), "ucb1"),
    "needs bounds": lambda: run(randomizer=rf.PrivateCounter(1)),
    "undo PrivateCounter's": lambda: run(
        randomizer=rf.PrivateCounter(1), design={"stop": rf.GapStop(1)}
    ),
    "sub-Gaussian": lambda: run(rf.Poisson([1, 2]), design={"stop": rf.SequentialTest()}),
    "FixedArm.arm = 2": lambda: run(design={"choose": rf.FixedArm(2)}),
    "floor = 0.6: should be at most 0.5": lambda: run(design={"allocation": rf.Allocation(0.6)}),
    "either a size or": lambda: rf.Batches(),
    "no closed form": lambda: run(ARMS, "thompson", rf.GumbelNoise(), {"batches": rf.Batches(5)}),
    "more than the 2 times": lambda: run(rf.RewardTable([[1, 2], [0, 1]])),
    "unknown arm 2": lambda: run().summary(contrasts=[(0, 2)]),
    "Did you mean 'welch'": lambda: run().summary(methods=["welsh"]),
    "as order matters": lambda: rf.Gaussian({3, 1, 2}),
    "a table of size, looks": lambda: run(design={"batches": 10}),
    "traces = 'perhaps'": lambda: run(traces="perhaps"),
    "Did you mean 'methods'": lambda: run().summary(method="welch"),
    "1 may be the arm named '1'": lambda: run(NUMBERED).summary(contrasts=[(1, 2)]),
    "alpha = 5": lambda: run().summary(alpha=5),
    "r = 3": lambda: run().log(3),
    r"Log.arm\[1\] = -1": lambda: rf.Log([0, -1], [1, 1]),
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_cause(message):
    with pytest.raises(rf.InputError, match=message):
        CASES[message]()


def test_designs_are_frozen_and_comparable():
    design = rf.Design(rf.UCB(), horizon=np.int64(10))
    assert {design} == {rf.Design("ucb", "none", horizon=10.0)}
    assert design != design.replace(policy=rf.UCB(0.2))
    with pytest.raises(AttributeError):
        design.horizon = 5


def test_the_result_keeps_the_resolved_design():
    result = run(rf.Gaussian([1, 0], sd=[1, 3]), "thompson", "water_filling")
    assert result.design.policy == rf.Thompson(sd=(1, 3), family="gaussian")
    assert result.design.randomizer.scale == 2


def test_numbered_arms_keep_the_default_contrast():
    assert run(NUMBERED).summary().select(["arm", "versus"]).to_pylist()[-1] == {
        "arm": 1,
        "versus": 0,
    }


def test_pilot_data_may_be_a_frame_with_a_column_for_each_arm():
    frame = pd.DataFrame({"a": [1, 2, 6], "b": [4, 5, None]})
    assert (
        rf.Resample(frame) == rf.Resample(frame.to_dict("list")) == rf.Resample([[1, 2, 6], [4, 5]])
    )
