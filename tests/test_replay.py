"""`replay` and `bootstrap`, which run the design again."""

import runpy

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, stats

import rmab_fast as rf
from rmab_fast.inference import likelihood
from rmab_fast.inference.inversion import edge
from rmab_fast.inference.method import Question, Target
from rmab_fast.inference.periods import period_ends
from tests.conftest import ROOT

STUDY = runpy.run_path(str(ROOT / "examples" / "inference_coverage.py"))
CONTRAST = Target(0, 1)
QUESTION = Question((CONTRAST,), 0.05, "two-sided")


def answer(method, result, **changes):
    return method.answer(result, QUESTION._replace(**changes))[CONTRAST]


def metric(table, method, name, arm=1, versus=0):
    wanted = {"method": method, "metric": name, "arm": arm, "versus": versus}
    (row,) = [row for row in table.to_pylist() if wanted.items() <= row.items()]
    return row


@pytest.mark.parametrize(
    ("arms", "baseline", "policy", "rule"),
    [
        ("Gaussian, 2 equal", "trend", "Thompson", "WF"),
        ("Bernoulli, 2 arms", "flat", "Greedy", "US"),
        ("Bernoulli, 2 equal", "weekly", "Greedy", "batches, floor"),
        ("revenue", "flat", "Greedy", "batches, floor"),
    ],
)
def test_coverage_and_width_in_cells_of_the_study(arms, baseline, policy, rule):
    world, design = STUDY["moving"](STUDY["ARMS"][arms], baseline), STUDY["design_of"](policy, rule)
    coverage, share, width = STUDY["measure"](world, design, 600, seed=1, widths=12)
    assert coverage >= 0.95 - 3.5 * np.sqrt(0.05 * 0.95 / 600)
    assert share == 1
    assert not width > 1.5


def test_the_pooled_statistic_fails_under_the_drift_that_the_default_withstands():
    arms = STUDY["moving"](STUDY["ARMS"]["Gaussian, 2 equal"], "trend")
    result = rf.simulate(arms, STUDY["design_of"]("Thompson", "WF"), replications=100, seed=1)
    assert answer(rf.Replay(39, concurrent=False), result).covers(0.0).mean() < 0.8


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
@pytest.mark.parametrize("concurrent", [True, False])
def test_without_adaptivity_it_is_students_test(alternative, concurrent):
    design = rf.Design(rf.RoundRobin(), horizon=8, opening="turns")
    result = rf.simulate(rf.Gaussian([1, 0]), design, replications=4, seed=3, traces=True)
    x, y = result.reward_trace[:, ::2], result.reward_trace[:, 1::2]
    exact = stats.ttest_ind(x - 0.3, y, axis=1, alternative=alternative).pvalue
    found = answer(
        rf.Replay(39_999, sd="equal", concurrent=concurrent), result, alternative=alternative
    )
    assert (abs(found.p_value(0.3) - exact) < 4 * np.sqrt(exact * (1 - exact) / 40_000)).all()
    if alternative == "two-sided":
        bounds = stats.ttest_ind(x[0], y[0]).confidence_interval()
        found = answer(rf.Replay(39_999, sd="equal", intervals=1, concurrent=concurrent), result)
        assert np.array(found.interval())[:, 0] == pytest.approx(bounds, abs=0.08 * found.error[0])


@pytest.mark.parametrize("concurrent", [True, False])
def test_one_bernoulli_arm_gets_the_exact_binomial_p_value(concurrent):
    log = rf.Log([0, 1] * 10, [1, 0] * 8 + [0, 1] * 2)
    design, method = rf.Design(rf.RoundRobin(), horizon=20), rf.Replay(9999, concurrent=concurrent)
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
        result.summary([method], correction=correction) for correction in ("none", "holm")
    )
    assert metric(holm, method.label, "width") == metric(plain, method.label, "width")


def test_an_arm_pulled_once_has_no_sd_of_its_own(greedy):
    """Only the periods in which both arms ran count."""
    ends, once = period_ends(50, 2), np.zeros(len(greedy), bool)
    for r in range(len(greedy)):
        counts = [np.bincount(part, minlength=2) for part in np.split(greedy.log(r).arm, ends[:-1])]
        once[r] = sum(count for count in counts if count.all()).min() == 1
    assert (answer(rf.Replay(), greedy).defined == ~once).all()
    log = greedy.log(int(once.argmax()))
    with pytest.raises(rf.InputError, match=r"no sd of its own.*sds are equal"):
        rf.analyze(log, greedy.design, methods="replay", contrasts=(1, 0))
    for sd in "equal", 1.0:
        assert rf.analyze(log, greedy.design, sd=sd).table["p_value"][2].is_valid


def test_a_policy_is_replayed_only_on_rewards_that_it_can_take():
    design = rf.Design(rf.Thompson(family="bernoulli"), horizon=60)
    result = rf.simulate(rf.Resample([[0.2, 0.9], [0.1, 0.5]]), design, replications=1, seed=1)
    (fit,) = rf.Replay().fits(result)
    for null in -0.9, 0.0, 0.9:
        arms = fit.world(fit.means(CONTRAST, null, drifts=True), drifts=True).arms
        assert CONTRAST.of(np.mean(arms.columns, axis=1)) == pytest.approx(null)
        assert 0 <= np.min(arms.columns) <= np.max(arms.columns) <= 1


def test_too_few_replays_for_alpha_are_refused(greedy):
    with pytest.raises(rf.InputError, match="at least 99"):
        greedy.summary(methods=[rf.Replay(50)], alpha=0.01)


@pytest.mark.parametrize(
    ("critical", "reach", "expected", "most"),
    [
        (lambda x: 2.0, np.inf, 2.0, 1),
        (lambda x: 2 + 0.1 * x, np.inf, 2 / 0.9, 2),
        (lambda x: 2.6 - 0.2 * x, np.inf, 2.6 / 1.2, 2),
        (lambda x: 2.0, 0.9, 0.9, 1),
        (lambda x: np.inf if x > 1 else 2.0, np.inf, np.inf, 1),
        (lambda x: 3.0 if x < 1 else 2.0 if x < 3 else 4.5, np.inf, 4.5, 14),  # beyond a gap
    ],
)
def test_inversion_finds_the_outermost_edge_in_few_tests(critical, reach, expected, most):
    tried = []
    found = edge(lambda x: tried.append(x) or critical(x), {0.0: critical(0)}, reach)
    assert found == pytest.approx(expected, rel=0.01)
    assert len(tried) <= most
    assert max(tried) <= reach


def test_an_interval_ends_where_the_test_turns_and_agrees_with_the_p_value():
    design = rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=150)
    result = rf.simulate(rf.Gaussian([0.6, 0]), design, replications=25, seed=6)
    found = answer(rf.Replay(399), result)
    low, high = found.interval()
    assert 3 < (low > 0).sum() < 22
    assert ((low > 0) | (high < 0)).tolist() == (found.p_value(0.0) <= 0.05).tolist()
    for end in low, high:
        assert np.abs(found.p_value(end) - 0.05).max() < 3 * np.sqrt(0.05 * 0.95 / 400)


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
