"""Other bandit libraries, on a job that all support: UCB1 on five Gaussian arms, on one core."""

from functools import partial

import numpy as np
import pytest

from benchmarks.baselines import Case, vectorised_numpy
from benchmarks.cases import MEANS, describe, ours
from benchmarks.timing import seconds

CASE = Case("ucb1", "none", "gaussian", MEANS["gaussian"], 1000, 1000)
TRUTH, COUNT = np.array(CASE.means), len(CASE.means)


def _pulls(arms):
    return (np.asarray(arms).reshape(-1, CASE.horizon, 1) == np.arange(COUNT)).sum(axis=1)


def pymab(replications):
    library = pytest.importorskip("pymab")
    config = library.ExperimentConfig(CASE.horizon, replications, seed=1, backend="rust")
    experiment = library.Experiment(
        environment=library.BanditEnvironment(means=TRUTH),
        policies={"ucb": library.policies.UCBPolicy(n_arms=COUNT)},
        config=config,
    )
    return experiment.run().actions


def xbandits(replications):
    ucb = pytest.importorskip("xbandits.algo.ucb")
    rollout = pytest.importorskip("xbandits.core.rollout")
    rewards = np.random.default_rng(1).normal(TRUTH, size=(replications, CASE.horizon, COUNT))
    return rollout.play(rewards, ucb.initialize, ucb.select_arm, ucb.update)


def mabwiser(replications):
    library, rng, arms = pytest.importorskip("mabwiser.mab"), np.random.default_rng(1), []
    for _ in range(replications):
        bandit = library.MAB(list(range(COUNT)), library.LearningPolicy.UCB1(alpha=1))
        bandit.fit(list(range(COUNT)), rng.normal(TRUTH))
        arms += range(COUNT)
        for _ in range(COUNT, CASE.horizon):
            arms.append(bandit.predict())
            bandit.partial_fit(arms[-1:], [rng.normal(TRUTH[arms[-1]])])
    return arms


def smpybandits(replications):
    policies, rng, arms = pytest.importorskip("SMPyBandits.Policies"), np.random.default_rng(1), []
    bandit = policies.UCB(COUNT)
    for _ in range(replications):
        bandit.startGame()
        for _ in range(CASE.horizon):
            arms.append(bandit.choice())
            bandit.getReward(arms[-1], rng.normal(TRUTH[arms[-1]]))
    return arms


@pytest.mark.parametrize(
    ("peer", "replications"), [(pymab, 1000), (xbandits, 1000), (mabwiser, 100), (smpybandits, 100)]
)
def test_peers(measure, report, peer, replications):
    theirs, own = np.log(_pulls(peer(replications))), np.log(ours(CASE)().pulls)
    error = np.sqrt(theirs.var(axis=0) / len(theirs) + own.var(axis=0) / len(own))
    assert (np.abs(theirs.mean(axis=0) - own.mean(axis=0)) < 4.5 * error).all()
    time = measure(ours(CASE, threads=1))
    scaled = seconds(partial(peer, replications), 1) * CASE.replications / replications
    report(f"{describe(CASE)}, one core", time, {peer.__name__: scaled})


def test_numpy_beside_the_peers(measure, report):
    numpy = {"NumPy": seconds(partial(vectorised_numpy, CASE))}
    report(f"{describe(CASE)}, one core", measure(ours(CASE, threads=1)), numpy)
