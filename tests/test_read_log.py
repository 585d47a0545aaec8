"""Logs as people keep them."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import rmab_fast as rf

NAMES, ARM, REWARD = ("Café", "B"), [0, 1, 1, 0], [0.5, 1234.25, -2.0, np.nan]
COLUMNS = {"arm": ["Café", "B", "B", "Café"], "reward": [0.5, 1234.25, -2.0, None]}
CLEAN = "arm,reward\nCafé,0.5\nB,1234.25\nB,-2\nCafé,\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return rf.read_log(tmp_path / name, **options)

    return read


def is_clean(log):
    return (log.names, log.arm.tolist()) == (NAMES, ARM) and np.array_equal(
        log.reward, REWARD, True
    )


def timed(*times):
    rows = zip(times, ["B,1234.25", "Café,", "Café,0.5", "B,-2"], strict=True)
    return "Time,arm,reward\n" + "".join(f"{time},{row}\n" for time, row in rows)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\xa0234"),
        CLEAN.replace("\n", ',"two\nlines"\n'),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\nB", "\n  \nB"),
        CLEAN.replace("Café,0.5", "Cafe\u0301,0.5"),
        CLEAN.replace("\n", ",\n").replace("reward,", "reward,propensity"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("arm,reward", "Treatment,OUTCOME"),
        CLEAN.replace("Café,\n", "Café,NA\n"),
        "Arm and reward, by day\n\n" + CLEAN,
        "Trial 7, 2024;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\nB", "\n\n,\nB") + "\n\n",
        timed(9, 100, 2, 10),
        timed(*(f"2024-03-01T{hour}:00:00" for hour in ("10", "23", "09", "11"))),
        timed(
            "2024-03-01T11:00+01:00",
            "2024-03-01T13:00Z",
            "2024-03-01T12:00+05:00",
            "2024-03-01T11:00Z",
        ),
        timed("13/01/2024", "01/03/2024", "02/01/2024", "01/02/2024"),
        timed("1/13/2024", "3/1/2024", "1/2/2024", "2/1/2024"),
        timed(*(f"1 March 2024 {time}" for time in ("11:00 AM", "2:00 PM", "9:30 AM", "1:00 PM"))),
        "batch,arm,reward\n10,B,-2\n2,Café,0.5\n10,Café,\n2,B,1234.25\n",
        "date,time,arm,reward\n2024-01-02,08:00:00,B,-2\n2024-01-01,09:00:00,Café,0.5\n"
        "2024-01-02,10:00:00,Café,\n2024-01-01,11:00:00,B,1234.25\n",
    ],
)
def test_every_spelling_gives_the_clean_log(read, text):
    assert is_clean(read(text))


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("yes", "No"), ("Y", "n"), ("1", "false")])
def test_words_for_outcomes(read, words):
    assert read(f"arm,reward\nA,{words[0]}\nB,{words[1]}\n").reward.tolist() == [1, 0]


@pytest.mark.parametrize("frame", [dict, pa.table, pd.DataFrame, pl.DataFrame])
def test_data_frames(frame):
    assert is_clean(rf.read_log(frame(COLUMNS)))


def test_categories_and_parquet(tmp_path):
    frame = pd.DataFrame(COLUMNS).astype({"arm": pd.CategoricalDtype(["unused", "B", "Café"])})
    assert is_clean(rf.read_log(frame))
    assert is_clean(rf.read_log(pl.DataFrame(COLUMNS).cast({"arm": pl.Categorical})))
    parquet.write_table(pa.table(frame), tmp_path / "log.parquet", row_group_size=1)
    assert is_clean(rf.read_log(tmp_path / "log.parquet"))


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    book.active.append(["About this file"])
    sheet = book.create_sheet("Data")
    rows = [(2, "B", 1234.25), (4, "Café", None), (1, "Café", 0.5), (3, "B", -2)]
    for row in [], [None, "My trial"], [], [None, "Date", "ARM", "Reward"], []:
        sheet.append(row)
    for day, *rest in rows:
        sheet.append([None, datetime.datetime(2024, 1, day), *rest])
    book.save(path)
    assert is_clean(rf.read_log(path))
    book.copy_worksheet(sheet)["D8"] = "oops"
    book.save(path)
    with pytest.raises(rf.InputError, match="each hold a log"):
        rf.read_log(path)
    with pytest.raises(rf.InputError, match="row 8: Reward = 'oops'"):
        rf.read_log(path, sheet="Data Copy")


def test_a_path_is_never_a_pattern(read, tmp_path):
    read("arm,reward\nother,1\n", "log1.csv")
    assert is_clean(read(CLEAN, "log[1].csv"))
    with pytest.raises(FileNotFoundError):
        rf.read_log(tmp_path / "log*.csv")


def test_commas_in_names_do_not_decide_the_separator(read):
    log = read("arm;reward\nA, big, red;0,5\nB, small, red;1,5\n")
    assert (log.names, log.reward.tolist()) == (("A, big, red", "B, small, red"), [0.5, 1.5])


def test_named_columns_and_declared_arms(read):
    text = "time,ad,clicked,reward\n9,b,1,5\n1,A,0,5\n"
    log = read(text, arm="AD", reward="clicked", time="none", arms=["A", "B", "C"])
    assert (log.names, log.arm.tolist(), log.reward.tolist()) == (("A", "B", "C"), [1, 0], [1, 0])


def test_numbered_arms_keep_their_numbers(read):
    log = read("arm,reward\n10,1\n2,1\n1.0,0\n1,0\n")
    assert (log.names, log.arm.tolist()) == (("1", "2", "10"), [2, 1, 0, 0])
    assert read("arm,reward\n2,1\n", arms=3).arm.tolist() == [2]


def test_propensities_of_each_arm_or_the_pulled_one(read):
    log = read("arm,reward,Propensity A,Propensity B\nB,1,0.25,0.75\n", arms=["B", "A"])
    assert log.propensities.tolist() == [[0.75, 0.25]]
    assert read("arm,reward,propensity\nB,1,0.75\n").propensities.tolist() == [0.75]


def test_what_became_of_the_rows_is_told(read):
    told = str(rf.analyze(read("t,arm,reward\n2,A,1\n\n1,B,0\n3,A,\n")))
    for words in "Skipped 1 empty row", "Sorted the rows by t", "Left out 1 row":
        assert words in told


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\narm,reward\nA,1\n\nB,maybe\n", "row 6: reward = 'maybe'"),
        ("arm,reward\nA,1\n,0\n", "row 3: arm is blank"),
        ("arm,reward\nA,1\nB,inf\n", "row 3: reward = inf"),
        ("arm,reward\nA,1\nB,1\nA,0\nB,0,5\nA,1\n", "row 5 has 3 cells"),
        ('arm,reward,note\nA,1,x\nA,1,"y\nB,0,z\n', "row 3: a quotation mark"),
        ("arm,reward\nA,1\nB,1\nTotal,2\n", "row 4.*totals"),
        ("arm,reward\nA,1\na,0\n", "'A' and 'a' may be one arm or two"),
        ("arm,reward\n0.5,1\n0.50,0\n", "'0.5' and '0.50' may be one arm or two"),
        ('arm,reward\nA,12\nB,"1,234"\n', "row 3.*--decimal"),
        ("arm;reward\nA;12\nB;1.234\n", "row 3.*--decimal"),
        ("arm;reward\nA;1,5\nB;2.5\n", "row 3.*decimal mark"),
        ("t,arm,reward\n1,A,1\n,B,0\n", "row 3: t is blank"),
        ("date,arm,reward\n01/02/2024,A,1\n02/01/2024,B,0\n01/01/2024,B,0\n", "year first"),
        ("date,arm,reward\n2024-01-01,A,1\nsoon,B,0\n", "row 3: date = 'soon'"),
        ("arm,reward,propensity\nA,1,1.5\n", "row 2: propensity = 1.5"),
        ("arm,reward,propensity_A,propensity_B\nA,1,0.5,0.2\n", "row 2.*add up to 1"),
        ("arm,reward,propensity_A,propensity_B\nA,1,0,1\n", "row 2.*positive"),
        ("arm,reward,propensity_A,propensity_B\nA,1,1,0\nC,1,0,1\n", "propensities for A, B"),
        ("arm,clicks\nA,1\n", "no reward column.*--reward.*'clicks'"),
        ("arm,reward,Reward\nA,1,0\n", "ambiguous"),
        (bytes(range(256)) * 9, "not CSV"),
        (b"PK\x03\x04 broken", "workbook"),
        (b"PAR1 broken", "Parquet"),
    ],
)
def test_bad_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(rf.InputError, match=f"log.csv: .*{message}"):
        read(text)


def test_the_decimal_mark_settles_an_ambiguous_number(read):
    text = 'arm,reward\nA,"1,234"\n'
    assert [read(text, decimal=mark).reward[0] for mark in ",."] == [1.234, 1234]
    assert read("arm,reward\nA,1.234\n", decimal=",").reward[0] == 1234


@given(st.lists(st.tuples(st.sampled_from("ABC"), st.floats(-1e9, 1e9)), min_size=1), st.randoms())
def test_shuffled_text_comes_back_exactly(rows, random):
    cells = [(str(t), arm, repr(x)) for t, (arm, x) in enumerate(rows)]
    random.shuffle(cells)
    log = rf.read_log(dict(zip(("t", "arm", "reward"), zip(*cells, strict=True), strict=True)))
    assert [(log.names[k], x) for k, x in zip(log.arm, log.reward, strict=True)] == rows


def test_listed_arms_decide_whether_equal_numbers_are_one_arm(read):
    text = "arm,reward\n1.1,1\n1.10,0\n2,1\n"
    assert read(text, arms=["1.1", "2"]).arm.tolist() == [0, 0, 1]
    assert read(text, arms=["1.1", "1.10", "2"]).arm.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "times", [("23:50:00", "00:10:00"), ("11 PM", "1 AM"), ("31 Dec", "1 Jan")]
)
def test_a_clock_that_wraps_is_not_sorted(read, times):
    text = "time,arm,reward\n{},A,1\n{},B,0\n"
    with pytest.raises(rf.InputError, match=r"row 3: .*after midnight"):
        read(text.format(*times))
    assert read(text.format(*times[::-1])).reward.tolist() == [1, 0]
