"""A running trial: its secret seed, its record, and decisions that stand."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings, strategies as st
from scipy import stats

import rmab_fast as rf
from rmab_fast.logs import keeping
from rmab_fast.logs.evidence import evidence
from rmab_fast.logs.setting import Setting
from rmab_fast.planning.design_file import design_file
from rmab_fast.spreadsheet import write_csv

NAMES, SEED = ["control", "low", "high"], 2**60 + 11
THOMPSON = rf.Thompson(family="bernoulli")
TRIAL = rf.Design(
    THOMPSON,
    horizon=90,
    batches=rf.Batches(size=30),
    allocation=rf.Allocation(floor=0.05),
    stop=rf.PosteriorStop(0.97, drop=0.05),
)
DESIGN = """
arms = ["control", "low", "high"]
horizon = 90
policy = { kind = "thompson", family = "bernoulli" }
batches = { size = 30 }
allocation = { floor = 0.05 }
stop = { kind = "posterior_stop", superiority = 0.97, drop = 0.05 }
"""


@pytest.fixture(autouse=True)
def _new_process():
    keeping._remembered.clear()


def columns(arm, reward):
    return {"arm": [NAMES[k] for k in arm], "reward": list(reward)}


def chance_of_best(arm, reward, among):
    """By the midpoint rule, from SciPy's Beta distribution."""
    x, known = (np.arange(4000) + 0.5) / 4000, [reward[(arm == k) & (reward >= 0)] for k in among]
    laws = np.array([[1 + y.sum(), 1 + len(y) - y.sum()] for y in known]).T[:, :, None]
    below = stats.beta.cdf(x, *laws).clip(1e-300)
    return (stats.beta.pdf(x, *laws) * below.prod(axis=0) / below).mean(axis=1)


designs = st.builds(
    rf.Design,
    st.sampled_from([THOMPSON, THOMPSON, rf.Greedy()]),
    horizon=st.integers(30, 70),
    delay=st.integers(0, 6),
    batches=st.none() | st.builds(rf.Batches, size=st.integers(4, 15)),
    allocation=st.builds(rf.Allocation, floor=st.sampled_from([0, 0.1])),
    stop=st.none()
    | st.builds(rf.PosteriorStop, st.floats(0.8, 0.99), st.floats(0, 0.1), st.floats(0.01, 0.15))
    | st.builds(
        rf.ControlStop,
        st.floats(0.85, 0.99),
        st.floats(0.01, 0.2),
        on_success=st.sampled_from(["stop", "continue", "promote"]),
    ),
    opening=st.sampled_from(["shuffled", "turns", "random"]),
)


@settings(max_examples=30, phases=[Phase.generate])  # shrinking whole trials takes minutes
@given(designs, st.integers(0, 2**32), st.booleans(), st.sampled_from([None, 3, 11]))
def test_any_trial_that_follows_its_assignments_keeps_its_decisions(design, seed, filed, count):
    rng, folder = np.random.default_rng(seed), tempfile.TemporaryDirectory()
    rates, record = rng.random(3), Path(folder.name, "trial.jsonl") if filed else None
    arm, reward, arrival, out, last = np.empty(0, int), np.empty(0), np.empty(0), set(), 0
    keeping._remembered.clear()
    planned = design
    if filed:  # as a plan hands it over
        arms, planned = rf.Bernoulli(rates, names=NAMES), Path(folder.name, "design.toml")
        planned.write_text(design_file(design.resolve(arms.known), arms, rf.Analysis(), 0, []))

    def ask(reward, **more):
        options = {"arms": NAMES, "family": "bernoulli", "count": count, "record": record}
        return rf.allocate(columns(arm, reward), planned, seed=seed, **options, **more)

    while True:
        known = np.where(arrival <= len(arm), reward, np.nan)
        new = ask(known, final=True)
        again = ask(reward)  # every outcome that will ever arrive has now done so
        assert (again.table, again.decision, again.chosen) == (new.table, new.decision, new.chosen)
        assert str(again.look) == str(new.look)
        assert not [note for note in again.notes if "seed" not in note]
        if new.look and new.look.round == len(arm) > last:
            due = len(arm) - design.delay * (len(arm) < design.horizon)
            seen = np.where(np.arange(len(arm)) < due, known, -1)
            assert new.look.outcomes.tolist() == np.bincount(arm, seen >= 0, 3).tolist()
            if isinstance(design.stop, rf.PosteriorStop):
                among = sorted({0, 1, 2} - out)
                found = [new.look.ruling.arms[k].probabilities["P(best)"] for k in among]
                assert found == pytest.approx(chance_of_best(arm, seen, among), abs=1e-3)
        if not len(new.arm):
            break
        assert not new.probabilities[:, sorted(out)].any()
        if new.look and new.look.ruling:
            decided = {k for k, each in enumerate(new.look.ruling.arms) if each.decision}
            promoted = getattr(design.stop, "on_success", "") == "promote"
            worse = {k for k in decided if new.look.ruling.arms[k].decision != rf.Decision.SUCCESS}
            assert out <= decided
            out = worse if promoted else decided
        last, size = len(arm), len(new.arm)
        lateness = rng.integers(25, size=size) * (rng.random(size) < 0.4)
        outcome = np.where(rng.random(size) < 0.1, np.nan, rng.random(size) < rates[new.arm])
        arrival = np.r_[arrival, last + 1 + np.arange(size) + lateness]
        arm, reward = np.r_[arm, new.arm], np.r_[reward, outcome]
    assert new.first == len(arm) + 1
    if not np.isnan(reward).all():
        options = {"arms": NAMES, "methods": "sequence", "record": record}
        found = rf.analyze(columns(arm, reward), planned, **options)
        assert not [note for note in found.notes if re.search("Warning|would have", note)]
    folder.cleanup()


@pytest.fixture
def trial(tmp_path):
    """A log whose first look dropped `low`, while the successes of that arm were still to come."""
    (tmp_path / "design.toml").write_text(DESIGN)
    (log := tmp_path / "log.csv").touch()
    first = rf.allocate(log, tmp_path / "design.toml", seed=SEED)
    place = np.array([np.sum(first.arm[:t] == k) for t, k in enumerate(first.arm)])
    complete = np.where(first.arm == 1, place >= 5, place < 6).astype(float)
    early = np.where((first.arm == 1) & (place >= 5), np.nan, complete)
    write_csv(log, pa.table(columns(first.arm, early)))
    second = rf.allocate(log, tmp_path / "design.toml", seed=SEED)
    arm = np.r_[first.arm, second.arm]
    reward = np.r_[complete, np.arange(30) % 2]
    write_csv(log, pa.table(columns(arm, reward)))
    return log, tmp_path / "design.toml", arm, reward, [first, second]


def test_a_dropped_arm_stays_out_in_a_new_process(trial, rmab):
    log, design, _, _, (_, second) = trial
    assert second.look.to_arrow()["decision"].to_pylist() == ["continue", "inferiority", "continue"]
    assert rf.allocate(log, design, seed=SEED, record=False).probabilities[0, 1] > 0
    done = rmab("next", log, "--design", design, "--seed", SEED, "--out", "new.json")
    assert re.search(r"low .* inferiority +30 +P\(best\) = .* is below 0.05", done.stdout), done
    assert "Thresholds: superiority 0.97, drop 0.05." in done.stdout
    saved = json.loads((log.parent / "new.json").read_text())
    assert {row["propensity_low"] for row in saved["rows"]} == {0}
    assert (saved["look"]["round"], saved["look"]["arms"][1]["outcomes"]) == (60, 10)


def test_without_a_record_the_logs_own_probabilities_keep_an_arm_out(trial):
    _, design, arm, reward, given = trial
    chances = np.concatenate([each.probabilities for each in given])
    log = rf.Log(arm, reward, names=NAMES, propensities=chances)
    assert not rf.allocate(log, design, seed=SEED).probabilities[:, 1].any()


def test_the_record_only_grows_and_tells_what_each_look_saw(trial):
    log, design, arm, _, _ = trial
    path = log.with_name("log.csv.record.jsonl")
    before = path.read_bytes()
    for _ in range(2):
        rf.allocate(log, design, seed=SEED)
    start, *entries = map(json.loads, path.read_text().splitlines())
    assert path.read_bytes().startswith(before)
    assert [(e["rounds"], e["pending"]) for e in entries] == [(0, 0), (30, 5), (60, 0)]
    assert [len(e["arrived"]["round"]) for e in entries] == [0, 25, 35]
    assert entries[0]["assigned"] + entries[1]["assigned"] == arm.tolist()
    assert {(e["version"], e["design_hash"]) for e in entries} == {
        (rf.__version__, start["design_hash"])
    }
    assert len(start["seed"]["fingerprint"]) == 4
    assert str(SEED) not in path.read_text()
    path.write_text(path.read_text().replace('"pending": 5', '"pending": 0'))
    with pytest.raises(rf.InputError, match="line 3: the record was edited"):
        rf.allocate(log, design, seed=SEED)


def test_an_edited_assignment_or_outcome_is_reported(trial):
    log, design, arm, reward, _ = trial
    was, row = NAMES[arm[40]], np.flatnonzero(arm == 0)[0]
    arm[40], reward[row] = 1, 0
    write_csv(log, pa.table(columns(arm, reward)))
    new = rf.allocate(log, design, seed=SEED)
    for notes in new.notes, rf.analyze(log, design).notes:
        assert f"round 41 has low, not {was}" in " ".join(notes)
        assert f"round {row + 1} was 1" in " ".join(notes)
    assert not new.probabilities[:, 1].any()


def test_another_seed_or_design_or_a_shorter_log_is_refused(trial):
    log, design, arm, reward, _ = trial
    with pytest.raises(rf.InputError, match="different seed"):
        rf.allocate(log, design, seed=SEED + 1)
    with pytest.raises(rf.InputError, match="seed that this experiment began with"):
        rf.allocate(log, design)
    with pytest.raises(rf.InputError, match="different stop"):
        rf.allocate(log, TRIAL.replace(stop=rf.PosteriorStop(0.9)), seed=SEED)
    write_csv(log, pa.table(columns(arm[:29], reward[:29])))
    with pytest.raises(rf.InputError, match=r"29 rounds, and by .* it had 30"):
        rf.allocate(log, design, seed=SEED)


def test_the_record_gives_analyze_the_arms_order_and_the_probabilities_used(trial):
    log, _, arm, _, given = trial
    chances = np.concatenate([each.probabilities for each in given])
    setting = Setting.of(TRIAL, arms=None).with_record(keeping.read_record(log, None, {}))
    data, _ = evidence(rf.read_log(log, arms=setting.arms), setting)
    assert (data.whole.arm == arm).all()
    assert (data.whole.propensities == chances).all()


def test_with_no_seed_a_fresh_one_is_offered_and_the_opening_depends_on_it(tmp_path):
    study = DESIGN.replace(
        '["control", "low", "high"]', '{kind = "bernoulli", means = [0.3, 0.3, 0.5]}'
    )
    openings = set()
    for text in DESIGN, study, DESIGN:
        (design := tmp_path / "design.toml").write_text(text)
        with pytest.raises(rf.InputError, match="secret") as refusal:
            rf.allocate(None, design)
        seed = int(re.search(r"\d{15,}", str(refusal.value))[0])
        new = rf.allocate(None, design, seed=seed)
        assert (np.bincount(new.arm).tolist(), new.notes) == ([10, 10, 10], ())
        openings.add(tuple(new.arm))
    assert len(openings) == 3
    assert "guess" in str(rf.allocate(None, design, seed=2024))


def test_the_last_look_waits_for_outcomes_until_they_are_called_lost():
    design, arm = TRIAL.replace(horizon=30), np.arange(30) % 3
    reward = np.r_[arm[:-1] == 2, np.nan]
    waiting = rf.allocate(columns(arm, reward), design, arms=NAMES, seed=SEED)
    assert (len(waiting.arm), waiting.decision, waiting.waiting) == (0, rf.Decision.CAP, 1)
    assert "waits for 1 outcome:" in str(waiting)
    final = rf.allocate(columns(arm, reward), design, arms=NAMES, seed=SEED, final=True)
    assert (final.decision, final.chosen, final.waiting) == (rf.Decision.SUCCESS, 2, 0)


@pytest.mark.parametrize("last", [10.0, np.nan])
def test_a_pending_outcome_does_not_make_the_worse_arm_win(last):
    log = rf.Log([0, 1, 0, 0, 0, 0], [10, 0, 10, 10, 10, last])
    assert rf.allocate(log, rf.Design(rf.Greedy(), horizon=6)).chosen == 0
    design = rf.Design(rf.RoundRobin(), horizon=100, stop=rf.GapStop(1), batches=rf.Batches(size=6))
    new = rf.allocate(rf.Log([0, 1] * 3, [10, 0, 10, 0, last, 0]), design)
    assert (new.decision, new.chosen, new.first) == (rf.Decision.SUCCESS, 0, 7)


@pytest.mark.parametrize("played", [20, 30, 60])
def test_a_log_that_opened_in_turns_with_no_record_goes_on(played, tmp_path):
    design = TRIAL.replace(stop=None)
    old = rf.simulate(
        rf.Bernoulli([0.3, 0.4, 0.5]), design.replace(opening="turns"), seed=1, replications=1
    ).log(0)
    write_csv(log := tmp_path / "log.csv", pa.table(columns(old.arm, old.reward))[:played])
    new = rf.allocate(log, design, arms=NAMES, seed=SEED)
    if played < 30:
        assert np.bincount(np.r_[old.arm[:played], new.arm]).tolist() == [10, 10, 10]
    else:
        assert new.probabilities == pytest.approx(old.propensities[played : played + 30])
    assert not [note for note in rf.analyze(log, design).notes if "Warning" in note]


def test_a_stop_is_never_dated_before_the_logs_end():
    arm, design = np.arange(60) % 3, TRIAL.replace(allocation=rf.Allocation(floor=0.3))
    log = columns(arm, np.r_[arm[:30] == 2, arm[30:] != 2])
    new = rf.allocate(log, design, arms=NAMES, seed=SEED, record=False)
    assert (new.first, len(new.arm)) == (61, 30)
    assert "after round 30" in new.notes[0]
    assert "after round 30" in " ".join(rf.analyze(log, design).notes)


def test_counts_and_a_second_outcome_assign_as_their_rows_do(tmp_path):
    """The first look drops `low` on a row of counts that is later brought up to date."""
    log, answers = tmp_path / "days.csv", []
    rows = "day,arm,n,revenue,sd,bought\n1,control,10,3.5,1,6\n1,low,10,0.5,1,{}\n1,high,10,2,1,6\n"
    reading = {"reward": "revenue", "feedback": "bought", "arms": NAMES, "seed": SEED}
    for text in (
        rows.format(1),
        rows.format(6),
        rows.format(6) + "2,control,15,1,1,9\n2,high,15,2,1,8",
    ):
        log.write_text(text)
        answers.append(rf.allocate(log, TRIAL, **reading))
    arm = np.repeat([0, 1, 2], 10)
    bought = np.tile(np.arange(10), 3) < np.array([6, 1, 6])[arm]
    subjects = rf.Log(arm, 7.5 * bought - 1, feedback=bought, names=NAMES)
    expected = rf.allocate(subjects, TRIAL, seed=SEED)
    assert answers[0].arm.tolist() == answers[1].arm.tolist() == expected.arm.tolist()
    assert str(answers[0].look) == str(expected.look)
    assert (answers[2].first, answers[2].probabilities[:, 1].max()) == (61, 0)


@pytest.mark.parametrize("arms", ['["control", "low", "high"]', "study"])
def test_analyze_takes_its_settings_from_the_design_file_and_keeps_its_secret(trial, arms):
    log, design, *_ = trial
    study = '{kind = "bernoulli", means = [0.3, 0.3, 0.5], names = ["control", "low", "high"]}'
    text = DESIGN.replace('["control", "low", "high"]', study if arms == "study" else arms)
    text += f'seed = {SEED}\nalpha = 0.1\nalternative = "greater"\ncorrection = "holm"\n'
    design.write_text(text + 'contrasts = [["high", "low"]]\nmethods = ["sequence"]\n')
    found = rf.analyze(log, design)
    assert (found.alpha, found.alternative, found.correction, found.seed) == (
        0.1,
        "greater",
        "holm",
        0,
    )
    assert set(found.assumptions) == {"sequence", "naive"}
    assert set(found.table["versus"].to_pylist()) == {None, "low"}
    assert rf.analyze(log, design, alpha=0.05).alpha == 0.05
    if arms == "study":
        design.write_text(text + "[plan]\npower = 0.8\n")
        with pytest.raises(rf.InputError, match="not calibrated yet"):
            rf.allocate(log, design)


def test_logs_assignments_and_findings_are_tables(trial):
    from matplotlib.figure import Figure

    log, design, arm, _, (_, new) = trial
    read, found = rf.read_log(log), rf.analyze(log, design)
    for each, rows in (read, 60), (new, 30), (new.look, 3), (found, len(found.table)):
        assert len(each.to_pandas()) == len(each.to_polars()) == rows
        assert "<td" in each._repr_html_()
    assert read.to_pandas()["arm"].tolist() == [NAMES[k] for k in arm]
    counts = rf.Log([0, 1], [0.25, np.nan], count=[4, 9], names=["a", "<b>"])
    assert "<b>" not in counts._repr_html_()
    assert rf.read_log(counts.to_arrow(), count="count").to_arrow() == counts.to_arrow()
    figure = Figure()
    assert found.plot(ax=figure.subplots(1, 2)) is figure
    assert [axes.get_title() for axes in figure.axes] == ["Arms", "Contrasts"]
