import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rmab_fast as rf
from rmab_fast.report.tables import Estimate, Table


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
    assert "new - old" in text


def test_undefined_is_printed_only_when_it_is_not_zero():
    assert "undefined" in str(described(rf.Greedy()))
    assert "undefined" not in str(described(rf.RoundRobin()))


def test_print_says_when_it_leaves_arms_out():
    assert "the first 60 of 80 rows" in str(described(rf.Greedy(), rf.Gaussian([0] * 80)))
