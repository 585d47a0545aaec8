"""The tree mechanism, seen through the sums that Greedy's scores reveal."""

import numpy as np
from scipy import stats

import rmab_fast as rf
from tests import naive
from tests.checks import LIMIT, assert_mean

HORIZON, EPSILON, BOUNDS = 100, 3.0, (-1, 1.5)
NODE_SCALE = 2.5 * 7 * 2 / EPSILON  # range × (⌊log₂ 100⌋ + 1) × K / ε


def noise_by_count():
    """Replications × K × n: the noisy sum less the clipped sum, after n = 0 to 16 pulls."""
    design = rf.Design(rf.EpsilonGreedy(0.95), rf.PrivateCounter(EPSILON, BOUNDS), horizon=HORIZON)
    result = rf.simulate(rf.Gaussian([0.3, 1]), design, replications=6000, seed=1)
    result = result.again(range(len(result)), traces=True, latent=True)
    np.clip(result.reward_trace, *BOUNDS, out=result.reward_trace)
    n, clipped = naive.states(result)
    noise = result.arrays["scores"] * n - clipped
    first_round = [(n[:, 2:] >= count).argmax(axis=1) + 2 for count in range(1, 17)]
    found = np.take_along_axis(noise, np.stack(first_round, axis=1), axis=1).transpose(0, 2, 1)
    same_count = n[:, 2:-1] == n[:, 3:]
    np.testing.assert_allclose(noise[:, 2:-1][same_count], noise[:, 3:][same_count], atol=1e-9)
    return np.concatenate([np.zeros((len(result), 2, 1)), found], axis=-1)


def test_each_node_is_laplace_drawn_once_and_reused():
    noise = noise_by_count()
    # Sum n is the sum with its lowest bit cleared, plus one node. Fresh noise would not cancel.
    nodes = np.stack([noise[..., n] - noise[..., n & (n - 1)] for n in range(1, 17)], axis=-1)
    nodes = nodes.reshape(len(nodes), -1) / NODE_SCALE
    assert stats.kstest(nodes.ravel(), stats.laplace.cdf).pvalue > 1e-4
    assert_mean(np.abs(nodes), 1)
    correlations = np.corrcoef(nodes.T)[np.triu_indices(nodes.shape[1], 1)]
    assert np.abs(correlations).max() < LIMIT / np.sqrt(len(nodes))


def test_the_bias_bound_holds_where_the_plain_policy_breaks_it():
    arms, bound = rf.Bernoulli([0.5, 0.4]), (np.exp(0.1) - 1) * np.array([0.5, 0.4])
    for policy in (rf.Greedy(), rf.Thompson()):
        plain, private = (
            rf.simulate(
                arms, rf.Design(policy, randomizer, horizon=100), replications=40_000, seed=1
            )
            for randomizer in (None, rf.PrivateCounter(0.1))
        )
        margin = LIMIT * 0.5 / np.sqrt(40_000)
        assert (np.abs(private.means.mean(axis=0) - arms.means) + margin < bound).all()
        assert abs(plain.means[:, 1].mean() - 0.4) - margin > bound[1]


def test_beta_thompson_clamps_the_noisy_sum():
    """With overwhelming noise a sum is 0 or n, so after one pull the posterior is Beta(1, 2) or
    Beta(2, 1), each half the time: a score's law is then uniform."""
    design = rf.Design(rf.Thompson(), rf.PrivateCounter(1e-6), horizon=3)
    result = rf.simulate(rf.Bernoulli([1, 0]), design, replications=5000, seed=1)
    scores = result.again(range(5000), traces=True, latent=True).arrays["scores"][:, 2]
    assert stats.kstest(scores.ravel(), "uniform").pvalue > 1e-4
