"""The published studies, against the authors' stored runs and printed values."""

import csv
import math

import numpy as np
import pytest
from matplotlib.image import imread

import rmab_fast as rf
from rmab_fast.papers import reproduce, rmab_printed
from rmab_fast.papers.compare import Comparison, shipped_study, swept, threshold
from rmab_fast.papers.rmab import section_2, table_1
from rmab_fast.papers.rmab_figures import figure_jobs, settings_of
from rmab_fast.report.selection import Selection

REPLICATIONS = 4000


def short_cells(folder, change=lambda grid: grid):
    """The paper's cells up to T = 500."""
    study = shipped_study("rmab", REPLICATIONS)
    *crossed, gumbel = study.settings["grid"]
    grids = [change(grid | {"horizon": [100, 500]}) for grid in crossed]
    return swept(study.replace(grid=[*grids, gumbel]), folder, None)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    return short_cells(tmp_path_factory.mktemp("rmab"))


def z_against_stored(shared, cells):
    """Two-sample z for each stored statistic that `cells` has."""
    names = ("arms", "arms_means", "horizon", "policy", "randomizer", "randomizer_epsilon")
    ours = {tuple(map(entry.parameters.get, names)): entry for entry in cells}
    with (shared / "reference" / "published_cells.csv").open() as file:
        stored = list(csv.DictReader(file))
    scores = []
    for row in stored:
        means, epsilon = tuple(map(float, row["means"].split())), row["epsilon"]
        design = int(row["horizon"]), row["policy"], row["randomizer"]
        entry = ours.get((row["family"], means, *design, float(epsilon) if epsilon else None))
        if entry is None:
            continue
        statistic, arm = row["statistic"], int(row["arm"]) if row["arm"] else None
        if statistic == "log_pulls":
            cell = entry.cell
            result = rf.simulate(cell.arms, cell.design, replications=1000, seed=cell.seed)
            values = np.log(result.pulls[:, arm])
            mean, sd, n = values.mean(), values.std(ddof=1), len(values)
        else:
            keys = {"bias": ("sample_mean", "bias", arm, None)}
            keys["realized_regret_per_round"] = None, statistic, None, None
            own = entry.summary[keys.get(statistic, ("published_t", statistic, 0, 1))]
            mean, sd, n = own["estimate"], own["mcse"] * math.sqrt(own["n"]), own["n"]
        theirs = int(row["n"])
        pooled = (n * sd**2 + theirs * float(row["sd"]) ** 2) / (n + theirs)
        scores.append((mean - float(row["mean"])) / math.sqrt(pooled * (1 / n + 1 / theirs)))
    return np.array(scores)


def test_every_stored_statistic_agrees(shared, cells):
    z = z_against_stored(shared, cells)
    assert len(z) == 1280
    assert np.abs(z).max() < threshold(len(z))


def test_the_stored_runs_tell_a_wrong_convention(shared, tmp_path):
    def halve_the_coin(grid):
        changes = {"horizon": 100, "policy": "greedy", "arms": grid["arms"][0]}
        return grid | changes | {"randomizer": {"kind": "water_filling", "scale": 1}}

    z = z_against_stored(shared, short_cells(tmp_path, halve_the_coin))
    assert np.abs(z).max() > threshold(1280)


def test_printed_values_agree_but_for_the_misprint(cells):
    settings = settings_of(cells)
    printed = table_1(settings["gaussian", 5, 100]) + section_2(settings["gaussian", 2, 500])
    assert len(printed) == 19 * 6 + 8
    beyond = [each.names for each in printed if abs(each.z) > threshold(len(printed))]
    assert beyond == [rmab_printed.MISPRINT]


def test_table_1_is_typed_as_printed(shared):
    text = (shared / "papers" / "zhao-wang-ji-rmab.md").read_text("utf-8")
    lines = text.split("rMAB(WF)\tcMLE\n")[1].splitlines()[:24]
    for block, policy in enumerate(["lil-UCB", "TS", "ε_t-Greedy", "Greedy"]):
        columns = zip(*(line.split("\t")[2:] for line in lines[6 * block :][:6]), strict=True)
        for name, column in zip(rmab_printed.COLUMNS.values(), columns, strict=True):
            expected = None if "NA" in column else tuple(map(float, column))
            assert rmab_printed.TABLE_1.get((policy, name)) == expected


def test_z_counts_the_noise_on_both_sides():
    ours = {"estimate": 0.5, "mcse": 0.03, "n": 1600}
    assert Comparison((), ours, 0.4, 900).z == pytest.approx(0.1 / math.hypot(0.03, 0.04))
    assert Comparison((), ours | {"mcse": math.nan}, 0.4, 900).z is None


def test_each_bar_shows_its_own_cell(cells):
    """The paper's charts put Greedy's value in the TS rMAB(WF) bar."""
    panels = figure_jobs(cells)["inference-gaussian-5-arms-T500"]().axes
    for axes, metric in zip(panels, ["type1_error", "coverage"], strict=True):
        (bars,) = (bars for bars in axes.containers if bars.get_label() == "rMAB(WF)")
        policies = rf.Greedy(), rf.DecayingEpsilonGreedy(), rf.NarrowThompson(), rf.LilUCB(offset=0)
        for bar, policy in zip(bars, policies, strict=True):
            design = rf.Design(policy, rf.WaterFilling(), horizon=500, ties="first")
            arms = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])
            result = rf.simulate(arms, design, replications=REPLICATIONS, seed=1)
            rows = result.summary(["published_t"], contrasts=(0, 1)).to_pylist()
            (expected,) = (row["estimate"] for row in rows if row["metric"] == metric)
            assert bar.get_height() == pytest.approx(expected)


def test_the_command_runs_the_whole_study(rmab, tmp_path):
    done = rmab("paper", "--replications", "1e2")
    assert done.returncode == 0, done.stderr
    assert "Table 1" in done.stdout
    assert "0.533" in done.stdout
    run = rf.load(tmp_path / "results" / "rmab")
    assert [cell.replications for cell in run.cells] == [100] * 243
    figures = sorted((run.path / "figures").iterdir())
    assert len(figures) == 3 * 4 * 2
    assert len({path.read_bytes() for path in figures}) == len(figures)
    assert imread(figures[0]).std() > 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["shim"], "Did you mean 'shin'"), (["shin", "--long"], "no long version")],
)
def test_bad_requests_write_nothing(rmab, tmp_path, arguments, message):
    done = rmab("paper", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_shin(tmp_path):
    text = reproduce("shin", tmp_path, replications=40_000)
    assert all(value in text for value in ("-0.292", "0.253", "0.068"))
    assert len(list((tmp_path / "figures").glob("*.png"))) == 3

    def bias(metric, arm=None, **where):
        (entry,) = Selection(tmp_path, **where)
        return entry.summary["sample_mean", metric, arm, None]

    # From a separate program, with standard errors of at most 0.004.
    sampling = {
        "greedy": (-0.098, -0.295, -0.149),
        "ucb": (-0.280, -0.358, -0.006),
        "thompson": (-0.199, -0.328, -0.010),
    }
    pairs = [
        (bias("bias", arm, policy=policy), value)
        for policy, values in sampling.items()
        for arm, value in enumerate(values)
    ]
    for g, value in {1: 0.488, 3: 0.174, 5: 0.099}.items():
        pairs.append((bias("chosen_bias", stop="gap_stop", arms_means=[g, 0, -g]), value))
        lil = bias("chosen_bias", stop="lil_stop", arms_means=[g, 0, -g])
        assert lil["estimate"] > 3 * lil["mcse"]
    for row, value in pairs:
        assert abs(row["estimate"] - value) < threshold(12) * math.hypot(row["mcse"], 0.004)
