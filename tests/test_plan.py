from pathlib import Path

import pytest

import rmab_fast as rf
from rmab_fast.planning.plan import Planner
from rmab_fast.report.planning import describe_plan, design_names, plot_power

EXAMPLE = Path(__file__).parent.parent / "examples" / "three_arm_trial.toml"
STUDY = """
seed = 3
policy = ["round_robin", "ucb1"]
[[arms]]
kind = "gaussian"
means = [0.5, 0]
names = ["$a", "b$"]
[plan]
"""


def planner(tmp_path, text):
    (path := tmp_path / "study.toml").write_text(text)
    return Planner.from_file(path)


def test_the_command_prints_what_the_library_finds_and_plots(rmab, tmp_path):
    (tmp_path / "two.toml").write_text(STUDY + "Power = 0.7")
    done = rmab("plan", "two.toml")
    assert done.returncode == 0, done.stderr
    size = rf.sample_size(rf.Gaussian([0.5, 0]), rf.Design(rf.UCB1(), horizon=9), power=0.7, seed=3)
    for each in size, size.equal:
        assert "{} ({} to {})".format(each.horizon, *each.interval) in done.stdout
    assert (tmp_path / "results/two-plan/power.png").read_bytes().startswith(b"\x89PNG")


def test_the_example_plans_a_test_and_a_stopping_rule():
    planned = Planner.of(rf.Study.from_file(EXAMPLE).replace(replications=800)).run()
    assert [each.size.calibration.setting for each in planned] == ["critical_value", "superiority"]
    assert design_names([each.size for each in planned]) == ["Thompson", "Thompson, ControlStop"]
    for size, [(rule, _)], (null, effect), _ in planned:
        assert rule.design.horizon == 240 != size.horizon
        assert (null.power, effect.type1_error) == (None, None)
    assert describe_plan(planned).count("Sensitivity") == 2


def test_listed_horizons_are_calibrated_and_share_one_search(tmp_path):
    planned = planner(tmp_path, "horizon = [50, 200]\nreplications = 1000" + STUDY).run()
    assert len(planned) == 2
    for (rule, _), horizon in zip(planned[1].named, (50, 200), strict=True):
        design = rf.Design(rf.UCB1(), horizon=horizon)
        alone = rf.calibrate(rf.Gaussian([0, 0]), design, seed=3, replications=1000)
        assert rule.threshold == alone.threshold


def test_the_plot_has_a_curve_for_each_design_even_if_unreachable(tmp_path):
    text = "replications = 500" + STUDY.replace("round_robin", "greedy") + "max_horizon = 500"
    planned = planner(tmp_path, text).run()
    figure = plot_power([each.size for each in planned])
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["Greedy", "UCB1", "equal allocation"]
    assert "not reached" in describe_plan(planned)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("powr = 0.8", "Did you mean 'power'"),
        ("power = 80", "study.toml: plan: power = 80"),
        ("power = [0.8, 0.9]", "should be one value"),
        ("alpha = 0.01", "unknown plan setting 'alpha'"),
        ('nulls = {kind = "gaussian", means = [1, 0]}', "not a null scenario"),
        ('sensitivity = {kind = "gaussian", means = [1, 0, 0]}', "should have 2 arms"),
    ],
)
def test_a_bad_plan_is_refused_before_simulating(tmp_path, line, message):
    with pytest.raises(rf.InputError, match=message):
        planner(tmp_path, STUDY + line)


@pytest.mark.parametrize(
    ("method", "message"),
    [("cmle", "GumbelNoise"), ("batched_ols", "needs batches"), ("bootstrap", "cannot decide")],
)
def test_a_method_that_cannot_decide_is_refused_before_any_search(tmp_path, method, message):
    with pytest.raises(rf.InputError, match=message):
        planner(tmp_path, f'methods = ["welch", "{method}"]' + STUDY)


def test_a_grids_own_replications_are_used():
    grids = [{"policy": "ucb1", "replications": 3000}, {"policy": "greedy", "replications": 4000}]
    requests = Planner.of(rf.Study(arms=rf.Gaussian([0.5, 0]), grid=grids)).requests
    assert [request.replications for request, *_ in requests] == [3000, 4000]
