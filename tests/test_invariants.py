"""What holds for every design."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import rmab_fast as rf
from rmab_fast.engine import threads
from tests import naive
from tests.checks import assert_mean
from tests.conftest import ROOT
from tests.strategies import experiments

FINAL = ("pulls", "means", "variances", "stopping_time", "chosen", "decision")


def assert_same(first, second, rows=slice(None)):
    for name in FINAL:
        np.testing.assert_array_equal(getattr(first, name)[rows], getattr(second, name), name)


@settings(max_examples=150)
@given(experiments(), st.integers(0, 2**63 - 1), st.sampled_from([1, 7, 130]), st.data())
def test_statistics_are_those_of_the_traces(experiment, seed, replications, data):
    arms, design = experiment
    checkpoints = data.draw(st.sets(st.integers(1, design.horizon), max_size=6))
    result = rf.simulate(
        arms,
        design,
        replications=replications,
        seed=seed,
        traces=True,
        checkpoints=checkpoints,
        threads=1,
    )
    np.testing.assert_array_equal(result.pulls.sum(axis=1), result.stopping_time)
    assert (result.stopping_time[result.decision == rf.Decision.CAP] == design.horizon).all()
    for c, t in enumerate(result.checkpoints):
        pulled = result.arm_trace[:, :t, None] == np.arange(len(arms))
        rewards = np.ma.array(
            np.broadcast_to(result.reward_trace[:, :t, None], pulled.shape), mask=~pulled
        )
        np.testing.assert_array_equal(result.arrays["pulls"][c], pulled.sum(axis=1))
        expected = {"means": rewards.mean(axis=1), "variances": rewards.var(axis=1, ddof=1)}
        for name, values in expected.items():
            np.testing.assert_allclose(result.arrays[name][c], values.filled(np.nan), atol=1e-9)
    if not arms.drift:  # every design reads the same table
        table, (n, _) = naive.table(arms, seed, replications, design.horizon), naive.states(result)
        r, t = np.nonzero(result.arm_trace >= 0)
        k = result.arm_trace[r, t]
        np.testing.assert_array_equal(result.reward_trace[r, t], table[r, k, n[r, t, k]])
    if (
        result.dropped is None
        and not isinstance(design.choose, rf.FixedArm)
        and (design.choose or not design.stop)
    ):
        merit = (
            result.pulls if isinstance(design.choose, rf.MostPulled) else design.sign * result.means
        )
        np.testing.assert_array_equal(
            merit[np.arange(replications), result.chosen], merit.max(axis=1)
        )


@settings(max_examples=60)
@given(experiments(), st.integers(0, 1000))
def test_a_replication_depends_on_nothing_but_its_index(experiment, seed):
    arms, design = experiment
    whole = rf.simulate(arms, design, replications=150, seed=seed)
    assert_same(whole, rf.simulate(arms, design, replications=150, seed=seed, threads=1))
    every = range(1, design.horizon, 3)
    watched = rf.simulate(
        arms, design, replications=19, seed=seed, start=125, traces=True, checkpoints=every
    )
    assert_same(whole, watched, slice(125, 144))
    assert_same(whole, rf.simulate(arms, design, replications=1, seed=seed, start=3), slice(3, 4))
    np.testing.assert_array_equal(
        whole.log(126).arm, watched.arm_trace[1, : watched.stopping_time[1]]
    )


def test_nothing_goes_out_of_bounds(python):
    """The property tests again, with every compiled routine checking its indices."""
    test = f"{ROOT}/tests/test_invariants.py::test_statistics_are_those_of_the_traces"
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", test, NUMBA_BOUNDSCHECK="1")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("policy", [rf.UCB1(), rf.Thompson()], ids=repr)
def test_pausing_changes_nothing(monkeypatch, policy):
    arms, design = rf.Bernoulli([0.6, 0.5, 0.4]), rf.Design(policy, rf.WaterFilling(), horizon=3000)
    whole, shares = rf.simulate(arms, design, replications=40, seed=1), []
    monkeypatch.setattr(threads, "_NO_LIMIT", 3000)
    monkeypatch.setattr(threads, "_SMALL_JOB", 1)
    assert_same(whole, rf.simulate(arms, design, replications=40, seed=1, progress=shares.append))
    assert len(shares) > 20
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_numpys_global_state_is_untouched():
    before = np.random.get_state()
    rf.simulate(
        rf.Bernoulli([0.6, 0.5]), rf.Design(rf.Thompson(), horizon=500), replications=9, seed=1
    )
    np.testing.assert_equal(np.random.get_state(), before)


def test_memory_does_not_grow_with_the_horizon():
    def peak(horizon):
        tracemalloc.start()
        design = rf.Design(rf.UCB1(), horizon=horizon)
        rf.simulate(rf.Gaussian([1, 0]), design, replications=4, seed=1, threads=1)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(2 * 10**5)  # loads the kernel. Another horizon, since the last job is kept
    assert peak(10**7) < peak(10**5) + 10_000


def test_traces_go_into_the_callers_arrays():
    arms, design = rf.Gaussian([1, 0]), rf.Design(rf.Greedy(), horizon=300)
    out = np.empty((5, 300), np.int16), np.empty((5, 300))
    result = rf.simulate(arms, design, replications=5, seed=1, out=out)
    assert result.arm_trace is out[0]
    expected = rf.simulate(arms, design, replications=5, seed=1, traces=True)
    np.testing.assert_equal(out, (expected.arm_trace, expected.reward_trace))


@given(experiments())
def test_settings_survive_being_written_as_tables(experiment):
    for settings_object in experiment:
        assert type(settings_object).from_dict(settings_object.to_dict()) == settings_object


def test_resampled_variances_survive_large_and_different_means():
    noise = np.random.default_rng(0).normal(size=(2, 500))
    near, far = (
        rf.simulate(
            rf.Resample(noise + means),
            rf.Design(rf.RoundRobin(), horizon=200),
            replications=20,
            seed=1,
        )
        for means in (0, [[1e9], [1.01e9]])
    )
    np.testing.assert_allclose(far.variances, near.variances, rtol=1e-5)


def test_beta_draws_near_one_do_not_tie():
    design = rf.Design(rf.Thompson(prior_alpha=0.01, prior_beta=0.01), horizon=200, ties="first")
    result = rf.simulate(rf.Bernoulli([0.99, 0.99]), design, replications=4000, seed=1)
    assert_mean(result.pulls, 100)


def test_a_floor_that_decays_at_once_is_no_floor():
    design = rf.Design(rf.Thompson(), horizon=300, batches=rf.Batches(size=50))
    plain, floored = (
        rf.simulate(rf.Gaussian([1, 0]), design.replace(allocation=rule), replications=5, seed=1)
        for rule in (rf.Allocation(), rf.Allocation(floor=0.1, floor_decay=1000))
    )
    assert_same(plain, floored)


@pytest.mark.parametrize(
    ("arms", "policy", "randomizer"),
    [
        (rf.Gaussian([0, 0, 0]), rf.Thompson(), rf.WaterFilling()),
        (rf.Bernoulli([0.03, 0.03, 0.02]), rf.Thompson(prior_alpha=0.5), rf.WaterFilling()),
        (rf.Bernoulli([0.5] * 4), rf.UCB1(), rf.WaterFilling(40)),
        (rf.Gaussian([0, 0.02]), rf.EpsilonGreedy(0.3), rf.UniformSampling(300)),
    ],
    ids=repr,
)
def test_a_long_replication_is_the_same_on_its_own_as_among_many(arms, policy, randomizer):
    design, asked = (
        rf.Design(policy, randomizer, horizon=5000),
        {"traces": True, "checkpoints": [777]},
    )
    many = rf.simulate(arms, design, replications=20, seed=1, **asked)
    few = rf.simulate(arms, design, replications=5, seed=1, start=3, **asked)
    for name, array in many.part(range(3, 8)).arrays.items():
        np.testing.assert_array_equal(few.arrays[name], array, err_msg=name)
