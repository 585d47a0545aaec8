"""The plots of results and runs, and how cells are picked for them."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text

import rmab_fast as rf
from rmab_fast.report.charts import ranked
from rmab_fast.report.selection import Selection

NAMES = ['<b>&"', "$\\x_$", "_</script>"]
ARMS = rf.Bernoulli([0.7, 0.5, 0.3], names=NAMES)
SCALES = [0.5, 1, 2, 3, 4, 6, 8, 16, 32]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    study = rf.Study(
        arms=ARMS,
        policy=["greedy", "ucb1"],
        randomizer=["none", {"kind": "water_filling", "scale": SCALES}],
        horizon=[40, 80],
        alpha=0.1,
        contrasts=(1, 0),
        replications=200,
        baseline={"randomizer": "none"},
    )
    return rf.sweep(study, tmp_path_factory.mktemp("grid"))


def again(policy, randomizer=None, horizon=80):
    design = rf.Design(policy, randomizer, horizon=horizon)
    return rf.simulate(ARMS, design, replications=200, seed=0)


def lines_of(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


def test_a_result_is_plotted_with_its_band_and_bound():
    result = again(rf.UCB1(), rf.WaterFilling())
    figure = result.plot()
    bias, _, regret = figure.axes
    errors = result.means[:, 0] - 0.7
    assert lines_of(bias)['arm <b>&"'][-1] == pytest.approx([80, errors.mean()])
    top = max(y for x, y in bias.collections[0].get_paths()[0].vertices if x == 80)
    assert top == pytest.approx(errors.mean() + 1.96 * errors.std(ddof=1) / 200**0.5, rel=1e-3)
    rounds, bound = lines_of(regret)["bound: Theorem 3.2"].T
    assert bound == pytest.approx(rf.regret_bound(ARMS, result.design, rounds))
    assert figure._repr_png_().startswith(b"\x89PNG")  # no name was read as a formula
    assert not any("bound" in name for name in lines_of(again(rf.Greedy()).plot().axes[2]))


def test_curves_show_the_cells_that_they_name(grid):
    where = {"horizon": 80, "policy": "ucb1", "randomizer_scale": [2, 8]}
    result = again(rf.UCB1(), rf.WaterFilling(8))
    line = lines_of(rf.plot_bias(grid, **where).axes[2])["UCB1, water filling (scale 8)"]
    assert line[-1, 1] == pytest.approx(result.means[:, 2].mean() - 0.3)
    (axes,) = rf.plot_regret(grid.path, **where).axes
    regret = (result.pulls @ [0, 0.2, 0.4]).mean()
    assert lines_of(axes)["UCB1, water filling (scale 8)"][-1, 1] == pytest.approx(regret)
    # The theorem needs a scale of at most K.
    assert [text.get_text() for text in axes.texts] == [
        "bound only for: UCB1, water filling (scale\n2)"
    ]


def test_a_stored_policy_of_ones_own_is_plotted(tmp_path):
    @rf.policy
    def own(mean, n):
        return mean + 1 / n

    rf.sweep(rf.Study(arms=ARMS, policy=own, horizon=20, replications=10), tmp_path)
    assert list(lines_of(rf.plot_regret(tmp_path).axes[0])) == ["own"]


def test_many_cells_are_thinned_and_the_title_says_so(grid):
    figure = rf.plot_regret(grid, horizon=80)
    assert "14 of 20 cells" in figure.get_suptitle()
    assert [axes.get_title() for axes in figure.axes] == ["greedy", "UCB1"]
    for axes in figure.axes:
        ends = {"no randomizer", "water filling (scale 0.5)", "water filling (scale 32)"}
        assert ends <= set(lines_of(axes))


def test_a_metric_is_plotted_over_its_parameter_against_the_nominal_level(grid):
    coverage, error = rf.plot_metric(grid, ["coverage", "type1_error"], horizon=80).axes
    assert (coverage.lines[0].get_ydata()[0], error.lines[0].get_ydata()[0]) == (0.9, 0.1)
    (axes,) = rf.plot_metric(grid, "pseudo_regret", paired=True, horizon=80, policy="greedy").axes
    plain = again(rf.Greedy()).pulls
    extra = [(again(rf.Greedy(), rf.WaterFilling(s)).pulls - plain) @ [0, 0.2, 0.4] for s in SCALES]
    x, y = axes.containers[0].lines[0].get_xydata().T
    assert (x.tolist(), y) == (SCALES, pytest.approx(np.mean(extra, axis=1)))


def test_the_frontier_holds_the_cells_that_none_beats(grid):
    entries = Selection(grid, horizon=80).entries
    places = {}
    for entry in entries:
        result = again(entry.cell.design.policy, entry.cell.design.randomizer)
        bias = np.abs(result.means.mean(axis=0) - ARMS.means).max()
        places[entry] = np.array([(result.pulls @ [0, 0.2, 0.4]).mean(), bias])
    unbeaten = {e for e in entries if not any((p < places[e]).all() for p in places.values())}
    (axes,) = rf.plot_frontier(grid, horizon=80).axes
    expected = sorted(places[entry].tolist() for entry in unbeaten)
    assert lines_of(axes)["frontier"] == pytest.approx(np.array(expected))
    assert 1 < len(unbeaten) < len(entries)
    assert [axes.get_title()[-10:] for axes in rf.plot_frontier(grid).axes] == [
        "horizon 40",
        "horizon 80",
    ]


def test_names_on_the_frontier_do_not_overlap(grid):
    figure = rf.plot_frontier(grid, horizon=80)
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in figure.axes[0].texts]  # without the arrows
    assert len(boxes) > 2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5))
def test_a_sample_starts_with_the_ends_of_every_group(sizes):
    groups = [group for group, size in enumerate(sizes) for _ in range(size)]
    ranks = np.array(ranked(list(map(str, range(len(groups)))), groups))
    for own in np.split(ranks, np.cumsum(sizes)[:-1]):
        assert sorted(own) == list(range(len(own)))
        assert (own[0], own[-1]) == (0, min(len(own) - 1, 1))


def test_plots_go_into_the_users_axes(grid):
    figure = Figure()
    left, middle, *right = figure.subplots(1, 4)
    where = {"horizon": 80, "policy": "greedy", "randomizer": "none"}
    assert rf.plot_regret(grid, ax=left, **where) is figure
    assert (left.get_xlabel(), left.get_ylabel()) == ("round", "pseudo-regret")
    assert "horizon 80" in left.get_title().replace("\n", " ")
    assert [text.get_text() for text in left.get_legend().texts] == ["greedy, no randomizer"]
    rf.plot_metric(grid, ["coverage", "type1_error"], ax=right, horizon=80)
    assert [axes.get_ylabel() for axes in right] == ["coverage", "type I error"]
    place = middle.get_position().padded(1e-9)
    again(rf.Greedy()).plot(ax=middle)
    for axes in (middle, *figure.axes[4:]):
        assert axes.lines
        assert all(place.contains(*corner) for corner in axes.get_position().corners())
    assert (len(figure.axes), figure.legends, figure.get_suptitle()) == (6, [], "")
    assert len(again(rf.Greedy()).plot("pulls").axes) == 1
    with pytest.raises(rf.InputError, match="3 panels, and ax has 2"):
        rf.plot_bias(grid, ax=right, **where)
    with pytest.raises(rf.InputError, match="should be matplotlib axes"):
        rf.plot_frontier(grid, ax=figure)


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ({"randomizer": "Water-Filling"}, 36),
        ({"horizon": ["4e1"], "randomizer_scale": ["2", "0.5"]}, 4),
        ({"arms_means": ["0.7, 0.5, 0.3"], "lower_is_better": "false"}, 40),
    ],
)
def test_cells_are_picked_as_people_type_them(grid, where, count):
    assert len(Selection(grid, **where)) == count


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("coverge", {}, "Did you mean 'coverage'"),
        ("bias", {"horizn": 40}, "Did you mean 'horizon'"),
        ("bias", {"horizon": 50}, "40, 80"),
        ("bias", {"x": "policy"}, "randomizer_scale"),
        ("bias", {"method": "replay"}, "welch"),
        ("bias", {"paired": True, "randomizer": "none"}, "baseline"),
    ],
)
def test_bad_requests_list_the_choices(grid, metric, options, message):
    with pytest.raises(rf.InputError, match=message):
        rf.plot_metric(grid, metric, **options)


def test_arms_made_from_different_data_are_told_apart(tmp_path):
    pilots = [rf.Resample([[1, 3], [0, 2]]), rf.Resample([[-8, 12], [-9, 11]])]
    run = rf.sweep(rf.Study(arms=pilots, policy="greedy", horizon=9, replications=5), tmp_path)
    assert run.parameters["arms_means"].to_pylist() == [[2, 1], [2, 1]]
    assert len(set(run.summary["arms_data"].to_pylist())) == 2
    assert len(rf.plot_frontier(run).axes) == 2


def test_cells_are_picked_by_objects_and_arrays(grid):
    assert len(Selection(grid, policy=rf.UCB1(), arms=ARMS)) == 20
    assert len(Selection(grid, randomizer=[None, rf.WaterFilling(2)], horizon=40)) == 4
    assert len(Selection(grid, randomizer_scale=np.array([1, 2]), horizon=range(50))) == 4


def test_power_is_drawn_against_the_one_mean_that_varies(tmp_path):
    arms = [rf.Gaussian([0, mean], names=["old", "new"]) for mean in (1, 0, 0.5)]
    study = rf.Study(arms=arms, policy=["greedy", "ucb1"], horizon=30, replications=50)
    run = rf.sweep(study, tmp_path)
    (axes,) = rf.plot_metric(run, "power").axes
    assert (axes.get_xlabel(), len(axes.containers)) == ("mean of arm new", 2)
    assert axes.figure.get_suptitle().endswith("means 0, varying")
    power = {
        row["arms_means"][1]: row["estimate"]
        for row in run.summary.to_pylist()
        if (row["metric"], row["policy"]) == ("power", "ucb1")
    }
    assert axes.containers[1].lines[0].get_xydata().tolist() == sorted(map(list, power.items()))
