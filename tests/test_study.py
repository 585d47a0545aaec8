"""Studies: how settings become cells, and what is said of bad ones."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import rmab_fast as rf
from rmab_fast.study import dry_run
from tests.conftest import ROOT
from tests.studies import ARMS, small

TEXT = """\
seed = 1
replications = 10000
horizon = [500, 10_000]

[[arms]]
kind = "gaussian"
means = [1, 0.5]
sd = [1, 2]

[[policy]]
kind = "lil_ucb"
delta = [0.005, 0.001]

[[randomizer]]
kind = "none"

[[randomizer]]
kind = "water_filling"
scale = [2, 4, 8]
"""


@pytest.fixture
def read(tmp_path):
    def cells(text, encoding="utf-8"):
        (tmp_path / "s.toml").write_bytes(text.encode(encoding))
        return rf.Study.from_file(tmp_path / "s.toml").cells()

    return cells


def test_a_file_crosses_its_axes(read):
    arms = rf.Gaussian([1, 0.5], sd=[1, 2])
    expected = [
        rf.Design(rf.LilUCB(delta=delta, sd=[1, 2]), randomizer, horizon=horizon)
        for delta in (0.005, 0.001)
        for randomizer in (None, *map(rf.WaterFilling, (2, 4, 8)))
        for horizon in (500, 10_000)
    ]
    cells = read(TEXT)
    assert [cell.design for cell in cells] == expected
    assert {(cell.arms, cell.seed, cell.replications) for cell in cells} == {(arms, 1, 10_000)}
    assert cells == rf.Study(arms=arms, design=expected, seed=1, replications=10_000).cells()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("water_filling", "Water-Filling").replace("lil_ucb", "lil'UCB"),
        TEXT.replace("10000", "1e4").replace("10_000", '"1e4"'),
        TEXT.replace("horizon", "Horizon").replace("kind", "KIND").replace("none", "None"),
        TEXT.replace("[[arms]]", "[Arms]"),
        'alternative = "Two Sided"\nmethods = "Welch"\n' + TEXT,
        TEXT + "[plan]\npower = 0.8\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == read(TEXT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizen", "unknown study setting 'horizen'. Did you mean 'horizon'?"),
        (
            "scale",
            "scael",
            "randomizer 2: unknown water_filling setting 'scael'. Did you mean 'scale'?",
        ),
        ("lil_ucb", "lil_ubc", "policy 1: unknown policy 'lil_ubc'. Did you mean 'lil_ucb'?"),
        ('kind = "lil_ucb"', "", "policy 1: policy needs a kind"),
        ("0.001]", "1.5]", "policy 1: delta = 1.5: should be less than 1"),
        ("10000", "10,000", "(at line 2, column 18): 'replications = 10,000'"),
        ("10000", "2.5", "replications = 2.5"),
        ("[2, 4, 8]", "[]", "scale = []: should have at least one value"),
        ("[2, 4, 8]", "2\ntraces = true", "put it above the first [table]"),
        ("500,", "1,", "on Gaussian(means=(1.0, 0.5), sd=(1.0, 2.0)): horizon = 1"),
        ("horizon = [500, 10_000]", "", "the study needs a horizon"),
        ("seed = 1", "contrasts = [[0, 2]]", "unknown arm 2"),
        ("seed = 1", "checkpoints = [20_000]", "checkpoint 20000: should not pass the horizon"),
        ("seed = 1", "baseline = {delay = [1, 2]}", "baseline: delay should have one value"),
        ("seed = 1", "seed = 1\nSeed = 2", "seed is given twice"),
        ("seed = 1", "precision = {metric='bias', mcse=0.1, max_replications=50}", "at most max_"),
        (
            '"gaussian"\nmeans = [1, 0.5]\nsd',
            '"student_t"\nmeans = [1, 0.5]\ndf',
            "all arms share df",
        ),
    ],
)
def test_mistakes_are_named_with_their_place(read, old, new, message):
    with pytest.raises(rf.InputError, match=re.escape(message)):
        read(TEXT.replace(old, new))


def test_another_encoding_is_named(read):
    with pytest.raises(rf.InputError, match=r"s\.toml: this is not UTF-8"):
        read(TEXT, "utf-16")


@pytest.mark.parametrize(
    ("name", "axis", "values"),
    [
        ("ties", ["random", "First"], ["random", "first"]),
        ("delay", range(2), [0, 1]),
        ("lower_is_better", [False, True], [False, True]),
        (
            "stop",
            ["none", {"kind": "gap_stop", "gap": np.array([1, 2])}],
            [None, rf.GapStop(1), rf.GapStop(2)],
        ),
        ("choose", {"kind": ["most_pulled", "largest_mean"]}, [rf.MostPulled(), rf.LargestMean()]),
        ("batches", {"looks": [10, 20]}, [rf.Batches(looks=[10, 20])]),
        ("batches", {"looks": [[10], [20]]}, [rf.Batches(looks=[10]), rf.Batches(looks=[20])]),
        ("allocation", {"floor": [0.1, 0.2]}, [rf.Allocation(floor=0.1), rf.Allocation(floor=0.2)]),
        ("policy", {"kind": "ucb1", "sd": [1, 2, 3]}, [rf.UCB1(sd) for sd in (1, 2, 3)]),
        ("policy", {"kind": "ucb1", "sd": [[1, 2, 3]]}, [rf.UCB1([1, 2, 3])]),
    ],
)
def test_every_part_of_a_design_is_an_axis(name, axis, values):
    cells = small(randomizer=None, baseline=None, **{name: axis}).cells()
    assert [getattr(cell.design, name) for cell in cells] == values


def test_drift_tests_and_seeds_are_axes_and_methods_are_not():
    drift = ["none", {"kind": "trend", "end": [[0, 1], [1, 1]]}]
    cells = rf.Study(
        arms={"kind": "bernoulli", "means": [0.5, 0.5], "drift": drift},
        policy="greedy",
        horizon=10,
        seed=[1, 2],
        alpha=[0.05, 0.1],
        methods=["welch", {"kind": "replay", "replays": [99, 199]}],
    ).cells()
    assert len({cell.id for cell in cells}) == 12
    assert {cell.arms.drift for cell in cells} == {None, rf.Trend([0, 1]), rf.Trend([1, 1])}
    methods = (rf.Welch(), rf.Replay(replays=99), rf.Replay(replays=199))
    assert {cell.analysis.methods for cell in cells} == {methods}


@given(st.lists(st.lists(st.integers(3, 9), min_size=1, max_size=4), min_size=3, max_size=3))
def test_equal_cells_are_listed_once(axes):
    study = rf.Study(arms=ARMS, policy="greedy", horizon=axes[0], delay=axes[1], seed=axes[2])
    assert len(study.cells()) == math.prod(len(set(axis)) for axis in axes)


def test_a_default_and_its_value_are_one_cell():
    assert len(small(randomizer=["water_filling", rf.WaterFilling(3)], baseline=None).cells()) == 1


def test_grids_pair_settings():
    coins = rf.Bernoulli([0.8, 0.2])
    grids = [{"policy": "lil_ucb"}, {"arms": coins, "policy": "ucb1", "replications": 7}]
    cells = small(randomizer=None, grid=grids).cells()
    found = [(cell.arms, cell.design.policy.kind, cell.replications) for cell in cells]
    assert found == [(ARMS, "lil_ucb", 300), (coins, "ucb1", 7)]
    with pytest.raises(rf.InputError, match="two grids give different replications"):
        small(grid=[{}, {"replications": 7}]).cells()


def test_too_many_cells_are_refused_before_they_are_made():
    with pytest.raises(rf.InputError, match="3,000,000,000 cells"):
        small(seed=range(1000), delay=range(1000), horizon=range(10, 1010))
    with pytest.raises(rf.InputError, match="1,000,000,000,000 cells"):
        small(seed=range(10**12))


def test_regret_is_matched_to_a_reference():
    reference = {"randomizer": rf.WaterFilling(8)}
    match = {"reference": reference, "replications": 500}
    study = small(randomizer="uniform_sampling", baseline=reference, match_regret=match)
    tuned, baseline = study.cells()
    expected = rf.match_regret(
        ARMS,
        baseline.design.replace(randomizer="uniform_sampling"),
        baseline.design,
        replications=500,
        seed=5,
    )
    assert tuned.design == expected.design
    assert tuned.design.randomizer.scale != len(ARMS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": "batched_ols"}, "batched_ols needs batches"),
        ({"precision": {"metric": "coverge", "mcse": 0.1}}, "Did you mean 'coverage'?"),
        ({"precision": {"metric": "width", "mcse": 0.1, "method": "replay"}}, "choices: welch"),
        ({"replications": 4e9, "horizon": 1e6}, "use another disk"),
    ],
)
def test_a_sweep_that_cannot_finish_is_refused_before_any_work(tmp_path, changes, message):
    with pytest.raises(rf.InputError, match=re.escape(message)):
        rf.sweep(small(**changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("traces", [False, True])
def test_a_dry_run_predicts_the_work_and_the_disk(tmp_path, traces):
    study = small(replications=3000, traces=traces)
    cost = dry_run(study, tmp_path / "run").least
    assert (cost.replications, cost.pulls) == (9000, 360_000)
    assert not (tmp_path / "run").exists()
    rf.sweep(study, tmp_path / "run")
    size = sum(path.stat().st_size for path in tmp_path.rglob("*.*"))
    assert cost.bytes == pytest.approx(size, rel=0.25)
    assert dry_run(study.replace(replications=3100), tmp_path / "run").least.replications == 300


@pytest.mark.parametrize(
    "name", ["bias_regret", "coverage", "trial", "own_policy", "equal_regret", "ranking"]
)
def test_the_examples_are_valid(name):
    assert len(rf.Study.from_file(ROOT / "examples" / f"{name}.toml").cells()) > 1


def test_none_leaves_out_what_a_design_or_the_top_level_gives():
    design = rf.Design(rf.Greedy(), rf.WaterFilling(), horizon=40)
    (cell,) = rf.Study(arms=rf.Gaussian([1, 0]), design=design, randomizer=None).cells()
    assert cell.design.randomizer is None
    grids = [{"randomizer": None}, {"policy": "ucb1", "baseline": None}]
    cells = small(randomizer="water_filling", grid=grids).cells()
    assert [(cell.design.randomizer, cell.baseline) for cell in cells] == [
        (None, None),
        (rf.WaterFilling(3), None),
    ]


def test_any_collection_is_an_axis_and_one_pair_is_a_contrast():
    plain = small(horizon=[30, 40], policy=["greedy", "ucb1"], contrasts=[(2, 0)])
    policies = {"a": rf.Greedy(), "b": rf.UCB1()}.values()
    loose = small(horizon=pd.Series([30, 40]), policy=policies, contrasts=(2, 0))
    assert loose.cells() == plain.cells()
