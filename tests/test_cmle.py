import math
import re

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import root
from scipy.special import log_softmax, softmax

import rmab_fast as rf
from rmab_fast.papers import reproduce

ARMS = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])


def gumbel(policy, scale, horizon, **settings):
    return rf.Design(policy, rf.GumbelNoise(scale), horizon=horizon, **settings)


def no_bonus(sd, n, t):
    return 0.0


def ucb1_bonus(sd, n, t):
    return sd * np.sqrt(2 * np.log(t) / n)


def ucb_bonus(sd, n, t):
    return sd * np.sqrt(2 * np.log(10) / n)


def lil_bonus(sd, n, t):
    return 2 * 1.1 * np.sqrt(2 * sd**2 * 1.01 * np.log(np.log(1.01 * n + 2) / 0.005) / n)


def quadrature(log, scale, sd, bonus=no_bonus, sign=1, nodes=17):
    """The cMLE and its standard errors, by Gauss-Hermite over every reward that a choice saw."""
    count, rounds = log.arms, len(log)
    sd, pulls = np.broadcast_to(sd, count), np.bincount(log.arm)
    z, w = np.polynomial.hermite_e.hermegauss(nodes)
    index = np.indices((nodes,) * (rounds - 1)).reshape(rounds - 1, -1)
    normals, log_prior = z[index], np.log(w)[index].sum(axis=0)

    def moments(mu):
        sums, n, log_weight = np.zeros((count, index.shape[1])), np.zeros(count), log_prior.copy()
        for t, arm in enumerate(log.arm):
            if t >= count and not (log.explored is not None and log.explored[t]):
                scores = sign * sums / n[:, None] + np.reshape(bonus(sd, n, t + 1), (-1, 1))
                log_weight += log_softmax(scores / scale, axis=0)[arm]
            sums[arm] += mu[arm] + (sd[arm] * normals[t] if t < rounds - 1 else 0)
            n[arm] += 1
        weight = softmax(log_weight)
        covariance = np.cov(sums, aweights=weight, bias=True)
        covariance[arm, arm] += sd[arm] ** 2  # the last reward
        return sums @ weight - np.bincount(log.arm, log.reward), covariance / sd**2

    solution = root(moments, np.bincount(log.arm, log.reward) / pulls, jac=True)
    assert solution.success
    return solution.x, sd * np.sqrt(np.linalg.inv(moments(solution.x)[1]).diagonal())


@pytest.mark.parametrize(
    ("arm", "reward", "scale", "exact"),
    [
        ([0, 1, 0], [0.8, 0.1, 0.4], 1, [0.4147, 0.4705]),
        ([0, 1, 0, 0], [0.8, 0.1, 0.4, 1.2], 0.5, [0.5045, 0.9864]),
        ([0, 1, 0, 1], [0.8, 0.1, -0.4, 1.2], 0.5, [0.1103, 0.7397]),
    ],
)
def test_known_values(arm, reward, scale, exact):
    log = rf.Log(arm, reward)
    assert quadrature(log, scale, 1.0, nodes=60)[0] == pytest.approx(exact, abs=2e-4)
    fit = rf.cmle(log, gumbel(rf.Greedy(), scale, len(log)), sd=1)
    assert fit.converged
    assert fit.mcse.max() < 0.001
    assert fit.means == pytest.approx(exact, abs=0.005)


THREE = rf.Log([0, 1, 2, 0, 2], [0.8, 0.1, 0.5, -0.2, 1.1])
TWO = rf.Log([0, 1, 0, 0, 1], [0.8, 0.1, 0.4, 1.2, -0.3])
EXPLORED = rf.Log(TWO.arm, TWO.reward, explored=[0, 0, 0, 1, 0])


@pytest.mark.parametrize(
    ("log", "policy", "scale", "sd", "bonus", "sign"),
    [
        (THREE, rf.Greedy(), 0.8, 1.0, no_bonus, 1),
        (THREE, rf.LilUCB(), 0.8, 1.0, lil_bonus, 1),
        (THREE, rf.UCB1(), 1.0, (1.0, 0.5, 1.3), ucb1_bonus, 1),
        (TWO, rf.Greedy(), 1.0, (0.5, 1.5), no_bonus, 1),
        (TWO, rf.LilUCB(), 1.0, (1.2, 0.7), lil_bonus, 1),
        (TWO, rf.UCB(), 0.8, 1.0, ucb_bonus, -1),
        (TWO, rf.UCB(sd=2), 0.8, 1.0, lambda sd, n, t: ucb_bonus(2, n, t), 1),
        (EXPLORED, rf.EpsilonGreedy(), 0.8, 1.0, no_bonus, 1),
        (EXPLORED, rf.DecayingEpsilonGreedy(), 1.0, 1.0, no_bonus, -1),
    ],
)
def test_fit_agrees_with_quadrature(log, policy, scale, sd, bonus, sign):
    means, errors = quadrature(log, scale, sd, bonus, sign)
    fit = rf.cmle(log, gumbel(policy, scale, 5, lower_is_better=sign < 0), sd=sd)
    assert fit.means == pytest.approx(means, abs=0.005)
    assert fit.standard_errors == pytest.approx(errors, rel=0.01)


@pytest.mark.parametrize(
    ("policy", "prior_sd", "sign"),
    [
        (rf.Thompson(), math.inf, 1),
        (rf.Thompson(prior_mean=0.7, prior_sd=2), 2, -1),
        (rf.NarrowThompson(), math.inf, 1),
    ],
)
def test_thompson_agrees_with_a_dense_gaussian_solve(policy, prior_sd, sign):
    arms = rf.Gaussian([1, 0.5, 0], sd=[1, 2, 0.5])
    design = gumbel(policy, 0.3, 40, lower_is_better=sign < 0)
    log = rf.simulate(arms, design, replications=1, seed=1).log(0)
    fit = rf.cmle(log, design, sd=arms.sd)
    for k, sd in enumerate(arms.sds):
        own = np.flatnonzero(log.arm == k)
        seen = own < np.arange(3, 40)[:, None]
        prior = (sd / prior_sd) ** 2
        n = seen.sum(axis=1) + prior
        width = sd / (n + 1) if isinstance(policy, rf.NarrowThompson) else sd / np.sqrt(n)
        loading = seen / (n * width)[:, None]
        draws = (sign * log.scores[3:, k] - 0.7 * prior / n) / width
        # The rewards given the draws are normal, with a mean that is linear in μ.
        totals = np.linalg.inv(np.eye(len(own)) / sd**2 + loading.T @ loading).sum(axis=0)
        mean = (log.reward[own].sum() - totals @ loading.T @ draws) * sd**2 / totals.sum()
        assert fit.means[k] == pytest.approx(mean)
        assert fit.standard_errors[k] == pytest.approx(sd**2 / math.sqrt(totals.sum()))
    assert (fit.samples, fit.mcse.max()) == (0, 0)


@given(
    sd=st.lists(st.floats(0.5, 2), min_size=2, max_size=6),
    policy=st.sampled_from(["greedy", "epsilon_greedy", "lil_ucb"]),
    scale=st.floats(0.3, 5),
    seed=st.integers(0, 1000),
)
def test_fit_keeps_the_weighted_total_and_follows_a_change_of_units(sd, policy, scale, seed):
    design, sd = gumbel(policy, scale, 40), np.array(sd)
    arms = rf.Gaussian(np.linspace(0, 1, len(sd)), sd=sd.tolist())
    log = rf.simulate(arms, design, replications=1, seed=seed).log(0)
    fit = rf.cmle(log, design, sd=arms.sd, tolerance=0.05)
    assert (fit.means[log.arm] - log.reward) @ sd[log.arm] ** -2 == pytest.approx(0, abs=1e-9)
    moved = rf.Log(log.arm, 1e7 + 64 * log.reward, explored=log.explored)
    again = rf.cmle(moved, gumbel(policy, 64 * scale, 40), sd=(64 * sd).tolist(), tolerance=0.05)
    assert (again.means - 1e7) / 64 == pytest.approx(fit.means, abs=1e-4)


@pytest.mark.parametrize("scale", [1, 0.18])
def test_mcse_is_the_spread_between_seeds(scale):
    result = rf.simulate(ARMS, gumbel(rf.Greedy(), scale, 100), replications=8, seed=1)
    ratios = []
    for log in map(result.log, range(8)):
        fits = [rf.cmle(log, result.design, sd=1, seed=s, tolerance=0.05) for s in range(40)]
        claimed = np.mean([fit.mcse**2 for fit in fits], axis=0)
        ratios.append(np.mean(np.var([fit.means for fit in fits], axis=0, ddof=1) / claimed))
    # A variance on 8 × 39 degrees of freedom has a relative standard error of 0.08.
    assert np.mean(ratios) == pytest.approx(1, abs=3 * 0.08)


def test_samples_follow_the_tolerance_or_the_fit_says_that_they_ran_out():
    result = rf.simulate(ARMS, gumbel(rf.Greedy(), 0.18, 100), replications=1, seed=1)
    loose, tight = (rf.cmle(result.log(0), result.design, sd=1, tolerance=t) for t in (0.1, 0.01))
    assert tight.samples > 10 * loose.samples
    assert np.all(tight.mcse <= 0.01 * np.maximum(tight.standard_errors, 1))
    with pytest.warns(UserWarning, match="drew 512 samples"):
        assert not rf.cmle(result.log(0), result.design, sd=1, max_samples=512).converged
    rows = result.summary(rf.Cmle(tolerance=1e-4, max_samples=512)).to_pylist()
    assert {row["estimate"] for row in rows if row["metric"] == "undefined"} == {1}


def cmle_rows(result, metric):
    rows = result.summary("cmle").to_pylist()
    found = [r for r in rows if (r["method"], r["metric"], r["versus"]) == ("cmle", metric, None)]
    assert [row["n"] for row in found] == [len(result)] * len(result.arms)
    return np.array([[row["estimate"], row["mcse"]] for row in found]).T


@pytest.mark.parametrize(
    "policy", [rf.Greedy(), rf.DecayingEpsilonGreedy(5), rf.Thompson(prior_mean=0, prior_sd=5)]
)
def test_cmle_removes_the_bias_at_scale_one(policy):
    result = rf.simulate(ARMS, gumbel(policy, 1, 100), replications=4000, seed=1)
    assert (result.means.mean(axis=0) - ARMS.means).min() < -0.05
    bias, mcse = cmle_rows(result, "bias")
    assert np.all(abs(bias) <= 0.01 + 3 * mcse)


def test_intervals_cover_at_the_papers_scale():
    result = rf.simulate(ARMS, gumbel(rf.LilUCB(offset=0), 0.15, 100), replications=2000, seed=1)
    coverage, mcse = cmle_rows(result, "coverage")
    assert np.all(abs(coverage - 0.95) < 3.5 * mcse)


def test_a_replications_fit_depends_on_the_seed_and_its_index_alone():
    design = gumbel(rf.EpsilonGreedy(), 0.2, 200, stop=rf.LilStop(ratio=1))
    result = rf.simulate(ARMS, design, replications=9, seed=3)
    whole = [fit.means for fit in rf.Cmle().fits(result)]
    part = rf.Cmle().fits(rf.simulate(ARMS, design, replications=2, seed=3, start=6))
    assert np.array_equal(whole[6:8], [fit.means for fit in part])
    assert result.stopping_time[0] < 200
    alone = rf.cmle(result.log(0), design, sd=1, seed=3, tolerance=0.05)
    assert alone.means == pytest.approx(whole[0], abs=1e-5)


def test_a_log_with_nothing_to_correct_gives_the_sample_means():
    fit = rf.cmle(rf.Log([0, 1], [3, 5]), gumbel(rf.Greedy(), 1, 9), sd=[1, 2])
    assert (fit.means.tolist(), fit.standard_errors.tolist()) == ([3, 5], [1, 2])


GREEDY = gumbel(rf.Greedy(), 1, 10)


@pytest.mark.parametrize(
    ("log", "design", "message"),
    [
        (TWO, GREEDY.replace(randomizer=None), "needs a design with GumbelNoise"),
        (TWO, GREEDY.replace(randomizer=rf.WaterFilling()), "needs a design with GumbelNoise"),
        (TWO, GREEDY.replace(randomizer=rf.GumbelNoise(1e-5)), "at least 0.001 sds"),
        (TWO, GREEDY.replace(policy=rf.EpsilonGreedy()), "which rounds explored"),
        (TWO, GREEDY.replace(policy=rf.Thompson()), "posterior draw"),
        (TWO, GREEDY.replace(delay=1), "delay = 1"),
        (TWO, GREEDY.replace(batches=rf.Batches(size=2)), "batches"),
        (TWO, GREEDY.replace(allocation=rf.Allocation(floor=0.1)), "allocation"),
        (TWO, GREEDY.replace(stop=rf.GapStop(1)), "reads the outcomes"),
        (TWO, GREEDY.replace(horizon=4), "past the horizon"),
        (EXPLORED, GREEDY, "never explores"),
        (rf.Log([0, 0, 1], [1, 2, 3]), GREEDY, "each arm once"),
        (rf.Log([0, 1], [1, 2], names="abc"), GREEDY, "each arm once"),
        (rf.Log([0, 1, 0], [1, math.nan, 3]), GREEDY, "round 2 has none"),
        (rf.Log(range(101), np.zeros(101)), GREEDY.replace(horizon=200), "up to 100 arms"),
        (rf.Log([], []), GREEDY, "too few"),
        ([0, 1], GREEDY, "should be a Log.*read_log"),
        (TWO, "design.toml", "For a design file"),
    ],
)
def test_what_the_method_does_not_cover_is_refused(log, design, message):
    with pytest.raises(rf.InputError, match=message):
        rf.cmle(log, design, sd=1)


def test_other_arms_are_refused():
    result = rf.simulate(rf.Bernoulli([0.5, 0.4]), GREEDY, replications=2, seed=1)
    with pytest.raises(rf.InputError, match="Gaussian arms"):
        result.summary("cmle")


def test_analyze_gives_the_same_fit_with_a_wald_interval():
    result = rf.simulate(ARMS, gumbel(rf.EpsilonGreedy(), 1, 100), replications=1, seed=1)
    log, design = result.log(0), result.design
    fit = rf.cmle(log, design, sd=1)
    rows = rf.analyze(log, design, methods="cmle", sd=1).table.to_pylist()[:5]
    assert [row["estimate"] for row in rows] == pytest.approx(fit.means)
    assert [row["upper"] for row in rows] == pytest.approx(
        fit.means + 1.959964 * fit.standard_errors
    )
    with pytest.raises(rf.InputError, match="known sd"):
        rf.analyze(log, design, methods="cmle")


def test_the_paper_shows_both_cmle_columns_at_both_horizons(tmp_path):
    lines = reproduce("cmle", tmp_path, replications=50).splitlines()
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == [
        "cmle-100.png",
        "cmle-500.png",
    ]
    short, long = (line for line in lines if line.split()[:2] == ["Greedy", "1"])
    design = gumbel(rf.Greedy(), 0.18, 100, ties="first")
    result = rf.simulate(ARMS, design, replications=50, seed=1)
    fitted = np.array([fit.means for fit in rf.Cmle().fits(result)])
    expected = [
        f"{error.mean():.3f} ({np.sqrt(np.mean(error**2)):.2f})"
        for error in (result.means[:, 1] - 0.75, fitted[:, 1] - 0.75)
    ]
    assert re.split(r"  +", short)[-3:] == [*expected, "-0.407"]
    assert long.count("(") == 6


def test_a_printed_fit_names_its_arms():
    log = rf.read_log({"arm": ["old", "new"], "reward": [3, 5]})
    rows = str(rf.cmle(log, GREEDY, sd=[1, 2])).splitlines()[-2:]
    assert [row.split() for row in rows] == [["old", "3", "1", "0"], ["new", "5", "2", "0"]]
