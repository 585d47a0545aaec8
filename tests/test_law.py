"""Random policies, randomizers and shortcuts follow the law of the naive implementation."""

import numpy as np
import pytest
from scipy import stats

import rmab_fast as rf
from tests import naive
from tests.checks import LIMIT, assert_mean, assert_same_law, assert_same_mean

GAUSSIAN = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])
BERNOULLI = rf.Bernoulli([0.9, 0.7, 0.5, 0.3, 0.1])
POLICIES = [
    *[rf.Greedy(), rf.EpsilonGreedy(), rf.DecayingEpsilonGreedy(c=3), rf.UCB1(), rf.UCB()],
    *[rf.LilUCB(), rf.Thompson(), rf.NarrowThompson(), rf.RoundRobin(), rf.RandomAllocation()],
]
COINS = [None, rf.UniformSampling(), rf.WaterFilling()]
RANDOMIZERS = [*COINS, rf.LaplaceNoise(8), rf.GumbelNoise(0.2)]


def assert_each_round_is_naive(arms, design, replications):
    """Given the history, the engine's arm and a naive draw have one law, so their indicators'
    difference is a martingale. It is tested by arm, by rank of mean, and by rank of count."""
    result = rf.simulate(arms, design, replications=replications, seed=11, traces=True)
    count = len(arms)
    n, s = (state[:, count:] for state in naive.states(result))
    t = np.arange(count + 1, design.horizon + 1)
    ours, theirs = (
        result.arm_trace[:, count:],
        naive.pick(result.design, t, n, s, np.random.default_rng(12)),
    )
    groupings = [np.broadcast_to(np.arange(count), n.shape)]
    groupings += [key.argsort(axis=-1).argsort(axis=-1) for key in (s / n, n)]
    for groups in groupings:
        first, second = (
            np.take_along_axis(groups, a[..., None], -1)[..., 0] for a in (ours, theirs)
        )
        for rounds in (slice(None), slice(0, 3), slice(len(t) // 2, None)):
            differ = first[:, rounds] != second[:, rounds]
            more, fewer = (
                np.bincount(g[:, rounds][differ], minlength=count) for g in (first, second)
            )
            z = (more - fewer) / np.sqrt(np.maximum(more + fewer, 1))
            assert np.abs(z).max() < LIMIT, (z, more)


@pytest.mark.parametrize("randomizer", RANDOMIZERS, ids=repr)
@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_every_policy_with_every_randomizer(policy, randomizer):
    design = rf.Design(policy, randomizer, horizon=40)
    if policy.kind == "round_robin" and randomizer not in COINS:
        with pytest.raises(rf.InputError, match="ignores outcomes"):
            rf.simulate(GAUSSIAN, design, replications=1, seed=0)
        return
    for arms in (rf.Gaussian([1, 0.7, 0.2], sd=[1, 2, 0.5]), rf.Bernoulli([0.7, 0.5, 0.4])):
        assert_each_round_is_naive(arms, design, 3000)


@pytest.mark.parametrize(
    ("arms", "design"),
    [
        (BERNOULLI, {"policy": rf.Greedy(), "randomizer": rf.UniformSampling(), "ties": "first"}),
        (BERNOULLI, {"policy": rf.UCB1(), "randomizer": rf.WaterFilling(), "ties": "first"}),
        (GAUSSIAN, {"policy": rf.EpsilonGreedy(0.3), "randomizer": rf.WaterFilling(2, decay=0.5)}),
        (GAUSSIAN, {"policy": rf.Thompson(prior_mean=2, prior_sd=0.5)}),
        (GAUSSIAN, {"policy": rf.Thompson(2, 0.5), "lower_is_better": True}),
        (BERNOULLI, {"policy": rf.Thompson(prior_alpha=0.2, prior_beta=3)}),
        (BERNOULLI, {"policy": rf.Thompson(prior_alpha=3), "lower_is_better": True}),
        (BERNOULLI, {"policy": rf.Thompson(), "randomizer": rf.LaplaceNoise(2)}),
        (rf.Poisson([2, 1.5, 0.1]), {"policy": rf.Thompson(prior_alpha=0.5, prior_beta=2)}),
        (rf.Poisson([2, 1.5, 1]), {"policy": rf.Thompson(), "lower_is_better": True}),
        (rf.Exponential([2, 1.5, 1]), {"policy": rf.Thompson(prior_alpha=2, prior_beta=5)}),
        (rf.Exponential([2, 1.5, 1]), {"policy": rf.Thompson(), "lower_is_better": True}),
        (rf.Exponential([2, 1]), {"policy": rf.Thompson(), "randomizer": rf.LaplaceNoise(3)}),
    ],
    ids=str,
)
def test_priors_families_ties_and_goals(arms, design):
    assert_each_round_is_naive(arms, rf.Design(**design, horizon=60), 4000)


@pytest.mark.parametrize(
    ("arms", "design"),
    [
        (rf.Gaussian([0.4, 0.1, 0]), {"policy": rf.Thompson()}),
        (rf.Gaussian([0, 0]), {"policy": rf.Thompson()}),
        (
            rf.Gaussian([0.1, 0], sd=[2, 0.2]),
            {"policy": rf.Thompson(1, 0.3), "lower_is_better": True},
        ),
        (rf.Gaussian([0.2, 0]), {"policy": rf.Thompson(), "randomizer": rf.WaterFilling(20)}),
        (rf.Gaussian([0, 0]), {"policy": rf.NarrowThompson(sd=4)}),
        (rf.Bernoulli([0.6, 0.5, 0.4]), {"policy": rf.Thompson()}),
        (rf.Bernoulli([0.5, 0.5]), {"policy": rf.Thompson(), "randomizer": rf.UniformSampling()}),
        (rf.Bernoulli([0.03, 0.01]), {"policy": rf.Thompson(prior_alpha=0.5, prior_beta=0.5)}),
        (rf.Bernoulli([0.1, 0.04]), {"policy": rf.Thompson(), "lower_is_better": True}),
        (rf.Gaussian([0, 0, 0]), {"policy": rf.Greedy(), "randomizer": rf.WaterFilling()}),
        (rf.Bernoulli([0.1, 0, 0]), {"policy": rf.Greedy(), "randomizer": rf.UniformSampling(9)}),
        (rf.Gaussian([1, 0]), {"policy": rf.EpsilonGreedy(), "randomizer": rf.WaterFilling(30)}),
        (rf.Gaussian([1, 0]), {"policy": rf.DecayingEpsilonGreedy(20)}),
        (rf.Bernoulli([0.9, 0.5, 0.5]), {"policy": rf.UCB1(), "randomizer": rf.WaterFilling()}),
    ],
    ids=str,
)
def test_rounds_that_are_skipped(arms, design):
    assert_each_round_is_naive(arms, rf.Design(**design, horizon=1500), 1200)


@pytest.mark.parametrize(
    "arms",
    [rf.Gaussian([0.15, 0, 0]), rf.Gaussian([0, 0]), rf.Bernoulli([0.2, 0.15, 0.1]), BERNOULLI],
    ids=repr,
)
def test_clocks_agree_with_drawing_every_score(arms):
    """Enough replications to see an error of 2% in the rivals' pulls."""
    design = rf.Design(rf.Thompson(), horizon=2048)
    skipped = rf.simulate(arms, design, replications=20_000, seed=1, checkpoints=[128])
    stepped = rf.Result.play(arms, skipped.design, 20_000, 2, checkpoints=(128,), skip=False)
    assert_same_law(skipped, stepped)
    assert_same_mean(*(np.log1p(np.diff(r.arrays["pulls"], axis=0)[0]) for r in (skipped, stepped)))


@pytest.mark.parametrize("arms", [rf.Gaussian([0.2, 0, 0]), rf.Bernoulli([0.3, 0.2])], ids=repr)
def test_clocks_are_exact_for_a_threshold_that_the_leader_often_crosses(monkeypatch, arms):
    """With the tuned threshold that branch is too rare for an error in it to show."""
    monkeypatch.setattr("rmab_fast.engine.skipping.clocks.LEADER_SDS", 1.0)
    monkeypatch.setattr("rmab_fast.engine.replications._FEW_ARMS", 0)  # no job is kept
    assert_each_round_is_naive(arms, rf.Design(rf.Thompson(), horizon=1000), 3000)


@pytest.mark.parametrize("shape", [0.05, 0.6, 1, 2.5, 40, 1e6])
def test_gamma_and_beta_draws(shape):
    """After one reward of 0, the posteriors are Gamma(shape)/2 and Beta(shape, 2)."""
    laws = {"poisson": stats.gamma(shape, scale=0.5), "bernoulli": stats.beta(shape, 2)}
    for family, law in laws.items():
        design = rf.Design(rf.Thompson(prior_alpha=shape, family=family), horizon=3)
        result = rf.simulate(rf.Bernoulli([0, 0]), design, replications=100_000, seed=1)
        scores = result.again(range(len(result)), traces=True, latent=True).arrays["scores"][:, 2]
        assert stats.kstest(scores.ravel(), law.cdf).pvalue > 1e-4


def paper_policies(arms):
    gaussian = arms.kind == "gaussian"
    bound, sampler = (
        (rf.LilUCB(offset=0), rf.NarrowThompson()) if gaussian else (rf.UCB1(), rf.Thompson())
    )
    return [rf.Greedy(), rf.DecayingEpsilonGreedy(), sampler, bound]


@pytest.mark.parametrize(
    ("arms", "policy", "randomizer"),
    [
        (arms, policy, randomizer)
        for arms in (GAUSSIAN, rf.Gaussian([1, 0.5]), BERNOULLI, rf.Bernoulli([0.8, 0.2]))
        for policy in paper_policies(arms)
        for randomizer in [*COINS, rf.LaplaceNoise(100 if arms.kind == "gaussian" else 200)]
    ],
    ids=repr,
)
def test_the_papers_settings_at_ten_thousand_rounds(arms, policy, randomizer):
    design = rf.Design(policy, randomizer, horizon=10_000, ties="first")
    assert_each_round_is_naive(arms, design, 40)


@pytest.mark.parametrize(
    ("arms", "policy", "horizon"),
    [
        (GAUSSIAN, rf.Greedy(), 10_000),
        (GAUSSIAN, rf.Thompson(), 10_000),
        (BERNOULLI, rf.UCB1(), 10_000),
        (BERNOULLI, rf.Thompson(), 10_000),
        (rf.Gaussian([0] * 3), rf.Thompson(), 1000),
        (rf.Bernoulli([0.5] * 3), rf.Greedy(), 1000),
    ],
    ids=repr,
)
def test_whole_runs_agree_with_a_naive_simulation(arms, policy, horizon):
    design = rf.Design(policy, rf.WaterFilling(), horizon=horizon)
    result = rf.simulate(arms, design, replications=2000, seed=1)
    pulls, means, squares = naive.simulate(arms, result.design, 3_000_000 // horizon, seed=2)
    assert_same_mean(np.log(result.pulls), np.log(pulls))
    assert_same_mean(result.means, means)
    ours = np.nan_to_num(result.variances) * (1 - 1 / result.pulls) + result.means**2
    assert_same_mean(ours, squares / pulls)


@pytest.mark.parametrize("randomizer", COINS, ids=repr)
@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_identical_arms_get_equal_shares(policy, randomizer):
    design = rf.Design(policy, randomizer, horizon=300)
    result = rf.simulate(rf.Bernoulli([0.3] * 3), design, replications=3000, seed=4)
    assert_mean(result.chosen[:, None] == np.arange(3), 1 / 3)
    if policy.kind != "round_robin" or randomizer is None:  # its turns start with the first arm
        assert_mean(result.pulls, 100)


@pytest.mark.parametrize("randomizer", COINS, ids=repr)
@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_shifting_or_scaling_gaussian_arms_changes_no_allocation(policy, randomizer):
    design, means = rf.Design(policy, randomizer, horizon=400), np.array([1, 0.5, 0.25])
    plain, shifted, scaled = (
        rf.simulate(arms, design, replications=200, seed=6).pulls
        for arms in (rf.Gaussian(means), rf.Gaussian(means - 1000), rf.Gaussian(means * 37, sd=37))
    )
    # The same seed gives the same noise, so only rounding could tell them apart.
    assert (plain == shifted).all(axis=1).mean() > 0.98
    assert (plain == scaled).all(axis=1).mean() > 0.98


@pytest.mark.parametrize("policy", [rf.Greedy(), rf.UCB1(), rf.Thompson()], ids=repr)
def test_huge_means_keep_their_variances(policy):
    design = rf.Design(policy, rf.WaterFilling(), horizon=3000)
    near, far = (
        rf.simulate(rf.Gaussian([base + 0.5, base]), design, replications=500, seed=1, traces=True)
        for base in (0, 1e9)
    )
    assert_same_mean(np.log(far.pulls), np.log(near.pulls))
    direct = [
        [np.var(x[a == k] - 1e9, ddof=1) for k in (0, 1)]
        for a, x in zip(far.arm_trace, far.reward_trace, strict=True)
    ]
    np.testing.assert_allclose(far.variances, direct, rtol=1e-5)
