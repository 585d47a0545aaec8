"""The plots of results and runs, and the HTML page."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import rmab_fast as rf
from rmab_fast.report import page
from rmab_fast.report.metric_plots import frontier
from rmab_fast.report.selection import Names, Selection
from rmab_fast.report.tables import Estimate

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
        replications=200,
        baseline={"randomizer": "none"},
    )
    return rf.sweep(study, tmp_path_factory.mktemp("grid"))


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    study = rf.Study(
        arms=ARMS,
        design=rf.Design(rf.Thompson(), horizon=100, batches=rf.Batches(20)),
        stop=[rf.PosteriorStop(futility=0.1, drop=0.02), rf.GapStop(0.2)],
        methods=["welch", "sequence"],
        replications=100,
        baseline={"stop": "none"},
    )
    return rf.sweep(study, tmp_path_factory.mktemp("trial"))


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
    line = lines_of(rf.plot_bias(grid, **where).axes[2])["water_filling(scale=8)"]
    assert line[-1, 1] == pytest.approx(result.means[:, 2].mean() - 0.3)
    (axes,) = rf.plot_regret(grid.path, **where).axes
    regret = (result.pulls @ [0, 0.2, 0.4]).mean()
    assert lines_of(axes)["water_filling(scale=8)"][-1, 1] == pytest.approx(regret)
    # The theorem needs a scale of at most K.
    assert [text.get_text() for text in axes.texts] == ["bound only for: water_filling(scale=2)"]


def test_a_stored_policy_of_ones_own_is_plotted(tmp_path):
    @rf.policy
    def own(mean, n):
        return mean + 1 / n

    rf.sweep(rf.Study(arms=ARMS, policy=own, horizon=20, replications=10), tmp_path)
    assert list(lines_of(rf.plot_regret(tmp_path).axes[0])) == ["own"]


def test_many_cells_are_thinned_and_the_title_says_so(grid):
    figure = rf.plot_regret(grid, horizon=80)
    assert "14 of 20 cells" in figure.get_suptitle()
    for axes in figure.axes:
        ends = {"no randomizer", "water_filling(scale=0.5)", "water_filling(scale=32)"}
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
    assert set(frontier(entries)) == unbeaten
    assert 1 < len(unbeaten) < len(entries)
    assert [axes.get_title() for axes in rf.plot_frontier(grid).axes] == [
        "horizon=40",
        "horizon=80",
    ]


def test_names_tell_every_cell_apart(grid):
    names = Names(Selection(grid).entries)
    assert len(set(map(names, names.entries))) == 40
    assert names(names.entries[2]) == "greedy, water_filling(scale=0.5), horizon=40"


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


def test_a_page_never_replaces_results_and_has_a_limit(grid, monkeypatch):
    with pytest.raises(rf.InputError, match=r"\.html"):
        rf.write_report(grid, grid.path / "summary.parquet")
    monkeypatch.setattr(page, "MOST_CELLS", 39)
    with pytest.raises(rf.InputError, match="--where"):
        rf.write_report(grid)


@pytest.fixture(scope="module")
def trial_page(trial):
    return rf.write_report(trial)


def test_the_page_holds_every_estimate_and_needs_no_other_file(trial, trial_page):
    text = trial_page.read_text("utf-8")
    for table in (trial.summary, trial.comparisons):
        for row in table.to_pylist():
            if row["metric"] != "undefined" or row["estimate"]:
                assert row["metric"] in text
                assert f">{Estimate(row['estimate'], row['mcse'])}<" in text
    assert "<th>bias</th><th>covariance_bias</th>" in text
    assert 'alt="Stopping and choosing"' in text
    assert ("<b>" in text, text.count("</script>")) == (False, 1)
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', text)
    )


def test_the_command_reports_part_of_a_run(rmab, grid, tmp_path):
    where = "--where", "horizon=40", "--where", "randomizer=none", "--where", "policy=greedy"
    done = rmab("report", grid.path, "--out", "part.html", *where)
    assert (done.returncode, done.stdout) == (0, "part.html\n")
    assert (tmp_path / "part.html").read_text("utf-8").count('<details id="cell-') == 1
    assert "no run in" in rmab("report", "missing").stderr


def test_an_incomplete_run_says_so(trial, tmp_path):
    folder = shutil.copytree(trial.path, tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    for study in manifest["studies"].values():
        study["finished"] = False
    (folder / "run.json").write_text(json.dumps(manifest))
    with pytest.warns(UserWarning, match="incomplete"):
        assert "This run is incomplete" in rf.write_report(folder, stop="none").read_text("utf-8")


PROBE = """<script>addEventListener("load", () => {
  const all = query => [...document.querySelectorAll(query)];
  const column = n => all("#overview tbody tr:not([hidden])").map(row => row.cells[n].innerText);
  const seen = {bold: all("b").length, drawn: all("img").map(image => image.naturalWidth > 0)};
  seen.names = all("td.name").map(cell => cell.textContent);
  all("#overview th")[3].click();
  all("#overview th")[3].click();
  seen.sorted = column(3);
  document.querySelector("#filter").value = "GAP";
  document.querySelector("#filter").dispatchEvent(new Event("input"));
  seen.filtered = column(1);
  location.hash = "#cell-1";
  dispatchEvent(new Event("hashchange"));
  seen.opened = all("#cells details[open]").map(cell => cell.id);
  document.body.innerHTML = "<pre></pre>";
  document.querySelector("pre").textContent = JSON.stringify(seen);
})</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(trial_page, tmp_path):
    (probed := tmp_path / "page.html").write_text(trial_page.read_text("utf-8") + PROBE, "utf-8")
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    unwanted = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags += [f"--disable-{name}" for name in unwanted]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert (seen["bold"], set(seen["drawn"])) == (0, {True})
    assert set(NAMES) <= set(seen["names"])
    regrets = [float(text.split()[0]) for text in seen["sorted"]]
    assert (len(regrets), regrets) == (3, sorted(regrets, reverse=True))
    assert (seen["filtered"], seen["opened"]) == (["gap_stop"], ["cell-1"])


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
    power = {
        row["arms_means"][1]: row["estimate"]
        for row in run.summary.to_pylist()
        if (row["metric"], row["policy"]) == ("power", "ucb1")
    }
    assert axes.containers[1].lines[0].get_xydata().tolist() == sorted(map(list, power.items()))
