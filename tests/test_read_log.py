"""Logs as people keep them."""

import codecs
import csv
import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from pyarrow import parquet

import rmab_fast as rf
from rmab_fast.logs import Assignment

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


def in_turn(times):
    return {"time": times, "arm": ["A"] * len(times), "reward": list(range(len(times)))}


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


FULL_DATES = ["%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d %B %Y, %H:%M", "%a %b %d %Y %H:%M:%S", "%Y%m%d"]
FULL_DATES += ["%Y%m%dT%H%M%SZ", "%Hh%M %b %d, %Y"]
SHORT_DATES = ["%y/%m/%d", "%d.%m.%y", "%m-%d-%y %H:%M", "%d-%b-%y", "%b-%y", "%m.%Y", "%d%m%Y"]
MOMENTS = st.datetimes(datetime.datetime(2021, 1, 1), datetime.datetime(2030, 1, 1))


@given(st.lists(MOMENTS, min_size=1), st.sampled_from([*FULL_DATES, *SHORT_DATES, "%G-W%V"]))
def test_times_in_order_are_never_moved(moments, form):
    log = rf.read_log(in_turn([moment.strftime(form) for moment in sorted(moments)]))
    assert log.reward.tolist() == list(range(len(moments)))


@given(st.lists(MOMENTS), st.sampled_from(FULL_DATES))
def test_times_with_one_reading_are_sorted(moments, form):
    texts = [moment.strftime(form) for moment in (datetime.datetime(2031, 1, 25), *moments)]
    expected = sorted(range(len(texts)), key=lambda i: datetime.datetime.strptime(texts[i], form))
    assert rf.read_log(in_turn(texts)).reward.tolist() == expected


@pytest.mark.parametrize(
    "times",
    [
        ["28.02", "01.03", "10.03"],
        ["28022025", "01032025", "02032025"],
        ["10.2025", "02.2026"],
        ["05/06/2025", "06/05/2025"],
        ["Sun Oct 26 2025 02:30:00 GMT+0200 (Summer Time)", "Sun Oct 26 2025 02:05:00 GMT+0100"],
        ["2025-02-03 16:00 UTC+01:00", "2025-02-03 11:00 UTC-05:00"],
        ["2025-02-03 11:00 EST", "2025-02-03 08:30 PST"],
        ["Day 9", "Day 10"],
        ["Tue", "Friday"],
    ],
)
def test_an_order_that_some_reading_supports_is_kept(read, times):
    assert read(as_csv(in_turn(times))).reward.tolist() == list(range(len(times)))


@pytest.mark.parametrize(
    "times",
    [
        ["23.40", "00.05"],
        ["59:30.5", "00:10.0"],
        ["Sun", "Mon"],
        ["25/03/04", "24/02/05", "26/01/03"],
        ["2025-02-03 11:00 IST", "2025-02-03 08:30 CST", "2025-02-03 09:00 IST"],
    ],
)
def test_times_with_several_readings_are_not_sorted(read, times):
    with pytest.raises(rf.InputError, match="--time none"):
        read(as_csv(in_turn(times)))


@pytest.mark.parametrize("days", [("2025-03-10", "2025-03-09"), ("1 Apr 2025", "30 Mar 2025")])
@pytest.mark.parametrize("options", [{}, {"time": "date"}, {"time": "none"}])
def test_one_column_is_both_time_and_batch(read, days, options):
    text = "date,arm,reward\n{0},A,3\n{0},B,4\n{1},A,1\n{1},B,2\n".format(*days)
    log = read(text, batch="date", **options)
    assert (log.reward.tolist(), log.batch.tolist()) == ([1, 2, 3, 4], [0, 0, 1, 1])


@pytest.mark.parametrize("labels", [("pilot", "main"), ("site 2", "site 1"), ("1.1", "1.10")])
def test_other_batch_labels_are_numbered_as_they_come(read, labels):
    log = read("batch,arm,reward\n{},A,1\n{},B,2\n".format(*labels))
    assert (log.reward.tolist(), log.batch.tolist()) == ([1, 2], [0, 1])


def test_batch_labels_sort_in_time_order(read):
    assert read("t,batch,arm,reward\n2,3,A,1\n1,7,B,2\n").batch.tolist() == [0, 1]


@pytest.mark.parametrize("name", ["control", "Placebo", "BASELINE"])
def test_the_control_comes_first_unless_the_arms_are_listed(read, name):
    text = f"arm,reward\nnew,1\nold,2\n{name},3\n"
    assert (read(text).names, read(text).arm.tolist()) == ((name, "new", "old"), [1, 2, 0])
    assert read(text, arms=["old", name, "new"]).names == ("old", name, "new")


def test_rival_titles_are_refused_and_the_columns_read_are_named(read):
    text = "Condition,group,converted\nold,1,0\nnew,2,1\n"
    with pytest.raises(rf.InputError, match=r"'Condition' and 'group'.*--arm"):
        read(text)
    told = str(rf.analyze(read(text, arm="condition")))
    assert "Columns read: Condition (as arm), converted (as reward)." in told
    assert read(text, where={"group": [1, 2]}).names == ("old", "new")


def test_the_hint_shows_the_header_and_not_a_row(read):
    with pytest.raises(rf.InputError, match=r"header holds 'ad', 'sold'$"):
        read("Sales\n,ad,sold\n0,treatment,True\n")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("reward\n", "reward,note\n").replace("Café,\n", "Café\n"),
        CLEAN.replace("-2", "-2,,"),
        CLEAN.replace("B,-2", "arm,reward\nB,-2"),
        CLEAN.replace("\n", ',"a" b,"two\nlines"\n'),
        CLEAN.replace("\n", ',"' + "long\n" * 40_000 + '"\n', 2),
        CLEAN.replace("\n", ",v1,x,?,?\n").replace("v1,x,?,?", "propensity_model,day,n,visits", 1),
    ],
    ids=["short", "long", "joined", "quotes", "long note", "unused"],
)
def test_what_is_not_used_does_not_block(read, text):
    assert is_clean(read(text))


def test_a_frame_may_hold_anything_in_other_columns():
    frame = pd.DataFrame(COLUMNS | {"note": [1, "x", object(), None]})
    assert is_clean(rf.read_log(frame))
    assert is_clean(rf.read_log(frame.set_index("arm")))


def test_a_note_under_the_table_is_no_arm(read):
    with pytest.raises(rf.InputError, match=r"row 6.*note"):
        read(CLEAN + "Exported on 3 May\n")


def test_a_propensity_score_is_the_pulled_arms(read):
    log = read("arm,reward,propensity_score,propensity_model\nB,1,0.75,v2\nA,1,0.25,v2\n")
    assert log.propensities.tolist() == [0.75, 0.25]


def test_subjects_and_feedback(read):
    text = (
        "t,User ID,arm,spent,reward\n3,x,A,5,1\n1,y,B,0,0\n2,x,A,7,1\n4,NULL,B,0,0\n5,NULL,B,0,\n"
    )
    log = read(text, reward="spent", feedback="reward")
    assert log.reward.tolist() == [0, 7, 5, 0, 0]
    np.testing.assert_array_equal(log.feedback, [0, 1, 1, 0, np.nan])
    assert log.subject[1] == log.subject[2]
    assert len(set(log.subject)) == 4
    assert read(text, subject="none").subject is None
    assert read("subject,arm,reward\nHi,A,1\nSale,B,0\nHi,A,0\n").subject is None


@pytest.mark.parametrize("names", [("é", "È"), ("€1", "½ µg"), ("Ø", "°C")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_files_keep_their_accents(read, names, encoding):
    assert read("arm,reward\n{},1\n{},0\n".format(*names).encode(encoding)).names == names


@pytest.fixture
def workbook(tmp_path):
    def workbook(*rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if str(cell.value)[:1] == "#"):
            cell.data_type = "e"
        book.save(tmp_path / "log.xlsx")
        return rf.read_log(tmp_path / "log.xlsx")

    return workbook


def test_excel_numbers_keep_their_values_beside_text(workbook):
    log = workbook(["arm", "reward"], ["None", 3e-12], [5, 1.375], [2.5, "0,5"])
    assert (log.names, log.reward.tolist()) == (("None", "5", "2.5"), [3e-12, 1.375, 0.5])


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#NAME?", "#SPILL!", "=2*3"])
def test_an_excel_error_is_reported_only_where_it_matters(workbook, error):
    with pytest.raises(rf.InputError, match="cell C3 of 'Sheet'"):
        workbook(["note", "arm", "reward"], ["", "A", 1], ["", "B", error])
    assert workbook(["note", "arm", "reward"], [error, "A", 1]).reward.tolist() == [1]


def test_excel_times_of_day_are_not_sorted(workbook):
    with pytest.raises(rf.InputError, match="after midnight"):
        workbook(["time", "arm", "reward"], *([datetime.time(h), "A", 1] for h in (23, 1)))


NAME = st.sampled_from(["score", "total", "NA", "1.0", "01", "a", "A", "_a", ".5", "=a", "'=b"])
NAME |= st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).filter(str.strip)


@settings(max_examples=200)
@given(st.lists(NAME.map(str.strip), min_size=2, max_size=4, unique=True), st.integers(1, 6))
def test_what_next_writes_reads_back(tmp_path_factory, names, rounds):
    arm, names = np.arange(rounds) % len(names), tuple(names)
    new = Assignment(arm, np.eye(len(names))[arm], names, 1, np.ones(rounds, int))
    for suffix in "csv", "json":
        new.save(path := tmp_path_factory.getbasetemp() / f"next.{suffix}")
        log = rf.read_log(path, arms=names)
        assert log.arm.tolist() == arm.tolist()
        assert log.propensities.tolist() == new.probabilities.tolist()


def test_csv_has_a_byte_order_mark_when_excel_needs_one(tmp_path):
    for name, marked in ("Café", True), ("Cafe", False):
        rf.analyze({"arm": [name, "B"] * 3, "reward": range(6)}).save(tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_bytes().startswith(codecs.BOM_UTF8) == marked


def test_output_survives_a_narrow_console(python, tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward\n" + "α,1\nβ,0\n" * 3, "utf-8")
    done = python("-m", "rmab_fast", "analyze", "log.csv", PYTHONIOENCODING="cp1252")
    assert "\\u03b2 - \\u03b1" in done.stdout, done.stderr


def test_the_limit_counts_what_a_packed_file_unpacks_to(tmp_path, monkeypatch):
    zeros = np.zeros(10**6, np.int8)
    parquet.write_table(pa.table({"arm": zeros, "reward": zeros}), path := tmp_path / "log.parquet")
    assert path.stat().st_size < 10**5
    monkeypatch.setattr("rmab_fast.logs.sheets.memory_limit", lambda: 1e7)
    with pytest.raises(rf.InputError, match="GB of memory"):
        rf.read_log(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"names": "ABC", "propensities": [[0.5, 0.5]] * 2}, "2 columns.*3 arms"),
        ({"propensities": [[1.0]] * 2}, r"arm\[1\] = 1"),
        ({"count": [2, 0]}, r"count\[1\] = 0"),
        ({"count": [2, 2.5]}, r"count\[1\] = 2.5"),
        ({"count": [3, 3]}, r"reward\[0\] = 0.5.*sd"),
        ({"sd": [1, 1]}, "needs their count"),
        ({"count": [2, 2], "sd": [1, np.nan]}, r"sd\[1\]"),
        ({"feedback": [0, np.inf]}, r"feedback\[1\]"),
        ({"subject": ["x", "y"]}, "subject should hold whole numbers"),
    ],
)
def test_a_log_checks_its_fields(fields, message):
    with pytest.raises(rf.InputError, match=message):
        rf.Log([0, 1], [0.5, 1], **fields)
