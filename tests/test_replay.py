"""`replay` and `bootstrap`, which run the design again."""

import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import rmab_fast as rf
from rmab_fast.inference import likelihood
from rmab_fast.inference.inversion import invert
from rmab_fast.inference.method import Question, Target
from tests.conftest import ROOT

STUDY = runpy.run_path(str(ROOT / "examples" / "inference_coverage.py"))
CONTRAST = Target(0, 1)
QUESTION = Question((CONTRAST,), 0.05, "two-sided")


def answer(method, result, **changes):
    return method.answer(result, QUESTION._replace(**changes))[CONTRAST]


def metric(table, method, name, arm=0, versus=1):
    wanted = {"method": method, "metric": name, "arm": arm, "versus": versus}
    (row,) = [row for row in table.to_pylist() if wanted.items() <= row.items()]
    return row


@pytest.mark.parametrize(
    ("arms", "policy", "randomizer"),
    [
        ("Gaussian, 2 arms", "Greedy", "plain"),
        ("Gaussian, 2 equal", "Thompson", "WF"),
        ("Bernoulli, 2 arms", "Greedy", "US"),
        ("sds 1 and 3", "Greedy", "WF"),
    ],
)
def test_coverage_and_width_in_cells_of_the_study(arms, policy, randomizer):
    design = rf.Design(STUDY["POLICIES"][policy], STUDY["RANDOMIZERS"][randomizer], horizon=500)
    welch, replay, _ = STUDY["measure"](STUDY["ARMS"][arms], design, 1500, seed=1, widths=20)
    assert 0.93 <= replay[0] <= 0.97  # 3.5 standard errors
    assert replay[2] == 1
    assert welch[0] < 0.93 or replay[1] <= 1.5 * welch[1]


@pytest.mark.parametrize(
    ("arms", "design"),
    [
        (rf.Poisson([2, 1.5]), rf.Design(rf.Greedy(), horizon=60)),
        (rf.Exponential([2, 1.5]), rf.Design(rf.Greedy(), horizon=60)),
        (rf.Gaussian([0, 0]), rf.Design(rf.RoundRobin(), horizon=100, stop=rf.GapStop(0.5))),
    ],
)
def test_level_holds_for_other_families_and_under_stopping(arms, design):
    result = rf.simulate(arms, design, replications=1000, seed=2)
    method = rf.Replay(99, sd=1, intervals=0, each_arm=True)
    for target, found in method.answer(result, QUESTION).items():
        coverage = found.covers(target.of(result.truth())).mean()
        assert coverage >= 0.925  # 3.6 standard errors
        assert coverage <= 0.975 or isinstance(arms, rf.Poisson)  # ties make a test cautious


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_without_adaptivity_it_is_students_test(alternative):
    design = rf.Design(rf.RoundRobin(), horizon=8)
    result = rf.simulate(rf.Gaussian([1, 0]), design, replications=4, seed=3, traces=True)
    x, y = result.reward_trace[:, ::2], result.reward_trace[:, 1::2]
    exact = stats.ttest_ind(x - 0.3, y, axis=1, alternative=alternative).pvalue
    found = answer(rf.Replay(39_999, sd="equal"), result, alternative=alternative)
    assert (abs(found.p_value(0.3) - exact) < 4 * np.sqrt(exact * (1 - exact) / 40_000)).all()
    if alternative == "two-sided":
        bounds = stats.ttest_ind(x[0], y[0]).confidence_interval()
        found = answer(rf.Replay(39_999, sd="equal", intervals=1), result)
        assert np.array(found.interval())[:, 0] == pytest.approx(bounds, abs=0.08 * found.error[0])


def test_one_bernoulli_arm_gets_the_exact_binomial_p_value():
    log = rf.Log([0, 1] * 10, [1, 0] * 8 + [0, 1] * 2)
    design, method = rf.Design(rf.RoundRobin(), horizon=20), rf.Replay(9999)
    found = rf.analyze(log, design, methods=method, arm_null=0.5, alternative="greater")
    exact = stats.binom.sf(7, 10, 0.5)
    assert found.table["p_value"][0].as_py() == pytest.approx(exact, abs=4 * (exact / 1e4) ** 0.5)


@pytest.fixture(scope="module")
def greedy():
    design = rf.Design(rf.Greedy(), horizon=50)
    return rf.simulate(rf.Gaussian([1, 0.5]), design, replications=60, seed=4)


def test_stopping_early_gives_the_p_values_decision(greedy):
    found = answer(rf.Replay(399, sd=1), greedy)
    rejects = found.rejects(-0.5)
    assert 5 < rejects.sum() < 55
    assert (rejects == (found.p_value(-0.5) <= 0.05)).all()


@pytest.mark.parametrize("method", [rf.Replay(99, sd=1, intervals=43), rf.Bootstrap(20)])
def test_an_answer_does_not_depend_on_the_chunk(greedy, method):
    whole, part = answer(method, greedy), answer(method, greedy.again(range(40, 46)))
    if isinstance(method, rf.Bootstrap):
        assert (whole.estimate[40:46] == part.estimate).all()
        return
    assert (whole.p_value(0.0)[40:46] == part.p_value(0.0)).all()
    np.testing.assert_array_equal(np.array(whole.interval())[:, 40:46], part.interval())
    assert part.has_interval.tolist() == [True] * 3 + [False] * 3


def test_summary_takes_widths_from_the_first_runs_only(greedy):
    method = rf.Replay(99, sd=1, intervals=5)
    table = greedy.summary(methods=[method])
    assert metric(table, method.label, "coverage")["n"] == 60
    assert metric(table, method.label, "width")["n"] == 5
    assert 0 < metric(table, method.label, "width")["estimate"] < np.inf


def test_holms_correction_keeps_the_widths():
    design, method = rf.Design(rf.Greedy(), horizon=30), rf.Replay(39, sd=1, intervals=3)
    result = rf.simulate(rf.Gaussian([1, 1, 1]), design, replications=10, seed=1)
    plain, holm = (
        result.summary([method], contrasts=[(0, 1), (0, 2)], correction=correction)
        for correction in ("none", "holm")
    )
    assert metric(holm, method.label, "width") == metric(plain, method.label, "width")


def test_an_arm_pulled_once_has_no_sd_of_its_own(greedy):
    once = greedy.pulls.min(axis=1) == 1
    assert (answer(rf.Replay(), greedy).defined == ~once).all()
    log = greedy.log(int(once.argmax()))
    with pytest.raises(rf.InputError, match=r"no sd of its own.*sds are equal"):
        rf.analyze(log, greedy.design)
    for sd in "equal", 1.0:
        assert rf.analyze(log, greedy.design, sd=sd).table["p_value"][2].is_valid


def test_a_policy_is_never_replayed_on_rewards_that_it_cannot_take():
    design = rf.Design(rf.Thompson(family="bernoulli"), horizon=20)
    result = rf.simulate(rf.Resample([[0.2, 0.9], [0.1, 0.5]]), design, replications=2, seed=1)
    with pytest.raises(rf.InputError, match="cannot take"):
        result.summary(methods=["replay"])


def test_too_few_replays_for_alpha_are_refused(greedy):
    with pytest.raises(rf.InputError, match="at least 99"):
        greedy.summary(methods=[rf.Replay(50)], alpha=0.01)


@pytest.mark.parametrize(
    ("accepts", "limits", "expected"),
    [
        (lambda x: -2 < x < 2.6, (-np.inf, np.inf), (-2, 2.6)),
        (lambda x: abs(x) < 2 or 5 < x < 7, (-np.inf, np.inf), (-2, 7)),
        (lambda x: abs(x) < 2 or x < -50, (-np.inf, np.inf), (-np.inf, 2)),
        (lambda x: x > -0.3, (-1, 1), (-0.3, 1)),
        (lambda x: x < 0.9, (0, 1), (0, 0.9)),
    ],
)
def test_inversion_spans_gaps_and_unbounded_regions_in_few_tests(accepts, limits, expected):
    tried = []
    low, high = invert(lambda x: tried.append(x) or accepts(x), 0.0, 1.0, limits)
    assert low <= expected[0]
    assert high >= expected[1]
    assert (low, high) == pytest.approx(expected, abs=0.11)
    assert len(tried) <= 28
    assert all(limits[0] <= x <= limits[1] for x in tried)


@given(st.tuples(*[st.integers(0, 40)] * 4), st.floats(-0.95, 0.95))
def test_bernoulli_likelihood_ratio_matches_an_optimiser(counts, null):
    wins, n = np.array(counts[:2]), np.array(counts[:2]) + counts[2:]
    n = np.maximum(n, 1)

    def loss(p):
        return -stats.binom.logpmf(wins, n, np.clip([p + null, p], 0, 1)).sum()

    ends = max(0, -null), min(1, 1 - null)
    best = optimize.minimize_scalar(loss, bounds=ends, options={"xatol": 1e-11}).fun
    deviance = 2 * (best + stats.binom.logpmf(wins, n, wins / n).sum())
    root, fit = likelihood.likelihood_ratio(likelihood.BERNOULLI, null, n[None], (wins / n)[None])
    assert root[0] ** 2 == pytest.approx(deviance, abs=1e-4)
    assert fit[0, 0] - fit[0, 1] == pytest.approx(null, abs=1e-9)
    assert root[0] * (wins[0] / n[0] - wins[1] / n[1] - null) >= -1e-9


def test_bootstrap_matches_a_closed_form():
    # Greedy's third pull halves the leader's first error: each arm's bias is -φ(d/√2)/(2√2).
    log, design = rf.Log([0, 1, 0], [1.0, 0.2, 0.4]), rf.Design(rf.Greedy(), horizon=3)
    found = rf.analyze(log, design, methods=rf.Bootstrap(400_000), sd=1)
    bias = -stats.norm.pdf(0.5 / 2**0.5) / 8**0.5
    expected = [0.7 - bias, 0.2 - bias]
    assert found.table["estimate"].to_pylist()[:2] == pytest.approx(expected, abs=4 / 400_000**0.5)


def test_bootstrap_removes_most_of_the_bias():
    design = rf.Design(rf.Greedy(), rf.UniformSampling(), horizon=100)
    result = rf.simulate(rf.Gaussian([1, 0.5]), design, replications=3000, seed=5)
    method = rf.Bootstrap(32)
    table = result.summary(methods=[method])
    raw, left = (metric(table, name, "bias", 1, None) for name in ("sample_mean", method.label))
    assert raw["estimate"] < -8 * raw["mcse"]
    assert abs(left["estimate"]) < abs(raw["estimate"]) / 2
