"""Logs with a row for each period and arm, and files of many experiments."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import rmab_fast as rf

DAILY = (
    "date,variant,visitors,converted\n"
    "2025-05-30,A,2000,50\n2025-05-30,B,400,4\n2025-06-01,A,10,0\n2025-06-01,B,5000,1250\n"
)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_text(text)
        return rf.read_log(tmp_path / "log.csv", **options)

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (DAILY, {}),
        (DAILY.replace("visitors,converted", "N,Successes").replace("date", "Day"), {}),
        (DAILY.replace("visitors", "shown"), {"count": "shown"}),
        (DAILY.replace("2000", '"2,000"').replace("5000,1250", '"5,000","1,250"'), {}),
        (DAILY.replace(",", ";").replace("000", ".000").replace("1250", "1.250"), {}),
        (DAILY + "2025-06-02,A,0,0\n", {}),
        ("arm,week,n,mean\nA,2,10,0\nA,1,2000,.025\nB,2,5000,.25\nB,1,400,.01\n", {}),
        ("day,arm,successes,failures\nx,A,50,1950\ny,A,0,10\nx,B,4,396\ny,B,1250,3750\n", {}),
    ],
)
def test_every_spelling_gives_the_same_counts(read, text, options):
    log = read(text, **options)
    assert (log.names, log.arm.tolist(), log.sd) == (("A", "B"), [0, 1, 0, 1], None)
    assert log.count.tolist() == [2000, 400, 10, 5000]
    assert log.reward.tolist() == [0.025, 0.01, 0, 0.25]
    assert log.batch[0] == log.batch[1] < log.batch[2] == log.batch[3]


@given(st.integers(0, 2**32))
def test_a_summary_by_pandas_holds_what_its_rows_did(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"date": rng.integers(4, size=30), "arm": rng.integers(3, size=30)})
    rows["x"] = rng.lognormal(size=30)
    summary = rows.groupby(["arm", "date"])["x"].agg(["count", "mean", "std"])
    log = rf.read_log(summary.sample(frac=1, random_state=rng))
    days = sorted(set(rows["date"]))
    assert log.rounds == 30
    assert (np.diff(log.batch) >= 0).all()
    for k, batch, *found in zip(log.arm, log.batch, log.count, log.reward, log.sd, strict=True):
        x = rows["x"][(rows["arm"] == int(log.names[k])) & (rows["date"] == days[batch])]
        assert found == pytest.approx([len(x), x.mean(), x.std() if len(x) > 1 else 0])


def test_a_table_of_frequencies(read):
    text = "arm,outcome,n\nA,0,90\nA,1,10\nB,0,70\nB,1,30\n"
    with pytest.raises(rf.InputError, match="n may count the subjects"):
        read(text)
    log = read(text, count="n")
    assert (log.count.tolist(), log.reward.tolist()) == ([90, 10, 70, 30], [0, 1, 0, 1])
    log = read(text.replace(",0,", ",5,"), count="n")
    assert (log.reward.tolist(), log.sd.tolist()) == ([5, 1, 5, 1], [0] * 4)


def test_feedback_is_a_share_too(read):
    log = read("arm,n,mean,sd,bought\nA,10,3.5,2,4\nB,20,1.5,1,5\n", feedback="bought")
    assert log.feedback.tolist() == [0.4, 0.25]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("arm,converted,visits\nA,0,3\nA,0,9\nB,1,4\nB,0,2\n", {}),
        ("n,arm,reward\n1,A,0.5\n2,B,7.25\n3,A,1.5\n4,B,2\n", {}),
        ("user,arm,reward,sessions\na,A,2,3\nb,A,0,9\nc,B,1,4\nd,B,0,2\n", {}),
        (DAILY, {"count": "none"}),
    ],
)
def test_a_fact_about_each_subject_is_no_count(read, text, options):
    assert read(text, **options).rounds == 4


GROWING = "day,arm,n,successes\n" + "".join(
    f"{day},{arm},{100 * day},{3 * day}\n" for day in range(1, 7) for arm in "AB"
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DAILY.replace("visitors", "shown"), "converted seems to sum up.*--count"),
        (DAILY.replace("400,4", "400,401"), "row 3: converted = 401"),
        (DAILY.replace("400,4", "400,4.5"), "row 3: converted = 4.5.*--sd-column"),
        (DAILY.replace("400,4", "-400,4"), "row 3: visitors"),
        (DAILY + "2025-06-01,B,30,2\n", "visitors may count"),
        ("arm,users,sessions,success\nA,9,20,3\nB,8,30,4\n", "'users' and 'sessions'"),
        ("arm,n,mean,sd\nA,9,2,\nB,8,3,4\n", "row 2: sd is blank"),
        ("arm,n,success\nA,9,2\nB,8,3\nTotal,17,5\n", "row 4.*totals"),
        (GROWING, "running totals"),
    ],
)
def test_doubtful_counts_are_refused(read, text, message):
    with pytest.raises(rf.InputError, match=message):
        read(text)


def test_growing_counts_can_be_confirmed(read):
    assert read(GROWING, count="n").rounds == 4200


MANY = {
    "experiment": ["x"] * 8 + ["y"] * 8 + ["z"],
    "site": [1, 1, 2, 2] * 4 + [1],
    "arm": [*"AB" * 4, *"BA" * 4, "A"],
    "reward": [*range(8), *range(0, 80, 10), None],
}


@pytest.mark.parametrize(
    "where",
    [
        {"Experiment": "x", "site": 2},
        {"experiment": ["X", "z"], "site": 2.0},
        ["experiment != y,z", "site=2"],
    ],
)
def test_where_keeps_the_rows_that_meet_every_condition(where):
    log = rf.read_log(MANY, where=where)
    assert log.reward.tolist() == [2, 3, 6, 7]
    assert "Kept the 4 of 17 rows" in log.notes[1]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("experiment=w", "choices: x, y, z"),
        ("sight=1", "Did you mean 'site'"),
        ("site>=1", "TITLE=VALUE"),
        (["experiment=z", "site=2"], "no row where"),
    ],
)
def test_a_wrong_condition_is_refused(where, message):
    with pytest.raises(rf.InputError, match=message):
        rf.read_log(MANY, where=where)


def test_pooling_experiments_is_pointed_out():
    assert "experiment has 3 values" in str(rf.analyze(MANY))


def test_each_group_is_analysed_as_if_alone_with_one_sign():
    found = rf.analyze(MANY, by="experiment", alpha=0.1)
    assert (list(found), list(found.refused)) == (["x", "y"], ["z"])
    for name, difference in ("x", 1), ("y", -10):
        alone = rf.analyze(MANY, where={"experiment": name}, arms=["A", "B"], alpha=0.1)
        assert found[name].table == alone.table
        assert found[name].table["estimate"][-1].as_py() == pytest.approx(difference)
    assert pa.table(found)["experiment"].unique().to_pylist() == ["x", "y", "z"]
    assert found.to_pandas().shape == found.table.shape
    assert rf.analyze(MANY, by=["experiment", "site"])["y", 2].rounds == 4


def test_groups_from_the_command(rmab, tmp_path):
    pd.DataFrame(MANY).to_csv(tmp_path / "log.csv")
    outs = ("--out=out.csv", "--out=out.json", "--out=out.svg")
    done = rmab("analyze", "log.csv", "--by", "experiment", "--where", "site=1", *outs)
    assert "experiment = y\n" in done.stdout, done.stderr
    assert "Not analysed: the log has no outcomes" in done.stdout
    expected = rf.analyze(MANY, by="experiment", where={"site": 1}).table
    saved = json.loads((tmp_path / "out.json").read_text())
    assert [row["estimate"] for row in saved["rows"]] == expected["estimate"].to_pylist()
    assert [group["rounds"] for group in saved["groups"]] == [4, 4]
    with (tmp_path / "out.csv").open() as file:
        assert [r["experiment"] for r in csv.DictReader(file)] == expected[0].to_pylist()
    assert "y: B - A" in (tmp_path / "out.svg").read_text()
