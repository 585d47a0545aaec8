"""Allocation probabilities, batches, delay and interim decisions."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import integrate, stats

import rmab_fast as rf
from rmab_fast.engine.follow import follow
from rmab_fast.model.arms import Known
from tests import naive
from tests.checks import LIMIT, assert_mean, assert_same_law, row

GAUSSIAN = rf.Gaussian([1, 0.7, 0.2], sd=[1, 2, 0.5])
BERNOULLI = rf.Bernoulli([0.7, 0.5, 0.4])


def next_probabilities(policy, counts, means, randomizer=None, **options):
    """After a log with these counts and means."""
    log = rf.Log(np.repeat(np.arange(len(counts)), counts), np.repeat(means, counts))
    batches = rf.Batches(looks=[len(log)])
    design = rf.Design(policy, randomizer, horizon=len(log) + 10, batches=batches, **options)
    resolved = design.resolve(Known(len(counts), support=(min(means), max(means))))
    return follow(resolved, log, len(counts), extra=1).propensities[-1]


def by_quadrature(laws):
    """P(each is the highest), as ∫ Π F_j(F_k⁻¹(u)) du."""

    def rivals_below(u, k):
        return np.prod([law.cdf(laws[k].ppf(u)) for j, law in enumerate(laws) if j != k], axis=0)

    u = stats.norm.cdf(np.linspace(-6, 6, 6001))
    return [integrate.trapezoid(rivals_below(u, k), u) for k in range(len(laws))]


@pytest.mark.parametrize(
    ("counts", "means"),
    [
        ([1, 1], [1, 0]),
        ([10, 12, 9, 30], [0.5, 0.25, 1 / 3, 0.4]),
        ([2, 20_000, 300], [0.5, 0.31, 0.3]),
        ([5000, 4000, 1], [0.001, 0, 0]),
        ([20] * 12, np.arange(12) / 20),
    ],
)
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson", "exponential"])
@pytest.mark.parametrize("sign", [1, -1])
def test_thompson_probabilities_match_brute_force(family, counts, means, sign):
    settings = {"sd": 0.7} if family == "gaussian" else {"prior_alpha": 0.5, "prior_beta": 2}
    policy = rf.Thompson(family=family, **settings)
    ours = next_probabilities(policy, counts, means, lower_is_better=sign < 0)
    n, size = np.array(counts, float), 100_000
    draws = naive.posterior_draw(policy, np.tile(n, (size, 1)), n * means, np.random.default_rng(0))
    share = np.bincount((sign * draws).argmax(axis=1), minlength=len(n)) / size
    assert (np.abs(ours - share) < LIMIT * np.sqrt(ours * (1 - ours) / size) + 1 / size).all()


@given(st.lists(st.tuples(st.integers(1, 3000), st.floats(0, 1)), min_size=2, max_size=2))
def test_two_gaussian_arms_match_the_closed_form(arms):
    counts, means = zip(*arms, strict=True)
    exact = stats.norm.cdf((means[0] - means[1]) / np.sqrt(sum(1 / n for n in counts)))
    ours = next_probabilities(rf.Thompson(sd=1, family="gaussian"), counts, means)
    assert ours[0] == pytest.approx(exact, abs=1e-5)


def test_beta_probabilities_match_quadrature():
    counts, successes = np.array([3, 40, 25, 8]), np.array([0, 21, 10, 8])
    ours = next_probabilities(rf.Thompson(family="bernoulli"), counts, successes / counts)
    laws = [stats.beta(1 + s, 1 + n - s) for n, s in zip(counts, successes, strict=True)]
    np.testing.assert_allclose(ours, by_quadrature(laws), atol=2e-5)


@pytest.mark.parametrize(
    ("policy", "options", "expected"),
    [
        (rf.Greedy(), {}, [1, 0, 0]),
        (rf.Greedy(), {"allocation": rf.Allocation(floor=0.1)}, [0.8, 0.1, 0.1]),
        (rf.Greedy(), {"allocation": rf.Allocation(0.4, floor_decay=0.5)}, [0.8, 0.1, 0.1]),
        (rf.Greedy(), {"allocation": rf.Allocation(control_share=0.3)}, [0.3, 0.7, 0]),
        (rf.Greedy(), {"allocation": rf.Allocation(0.1, control_share=0.3)}, [0.3, 0.6, 0.1]),
        (rf.Greedy(), {"allocation": rf.Allocation(temper=0)}, [1 / 3] * 3),
        (rf.Greedy(), {"lower_is_better": True}, [0, 0, 1]),
        (rf.EpsilonGreedy(0.3), {}, [0.8, 0.1, 0.1]),
        (rf.Greedy(), {"randomizer": rf.WaterFilling(0.2, decay=0)}, [0.8, 0.2, 0]),
        (rf.Greedy(), {"randomizer": rf.GumbelNoise(1 / np.log(4))}, np.array([4, 2, 1]) / 7),
        (
            rf.Greedy(),
            {"randomizer": rf.GumbelNoise(1 / np.log(4)), "allocation": rf.Allocation(temper=2)},
            np.array([16, 4, 1]) / 21,
        ),
        (  # the coin's mean chance over the batch, rounds 16 to 25
            rf.Greedy(),
            {"randomizer": rf.UniformSampling()},
            np.array([1, 0, 0]) + np.mean(3 / np.arange(16, 26)) * np.array([-2, 1, 1]) / 3,
        ),
    ],
    ids=str,
)
def test_closed_forms(policy, options, expected):
    ours = next_probabilities(policy, [6, 4, 5], [1, 0.5, 0], **options)
    np.testing.assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("policy", "randomizer"),
    [
        (rf.Thompson(), None),
        (rf.Thompson(), rf.WaterFilling()),
        (rf.Thompson(), rf.LaplaceNoise(8)),
        (rf.NarrowThompson(), rf.UniformSampling()),
        (rf.Greedy(), rf.WaterFilling()),
        (rf.DecayingEpsilonGreedy(3), rf.GumbelNoise(0.2)),
        (rf.UCB1(), rf.LaplaceNoise(8)),
        (rf.RoundRobin(), rf.UniformSampling()),
    ],
    ids=repr,
)
@pytest.mark.parametrize("arms", [GAUSSIAN, BERNOULLI], ids=["gaussian", "bernoulli"])
def test_batches_of_one_follow_the_sequential_law(arms, policy, randomizer):
    design = rf.Design(policy, randomizer, horizon=30)
    batched = design.replace(batches=rf.Batches(size=1, burn_in=3))
    assert_same_law(
        rf.simulate(arms, design, replications=20_000, seed=1),
        rf.simulate(arms, batched, replications=4000, seed=2),
    )


def test_recorded_propensities_are_the_chances_that_were_used():
    allocation = rf.Allocation(floor=0.3, floor_decay=0.3, temper=0.5, control_share=0.25)
    batches = rf.Batches(size=10, burn_in=12)
    design = rf.Design(rf.Thompson(), horizon=62, batches=batches, allocation=allocation, delay=4)
    result = rf.simulate(
        rf.Bernoulli([0.5, 0.8, 0.2]), design, replications=3000, seed=1, traces=True
    )
    chances, pulled = result.propensities, result.arm_trace[..., None] == np.arange(3)
    np.testing.assert_allclose(chances.sum(axis=-1), 1)
    assert (pulled[:, :12].sum(axis=1) == 4).all()
    by_batch = chances[:, 12:].reshape(-1, 5, 10, 3)
    assert (by_batch == by_batch[:, :, :1]).all()
    np.testing.assert_allclose(by_batch[..., 0], 0.25)
    np.testing.assert_allclose(
        by_batch.min(axis=(0, 2, 3))[2:], 0.3 / np.array([33, 43, 53]) ** 0.3
    )
    assert_mean((pulled - chances).reshape(-1, 3), 0)
    assert_mean(((pulled - chances) * chances).reshape(-1, 3), 0)
    assert result.log(0).batch.tolist() == [0] * 12 + np.repeat(range(1, 6), 10).tolist()


def test_a_random_policy_never_sees_an_outcome_early():
    """Changing the reward of round 10 can first matter in round 10 + delay + 1."""
    design, traces = rf.Design(rf.Thompson(sd=1, family="gaussian"), horizon=20, delay=6), []
    for tenth in (0, 100):
        rewards = np.zeros((2, 20))
        rewards[1, 4] = tenth  # the arms take turns for 8 rounds, so this is round 9 or later
        traces.append(
            rf.simulate(rf.RewardTable(rewards), design, replications=300, seed=1, traces=True)
        )
    pulled_in = (traces[1].reward_trace == 100).argmax(axis=1)
    differs = traces[0].arm_trace != traces[1].arm_trace
    lag = (differs.argmax(axis=1) - pulled_in)[differs.any(axis=1)]
    assert lag.min() == 7


def test_interim_decisions_follow_the_posterior():
    stop = rf.PosteriorStop(superiority=0.95, futility=0.05, drop=0.04)
    design = rf.Design(
        rf.RoundRobin(), horizon=120, batches=rf.Batches(30), stop=stop, delay=5, opening="turns"
    )
    result = rf.simulate(
        rf.Bernoulli([0.5, 0.6, 0.35]), design, replications=40, seed=1, traces=True
    )
    for r in range(len(result)):
        arm, reward, alive = result.arm_trace[r], result.reward_trace[r], [0, 1, 2]
        dropped, decision = [0, 0, 0], rf.Decision.CAP
        for t in (30, 60, 90, 120):
            seen = t if t == 120 else t - 5
            wins = [reward[:seen][arm[:seen] == k] for k in alive]
            best = by_quadrature([stats.beta(1 + w.sum(), 1 + (1 - w).sum()) for w in wins])
            for k, p in list(zip(alive, best, strict=True))[1:]:
                if p < 0.04:
                    dropped[k] = t
                    assert k not in arm[t:]
            if max(best[1:]) < 0.05:
                decision = rf.Decision.FUTILITY
            elif max(best) > 0.95:
                decision = rf.Decision.SUCCESS
                assert result.chosen[r] == alive[np.argmax(best)]
            alive = [k for k in alive if not dropped[k]]
            if decision:
                break
        assert (result.stopping_time[r], result.decision[r]) == (t, decision)
        assert result.dropped[r].tolist() == dropped
    assert set(result.decision) == {0, 1, 2}
    futility = row(result.summary(), metric="futility")["estimate"]
    assert futility == pytest.approx(np.mean(result.decision == 2))
