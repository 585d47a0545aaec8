import numpy as np
import pytest
from scipy import stats

import rmab_fast as rf
from rmab_fast.planning.coupling import coupled

THREE = rf.Gaussian([1, 0.75, 0.5])
STEPS = rf.Gaussian([1, 0, -1])
ADAPTIVE = [
    (THREE, rf.Design(rf.Greedy(), horizon=100)),
    (rf.Bernoulli([0.6, 0.4]), rf.Design(rf.Thompson(), horizon=60)),
    (STEPS, rf.Design(rf.RoundRobin(), horizon=300, stop=rf.GapStop(0.7))),
    (rf.Gaussian([0]), rf.Design(rf.RoundRobin(), horizon=100, stop=rf.MeanStop(0, 1))),
]


@rf.policy
def worst(mean):
    return -mean


def check(arms, policy, randomizer=None, probes=10_000, **design):
    design = rf.Design(policy, randomizer, **{"horizon": 100} | design)
    return rf.check_monotonicity(arms, design, probes=probes, seed=1)


def z_scores(values):
    return values.mean(axis=0) / stats.sem(values)


def measured_bias(found):
    result = rf.simulate(found.arms, found.design, replications=10_000, seed=2)
    return z_scores(result.means - found.arms.means)


@pytest.mark.parametrize(("arms", "design"), ADAPTIVE)
def test_walds_identity_and_the_covariance_formula(arms, design):
    result = rf.simulate(arms, design, replications=20_000, seed=1)
    error, pulls = result.means - arms.means, result.pulls
    assert (np.abs(z_scores(pulls * error)) < 4).all()  # E[S_k] = μ_k·E[N_k]
    assert np.abs(z_scores(error)).max() > 10  # although the means are biased
    rows = {(row["metric"], row["arm"]): row for row in result.summary().to_pylist()}
    for k in range(len(arms)):
        formula = -np.cov(error[:, k], pulls[:, k], ddof=0)[0, 1] / pulls[:, k].mean()
        assert rows["covariance_bias", k]["estimate"] == pytest.approx(formula)
        noise = stats.sem(pulls[:, k] * error[:, k]) / pulls[:, k].mean()
        assert abs(rows["bias", k]["estimate"] - formula) < 4 * noise


@pytest.mark.parametrize("policy", [rf.Greedy(), rf.UCB(), rf.UCB1(), rf.LilUCB()])
def test_index_policies_sample_optimistically(policy):
    found = check(THREE, policy)
    assert found.properties["optimistic_sampling"].violations == 0
    assert found.bias == ("negative",) * 3
    assert (measured_bias(found) < -4).all()


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize(
    "arms",
    [rf.Gaussian([1, 0.75]), rf.Bernoulli([0.6, 0.5]), rf.Poisson([2, 3]), rf.Exponential([1, 2])],
)
def test_two_armed_thompson_is_monotone(arms, lower_is_better):
    found = check(arms, rf.Thompson(), probes=2000, horizon=40, lower_is_better=lower_is_better)
    assert found.bias == ("positive" if lower_is_better else "negative",) * 2


@pytest.mark.parametrize(
    "arms", [rf.Bernoulli([0.6, 0.3]), rf.Poisson([0.5, 1.5]), rf.Exponential([1, 2])]
)
def test_the_inverse_form_of_thompson_has_the_same_law(arms):
    design = rf.Design(rf.Thompson(prior_alpha=0.5, prior_beta=2), horizon=30).resolve(arms.known)
    plain, inverse = (
        rf.simulate(arms, each, replications=6000, seed=seed).pulls[:, 0]
        for seed, each in enumerate([design, coupled(design)])
    )
    assert stats.ks_2samp(plain, inverse).pvalue > 1e-3


def test_the_inverse_form_survives_the_kernel_cache(python):
    script = (
        "import rmab_fast as rf; design = rf.Design(rf.Thompson(), horizon=20); "
        "print(repr(rf.check_monotonicity(rf.Bernoulli([0.6, 0.5]), design, probes=99, seed=1)))"
    )
    here = check(rf.Bernoulli([0.6, 0.5]), rf.Thompson(), probes=99, horizon=20)
    assert python("-c", script).stdout.strip() == repr(here)


@pytest.mark.parametrize("parts", [(rf.Thompson(),), (rf.Greedy(), rf.WaterFilling())])
def test_noise_indexed_by_round_has_rare_counterexamples_with_three_arms(parts):
    found = check(THREE, *parts, probes=30_000)
    sampling = found.properties["optimistic_sampling"]
    assert 1e-4 < sampling.rate < 5e-3
    assert None in found.bias
    case = sampling.counterexample
    low, high = (log.reward[log.arm == case.arm] for log in case.replay())
    assert (case.before.pulls, case.after.pulls) == (len(low), len(high))
    assert len(high) < len(low)
    assert np.flatnonzero(low[: len(high)] != high).tolist() == [case.index]
    assert [low[case.index], high[case.index]] == pytest.approx([case.low, case.high])
    assert case.low < case.high
    assert str(case) in str(found)


def test_pulling_the_worst_arm_is_caught():
    found = check(THREE, worst, probes=2000)
    assert found.properties["optimistic_sampling"].rate > 0.2
    assert found.bias == ("positive",) * 3
    assert (measured_bias(found) > 4).all()
    for log in found.properties["optimistic_sampling"].counterexample.replay():
        for t in range(3, 100):
            means = [log.reward[:t][log.arm[:t] == k].mean() for k in range(3)]
            assert log.arm[t] == np.argmin(means)


@pytest.mark.parametrize(
    ("policy", "stop"),
    [(rf.LilUCB(), rf.LilStop()), (rf.RoundRobin(), rf.GapStop(0.7)), (rf.RoundRobin(), None)],
)
def test_optimistic_stopping_and_choosing_bias_the_chosen_arm_up(policy, stop):
    found = check(STEPS, policy, horizon=3000 if stop else 9, stop=stop)
    assert found.properties["optimistic_sampling"].violations == 0
    assert found.properties["increasing"].violations == 0
    assert found.chosen_bias == "positive"
    result = rf.simulate(STEPS, found.design, replications=40_000, seed=2)
    assert z_scores((result.means - STEPS.means)[np.arange(40_000), result.chosen]) > 4


def test_lil_stop_fails_only_in_runs_that_hit_the_cap():
    found = check(STEPS, rf.LilUCB(), horizon=200, stop=rf.LilStop())
    increasing = found.properties["increasing"]
    assert increasing.violations == increasing.at_cap > 0


def test_a_design_that_does_not_adapt_is_unbiased():
    found = check(rf.Bernoulli([0, 0.5, 1]), rf.RoundRobin(), probes=300)
    assert found.bias == ("zero",) * 3
    assert found.bias_given_chosen[0] is None  # it is never chosen


def test_probes_in_several_chunks(monkeypatch):
    monkeypatch.setattr("rmab_fast.chunks._NUMBERS", 96 * 500)
    case = check(THREE, rf.Thompson()).properties["optimistic_sampling"].counterexample
    assert case.replication >= 500
    assert [np.sum(log.arm == case.arm) for log in case.replay()] == [case.before[0], case.after[0]]


def test_bad_input():
    with pytest.raises(rf.InputError, match="leave out the drift"):
        check(THREE.replace(drift=rf.Trend([0, 0, 0])), rf.Greedy())
    with pytest.raises(rf.InputError, match="probes = 0"):
        check(THREE, rf.Greedy(), probes=0)
