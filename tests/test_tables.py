import html
import math
import re
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from markdown_it import MarkdownIt

import rmab_fast as rf
from rmab_fast.tabular import Estimate, Table, Tabular
from rmab_fast.words import told_apart


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (-0.12345, 0.00432, "-0.1235 ± 0.0043"),
        (0.5, 0.0996, "0.50 ± 0.10"),
        (12345.6, 234.5, "12,346 ± 234"),
        (-0.00001, 0.02, "0.000 ± 0.020"),
        (2e-12, 1e-13, "2e-12 ± 1e-13"),
        (1.0, 0.0, "1"),
        (0.25, math.nan, "0.25 ± ?"),
        (math.inf, math.nan, "inf"),
        (math.nan, math.nan, "-"),
        (None, None, "-"),
    ],
)
def test_an_estimate_as_text(value, error, text):
    assert str(Estimate(value, error)) == text


@given(st.floats(-1e12, 1e12), st.floats(1e-7, 1e6))
def test_rounding_loses_little_beside_the_error(value, error):
    shown, margin = (float(x.replace(",", "")) for x in str(Estimate(value, error)).split(" ± "))
    assert abs(shown - value) <= 0.051 * error
    assert margin == pytest.approx(error, rel=0.051)


def test_columns_align_and_control_characters_are_spelled_out():
    table = Table(["name", "n"], [["a\n\x1b", 1200], ["b", None]], "Title")
    assert str(table).splitlines() == [
        "Title",
        "name         n",
        "-------  -----",
        r"a\n\x1b  1,200",
        "b            -",
    ]


def described(policy, arms=None, **design):
    arms = arms or rf.Gaussian([1, 0.5], names=["new", "old"])
    return rf.simulate(arms, rf.Design(policy, horizon=100, **design), replications=200, seed=1)


def test_print_shows_every_row_of_the_summary():
    result = described(rf.Greedy(), stop=rf.GapStop(2))
    text = str(result)
    for row in result.summary().to_pylist():
        assert row["metric"] in text
        assert str(Estimate(row["estimate"], row["mcse"])) in text
    assert "old - new" in text


def test_undefined_is_printed_only_when_it_is_not_zero():
    assert "undefined" in str(described(rf.Greedy()))
    assert "undefined" not in str(described(rf.RoundRobin()))


def test_print_says_when_it_leaves_arms_out():
    assert "the first 60 of 80 rows" in str(described(rf.Greedy(), rf.Gaussian([0] * 80)))


def cells_of(markup):
    cells = re.findall(r"<td.*?>(.*?)</td>", markup.replace("<span>$</span>", "$"))
    assert not any("<" in cell for cell in cells)
    return list(map(html.unescape, cells))


@given(st.text("a1|*_`<>&;#$[]()\\~!-", min_size=1))
def test_names_stay_text_in_markdown_and_html(name):
    table = Table(["name", "bias"], [[name, Estimate(-0.12345, 0.00432)]], name)
    rendered = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(table.to_markdown())
    )
    assert cells_of(rendered) == cells_of(table._repr_html_()) == [name, "-0.1235 ± 0.0043"]


def test_a_table_in_latex():
    rows = [[r"[5% & $x_1\]", Estimate(12345.6, 234.5)], ["b", Estimate(2e-12, 1e-13)], ["c", None]]
    assert Table(["arm", "bias"], rows, "Arms\n").to_latex().splitlines() == [
        r"% Arms\n",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"arm & bias \\",
        r"\midrule",
        r"{[}5\% \& \$x\_1\textbackslash{}] & $12{,}346 \pm 234$ \\",
        r"b & $2 \times 10^{-12} \pm 1 \times 10^{-13}$ \\",
        r"c & - \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_one_method_makes_an_answer_tabular():
    class Squares(Tabular):
        def to_arrow(self, count=100):
            return pa.table({"square": [n * n for n in range(count)]})

    assert Squares().to_pandas(3).square.tolist() == [0, 1, 4]
    assert Squares().to_polars(count=2)["square"].to_list() == [0, 1]
    assert Squares().to_markdown().endswith("| 9,801 |")
    assert len(cells_of(Squares()._repr_html_())) == 60


def test_a_result_converts_and_exports_with_the_summarys_options():
    result = described(rf.EpsilonGreedy(1 / 3))
    frame = result.to_pandas(methods="pooled_t")
    assert set(frame.design) == {"epsilon greedy (epsilon 0.333), horizon 100"}
    row = frame.query("method == 'pooled_t' and metric == 'coverage'").iloc[0]
    assert str(Estimate(row.estimate, row.mcse)) in result.to_markdown(methods="pooled_t")
    assert result.to_polars()["n"].to_list() == result.summary()["n"].to_pylist()
    assert "old - new" in cells_of(result._repr_html_())


@given(st.lists(st.floats(-1e100, 1e100) | st.tuples(*[st.sampled_from([0.5, 0.50001])] * 8)))
def test_rounding_keeps_different_values_different(values):
    assert len(set(told_apart(values).values())) == len(set(values))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    study = rf.Study(
        arms=[rf.Gaussian([1, 0.5]), rf.Gaussian([1, 0.5, 0])],
        policy="greedy",
        randomizer=["none", "uniform_sampling", {"kind": "water_filling", "scale": [1 / 3, 2]}],
        horizon=[20, 30],
        contrasts=(1, 0),
        replications=50,
    )
    return rf.sweep(study, tmp_path_factory.mktemp("run"))


def test_design_labels_survive_a_pivot(run):
    """Uniform sampling's scale follows from the arms, and so is not in its label."""
    regret = run.to_pandas().query("metric == 'pseudo_regret'")
    wide = regret.pivot(index="setting", columns="design", values="estimate")
    assert list(wide.columns) == [
        "greedy, no randomizer",
        "greedy, uniform sampling",
        "greedy, water filling (scale 0.333)",
        "greedy, water filling (scale 2)",
    ]
    assert (len(wide), wide.notna().all(axis=None)) == (4, True)
    design = rf.Design(rf.Greedy(), rf.WaterFilling(2), horizon=30)
    pulls = rf.simulate(rf.Gaussian([1, 0.5]), design, replications=50, seed=0).pulls
    expected = pytest.approx(pulls[:, 1].mean() / 2)
    setting, name = "Gaussian arms (means 1, 0.5), horizon 30", wide.columns[-1]
    assert wide.loc[setting, name] == expected
    last = run.to_polars("curves").filter(design=name, setting=setting, metric="pseudo_regret")
    assert last["estimate"][-1] == expected


def test_a_run_shows_and_exports_a_table_for_each_setting(run):
    rows = run.to_pandas().query("metric == 'coverage' and horizon == 30")
    texts = [str(Estimate(row.estimate, row.mcse)) for row in rows.itertuples()]
    tables = run.tables("coverage", horizon=30)
    assert [str(row[1]) for table in tables for row in table.rows] == texts
    assert set(texts) <= set(cells_of(run._repr_html_()))
    assert run.to_latex("coverage", horizon=30).count(r"\pm") == "".join(texts).count("±") > 0
    with pytest.raises(rf.InputError, match="Did you mean 'coverage'"):
        run.to_markdown("coverge")


def test_a_run_of_format_1_has_labels_too():
    old = rf.load(Path(__file__).parent / "data" / "run-format-1")
    designs = set(old.to_pandas().design)
    assert len(designs) == 2
    assert designs <= set(cells_of(old._repr_html_()))
