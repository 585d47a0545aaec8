"""`allocate` and `rmab next`."""

import json
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import rmab_fast as rf

THOMPSON = rf.Design(rf.Thompson(sd=1), horizon=100)


def stepped(design, arms, seed, rng):
    """One experiment run through `allocate`, as its sequence of arms."""
    log = rf.Log(np.empty(0, int), [], names=arms.labels)
    while len(new := rf.allocate(log, design, seed=seed).arm):
        means = np.array(arms.means)[new]
        reward = rng.random(len(new)) < means if arms.family == "bernoulli" else rng.normal(means)
        log = rf.Log(np.r_[log.arm, new], np.r_[log.reward, reward], names=log.names)
    return tuple(log.arm.tolist())


@pytest.mark.parametrize(
    ("arms", "design"),
    [
        (rf.Gaussian([1, 0]), rf.Design(rf.Thompson(), rf.WaterFilling(1), horizon=5)),
        (rf.Bernoulli([0.7, 0.3]), rf.Design(rf.Greedy(), horizon=6, delay=1, stop=rf.LilStop(2))),
        (rf.Gaussian([1, 0]), rf.Design(rf.Thompson(), horizon=6, batches=rf.Batches(size=2))),
        (rf.Bernoulli([0.7, 0.3]), rf.Design(rf.Greedy(), rf.PrivateCounter(8, (0, 1)), horizon=5)),
    ],
)
def test_stepping_follows_the_law_of_simulate(arms, design):
    result = rf.simulate(arms, design, replications=100_000, seed=1, traces=True)
    traces, counts = np.unique(result.arm_trace, axis=0, return_counts=True)
    law = {tuple(t[t >= 0].tolist()): n / len(result) for t, n in zip(traces, counts, strict=True)}
    rng, runs = np.random.default_rng(1), 800
    seen = Counter(stepped(result.design, arms, seed, rng) for seed in range(runs))
    assert seen.keys() <= law.keys()
    assert (
        stats.chisquare([seen[path] for path in law], [runs * p for p in law.values()]).pvalue
        > 1e-3
    )


def test_with_one_seed_it_retraces_a_simulated_batched_run():
    design = THOMPSON.replace(batches=rf.Batches(size=30), allocation=rf.Allocation(floor=0.05))
    log = rf.simulate(rf.Gaussian([1, 0.8, 0.5]), design, replications=1, seed=5).log(0)
    for played, end in (0, 30), (30, 60), (45, 60), (90, 100):
        new = rf.allocate(rf.Log(log.arm[:played], log.reward[:played]), design, seed=5, arms=3)
        assert new.arm.tolist() == log.arm[played:end].tolist()
        assert new.probabilities == pytest.approx(log.propensities[played:end])
        assert (new.first, set(new.batch)) == (played + 1, {played // 30 + 1})


def test_pending_outcomes_are_not_counted():
    log = {"arm": ["A", "B", "A", "B", "B"], "reward": [1.0, 0.2, 0.6, None, None]}
    chance = stats.norm.cdf((0.8 - 0.2) / np.sqrt(1 / 2 + 1))
    new = rf.allocate(log, THOMPSON, arms=["A", "B"], count=3, seed=1)
    assert new.probabilities == pytest.approx(np.array([[chance, 1 - chance]] * 3), abs=1e-6)


@pytest.mark.parametrize(
    "policy", [rf.Greedy(), rf.UCB1(1), rf.Thompson(sd=1), rf.NarrowThompson(1)]
)
def test_arms_with_no_outcome_yet_all_keep_a_chance(policy):
    log = {"arm": ["A", "B"], "reward": [None, None]}
    new = rf.allocate(log, rf.Design(policy, horizon=100), arms=["A", "B"], count=60, seed=1)
    assert 15 < new.arm.sum() < 45


def test_the_end_is_announced():
    log = rf.Log([0, 1, 1, 1], [0, 1, 1, 1], names=["A", "B"])
    design = rf.Design(rf.Greedy(), horizon=4)
    for ended, decision in (design, 0), (design.replace(horizon=9, stop=rf.LilStop(2)), 1):
        new = rf.allocate(log, ended)
        assert (len(new.arm), new.decision, new.chosen) == (0, decision, 1)
        assert "after round 4" in str(new)


@pytest.mark.parametrize(
    ("log", "design", "settings", "reason"),
    [
        (None, THOMPSON, {}, "name them"),
        ({"arm": ["A", "B"], "reward": [1, 0]}, THOMPSON, {}, "may not show every arm"),
        ({"arm": ["C"], "reward": [1]}, THOMPSON, {"arms": ["A", "B"]}, "row 1: arm = 'C'"),
        (None, rf.Design(rf.Thompson(), horizon=9), {"arms": 2}, "Thompson.family is needed"),
        (None, rf.Design(rf.UCB1(), horizon=9), {"arms": 2}, "UCB1.sd needs"),
        (
            rf.Log([0, 1, 0], [1, 0, 0.5]),
            rf.Design(rf.Thompson(family="bernoulli"), horizon=9),
            {},
            "round 3",
        ),
        (rf.Log([0, 1, 0], [1, 0, 0]), THOMPSON.replace(horizon=2), {}, "past the horizon"),
        (None, THOMPSON, {"arms": 2}, "secret"),
    ],
)
def test_what_is_missing_is_asked_for(log, design, settings, reason):
    with pytest.raises(rf.InputError, match=reason):
        rf.allocate(log, design, **settings)


STUDY = """
seed = 7
horizon = 12
batches = {size = 4}
[[arms]]
kind = "bernoulli"
means = [0.6, 0.4]
names = ["old", "+10%"]
[[policy]]
kind = "thompson"
"""
DESIGN = """
seed = 7
horizon = 12
arms = ["old", "+10%"]
batches = {size = 4}
policy = {kind = "thompson", family = "bernoulli"}
"""


def test_a_design_file_and_its_study_assign_alike(tmp_path):
    log, tables = {"arm": ["old", "+10%"] * 2, "reward": [1, 0, 0, 0]}, []
    for text in STUDY, DESIGN:
        (tmp_path / "design.toml").write_text(text)
        tables.append(rf.allocate(log, tmp_path / "design.toml").table)
        (tmp_path / "design.toml").write_text(text.replace("12", "[12, 24]"))
        with pytest.raises(rf.InputError, match="2 cells"):
            rf.allocate(log, tmp_path / "design.toml")
    assert tables[0] == tables[1]
    assert tables[0]["propensity_old"][0].as_py() == pytest.approx(
        0.8
    )  # Beta(2, 2) beats Beta(1, 3)


def test_the_command_starts_from_an_empty_file_and_reads_its_own_rows(rmab, tmp_path):
    (tmp_path / "design.toml").write_text(DESIGN)
    (tmp_path / "empty.csv").touch()
    first = rmab("next", "empty.csv", "--design", "design.toml", "--out", "log.csv")
    assert "P(+10%)" in first.stdout, first.stderr
    assert "'+10%" in (tmp_path / "log.csv").read_text()
    rmab("next", "log.csv", "--design", "design.toml", "--out", "new.json")
    rows = json.loads((tmp_path / "new.json").read_text())["rows"]
    assert [(row["round"], row["propensity_old"]) for row in rows] == [
        (t, 0.5) for t in range(5, 9)
    ]
