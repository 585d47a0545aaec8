"""`analyze` and `rmab analyze`."""

import csv
import json

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import rmab_fast as rf

ARMS = rf.Gaussian([1, 0.5, 0.8], names=["old", "new", "newer"])
FILLING = rf.Design(rf.Greedy(), rf.WaterFilling(), horizon=200)


def simulated(design, arms=ARMS, seed=1):
    return rf.simulate(arms, design, replications=1, seed=seed).log(0)


def test_the_default_is_valid_with_the_naive_result_beside_it():
    log = simulated(FILLING)
    for design, methods in (FILLING, ["replay"]), (None, ["concurrent", "sequence"]):
        findings = rf.analyze(log, design)
        assert (
            pa.table(findings)["method"].to_pylist() == np.repeat([*methods, "naive"], 5).tolist()
        )
        assert all(f"{method} assumes" in str(findings) for method in methods)
    arm, _, _, contrast, _ = findings.table.to_pylist()[10:]
    old, new = (log.reward[log.arm == k] for k in (0, 1))
    assert (contrast["arm"], contrast["versus"]) == ("new", "old")
    assert contrast["p_value"] == pytest.approx(stats.ttest_ind(new, old, equal_var=False).pvalue)
    assert arm["lower"] == pytest.approx(stats.ttest_1samp(old, 0).confidence_interval().low)


@pytest.mark.parametrize(
    "method", ["replay", "concurrent", "sequence", "aw_aipw", "batched_ols", "bootstrap"]
)
def test_a_log_gets_the_answer_that_its_replication_gets(method):
    floor = rf.Allocation(floor=0.2)
    design = rf.Design(rf.Thompson(), horizon=200, batches=rf.Batches(size=50), allocation=floor)
    result = rf.simulate(ARMS, design, replications=1, seed=2)
    table = rf.analyze(
        result.log(0), result.design, methods=method, contrasts=[(0, 1)], seed=2
    ).table
    row = next(row for row in table.to_pylist() if row["versus"])
    summary = {
        r["metric"]: r["estimate"]
        for r in result.summary([method], contrasts=(0, 1)).to_pylist()
        if r["versus"]
    }
    if "bias" in summary:
        assert row["estimate"] - 0.5 == pytest.approx(summary["bias"])
    if method != "bootstrap":
        assert row["upper"] - row["lower"] == pytest.approx(summary["width"])


DESIGNS = [
    rf.Design(rf.Greedy(), horizon=150),
    rf.Design(rf.LilUCB(), rf.UniformSampling(), horizon=150, stop=rf.LilStop(1)),
    rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=150, delay=7, lower_is_better=True),
    rf.Design(
        rf.Thompson(), horizon=150, batches=rf.Batches(size=20), stop=rf.PosteriorStop(drop=0.1)
    ),
    rf.Design(rf.Greedy(), rf.LaplaceNoise(5), horizon=150),
    rf.Design(rf.Greedy(), rf.GumbelNoise(0.3), horizon=150),
    rf.Design(rf.NarrowThompson(), horizon=150),
]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("arms", [ARMS, rf.Bernoulli([0.6, 0.5, 0.4])])
def test_a_designs_own_logs_are_accepted(design, arms):
    result = rf.simulate(arms, design, replications=15, seed=3)
    for r in range(15):
        found = rf.analyze(result.log(r), result.design, methods="sequence")
        assert found.rounds == result.stopping_time[r]


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (FILLING.replace(randomizer=None), "never have pulled '.*' in round"),
        (FILLING.replace(horizon=100), "horizon is 100"),
        (FILLING.replace(stop=rf.GapStop(0.01)), "would have stopped"),
        (
            FILLING.replace(batches=rf.Batches(size=90), opening="turns"),
            "equal turns in the first 90",
        ),
    ],
)
def test_a_log_from_another_design_is_refused(design, reason):
    with pytest.raises(rf.InputError, match=f"could not have produced this log: .*{reason}"):
        rf.analyze(simulated(FILLING), design)


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (rf.Design(rf.RandomAllocation(), horizon=200), "repeats arms"),
        (rf.Design(rf.EpsilonGreedy(0.01), horizon=200, lower_is_better=True), "strays"),
    ],
)
def test_a_design_that_is_very_unlikely_is_set_aside(design, reason):
    log = simulated(FILLING)
    findings = rf.analyze(log, design)
    assert findings.table == rf.analyze(log).table
    assert reason in findings.notes[-1]
    with pytest.raises(rf.InputError, match=f"very unlikely .*{reason}"):
        rf.analyze(log, design, methods="replay")


def test_an_unfinished_log_is_replayed_to_its_own_length():
    log, open_ended = simulated(FILLING), FILLING.replace(horizon=10**9)
    waiting = rf.Log([*log.arm, 0], [*log.reward, np.nan], names=log.names)
    assert rf.analyze(waiting, open_ended).table["method"][0].as_py() == "concurrent"
    findings = rf.analyze(waiting, open_ended, methods="replay")
    assert findings.table == rf.analyze(log, FILLING).table
    assert "ending at round 200" in findings.assumptions["replay"]


GAPPED = rf.Log([0, 1, 0, 1, 0, 1], [0.1, 0.4, np.nan, 0.3, 0.9, 0.2], batch=[1, 1, 1, 2, 2, 2])
PLAIN = rf.Log([0, 1, 0, 1, 0, 0], [0.1, 0.4, 0.5, 0.3, 0.9, 0.2])
TURNS = rf.Design(rf.RoundRobin(), horizon=6)


@pytest.mark.parametrize(
    ("log", "settings", "reason"),
    [
        (PLAIN, {"methods": "replay"}, "needs the design"),
        (PLAIN, {"methods": "bootstrap"}, "needs the design"),
        (PLAIN, {"methods": "aw_aipw"}, "needs propensities"),
        (PLAIN, {"methods": "batched_ols"}, "needs batches"),
        (
            rf.Log(PLAIN.arm, PLAIN.reward, batch=PLAIN.arm),
            {"methods": "batched_ols"},
            "no batch holds both arms",
        ),
        (
            rf.Log([0, 1, 0], [1, 0, 0], propensities=[[0.5, 0.5]] * 2 + [[1, 0]]),
            {"methods": "aw_aipw"},
            "positive propensity",
        ),
        (rf.Log([0, 1, 0], [1, 0, 0]), {"design": FILLING, "methods": "aw_aipw"}, "no such floor"),
        (GAPPED, {"design": TURNS, "methods": "rerandomization"}, "a row for each subject"),
        (PLAIN, {"design": rf.Design(rf.Thompson(), horizon=6)}, "Thompson.sd needs"),
        (PLAIN, {"family": "bernoulli"}, "round 1: reward = 0.1: should be 0 or 1"),
        (PLAIN, {"methods": "reply"}, "Did you mean 'replay'"),
        (PLAIN, {"contrasts": [("0", "z")]}, "unknown arm 'z'"),
        (PLAIN, {"sd": -1}, "sd = -1"),
        (PLAIN, {"alfa": 0.1}, "unknown argument 'alfa'"),
        (rf.Log([0], [np.nan]), {}, "no outcomes"),
        (3, {}, "a path, a data frame or a Log"),
    ],
)
def test_unmet_needs_are_refused_with_the_reason(log, settings, reason):
    with pytest.raises(rf.InputError, match=reason):
        rf.analyze(log, **settings)


def test_one_unanswerable_contrast_leaves_the_others():
    log = rf.Log([0, 1, 2, 0, 1, 1], [1.0, 0.9, -3.0, 0.2, 1.1, 1.5])
    findings = rf.analyze(log, rf.Design(rf.Greedy(), horizon=6))
    assert [p is None for p in findings.table["p_value"].to_pylist()[3:5]] == [False, True]
    assert "replay has no answer for 2, 2 - 0" in str(findings)


def test_files_keep_names_as_text_and_infinities_as_such(tmp_path):
    names = ["=1+1", "$x^$ \x1b[31m"]
    findings = rf.analyze(rf.Log(PLAIN.arm, PLAIN.reward, names=names), methods="sequence")
    for suffix in "csv", "json", "png":
        findings.save(tmp_path / f"out.{suffix}")
    with (tmp_path / "out.csv").open() as file:
        row = next(csv.DictReader(file))
    assert (row["arm"], float(row["upper"])) == ("'=1+1", np.inf)
    saved = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert (saved["rows"][0]["arm"], saved["rows"][0]["lower"]) == ("=1+1", "-Infinity")
    assert "\x1b" not in str(findings)
    assert [len(axes.get_yticks()) for axes in findings.plot().axes] == [2, 1]


def test_published_logs(shared):
    rows = rf.analyze(shared / "logs" / "right_to_work.csv").table.to_pylist()
    best = next(row for row in rows if row["arm"] == "Proposal 4 (BM)")
    assert (best["n"], round(best["estimate"], 4)) == (721, 0.9196)
    rows = rf.analyze(shared / "logs" / "open_bandit_men.csv").table.to_pylist()[:34]
    assert round(sum(row["n"] * row["estimate"] for row in rows)) == 69
    assert all(row["lower"] == 0 < row["upper"] < 1 for row in rows if row["estimate"] == 0)


def test_the_command(rmab, tmp_path):
    log = simulated(FILLING)
    text = "Ad;Sales\n" + "".join(
        f"{log.names[k]};{x}\n" for k, x in zip(log.arm, log.reward, strict=True)
    )
    (tmp_path / "log.csv").write_text(text := text.replace(".", ","))
    (tmp_path / "design.toml").write_text(
        'policy = "greedy"\nrandomizer = "water_filling"\nhorizon = 200\n'
    )
    start = "analyze log.csv --arm ad --reward sales --design design.toml --contrast old,new"
    start += " --arms old,new,newer"
    done = rmab(
        *start.split(), "--method", "replay:replays=199", "--sd", "equal", "--out", "out.json"
    )
    assert "old - new" in done.stdout, done.stderr
    expected = rf.analyze(log, FILLING, methods=rf.Replay(199, "equal"), contrasts=[(0, 1)])
    saved = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert saved == expected.table.to_pylist()
    refused = rmab(*start.split(), "--out", "log.csv")
    assert (refused.returncode, (tmp_path / "log.csv").read_text()) == (2, text)


def test_holm_adjusts_each_methods_contrasts(tmp_path):
    log = simulated(rf.Design(rf.RoundRobin(), horizon=200))
    plain, adjusted = (
        rf.analyze(log, methods="pooled_t", null=0.1, arm_null=1, correction=correction)
        for correction in ("none", "holm")
    )
    before, after = (np.array(found.table["p_value"]) for found in (plain, adjusted))
    assert np.array_equal(before[2:5], after[2:5])  # the arms' own tests
    for family in slice(0, 2), slice(5, 7):
        low, high = sorted(before[family])
        assert sorted(after[family]) == pytest.approx([2 * low, max(2 * low, high)])
    assert "Holm" in str(adjusted)
    assert "Holm" not in str(plain)


def test_natural_spellings_of_arguments():
    log = simulated(FILLING)
    alone, listed = (rf.analyze(log, contrasts=c) for c in [("new", "old"), [("new", "old")]])
    assert alone.table == listed.table
    with pytest.raises(rf.InputError, match="Did you mean 'methods'"):
        rf.analyze(log, method="sequence")


def test_only_naive_is_said_to_be_for_comparison():
    lines = str(rf.analyze(simulated(FILLING), methods=["naive", "sequence"])).splitlines()
    assert [line.split()[0] for line in lines if "for comparison" in line] == ["naive"]


def test_a_number_that_is_both_a_name_and_an_index_is_refused():
    log = {"arm": [1, 2, 3] * 2, "reward": [1, 0, 1, 0, 1, 1]}
    with pytest.raises(rf.InputError, match="named '2', or the one at index 2"):
        rf.analyze(log, contrasts=[(2, 1)])
    for pair in ("3", "1"), (3, 0):
        row = rf.analyze(log, contrasts=[pair]).table.to_pylist()[-1]
        assert (row["arm"], row["versus"]) == ("3", "1")
