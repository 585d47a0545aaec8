"""Each policy of docs/policies.md follows its naive version, and gives its known answer."""

from collections import namedtuple
from functools import cache

import numba
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import rmab_fast as rf
from rmab_fast.engine.hooks import compiled_hook
from tests import naive, naive_policies
from tests.checks import assert_mean

BERNOULLI, GAUSSIAN = rf.Bernoulli([0.7, 0.5, 0.2]), rf.Gaussian([1, 0.6, -1])
APART = rf.Bernoulli([0.95, 0.1, 0.05])
SCORES = [
    (BERNOULLI, rf.KLUCB()),
    (rf.Poisson([2, 1.5, 0.1]), rf.KLUCB()),
    (rf.Exponential([2, 1.5, 0.1]), rf.KLUCB()),
    (BERNOULLI, rf.UCBV()),
    (GAUSSIAN, rf.SlidingWindowUCB(11)),
    (BERNOULLI, rf.Gittins(0.9)),
    (GAUSSIAN, rf.SuccessiveElimination(0.5, sd=0.3)),
    (BERNOULLI, rf.SequentialHalving()),
]
CHANCES = [
    (GAUSSIAN, rf.Exp3(0.3, bounds=(-1, 2))),
    (BERNOULLI, rf.PlayTheWinner(2, 3)),
    (rf.Poisson([4, 1, 0.2]), rf.DoublyAdaptiveCoin()),
    (BERNOULLI, rf.DoublyAdaptiveCoin("rsihr", gamma=0.7)),
    (BERNOULLI, rf.PermutedBlocks(8, [2, 1, 1])),
    (BERNOULLI, rf.RandomAllocation([3, 1, 1])),
    (BERNOULLI, rf.TopTwoThompson(0.7)),
    (GAUSSIAN, rf.ExplorationSampling()),
]
VARIANTS = [{}, {"lower_is_better": True, "delay": 4}]


def run(arms, policy, horizon, replications, traces=False, **design):
    design = rf.Design(policy, horizon=horizon, **design)
    return rf.simulate(arms, design, replications=replications, seed=1, traces=traces)


def outcomes(result, r):
    arms, rounds = result.arm_trace[r], np.arange(result.design.horizon)
    chances = rounds * 0 if result.propensities is None else result.propensities[r, rounds, arms]
    return list(zip(arms, result.design.sign * result.reward_trace[r], chances, strict=True))


def naive_rounds(result, rounds=None):
    """Each replication and round, with what the naive rule gives from the history before it."""
    design, count = result.design, len(result.arms)
    rule = getattr(naive_policies, design.policy.kind)
    for r in range(len(result)):
        seen = outcomes(result, r)
        for t in rounds or range(design.opening_rounds(count) + 1, design.horizon + 1):
            history = result.arm_trace[r, : t - 1], seen[: max(t - 1 - design.delay, 0)]
            yield r, t, np.array(rule(design, count, t, *history))


@pytest.mark.parametrize("variant", [*VARIANTS, {"opening": "none"}], ids=str)
@pytest.mark.parametrize(("arms", "policy"), SCORES, ids=repr)
def test_the_highest_naive_score_is_pulled(arms, policy, variant):
    result = run(arms, policy, 60, 4, traces=True, **variant)
    for r, t, scores in naive_rounds(result):
        assert scores[result.arm_trace[r, t - 1]] >= scores.max() - 1e-8, (r, t, scores)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize(("arms", "policy"), CHANCES, ids=repr)
def test_probabilities_are_the_naive_ones(arms, policy, variant):
    integrates = isinstance(policy, rf.TopTwoThompson | rf.ExplorationSampling)
    result = run(arms, policy, 25 if integrates else 60, 2, traces=True, **variant)
    for r, t, chances in naive_rounds(result):
        assert result.propensities[r, t - 1] == pytest.approx(
            chances, abs=2e-3 if integrates else 1e-9
        )


@pytest.mark.parametrize(("arms", "policy"), [SCORES[6], CHANCES[0], CHANCES[4]], ids=repr)
def test_batches_mix_the_policy_with_water_filling(arms, policy):
    """A coin of 0.2 gives that share to the arms with the fewest pulls."""
    design = {"randomizer": rf.WaterFilling(0.2, decay=0), "batches": rf.Batches(size=10)}
    result = run(arms, policy, 60, 5, traces=True, **design)
    for r, t, own in naive_rounds(result, range(11, 60, 10)):
        pulls = np.bincount(result.arm_trace[r, : t - 1], minlength=3)
        own, fewest = own if policy.hook("probabilities") else own == 0, pulls == pulls.min()
        expected = 0.8 * own / own.sum() + 0.2 * fewest / fewest.sum()
        assert result.propensities[r, t - 1] == pytest.approx(expected)


@pytest.mark.parametrize(("arms", "policy"), [SCORES[5], CHANCES[0], CHANCES[1]], ids=repr)
def test_a_live_experiment_follows_the_policy_and_can_be_replayed(arms, policy):
    result = run(arms, policy, 40, 1, traces=True)
    ((_, _, rule),) = naive_rounds(result, [31])
    so_far = rf.Log(result.arm_trace[0, :30], result.reward_trace[0, :30])
    chances = rf.allocate(so_far, result.design, arms=3, seed=1).probabilities[0]
    expected = rule if policy.hook("probabilities") else rule == rule.max()
    assert chances == pytest.approx(expected / expected.sum())
    summary = result.summary(methods=[rf.Replay(replays=39)]).to_pylist()
    assert {row["estimate"] for row in summary if row["metric"] == "undefined"} == {0}


Settings, Arm = namedtuple("Settings", "sign"), namedtuple("Arm", "n mean terms")


@cache
def compiled_kl_bound(family):
    policy = rf.KLUCB(family)
    terms, score = (compiled_hook(f, "") for f in (rf.KLUCB("bernoulli").terms, policy.score))

    @numba.njit(error_model="numpy")
    def bound(sign, n, mean, t):
        self = Settings(sign)
        return score(self, Arm(n, mean, terms(self, Arm(n, mean, (0.0, 0.0)))), t)

    return bound


@settings(max_examples=600)
@given(
    st.sampled_from(["bernoulli", "poisson", "exponential"]),
    st.sampled_from([1.0, -1.0]),
    st.floats(0, 8),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_kl_bounds_solve_their_equation(family, sign, log_n, share, later):
    n = round(10**log_n)
    t, m = round((n + 1) * (1e9 / n) ** later), round(share * n) / n
    m = m if family == "bernoulli" else 20 * m + 0.01 * (family == "exponential")
    exact = naive_policies.kl_bound(family, m, np.log(t) / n, sign)
    ours = sign * compiled_kl_bound(family)(sign, float(n), sign * m, t)
    assert abs(ours - exact) < 1e-6 * abs(exact - m) + 1e-11 * (1 + m)


def test_kl_ucb_and_a_wide_window_are_ucb1():
    ucb = run(GAUSSIAN, rf.UCB1(), 300, 50).pulls
    assert (run(GAUSSIAN, rf.KLUCB(), 300, 50).pulls == ucb).all()
    assert (run(GAUSSIAN, rf.SlidingWindowUCB(10**9), 300, 50).pulls == ucb).all()


def test_gittins_indices():
    printed = {0.9: (0.7029, 0.5001, 0.8001, 0.5676), 0.99: (0.8699, 0.7005, 0.9102, 0.6697)}
    for discount, values in printed.items():
        ours = [rf.Gittins(discount).index_after(*s) for s in [(0, 0), (0, 1), (1, 0), (4, 4)]]
        assert ours == pytest.approx(values, abs=6e-5)
    for wins, losses in (3, 40), (500, 500), (990, 10), (1500, 700), (4000, 36_000):
        exact = naive_policies.gittins_index(wins + 1, losses + 1, 0.99, 600)
        assert rf.Gittins().index_after(wins, losses) == pytest.approx(exact, abs=5e-5)
    exact = naive_policies.gittins_index(2.5, 10, 0.8, 100)
    assert rf.Gittins(0.8, 0.5, 7).index_after(2, 3) == pytest.approx(exact, abs=5e-5)


def test_the_urn_gives_its_exact_expected_count():
    result = run(rf.Bernoulli([0.8, 0.4]), rf.PlayTheWinner(), 100, 50_000, opening="none")
    assert_mean(result.pulls[:, 0], 71.782)


def test_exp3_does_not_overflow():
    """Its largest weight would pass 1e308 within 10,000 rounds."""
    result = run(APART, rf.Exp3(0.3), 100_000, 16)
    assert result.pulls.mean(axis=0) / 100_000 == pytest.approx([0.8, 0.1, 0.1], abs=0.003)


@pytest.mark.parametrize(
    ("arms", "policy", "target"),
    [
        (rf.Gaussian([0, 0, 0], sd=[1, 2, 5]), rf.DoublyAdaptiveCoin(), [1, 2, 5]),
        (rf.Bernoulli([0.81, 0.36, 0.09]), rf.DoublyAdaptiveCoin("rsihr"), [3, 2, 1]),
    ],
    ids=repr,
)
def test_the_coins_shares_tend_to_its_target(arms, policy, target):
    shares = run(arms, policy, 20_000, 32).pulls.mean(axis=0) / 20_000
    assert shares == pytest.approx(np.divide(target, sum(target)), abs=0.003)


@pytest.mark.parametrize(
    ("arms", "policy", "share"),
    [(APART, rf.TopTwoThompson(0.7), 0.7), (rf.Gaussian([3, 1, 0]), rf.ExplorationSampling(), 0.5)],
    ids=repr,
)
def test_top_two_shares_outlast_the_rivals_chances(arms, policy, share):
    late = run(arms, policy, 3000, 16, traces=True).arm_trace[:, 1000:]
    assert_mean((late == 0).reshape(-1, 1), share)
    short = run(arms, policy, 120, 3, traces=True)
    for r, t, chances in naive_rounds(short, range(60, 120, 20)):
        assert short.propensities[r, t - 1] == pytest.approx(chances, abs=0.02)


def test_a_control_with_its_own_share_is_no_challenger():
    allocation = rf.Allocation(control_share=0.2)
    result = run(
        APART.replace(means=[0.5, 0.95, 0.05]),
        rf.TopTwoThompson(),
        300,
        4,
        True,
        allocation=allocation,
    )
    assert result.propensities[:, -1] == pytest.approx(np.tile([0.2, 0.4, 0.4], (4, 1)), abs=1e-4)


def test_elimination_keeps_the_best_arm_and_chooses_a_survivor():
    result = run(rf.Gaussian([0.5, 0.49, 0]), rf.SuccessiveElimination(0.1), 3000, 1000)
    lost = result.state["eliminated"].mean(axis=0)
    assert lost[0] <= 0.1 < 0.99 < lost[2]
    result = run(rf.Gaussian([0, 0, 0]), rf.SequentialHalving(), 24, 200, traces=True)
    for r in range(len(result)):
        assert {result.chosen[r]} == naive_policies.survivors_of_halving(
            result.design, 3, outcomes(result, r)
        )
    assert (result.chosen != result.means.argmax(axis=1)).any()
    assert_mean(run(rf.Bernoulli([0.5] * 3), rf.SequentialHalving(), 24, 9000).chosen == 0, 1 / 3)


def test_blocks_are_exact_and_every_order_is_as_likely():
    design = {"batches": rf.Batches(size=7, burn_in=10), "delay": 5}
    result = run(BERNOULLI, rf.PermutedBlocks(4, [2, 1, 1]), 20, 2000, traces=True, **design)
    blocks = result.arm_trace.reshape(-1, 4)
    assert (np.sort(blocks) == [0, 0, 1, 2]).all()
    counts = np.unique(blocks, axis=0, return_counts=True)[1]
    assert len(counts) == 12
    assert stats.chisquare(counts).pvalue > 1e-5


@pytest.mark.parametrize(
    ("arms", "policy", "lower"),
    [
        (GAUSSIAN, rf.Thompson(sd="unknown"), False),
        (GAUSSIAN, rf.Thompson([0, 2, 1], [1, 0.3, 2], discount=0.9), True),
        (BERNOULLI, rf.Thompson(prior_alpha=[1, 5, 9], prior_beta=[3, 2, 1]), False),
        (BERNOULLI, rf.Thompson(prior_beta=2, discount=0.8), True),
    ],
    ids=repr,
)
def test_thompson_with_own_priors_an_unknown_sd_or_a_discount(arms, policy, lower):
    """Given the history, the arm pulled and a naive draw have one law."""
    result, rng = run(arms, policy, 30, 4000, True, lower_is_better=lower), np.random.default_rng(2)
    (n, s, squares), differences = np.zeros((3, len(result), 3)), []
    for t, (arm, x) in enumerate(zip(result.arm_trace.T, result.reward_trace.T, strict=True)):
        pulled = arm[:, None] == np.arange(3)
        if t >= 6:
            if policy.sd == "unknown":
                error = np.sqrt((squares - s * s / n) / (n - 1) / n)
                draw = s / n + error * rng.standard_t(n - 1)
            elif policy.prior_sd:
                precision = n + np.power(policy.prior_sd, -2.0)
                centre = (s + policy.prior_mean / np.square(policy.prior_sd)) / precision
                draw = rng.normal(centre, precision**-0.5)
            else:
                draw = rng.beta(policy.prior_alpha + s, policy.prior_beta + n - s)
            theirs = naive.highest(result.design.sign * draw, "first", rng)[:, None] == np.arange(3)
            order = (s / n).argsort(axis=1)
            differences.append(np.take_along_axis(1.0 * pulled - theirs, order, 1))
        n, s = policy.discount * n + pulled, policy.discount * s + pulled * x[:, None]
        squares += pulled * x[:, None] ** 2
    assert_mean(np.concatenate(differences), 0)
    assert_mean(differences[0], 0)


@pytest.mark.parametrize(
    ("arms", "design", "reason"),
    [
        (GAUSSIAN, {"policy": rf.Exp3()}, "needs bounds"),
        (GAUSSIAN, {"policy": rf.UCBV()}, "needs bounds"),
        (GAUSSIAN, {"policy": rf.Gittins()}, "rewards from 0 to 1"),
        (GAUSSIAN, {"policy": rf.DoublyAdaptiveCoin("rsihr")}, "rewards from 0 to 1"),
        (GAUSSIAN, {"policy": rf.KLUCB("poisson")}, "rewards from 0 to inf"),
        (GAUSSIAN, {"policy": rf.PermutedBlocks(4)}, "3 equal parts"),
        (GAUSSIAN, {"policy": rf.RandomAllocation([2, 1])}, "each of 3 arms"),
        (GAUSSIAN, {"policy": rf.Thompson([0, 1], 1)}, "prior_mean.*each of 3 arms"),
        (GAUSSIAN, {"policy": rf.SequentialHalving(), "horizon": 5}, "at least 6"),
        (rf.Poisson([1, 2]), {"policy": rf.SuccessiveElimination()}, "sub-Gaussian"),
        (GAUSSIAN, {"policy": rf.Thompson(sd="unknown"), "stop": "posterior_stop"}, "known sd"),
        (GAUSSIAN, {"policy": rf.Thompson(sd="unknown"), "batches": {"size": 5}}, "give an sd"),
        (BERNOULLI, {"policy": rf.Exp3(), "randomizer": rf.GumbelNoise()}, "no scores"),
        (GAUSSIAN, {"policy": "successive_elimination", "randomizer": rf.LaplaceNoise(1)}, "sums"),
    ],
    ids=str,
)
def test_what_cannot_run_is_refused_with_the_reason(arms, design, reason):
    with pytest.raises(rf.InputError, match=reason):
        rf.simulate(arms, rf.Design(**{"horizon": 20} | design), replications=1, seed=0)
