"""What a sweep stores, and how it grows."""

import csv
import json
import math
import shutil

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from numba.core import event

import rmab_fast as rf
from rmab_fast.study import derived, rows as row_encoding, runners, schedule
from tests.conftest import ROOT
from tests.studies import ARMS, assert_same, assert_same_run, part_digests, rows, small


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return rf.sweep(small(), tmp_path_factory.mktemp("clean"))


@pytest.fixture
def computed(monkeypatch):
    """Every task that is run."""
    tasks, run_batch = [], runners.run_batch
    monkeypatch.setattr(runners, "run_batch", lambda b, tick: tasks.extend(b) or run_batch(b, tick))
    return tasks


def simulated(cell, **options):
    settings = {"replications": cell.replications, "seed": cell.seed, "start": cell.start}
    return rf.simulate(cell.arms, cell.design, **settings, **options)


def of(table, cell):
    return table.filter(pc.field("cell") == cell.id)


def assert_stored(run, cell):
    result = simulated(cell, traces=True, checkpoints=cell.checkpoints)
    for table, own in (run.summary, cell.analysis.summary(result)), (run.curves, result.curves()):
        assert_same(of(table, cell).select(own.column_names), own)
    stored, traces = run.read("replications", cell), run.read("traces", cell)
    for name in ("pulls", "means", "variances", "stopping_time", "chosen"):
        np.testing.assert_array_equal(stored[name].to_pylist(), getattr(result, name))
    assert stored["decision"].to_pylist() == [rf.Decision(d).name.lower() for d in result.decision]
    played = np.nonzero(result.arm_trace >= 0)
    expected = {
        "replication": played[0] + cell.start,
        "round": played[1] + 1,
        "arm": result.arm_trace[played],
        "reward": result.reward_trace[played],
    }
    if result.propensities is not None:
        expected["propensities"] = result.propensities[played]
    for name, values in expected.items():
        np.testing.assert_array_equal(traces[name].to_pylist(), values)


def test_the_tables_are_what_simulate_gives(clean):
    assert rf.load(clean.path).cells == small().cells()
    for cell in clean.cells:
        assert_stored(clean, cell)


def test_mixed_arms_stops_and_batches_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(row_encoding, "_ROW_GROUP", 16)  # shorter than a replication
    grids = [
        {"arms": rf.Bernoulli([0.6, 0.4]), "stop": rf.GapStop(0.3), "start": 7},
        {"arms": rf.Resample([[1, 2, 4], [0, 5]]), "batches": {"size": 10}},
        {"arms": ARMS.replace(drift=rf.Steps([9], [[0, 1, 2]]), sd=[1, 2, 3]), "horizon": 12},
        {"arms": rf.Gaussian([0, 1]), "horizon": 5, "alpha": 0.2, "methods": "pooled_t"},
    ]
    run = rf.sweep(small(grid=grids, replications=30, randomizer="water_filling"), tmp_path)
    assert len(run.cells) == 8
    for cell in rf.load(tmp_path).cells:
        assert_stored(run, cell)
    assert rows(run.parameters, stop="gap_stop", stop_gap=0.3, arms_means=[0.6, 0.4], start=7)
    assert rows(run.parameters, arms_drift="steps", arms_drift_after=[9], arms_sd=[1, 2, 3])


def test_tables_do_not_depend_on_threads_or_batches(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "_NUMBERS", 5000)
    monkeypatch.setattr(derived, "_CHUNK_SUMS", 1)
    shares = []
    assert_same_run(rf.sweep(small(), tmp_path, threads=1, progress=shares.append), clean)
    assert len(shares) > 10
    assert (shares, shares[-1]) == (sorted(shares), 1)


@pytest.mark.parametrize(
    ("first", "left"),
    [
        ({"replications": 123}, 3 * 177),
        ({"randomizer": {"kind": "water_filling", "scale": 8}}, 300),
        ({"traces": False}, 900),
        ({"methods": "pooled_t", "checkpoints": [7]}, 900),
        ({"baseline": None}, 600),
        ({"name": "same cells"}, 0),
    ],
)
def test_growing_computes_only_what_is_missing(clean, tmp_path, computed, first, left):
    rf.sweep(small(**first), tmp_path)
    before = part_digests(tmp_path)
    computed.clear()
    assert_same_run(rf.sweep(small(), tmp_path), clean)
    assert sum(len(task.rows) for task in computed) == left
    assert before.items() <= part_digests(tmp_path).items()


def test_a_smaller_study_deletes_nothing_and_a_loaded_run_stays_as_it_was(clean, tmp_path):
    early = rf.sweep(small(replications=100), tmp_path)
    rf.sweep(small(), tmp_path)
    assert_same_run(rf.sweep(small(replications=10), tmp_path), clean)
    other = rf.sweep(small(seed=6, randomizer=None), tmp_path)
    assert other.parameters["seed"].to_pylist() == [5, 5, 5, 6]
    assert_same(other.summary[: len(clean.summary)], clean.summary)
    assert (len(early.replications), pc.max(early.summary["n"]).as_py()) == (300, 100)


def test_a_finished_run_is_left_alone(tmp_path):
    rf.sweep(small(), tmp_path)
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert rf.sweep(small(), tmp_path).complete
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == stamps


def test_a_method_that_replays_is_measured_in_slices(tmp_path):
    method = rf.Replay(replays=39, intervals=3)
    run = rf.sweep(small(methods=method, replications=25, randomizer="water_filling"), tmp_path)
    assert_stored(run, run.cells[0])


def test_numbers_never_cause_a_recompile(clean, tmp_path):
    randomizer = {"kind": "water_filling", "scale": [0.5, 30], "decay": [0.5, 1]}
    study = small(arms=rf.Gaussian([0, 3], sd=2), horizon=[9, 33], randomizer=randomizer, alpha=0.1)
    with event.install_recorder("numba:compiler_lock") as recorder:
        assert len(rf.sweep(study, tmp_path).cells) == 10
    assert not recorder.buffer


def test_comparisons_are_paired(clean):
    plain, _, cell = clean.cells
    gaps = 1 - np.array(ARMS.means)
    own, other = (simulated(c).pulls @ gaps for c in (cell, plain))
    (row,) = rows(clean.comparisons, cell=cell.id, metric="pseudo_regret")
    assert (row["baseline"], row["randomizer_scale"]) == (plain.id, 8)
    assert row["estimate"] == pytest.approx((own - other).mean())
    assert row["mcse"] == pytest.approx((own - other).std(ddof=1) / math.sqrt(300))
    for row in rows(clean.comparisons, cell=cell.id):
        key = {name: row[name] for name in ("method", "metric", "arm", "versus")}
        a, b = (rows(clean.summary, cell=c.id, **key)[0]["estimate"] for c in (cell, plain))
        assert row["estimate"] == pytest.approx(a - b, nan_ok=True)


def precise(mcse, **target):
    precision = {"metric": "coverage", "mcse": mcse, **target}
    return small(precision=precision, replications=100, traces=False)


def test_a_precision_target_stops_at_the_first_look_that_meets_it(tmp_path):
    shares = []
    run = rf.sweep(precise(0.005), tmp_path / "fresh", progress=shares.append)
    assert (run.imprecise, shares) == ([], sorted(shares))
    looks = [1000, 1500, 2000, 3000, 4000, 5000, 6000, 8000, 10_000, 15_000, 20_000, 30_000]
    for cell in run.cells:
        assert max(r["mcse"] for r in rows(run.summary, cell=cell.id, metric="coverage")) <= 0.005
        fewer = looks[looks.index(cell.replications) - 1]
        earlier = rf.simulate(ARMS, cell.design, replications=fewer, seed=5).summary()
        assert max(r["mcse"] for r in rows(earlier, metric="coverage")) > 0.005
    assert len({cell.replications for cell in run.cells}) > 1
    rf.sweep(precise(0.01), tmp_path / "tightened")
    assert_same_run(rf.sweep(precise(0.005), tmp_path / "tightened"), run)


def test_a_cap_is_kept_and_reported(tmp_path):
    run = rf.sweep(precise(1e-4, max_replications=777), tmp_path)
    assert run.parameters["replications"].to_pylist() == [777] * 3
    assert rf.load(tmp_path).imprecise == [cell.id for cell in run.cells]
    assert "3 reached max_replications" in str(run)


def test_an_event_not_yet_seen_is_not_taken_for_precision(tmp_path):
    study = precise(0.001, metric="best_chosen").replace(arms=rf.Gaussian([100, 0]))
    assert set(rf.sweep(study, tmp_path).parameters["replications"].to_pylist()) == {1000}


@pytest.mark.parametrize(
    "name", ["summary.parquet", "curves.parquet", "comparisons.parquet", "replications", "traces"]
)
def test_other_readers_see_the_same_table(clean, name):
    path, ours = clean.path / name, getattr(clean, name.removesuffix(".parquet"))
    query = duckdb.read_parquet(str(path / "*.parquet" if path.is_dir() else path))
    for frame in (pl.read_parquet(path), query.pl(), pl.from_arrow(pq.read_table(path))):
        assert frame.schema == pl.from_arrow(ours).schema
        assert frame.equals(pl.from_arrow(ours))
    pd.testing.assert_frame_equal(pd.read_parquet(path), ours.to_pandas())
    notes = json.loads(pq.read_metadata(next(path.glob("*"), path)).metadata[b"rmab_fast"])
    assert (notes["format_version"], notes["versions"]["numpy"]) == (1, np.__version__)


def test_many_arms_do_not_repeat_their_means_in_every_row(tmp_path):
    arms = rf.Gaussian(np.linspace(0, 1, 101))
    run = rf.sweep(rf.Study(arms=arms, policy="greedy", horizon=101, replications=2), tmp_path)
    assert run.summary["arms_means"].null_count == len(run.summary)
    assert run.parameters["arms_means"].to_pylist() == [list(arms.means)]


def test_a_result_is_saved_with_its_analysis(tmp_path):
    design = rf.Design(rf.Greedy(), rf.WaterFilling(), horizon=40)
    result = rf.simulate(ARMS, design, replications=50, seed=2, start=10, traces=True)
    result.to_parquet(tmp_path, methods=["pooled_t"], alpha=0.1)
    run = rf.load(tmp_path)
    (cell,) = run.cells
    assert (cell.design, cell.seed, cell.start, cell.replications) == (result.design, 2, 10, 50)
    assert cell.analysis == rf.Analysis("pooled_t", alpha=0.1)
    assert_same(run.curves.drop_columns("cell"), result.curves())
    assert_stored(run, cell)


def test_csv_keeps_numbers_exact_and_names_inert(tmp_path):
    names = ["=1+1", '<b>&"', "é,\n"]
    run = rf.sweep(small(arms=ARMS.replace(names=names), traces=False), tmp_path / "run")
    run.to_csv(tmp_path / "s.csv")
    with (tmp_path / "s.csv").open(encoding="utf-8-sig", newline="") as file:
        read = list(csv.DictReader(file))
    np.testing.assert_array_equal([float(r["mcse"] or "nan") for r in read], run.summary["mcse"])
    assert json.loads(read[0]["arms_names"]) == names
    assert not any(field.startswith(("=", "+", "@")) for row in read for field in row.values())


def test_an_edited_policy_is_a_new_cell(tmp_path):
    study = tmp_path / "own.toml"
    study.write_text(
        'horizon = 20\nreplications = 50\narms = {kind = "gaussian", means = [1, 0]}\n'
        'policy = {kind = "custom", score = "mine:score"}'
    )
    for body in ("-n", "+n", "-n"):
        (tmp_path / "mine.py").write_text(f"def score(n):\n    return {body}\n")
        run = rf.sweep(study, tmp_path / "run")
    greedy, fair = (run.read("replications", cell)["pulls"].to_pylist() for cell in run.cells)
    assert ({max(pulls) for pulls in greedy}, {max(pulls) for pulls in fair}) == ({19}, {10})
    assert run.parameters["policy"].to_pylist() == ["score", "score"]
    assert len(set(run.parameters["policy_code"].to_pylist())) == 2
    (tmp_path / "mine.py").write_text("def score(n:\n")
    with pytest.raises(rf.InputError, match=r"mine\.py: SyntaxError"):
        rf.sweep(study, tmp_path / "run")


def test_the_stored_run_of_format_1_is_read_and_grown(tmp_path):
    """It was written under stream version 0, which no release has, so its cells never grow."""
    shutil.copytree(ROOT / "tests" / "data" / "run-format-1", tmp_path / "run")
    old = rf.load(tmp_path / "run")
    assert (old.complete, old.format_version, len(old.traces)) == (True, 1, 2 * 8 * 6)
    assert [cell.design.randomizer for cell in old.cells] == [None, rf.WaterFilling(2)]
    rewards = (
        of(old.traces, old.cells[1]).to_pandas().query("arm == 1").groupby("replication").reward
    )
    (bias,) = rows(old.summary, cell=old.cells[1].id, metric="bias", arm=1)
    assert bias["estimate"] == pytest.approx(rewards.mean().mean() - 0.5)

    study = rf.Study.from_file(ROOT / "tests" / "data" / "run-format-1.toml")
    grown = rf.sweep(study.replace(replications=20), tmp_path / "run")
    versions = [(cell.stream_version > 0, cell.replications) for cell in grown.cells]
    assert versions == [(False, 8), (False, 8), (True, 20), (True, 20)]
    before = old.summary.drop_columns("design")  # a label names what differs within the folder
    assert_same(grown.summary.select(before.column_names)[: len(before)], before)
    assert grown.parameters["opening"].to_pylist() == ["turns"] * 2 + ["shuffled"] * 2
    assert_stored(grown, grown.cells[-1])


def test_the_command(rmab, tmp_path):
    study = ROOT / "tests" / "data" / "run-format-1.toml"
    assert "cells: 2\nto do: 16 replications, 96 pulls" in rmab("sweep", study, "--dry-run").stdout
    done = rmab("sweep", study, "--out", "run", "--csv", "s.csv", "--threads", 1)
    assert (done.returncode, done.stdout) == (0, f"{tmp_path / 'run'}: 2 cells, 16 replications\n")
    assert len(pd.read_csv(tmp_path / "s.csv")) == len(rf.load(tmp_path / "run").summary)
    for arguments in ([study], ["absent.toml", "--out", "x"], [study, "--out", "."]):
        failed = rmab("sweep", *arguments)
        assert (failed.returncode, failed.stderr[:6], failed.stderr.count("\n")) == (2, "rmab: ", 1)


@pytest.mark.parametrize("horizon", [20, 80])
def test_a_baseline_with_another_horizon_has_its_own_curves(tmp_path, horizon):
    run = rf.sweep(small(randomizer=None, baseline={"horizon": horizon}), tmp_path)
    baseline = run.cells[1]
    last = rows(run.curves, cell=baseline.id, metric="pseudo_regret")[-1]
    (final,) = rows(run.summary, cell=baseline.id, metric="pseudo_regret")
    assert baseline.checkpoints[-1] == last["round"] == horizon
    assert last["estimate"] == final["estimate"]


def test_a_baseline_policy_is_run_again_when_a_value_that_it_reads_changes(tmp_path):
    def score(mean, n):
        return mean + bonus / n

    bonus = 1.0
    study = small(randomizer=None, baseline={"policy": rf.policy(score)})
    assert len(rf.sweep(study, tmp_path).cells) == 2
    bonus = 5.0
    assert len(rf.sweep(study, tmp_path).cells) == 3


def test_csv_never_replaces_another_kind_of_file(clean, tmp_path):
    with pytest.raises(rf.InputError, match=r"ending in \.csv"):
        clean.to_csv(clean.path / "run.json")
    clean.to_csv(tmp_path / "new" / "s.csv")
    assert len(pd.read_csv(tmp_path / "new" / "s.csv")) == len(rf.load(clean.path).summary)


def test_a_path_may_start_at_home_and_must_be_a_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert rf.sweep(small(), "~/run").path == tmp_path / "run"
    with pytest.raises(rf.InputError, match="the path of a run's folder"):
        rf.load(None)


def test_an_incomplete_run_names_the_study_to_finish(tmp_path):
    with pytest.raises(rf.InputError, match="RewardTable"):
        rf.sweep(small(name="first", arms=rf.RewardTable([[1], [2]])), tmp_path)
    assert "(unfinished: 'first')" in str(rf.sweep(small(name="second"), tmp_path))
