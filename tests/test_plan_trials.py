"""What a plan counts as an error and as power, and what it hands to the trial."""

import math

import numpy as np
import pytest
from hypothesis import given
from matplotlib.figure import Figure
from scipy import stats

import rmab_fast as rf
from rmab_fast.engine.replications import Replications
from rmab_fast.logs.setting import Setting
from rmab_fast.planning.design_file import design_file
from rmab_fast.planning.dropout import with_dropout
from tests import strategies
from tests.checks import assert_mean, row
from tests.test_planning import APART, EQUAL, TURNS, fresh, near
from tests.test_trial_examples import example

D = rf.Decision
NAMES = ["control", "low", "mid", "high"]
LOOKS = rf.Design(rf.Thompson(), horizon=160, batches=rf.Batches(40))
STUDY = """
seed = 918273
replications = 600
alpha = 0.05
alternative = "greater"
contrasts = [["drug", "control"]]
policy = { kind = "thompson", sd = [[1, 1.5]] }
batches = { size = 40 }
stop = { kind = "control_stop", superiority = [[0.999, 0.99]] }
[[arms]]
kind = "gaussian"
names = ["control", "drug"]
means = [0, 0.6]
sd = [1, 1.5]
[plan]
dropout = 0.1
"""


@pytest.mark.parametrize("stop", [rf.PosteriorStop(), rf.ControlStop()])
@pytest.mark.parametrize("claim", [{}, {"alternative": "greater", "contrasts": (1, 0)}])
def test_a_harmful_drug_has_no_power(stop, claim):
    arms = rf.Bernoulli([0.5, 0.25], names=["control", "drug"])
    with pytest.raises(rf.InputError, match="no effect"):
        rf.sample_size(arms, LOOKS.replace(stop=stop), seed=1, **claim)


def test_errors_are_held_beside_harmful_doses_and_either_good_dose_is_power():
    arms = rf.Bernoulli([0.3, 0.3, 0.65, 0.65], names=NAMES)
    design = LOOKS.replace(stop=rf.PosteriorStop(futility=0.05, drop=0.02))
    size = rf.sample_size(arms, design, seed=1, replications=1500, power=0.3, max_horizon=200)
    rule = size.calibration
    assert rule.check(arms.replace(means=[0.3, 0.65, 0.65, 0.65])).type1_error is None
    run = fresh(arms, rule.design, 3000)
    assert near((run.decision == D.SUCCESS) & (run.chosen > 1), size.power.estimate, 1500)
    run = fresh(arms.replace(means=[0.3, 0.3, 0.1, 0.1]), rule.design, 3000)
    wrong = np.mean((run.decision == D.SUCCESS) & (run.chosen > 0))
    assert 0.01 < wrong < 0.05 + 4 * math.sqrt(0.05 * (1 / 1500 + 1 / 3000))


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"alternative": "less"}, "can only declare"),
        ({"contrasts": (2, 1)}, "can only declare"),
        ({"null": -0.1}, "its own margin"),
    ],
)
def test_a_setting_that_the_rule_cannot_honour_is_refused(claim, message):
    with pytest.raises(rf.InputError, match=message):
        rf.calibrate(rf.Bernoulli([0.3] * 3), LOOKS.replace(stop=rf.ControlStop()), seed=1, **claim)


def test_thresholds_by_look_are_scaled_together_and_spending_keeps_its_alpha():
    def calibrated(superiority):
        design = TURNS.replace(stop=rf.ControlStop(superiority, 0), batches=rf.Batches(20))
        return rf.calibrate(EQUAL, design, seed=1, replications=5000)

    rule = calibrated((0.999, 0.995, 0.99))
    tails = 1 - np.array(rule.design.stop.superiority)
    assert tails / (1 - rule.threshold) == pytest.approx([0.1, 0.5, 1], rel=1e-3)
    assert near(fresh(EQUAL, rule.design).decision == D.SUCCESS, 0.05, 5000)
    rule = calibrated(rf.Spending("pocock", 0.2))
    assert rule.design.stop.superiority.alpha == pytest.approx(0.05, abs=4.5 * rule.mcse)


@pytest.mark.parametrize("dropout", [0, 0.25])
def test_non_inferiority_needs_what_the_normal_formula_says(dropout, tmp_path):
    needed = 4 * 0.7 * 0.3 * (stats.norm.isf(0.025) + stats.norm.ppf(0.8)) ** 2 / 0.1**2
    claim = {"alpha": 0.025, "alternative": "greater", "null": -0.1, "dropout": dropout}
    size = rf.sample_size(rf.Bernoulli([0.7, 0.7]), TURNS, seed=1, replications=5000, **claim)
    assert [null.arms.means for null in size.calibration.nulls] == [(0.7, 0.6)]
    assert abs(size.horizon - needed / (1 - dropout)) < 4 * size.mcse < 0.2 * size.horizon
    size.calibration.save_design(tmp_path / "design.toml")
    log = rf.simulate(size.rates.arms, size.design, replications=1, seed=1).log(0)
    assert rf.analyze(log, tmp_path / "design.toml").null == -0.1


def test_a_stopping_rule_tests_non_inferiority_with_its_own_margin():
    stop, batches = rf.ControlStop(0.975, 0, margin=-0.5), rf.Batches(10_000)
    design = TURNS.replace(stop=stop, batches=batches, lower_is_better=True)
    size = rf.sample_size(EQUAL, design, seed=1, replications=4000, calibrate=False, alpha=0.025)
    assert size.calibration.nulls[0].arms.means == (0, 0.5)
    assert abs(size.horizon - 125.6) < 4 * size.mcse < 20
    assert size.type1_error.estimate == pytest.approx(0.025, abs=4 * size.calibration.mcse)


@pytest.mark.parametrize("arms", [rf.Bernoulli([0.3, 0.05]), rf.StudentT([1, 2], df=5)])
def test_dropout_does_not_depend_on_the_outcome(arms):
    data = Replications.play(with_dropout(arms, 0.3), TURNS, 5000, 1)
    assert_mean(data.arrays["outcomes"][-1], 35)
    assert_mean((data.arrays["outcomes"][-1] - 35.0) ** 2, 50 * 0.3 * 0.7)
    assert_mean(data.means, arms.means)


class Lead(rf.Stop):
    z: float = 2.0

    def check(self, arms, t):
        lead = (arms.mean[1] - arms.mean[0]) / np.sqrt(1 / arms.n[0] + 1 / arms.n[1])
        return D.SUCCESS if lead > self.z else D.CONTINUE, 1


class TunedLead(Lead):
    def dial(self, known):
        return rf.Dial("z", lenient=0.5, strict=6)

    def comparisons(self, context):
        return [rf.Comparison(1, 0)]


def test_a_users_rule_is_calibrated_by_its_dial_or_else_planned_as_given():
    design = TURNS.replace(batches=rf.Batches(20))
    rule = rf.calibrate(EQUAL, design.replace(stop=TunedLead()), seed=1, alpha=0.025)
    assert rule.design.stop.z == pytest.approx(2.413, abs=0.11)  # Pocock's, to four errors
    arms, design = rf.Gaussian([0, 0.5]), design.replace(stop=Lead())
    with pytest.raises(rf.InputError, match="Lead has no threshold to calibrate"):
        rf.sample_size(arms, design, seed=1)
    size = rf.sample_size(arms, design, seed=1, replications=2000, calibrate=False)
    assert near(fresh(arms, size.design).decision == D.SUCCESS, size.power.estimate, 2000)


def test_the_figures_are_those_of_the_simulated_trials():
    arms = rf.Bernoulli([0.4, 0.4, 0.3, 0.55], names=NAMES)
    design = LOOKS.replace(stop=rf.ControlStop(futility=0.8, futility_margin=0.05))
    rule = rf.calibrate(arms, design, seed=1, replications=500)
    both, table = rf.simulate(arms, rule.design, replications=1000, seed=1), rule.to_arrow()
    decision, at = both.state["decision"][500:], both.state["decided_at"][500:]
    pulls, end = both.pulls[500:], both.stopping_time[500:]
    expected = {
        ("futility", "mid", 80): (decision[:, 2] == D.FUTILITY) & (at[:, 2] <= 80),
        ("superiority", "high", 160): decision[:, 3] == D.SUCCESS,
        ("superiority", None, 120): (both.decision[500:] == D.SUCCESS) & (end <= 120),
        ("successes", None, None): (pulls * both.means[500:]).sum(axis=1),
        ("imbalance", None, None): pulls[:, :3].max(axis=1) - pulls[:, 3] > end / 10,
        ("stopping_time_p25", None, None): np.sort(end)[124],
        ("type1_error", None, None): (decision[:, 1:3] == D.SUCCESS).any(axis=1),
    }
    for (metric, arm, t), values in expected.items():
        found = row(table, metric=metric, arm=arm, round=t)["estimate"]
        assert 0 < found == pytest.approx(np.mean(values))


def test_a_plan_hands_its_calibrated_design_to_the_trial_without_its_seed(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    plans = rf.plan(tmp_path / "study.toml")
    path, report, _ = plans.save(tmp_path / "out")
    size, setting = plans[0].size, Setting.of(path, arms=None)
    assert setting.design == size.design
    assert size.design.stop.superiority != (0.999, 0.99)
    assert (setting.seed, setting.arms) == (None, ["control", "drug"])
    assert "918273" not in path.read_text()
    log = rf.simulate(size.rates.arms, size.design, replications=1, seed=5).log(0)
    assert "drug" in str(rf.analyze(log, path))
    for words in "stopping rule decides", "90th percentile", "imbalance", "lost with probability":
        assert words in report.read_text(encoding="utf-8")
    assert "Sample size for power" in plans._repr_html_()
    assert row(plans.to_arrow(), metric="power")["estimate"] == size.power.estimate


def read_back(arms, design, folder):
    design, path = design.resolve(arms.known), folder / "design.toml"
    analysis = rf.Analysis(["welch", rf.Replay(concurrent=False)], contrasts=[(0, 1)])
    path.write_text(design_file(design, arms, analysis, 0.0, ["a\nnote"]), encoding="utf-8")
    setting = Setting.of(path, arms=None)
    assert (setting.design, rf.Analysis(**setting.analysis)) == (design, analysis)


@given(experiment=strategies.experiments())
def test_any_design_is_read_back_from_its_file(experiment, tmp_path_factory):
    read_back(*experiment[:2], tmp_path_factory.mktemp("design"))


@pytest.mark.parametrize("number", range(1, 10))
def test_each_example_is_read_back_from_its_file(number, tmp_path):
    arms, design = example(number)
    read_back(arms, design, tmp_path)
    spending = design.stop.replace(superiority=rf.Spending())
    read_back(arms.replace(names=[*'a"\\', "#\n"]), design.replace(stop=spending), tmp_path)


def test_a_sample_size_shows_as_tables_and_plots_on_given_axes():
    size, axes = rf.sample_size(APART, TURNS, seed=1, replications=500), Figure().subplots()
    assert size.needed == (size.horizon, size.mcse)
    assert "<table>" in size._repr_html_()
    assert "<table>" in size.calibration._repr_html_()
    assert size.plot(ax=axes) is axes.figure
    assert axes.lines
