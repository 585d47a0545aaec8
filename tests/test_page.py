"""The HTML page, in a real browser. Those tests skip where there is no Chromium."""

import csv
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import rmab_fast as rf
from rmab_fast.inference import metrics
from rmab_fast.inference.glossary import METRICS
from rmab_fast.inference.tally import Key, Measure, mean
from rmab_fast.report import page as page_module
from rmab_fast.tabular import Estimate

NAMES = ['=1+1,"<b>&amp;', "</script>$\\x_$", "<a href='#x'>é %{y}</a>"]
SCALES = np.linspace(1, 5, 17).tolist()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    study = rf.Study(
        arms=rf.Bernoulli([0.7, 0.5, 0.3], names=NAMES),
        policy=["greedy", "ucb1"],
        randomizer=["none", {"kind": "water_filling", "scale": SCALES}],
        horizon=[10, 100],
        replications=60,
        baseline={"randomizer": "none"},
    )
    return rf.sweep(study, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def report(run):
    return rf.write_report(run)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def visit(browser):
    """Open a file. Any error in a script, or request for another file, fails the tests."""
    problems = []

    def opened(path, **options):
        page = browser.new_page(offline=True, **options)
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda r: r.url.startswith(("file", "blob")) or problems.append(r.url))
        page.goto(path.as_uri())
        return drawn(page)

    yield opened
    assert not problems


@pytest.fixture(scope="module")
def shared_page(visit, report):
    return visit(report)


@pytest.fixture
def page(shared_page):
    shared_page.get_by_role("button", name="Clear filters").click()
    expect(shared_page.get_by_role("status")).to_contain_text("72 of 72 cells")
    return shared_page


def drawn(page):
    page.wait_for_selector("#charts[aria-busy=false]", state="attached")
    return page


def filters(page, name):
    group = page.locator(f'#filters details:has(fieldset[aria-label="{name}"])')
    group.evaluate("details => details.open = true")
    return group


def choose(page, **wanted):
    for name, value in wanted.items():
        filters(page, name).get_by_label(value, exact=True).check()


def traces(page, section):
    """For each panel, its named lines as rows of x and y."""
    script = "plots => plots.map(plot => plot.data.filter(trace => trace.name))"
    plots = drawn(page).locator(f"#chart-{section} .plot").evaluate_all(script)
    return [{t["name"]: np.array([t["x"], t["y"]], float).T for t in plot} for plot in plots]


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return Path(download.value.path()).read_text("utf-8-sig")


def test_filters_narrow_the_table_and_the_plots_alike(page):
    choose(page, horizon="10")
    expect(page.get_by_role("status")).to_have_text("36 of 72 cells, in 1 setting.")
    choose(page, randomizer="none", policy="UCB1")
    assert page.locator("#overview tbody .link").all_inner_texts() == ["UCB1, no randomizer"]
    assert [list(panel) for panel in traces(page, "bias")] == [["no randomizer"]] * 3
    assert len(traces(page, "frontier")[0]["UCB1, no randomizer"]) == 1
    filters(page, "randomizer: scale").get_by_label("from").fill("2")
    page.keyboard.press("Tab")
    expect(page.locator("#overview")).to_have_text("No cell passes these filters.")
    expect(page.locator(".plot")).to_have_count(0)
    filters(page, "randomizer").get_by_label("none").uncheck()
    expect(page.get_by_role("status")).to_contain_text("13 of 72")


def test_the_page_and_matplotlib_draw_the_same(page, run):
    def lines(axes):
        bars = {c.get_label(): c.lines[0] for c in axes.containers}
        found = {line.get_label(): line for line in axes.lines} | bars
        return {name: line.get_xydata() for name, line in found.items() if name[0] != "_"}

    choose(page, horizon="100")
    for section, plot in (
        ("bias", rf.plot_bias),
        ("curves", rf.plot_regret),
        ("frontier", rf.plot_frontier),
    ):
        panels = plot(run, horizon=100).axes
        for shown, axes in zip(traces(page, section), panels, strict=True):
            assert shown.keys() == lines(axes).keys()
            for name, points in lines(axes).items():
                np.testing.assert_allclose(shown[name], points, rtol=2e-5, atol=1e-12)
    page.locator("#chart-metrics").get_by_label("Show").select_option("Power minus the baseline's")
    panels = rf.plot_metric(run, "power", paired=True, horizon=100).axes
    for shown, axes in zip(traces(page, "metrics"), panels, strict=True):
        assert list(shown) == list(lines(axes)) == ["greedy, water filling", "UCB1, water filling"]
        for name, points in lines(axes).items():
            np.testing.assert_array_equal(shown[name], points)


def test_every_choice_of_plot_can_be_drawn(page):
    choose(page, policy="greedy")
    for menu in page.locator("#charts select:visible").all():
        for index in reversed(range(menu.locator("option").count())):
            menu.select_option(index=index)
            expect(menu.locator("xpath=../..").locator(".plot .trace").first).to_be_attached()


def test_tables_export_as_numbers(page, run):
    text = downloaded(page, page.get_by_role("button", name="Every estimate as CSV"))
    rows = list(csv.DictReader(text.splitlines()))
    found = {
        (r["cell"], bool(r["baseline"]), r["method"], r["metric"], r["target"]): r for r in rows
    }
    assert len(found) == len(rows) == len(run.summary) + len(run.comparisons)
    for paired, table in enumerate((run.summary, run.comparisons)):
        for row in table.to_pylist():
            target = " - ".join(NAMES[row[k]] for k in ("arm", "versus") if row[k] is not None)
            target = "'" * target.startswith("=") + target  # so that it is no formula
            own = found[row["cell"], paired, row["method"] or "", row["metric"], target]
            for name in ("estimate", "mcse", "n", "horizon"):
                np.testing.assert_equal(float(own[name] or "nan"), row[name])
    text = downloaded(page, page.get_by_role("button", name="CSV of overview"))
    rows = sorted(csv.DictReader(text.splitlines()), key=lambda row: int(row["cell"]))
    regret = run.to_pandas().query("metric == 'pseudo_regret'")
    assert [float(row["pseudo-regret mcse"]) for row in rows] == regret.mcse.tolist()


def test_a_saved_figure_is_vector_and_names_its_setting(page):
    choose(page, horizon="100")
    svg = downloaded(page, page.locator("#chart-bias figure button").nth(2))
    root = ElementTree.fromstring(svg)
    words = " ".join(root.itertext())
    for text in ("Bernoulli arms (means 0.7, 0.5, 0.3), horizon 100", NAMES[2], "no randomizer"):
        assert text in words
    assert not {"a", "image"} & {node.tag.rpartition("}")[2] for node in root.iter()}


def tab_to(page, text):
    for _ in range(200):
        page.keyboard.press("Tab")
        script = "(document.activeElement.labels?.[0] ?? document.activeElement).textContent.trim()"
        if page.evaluate(script).startswith(text):
            return
    raise AssertionError(f"the Tab key never reached {text!r}")


def test_by_keyboard_on_a_phone(visit, report, run):
    page = visit(report, viewport={"width": 360, "height": 700}, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert {round(plot.bounding_box()["width"]) for plot in page.locator(".plot").all()} == {328}
    for text, key in (("policy", "Enter"), ("UCB1", "Space"), ("Setting", "ArrowDown")):
        tab_to(page, text)
        page.keyboard.press(key)
    expect(page.locator("#chart-bias .setting")).to_contain_text("horizon 100")
    tab_to(page, "Every estimate")
    tab_to(page, "pseudo-regret")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    summary = run.to_pandas().query("policy == 'ucb1'")
    worst = summary.query("metric == 'pseudo_regret'").nlargest(30, "estimate")
    shown = page.locator("#overview tbody td:nth-child(4)").all_inner_texts()
    assert shown == [str(Estimate(row.estimate, row.mcse)) for row in worst.itertuples()]

    tab_to(page, "UCB1, ")
    page.keyboard.press("Enter")
    entries = page.locator("dialog td").all_inner_texts()
    assert set(NAMES) <= set(entries)
    for row in summary[summary.cell == worst.cell.iloc[0]].itertuples():
        assert str(Estimate(row.estimate, row.mcse)) in entries
    assert page.locator("main b, dialog b, main a, dialog a").count() == 0
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    assert page.evaluate("document.activeElement.className") == "link"


def test_metrics_methods_and_policies_are_explained_where_they_appear(page):
    page.locator("#chart-metrics").get_by_label("Show").select_option("Coverage")
    expect(page.locator("#chart-metrics")).to_contain_text(METRICS["coverage"].meaning)
    for place, part in (
        ("#chart-metrics", rf.Welch),
        ("#filters", rf.UCB1),
        ("#overview", rf.Greedy),
    ):
        expect(page.locator(place)).to_contain_text(part.__doc__.splitlines()[0].replace("`", ""))


OWN_PARTS = '''
import rmab_fast as rf

class Cautious(rf.Welch):
    """My own test."""

@rf.policy
def hopeful(mean, n):
    """My own <b>policy</b>."""
    return mean + 1 / n

own = {"policy": hopeful, "methods": [Cautious()]}
rf.sweep(rf.Study(arms=rf.Gaussian([1, 0]), horizon=9, replications=9, **own), "own")
'''


def test_a_users_own_parts_are_explained_without_their_code(visit, python, rmab, tmp_path):
    assert python("-c", OWN_PARTS).stderr == ""
    done = rmab("report", "own")
    assert done.returncode == 0, done.stderr
    page = visit(tmp_path / "own" / "report.html")
    expect(page.locator("#chart-metrics")).to_contain_text("cautiousMy own test.")
    expect(page.locator("#overview")).to_contain_text("hopefulMy own <b>policy</b>.")


def test_a_metric_that_the_report_has_never_heard_of_appears(visit, tmp_path, monkeypatch):
    def with_another(data):
        yield from metrics.design_measures(data)
        yield Measure([Key(None, "fewest_pulls")], mean, 1.0 * data.pulls.min(axis=1)[None, None])

    monkeypatch.setattr("rmab_fast.inference.summary.design_measures", with_another)
    study = rf.Study(arms=rf.Gaussian([1, 0]), policy="round_robin", horizon=15, replications=9)
    page = visit(rf.write_report(rf.sweep(study, tmp_path)))
    page.locator("#chart-metrics").get_by_label("Show").select_option("Fewest pulls")
    assert drawn(page).locator("#chart-metrics .plot").evaluate("plot => plot.data[0].x") == [7]
    expect(page.locator("#overview thead")).to_contain_text("fewest pulls")


def test_a_run_of_format_1_has_a_page(visit, tmp_path):
    old = Path(__file__).parent / "data" / "run-format-1"
    page = visit(rf.write_report(old, tmp_path / "old.html"))
    assert [len(panel) for panel in traces(page, "bias")] == [2, 2]


def test_a_page_never_replaces_results_and_has_a_limit(run, monkeypatch):
    with pytest.raises(rf.InputError, match=r"\.html"):
        rf.write_report(run, run.path / "summary.parquet")
    monkeypatch.setattr(page_module, "MOST_CELLS", 71)
    with pytest.raises(rf.InputError, match="--where"):
        rf.write_report(run)


def test_the_command_reports_part_of_a_run(rmab, run, tmp_path):
    where = "--where", "horizon=10", "--where", "randomizer=none", "--where", "policy=greedy"
    done = rmab("report", run.path, "--out", "part.html", *where)
    assert (done.returncode, done.stdout) == (0, "part.html\n")
    assert "1 cell\nwith <code>horizon = 10</code>" in (tmp_path / "part.html").read_text("utf-8")


def test_an_incomplete_run_says_so(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    for study in manifest["studies"].values():
        study["finished"] = False
    (folder / "run.json").write_text(json.dumps(manifest))
    with pytest.warns(UserWarning, match="incomplete"):
        assert "This run is incomplete" in rf.write_report(folder).read_text("utf-8")
