"""Batches that are played by drawing their totals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import special, stats

import rmab_fast as rf
from rmab_fast.engine import threads
from rmab_fast.engine.job import build_job
from rmab_fast.engine.rerun import rerun
from rmab_fast.engine.totals import choice
from rmab_fast.random.binomial import expansion
from tests.checks import LIMIT, assert_mean, assert_same_mean

FINAL = ("pulls", "means", "variances", "stopping_time", "chosen", "decision")
COINS, NORMALS = rf.Bernoulli([0.3, 0.5, 0.6]), rf.Gaussian([1e3, 1e3 + 0.3, 1e3], sd=[1, 2, 0.5])
STEPS = rf.Steps([7, 33], [[0.9, 0.1, 0.4], [0.2, 0.3, 1.0]])
ARMS = [
    COINS,
    NORMALS,
    COINS.replace(drift=STEPS),
    rf.Gaussian([0, 0.5, 0.2], drift=rf.Trend([2, 0, 1], steps=4)),
    rf.Poisson([0.2, 1.5, 1]),
    rf.Resample([[1, 2, 2, 5], [0, 4], [2.5, 2, 3]]),
]
THOMPSON = rf.Thompson(family="gaussian", sd=1)
DESIGNS = [
    rf.Design(rf.RoundRobin(), horizon=60, delay=4),
    rf.Design(rf.RoundRobin(), horizon=60, batches=rf.Batches(looks=[10, 11, 30]), opening="turns"),
    rf.Design(rf.RandomAllocation(), horizon=60),
    rf.Design(rf.RandomAllocation(ratio=[3, 1, 2]), horizon=60, batches=rf.Batches(size=25)),
    rf.Design(
        rf.RoundRobin(), horizon=60, batches=rf.Batches(size=13), delay=3, stop=rf.GapStop(0.3)
    ),
    rf.Design(THOMPSON, horizon=60, batches=rf.Batches(size=14), allocation=rf.Allocation(0.1)),
    rf.Design(THOMPSON, horizon=60, batches=rf.Batches(size=6, burn_in=23), delay=15),
    rf.Design(THOMPSON, horizon=60, batches=rf.Batches(size=9), delay=11, opening="none"),
    rf.Design(
        THOMPSON,
        horizon=60,
        batches=rf.Batches(looks=[12, 25, 26, 40]),
        delay=2,
        opening="random",
        stop=rf.PosteriorStop(0.9, drop=0.1),
        lower_is_better=True,
    ),
]


@pytest.fixture(scope="module")
def always():
    """Small jobs, in which a slip of one round shows, are played by totals too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "_SHORTEST", 0)
        patch.setattr(choice, "_ROUND_COST", 10**6)
        yield


def by_totals(arms, design):
    return bool(build_job(arms, design.resolve(arms.known), np.array([design.horizon])).segments)


def play(arms, design, replications, seed=1, start=0, **options):
    resolved = design.resolve(arms.known)
    return rf.Result.play(arms, resolved, replications, seed, start, threads=1, **options)


def batched(size, batches=14, policy=THOMPSON, **settings):
    return rf.Design(policy, horizon=size * batches, batches=rf.Batches(size=size), **settings)


class Fickle(rf.Randomizer):
    def chance(self, arms, t):
        return 0.3 * (t % 2) / (1 + arms.pulls[0] % 3)


def test_which_jobs_take_the_plain_step():
    large = batched(10_000)
    for arms in ARMS:
        assert by_totals(arms, large)
        assert by_totals(arms, rf.Design(rf.RandomAllocation(), horizon=10**5))
        assert not by_totals(arms, batched(4, 10_000))
        assert not by_totals(arms, rf.Design(THOMPSON, horizon=10**5))
    for arms in [
        rf.Exponential([1, 2]),
        rf.StudentT([0, 1], df=5),
        rf.Poisson([1e6, 1]),
        COINS.replace(drift=rf.Trend([0.1, 0.2, 0.3])),
    ]:
        assert not by_totals(arms, large)
    assert not by_totals(COINS, large.replace(randomizer=rf.PrivateCounter(1)))
    assert not by_totals(COINS, batched(10_000, policy=rf.RoundRobin(), opening="random"))


def test_the_expansion_of_the_binomial_quantile_is_within_its_bound():
    rng = np.random.default_rng(1)
    for _ in range(300):
        p = rng.choice([rng.uniform(), 10 ** rng.uniform(-5, 0), 1 - 10 ** rng.uniform(-5, 0)])
        n = np.ceil(10 ** rng.uniform(0, 3) / (p * (1 - p)))
        reach = 9 * np.sqrt(n * p * (1 - p)) + 12
        k = np.arange(max(int(n * p - reach), 0), min(int(n * p + reach), n))
        below, above = stats.binom.cdf(k, n, p), stats.binom.sf(k, n, p)
        jumps = np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))
        reached = np.abs(jumps) < 6.4  # by a 32-bit word
        value, error = expansion(n, p, jumps[reached])
        assert (np.abs(value - k[reached] - 1) < error)[error < 0.5].all(), (n, p)


@pytest.mark.parametrize("n", [1000, 10**5, 4 * 10**8])
def test_successes_are_binomial_quantiles_of_shared_uniforms(n):
    """A huge fair arm tells the uniform to about 1e-4. Every other arm must agree with it."""

    def bounds(n, p):
        design = rf.Design(rf.RandomAllocation(), horizon=2 * n, opening="none")
        result = play(rf.Bernoulli([p, 0.5]), design, 3000)
        pulls = result.pulls[:, 0]
        successes = np.rint(pulls * result.means[:, 0])
        return stats.binom.cdf(successes - 1, pulls, p), stats.binom.cdf(successes, pulls, p)

    low, high = bounds(5 * 10**8, 0.5)
    assert stats.kstest(low, "uniform").statistic < LIMIT / 2 / np.sqrt(len(low))
    for p in 0, 0.3 / n, 2 / n, 9 / n, 90 / n, 0.4, 1 - 20 / n, 1 - 1 / n, 1:
        own_low, own_high = bounds(n, p)
        assert (own_low < high + 3e-7).all(), p
        assert (low < own_high + 3e-7).all(), p


@pytest.mark.parametrize("t", [10**9, 123_456_789, 5001, 300])
def test_checkpoints_of_a_huge_batch_have_the_laws_of_that_many_rounds(t):
    design = rf.Design(rf.RandomAllocation(), horizon=10**9, opening="none")
    normal, coins, counts = (
        {name: play(arms, design, 2500, checkpoints=(t,)).arrays[name][0] for name in FINAL[:3]}
        for arms in (NORMALS, COINS, rf.Poisson([0.5, 3]))
    )
    n, p, sds = normal["pulls"], np.array(COINS.means), np.array(NORMALS.sds)
    rate, tallied = np.array([0.5, 3]), counts["pulls"]
    for z in [
        (n - t / 3) / np.sqrt(t * 2 / 9),
        (normal["means"] - NORMALS.means) * np.sqrt(n) / sds,
        (normal["variances"] / sds**2 - 1) * np.sqrt((n - 1) / 2),
        (coins["means"] - p) * np.sqrt(coins["pulls"] / (p * (1 - p))),
        (counts["means"] - rate) * np.sqrt(tallied / rate),
        (counts["variances"] - rate) / np.sqrt(rate / tallied + 2 * rate**2 / (tallied - 1)),
    ]:
        assert_mean(z, 0)
        assert_mean(z**2, 1)


@pytest.mark.parametrize("arms", [NORMALS, COINS, ARMS[4]], ids=lambda arms: arms.kind)
def test_a_trace_is_of_independent_rounds(arms):
    design = rf.Design(rf.RandomAllocation(), horizon=8192, opening="none")
    result = play(arms, design, 250, traces=True)
    arm = result.arm_trace
    z = (result.reward_trace - np.array(arms.means)[arm]) / np.array(arms.sds)[arm]
    plain = play(arms, design, 250, seed=2, traces=True, skip=False)
    assert_same_mean(*(((r.reward_trace - arms.means[0]) ** 4).mean(1) for r in (result, plain)))
    squares = (z**2 - 1) / np.sqrt(2)
    for values in z, ((arm == 0) - 1 / 3) / np.sqrt(2 / 9), *[squares] * (arms is NORMALS):
        for length in 1, 2, 32, 256, 2048:  # sums over any stretch vary as independent ones do
            sums = values.reshape(250, -1, length).sum(axis=2)
            assert_mean((sums**2).mean(axis=1) / length, 1)
        assert_mean(values[:, [0, 1, 4095, -1]], 0)


def test_the_halves_of_a_normal_batch_are_independent():
    """Sized to show a slip of one degree of freedom in the shortest stretch that is split."""
    design = rf.Design(rf.RoundRobin(), horizon=8 * 130, opening="turns")
    means = play(rf.Gaussian([0] * 8), design, 60_000, checkpoints=(8 * 65,)).arrays["means"]
    assert_mean(130 * (means[0] - means[1]).ravel() ** 2, 1)


@pytest.mark.parametrize("arms", [rf.Gaussian(rf.NormalMeans(3)), rf.Bernoulli(rf.BetaMeans(3))])
def test_totals_follow_each_replications_own_means(arms):
    design = rf.Design(rf.RandomAllocation(), horizon=10**6)
    result = play(arms, design, 2000, start=7, checkpoints=(30_001,))
    truth, arrays = result.true_means, result.arrays
    variance = truth * (1 - truth) if arms.family == "bernoulli" else 1
    assert by_totals(arms, design)
    assert_mean(((arrays["means"] - truth) ** 2 * arrays["pulls"] / variance).swapaxes(0, 1), 1)


def test_a_trend_in_steps_jumps_evenly_to_its_end():
    arms = rf.Gaussian([0, 8], sd=1e-9, drift=rf.Trend([4, 0], steps=4))
    design = rf.Design(rf.RoundRobin(), horizon=5000, opening="turns")
    result = play(arms, design, 1, traces=True)
    expected = np.repeat([[0, 8], [1, 6], [2, 4], [3, 2], [4, 0]], 500, axis=0)
    assert by_totals(arms, design)
    np.testing.assert_allclose(result.reward_trace.reshape(-1, 2), expected, atol=1e-7)
    assert result.arrays["regret"][-1, 0] == 500 * (8 + 5 + 2 + 1 + 4)


def test_a_low_rate_is_sized_as_the_formula_says():
    design = rf.Design(rf.RoundRobin(), horizon=1000)
    size = rf.sample_size(rf.Bernoulli([0.01, 0.012]), design, seed=1)
    formula = 2 * (0.01 * 0.99 + 0.012 * 0.988) * (stats.norm.ppf([0.975, 0.8]).sum() / 0.002) ** 2
    assert abs(size.horizon - formula) < LIMIT * size.mcse < 0.15 * formula
    assert by_totals(size.calibration.drift.arms, size.design)


def test_designs_with_the_same_looks_are_tightly_paired():
    arms = rf.Bernoulli([0.1, 0.1, 0.1])
    equal, shaped = (
        play(arms, design, 500).means[:, 0]
        for design in (
            batched(200_000, policy=rf.RoundRobin()),
            batched(200_000, allocation=rf.Allocation(floor=0.3)),
        )
    )
    assert np.corrcoef(equal, shaped)[0, 1] > 0.98


@pytest.mark.parametrize(("scale", "decay", "c"), [(3, 1, 0), (40, 0.4, 7000), (1e9, 2.2, 30)])
def test_a_decaying_coin_acts_at_its_mean_over_a_long_batch(scale, decay, c):
    design = rf.Design(
        rf.DecayingEpsilonGreedy(c),
        rf.UniformSampling(scale, decay),
        horizon=300_000,
        batches=rf.Batches(looks=[2]),
    )
    t = np.arange(3, 300_001)
    kept = (1 - np.minimum(1, scale / t**decay)) * (1 - np.minimum(1, c / (t - 1)))
    result = play(rf.Gaussian([100, 0]), design, 1, traces=True)
    np.testing.assert_allclose(result.propensities[0, -1, 1], (1 - kept).mean() / 2, rtol=1e-11)


@pytest.mark.parametrize("skip", [True, False])
def test_pauses_come_inside_a_batch_and_change_nothing(monkeypatch, skip):
    design = batched(150_000, 2, randomizer=Fickle())
    options = {"traces": True, "checkpoints": (5, 170_000), "skip": skip}
    whole = play(NORMALS, design, 3, **options)

    monkeypatch.setattr(threads, "_SLICE_SECONDS", 1e-4)
    np.testing.assert_equal(play(NORMALS, design, 3, **options).arrays, whole.arrays)


def test_a_spent_budget_pauses_inside_a_batch(monkeypatch):
    design, shares = rf.Design(rf.RandomAllocation(), horizon=50_000, opening="none"), []
    options = {"traces": True, "checkpoints": (5, 20_000)}
    whole = play(NORMALS, design, 3, **options)
    monkeypatch.setattr(threads, "_NO_LIMIT", 1)
    monkeypatch.setattr(threads, "_SMALL_JOB", 1)
    paused = play(NORMALS, design, 3, progress=shares.append, **options)
    np.testing.assert_equal(paused.arrays, whole.arrays)
    assert len(shares) > 30


@pytest.mark.usefixtures("always")
class TestSmallJobs:
    @pytest.mark.parametrize("place", range(len(DESIGNS)))
    @pytest.mark.parametrize("family", range(3))
    def test_the_law_is_that_of_the_plain_step(self, place, family):
        arms, design = ARMS[(place + 2 * family) % len(ARMS)], DESIGNS[place]
        assert by_totals(arms, design)
        ours, plain = (
            play(arms, design, 6000, seed=skip, checkpoints=(2, 8, 20, 29, 45), skip=skip)
            for skip in (True, False)
        )
        for name in {*FINAL, "regret", "dropped"} & set(ours.arrays):
            values = [result.arrays[name].astype(float) for result in (ours, plain)]
            values = [v if name in (*FINAL[3:], "dropped") else v.swapaxes(0, 1) for v in values]
            values = [np.nan_to_num(v - arms.means if name == "means" else v) for v in values]
            values = [v.round(9) for v in values]
            assert_same_mean(*values)
            assert_same_mean(*(np.abs(v - values[1].mean(axis=0)).round(6) for v in values))

    @given(st.sampled_from(ARMS), st.sampled_from(DESIGNS), st.sampled_from([1, 37]), st.data())
    def test_traces_and_checkpoints_agree_and_change_nothing(self, arms, design, scale, data):
        design, seed = stretched(design, scale), data.draw(st.integers(0, 2**63 - 1))
        rounds = sorted(data.draw(st.sets(st.integers(1, design.horizon), min_size=1, max_size=8)))
        whole = play(arms, design, 150, seed, checkpoints=rounds[-1:])
        watched = play(arms, design, 19, seed, 125, traces=True, checkpoints=rounds)
        for name in FINAL:
            np.testing.assert_array_equal(getattr(whole, name)[125:144], getattr(watched, name))
        place = len(rounds) - 1
        for name in FINAL[:3]:
            np.testing.assert_array_equal(
                whole.arrays[name][0, 125:144], watched.arrays[name][place]
            )
        for c, t in enumerate(watched.checkpoints):
            pulled = watched.arm_trace[:, :t, None] == np.arange(3)
            rewards = np.ma.array(watched.reward_trace[:, :t, None].repeat(3, 2), mask=~pulled)
            np.testing.assert_array_equal(watched.arrays["pulls"][c], pulled.sum(axis=1))
            expected = {"means": rewards.mean(axis=1), "variances": rewards.var(axis=1, ddof=1)}
            for name, values in expected.items():
                np.testing.assert_allclose(
                    watched.arrays[name][c], values.filled(np.nan), atol=1e-9
                )

    @pytest.mark.parametrize("design", [d for d in DESIGNS if d.batches])
    def test_propensities_are_those_of_the_plain_step(self, design):
        ours, plain = (
            play(COINS, design, 3000, seed=skip, traces=True, skip=skip) for skip in (True, False)
        )

        def of_the_pulled_arm(result):
            pulled = result.arm_trace[..., None] == np.arange(3)
            return np.where(pulled, result.propensities, 0).round(9)

        assert_same_mean(of_the_pulled_arm(ours), of_the_pulled_arm(plain))
        assert_same_mean(*(np.nan_to_num(r.propensities).round(9) for r in (ours, plain)))

    @pytest.mark.parametrize("design", [DESIGNS[0], DESIGNS[6]])
    def test_a_rerun_has_the_law_of_the_plain_step(self, design):
        rounds = (9, 20, 41)
        n, means, _ = rerun(COINS, design.resolve(COINS.known), range(6000), 1, rounds)
        plain = play(COINS, design, 6000, 2, checkpoints=rounds, skip=False).arrays
        for ours, theirs in (n, plain["pulls"]), (means, plain["means"]):
            assert_same_mean(*(np.nan_to_num(v[:3]).swapaxes(0, 1) ** 2 for v in (ours, theirs)))


def stretched(design, scale):
    """The same design with longer batches, whose sequences must be split to be read."""
    if batches := design.batches:
        batches = replace(
            batches,
            size=batches.size and batches.size * scale,
            looks=batches.looks and tuple(look * scale for look in batches.looks),
            burn_in=batches.burn_in and batches.burn_in * scale,
        )
    return design.replace(horizon=60 * scale, delay=design.delay * scale, batches=batches)
