"""The generator, the variates, and the independence of streams."""

import numba
import numpy as np
import pytest
from scipy import special, stats

import rmab_fast as rf
from rmab_fast.random import elementary, variates
from rmab_fast.random.philox import philox
from tests import naive
from tests.checks import LIMIT, assert_mean


def over(function, values):
    return numba.vectorize(lambda x: function(x))(values)


@pytest.mark.parametrize(
    ("counter", "key", "words"),
    [  # Random123's known answers for philox4x32 with 10 rounds
        ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_philox_gives_its_published_vectors(counter, key, words):
    compiled = numba.njit(lambda key, counter: philox(key, *counter))
    assert compiled(np.uint64(key[1] << 32 | key[0]), counter) == words


def test_elementary_functions_match_numpy():
    x = np.exp(np.random.default_rng(0).uniform(-60, 60, 100_000))
    np.testing.assert_allclose(over(elementary.log64, x), np.log(x), rtol=1e-15)
    single = x.astype(np.float32)
    np.testing.assert_allclose(over(elementary.log32, single), np.log(single), rtol=4e-7)
    np.testing.assert_allclose(over(elementary.expm1, np.log(x)), np.expm1(np.log(x)), rtol=1e-13)


@pytest.mark.parametrize(
    ("variate", "quantile"),
    [
        (variates.normal, special.ndtri),
        (variates.exponential, lambda u: -np.log1p(-u)),
        (variates.gumbel, lambda u: -np.log(-np.log1p(-u))),
        (variates.laplace, stats.laplace.ppf),
    ],
)
def test_each_variate_is_its_quantile_function_into_the_far_tails(variate, quantile):
    ends = np.unique(np.geomspace(1, 2**31, 5000).astype(np.uint32)) - 1
    words = np.concatenate([ends, ~ends, np.arange(0, 2**32, 40_009, dtype=np.uint32)])
    exact = quantile((words + 0.5) / 2**32)
    np.testing.assert_allclose(over(variate, words), exact, rtol=2e-6, atol=4e-7)


@pytest.mark.parametrize(
    ("arms", "law"),
    [
        (rf.Gaussian([0, 3], sd=[1, 2]), stats.norm(3, 2)),
        (rf.Exponential([1, 2.5]), stats.expon(scale=2.5)),
        (rf.StudentT([0, 1], df=3, scale=2), stats.t(3, 1, 2)),
        (rf.StudentT([0, 1], df=1.2), stats.t(1.2, 1)),
        (rf.StudentT([0, 1], df=1e6), stats.t(1e6, 1)),
        (rf.Bernoulli([0.5, 0.001]), stats.bernoulli(0.001)),
        (rf.Poisson([1, 0.3]), stats.poisson(0.3)),
        (rf.Poisson([1, 900]), stats.poisson(900)),
        (rf.Resample([[0.5], [1, 2, 3, 4, 5, 6, 7]]), stats.randint(1, 8)),
    ],
)
def test_rewards_follow_their_law_in_body_and_tails(arms, law):
    rewards = naive.table(arms, seed=1, replications=500, length=2000)[:, 1].ravel()
    for cut in law.ppf([1e-4, 1e-3, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 0.9999]):
        p = law.cdf(cut)
        assert abs((rewards <= cut).mean() - p) <= LIMIT * np.sqrt(p * (1 - p) / len(rewards))


def test_reward_streams_are_uncorrelated():
    arms = rf.Gaussian([0, 0, 0])
    table, other_seed = (naive.table(arms, seed, 400, 400) for seed in (7, 8))
    pairs = [
        (table[1:], table[:-1]),  # replications
        (table[:, 1:], table[:, :-1]),  # arms
        *[(table[..., lag:], table[..., :-lag]) for lag in (1, 2, 3, 4, 128)],
        (table, other_seed),
    ]
    for first, second in pairs:
        assert_mean((first * second).ravel(), 0)
        assert_mean(((first**2 - 1) * (second**2 - 1)).ravel(), 0)


def test_the_coin_is_independent_of_rewards_and_between_replications():
    design = rf.Design(rf.RandomAllocation(), horizon=200)
    result = rf.simulate(rf.Gaussian([0, 0]), design, replications=2000, seed=3, traces=True)
    side = 2.0 * result.arm_trace[:, 2:] - 1
    assert_mean((side[1:] * side[:-1]).ravel(), 0)
    assert_mean((side[:, 1:] * side[:, :-1]).ravel(), 0)
    assert_mean((side * result.reward_trace[:, 2:]).ravel(), 0)


def test_nearby_seeds_share_no_replication():
    arms, design = rf.Gaussian([0, 0]), rf.Design(rf.Greedy(), horizon=20)
    runs = [rf.simulate(arms, design, replications=500, seed=s).means for s in (0, 1, 2, 2**32)]
    assert len(np.unique(np.concatenate(runs), axis=0)) == 2000


def test_normal_pairs_are_independent_standard_normals():
    draw = numba.njit(lambda a, b: [variates.normal_pair(x, y) for x, y in zip(a, b)])  # noqa: B905
    words = np.random.default_rng(0).integers(2**32, size=(2, 200_000), dtype=np.uint32)
    words[:, :4] = [[0, 0, 2**32 - 1, 2**32 - 1], [0, 2**31, 2**31 - 1, 2**32 - 1]]
    pairs = np.array(draw(*words), float)
    radius = np.sqrt(-2 * np.log(((words[0] >> 1) + 0.5) / 2**31))
    angle, side = (words[1] | 1).astype(np.int32) * np.pi / 2**32, np.where(words[1] & 1, -1, 1)
    exact = np.column_stack([radius * np.sin(angle), side * radius * np.cos(angle)])
    np.testing.assert_allclose(pairs[radius > 0.1], exact[radius > 0.1], atol=3e-6)
    for sample in pairs[:, 0], pairs[:, 1], pairs.sum(axis=1) / np.sqrt(2):
        assert stats.kstest(sample, "norm").pvalue > 1e-4


@pytest.mark.parametrize("name", ["exp", "log"])
def test_exp_and_log_agree_with_numpy_everywhere(name):
    ours, rng = getattr(elementary, name), np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-760, 720, 5000), 10 ** rng.uniform(-323, 308, 5000)])
    x = np.concatenate([x, 1 + rng.normal(size=500) / 1e9, [0, np.inf, -np.inf, np.nan]])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    found = numba.njit(lambda x: [ours(value) for value in x], error_model="numpy")(x)
    np.testing.assert_allclose(found, expected, rtol=1e-15, atol=1e-323)
