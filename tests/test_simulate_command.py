import os
import signal
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, strategies as st
from typer.testing import CliRunner

import rmab_fast as rf
from rmab_fast.cli import app
from rmab_fast.cli.spelling import spelled
from rmab_fast.model.arms import Arms
from rmab_fast.model.policies import Policy
from rmab_fast.model.stopping import Stop
from rmab_fast.report import single
from rmab_fast.tabular import Estimate
from tests.conftest import ROOT

SMALL = "--arms gaussian:1,0.5 --policy greedy --horizon 50"


def simulate(flags):
    return CliRunner().invoke(app, ["simulate", *flags.split()], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("text", "annotation", "expected"),
    [
        ("Lil-UCB:Delta=1e-2", Policy, rf.LilUCB(delta=0.01)),
        ("ucb1:sd=1,2", Policy, rf.UCB1(sd=(1, 2))),
        ("gaussian: 1, -0.5, sd = 2", Arms, rf.Gaussian([1, -0.5], 2)),
        ("gaussian:means=[1,2],names=1,b c", Arms, rf.Gaussian([1, 2], names=["1", "b c"])),
        ("student_t:0,df=3", Arms, rf.StudentT([0], 3)),
        ("bernoulli:.1,.2", Arms, rf.Bernoulli([0.1, 0.2])),
        ("poisson:1,2", Arms, rf.Poisson([1, 2])),
        ("exponential:1,2", Arms, rf.Exponential([1, 2])),
        ("resample:[[1,2],[3]]", Arms, rf.Resample([[1, 2], [3]])),
        ("reward_table:[[1,2],[3]]", Arms, rf.RewardTable([[1, 2], [3]])),
        (
            "gaussian:1,0,drift=steps,drift.after=5,drift.means=[[0,1]]",
            Arms,
            rf.Gaussian([1, 0], drift=rf.Steps([5], [[0, 1]])),
        ),
        ("looks=100", rf.Batches | None, rf.Batches(looks=[100])),
        ("batches:10,burn-in=20", rf.Batches | None, rf.Batches(size=10, burn_in=20)),
        ("None", Stop | None, None),
        (
            "posterior_stop:posterior.prior_alpha=2",
            Stop | None,
            rf.PosteriorStop(posterior=rf.Thompson(prior_alpha=2)),
        ),
    ],
)
def test_spelling(text, annotation, expected):
    assert spelled("--flag", text, annotation) == expected


@given(st.lists(st.floats(-1e50, 1e50), min_size=1, max_size=5), st.floats(1e-9, 1e9))
def test_spelling_keeps_every_digit(means, sd):
    text = f"gaussian:{','.join(map(repr, means))},sd={sd!r}"
    assert spelled("--arms", text, Arms) == rf.Gaussian(means, sd)


@given(st.lists(st.sampled_from([*",.=[]:1", "sd", "drift", "trend", "end", "names"]), max_size=9))
def test_any_spelling_gives_arms_or_an_input_error(pieces):
    try:
        outcome = spelled("--arms", f"gaussian:1,{''.join(pieces)}", Arms).kind
    except rf.InputError as error:
        outcome = str(error)
    assert outcome.startswith(("gaussian", "--arms: "))


def test_every_flag_reaches_the_library(monkeypatch):
    monkeypatch.setattr(single, "_CHUNK_NUMBERS", 1000)  # several chunks
    text = simulate(
        "--arms bernoulli:.5,.6,.4,names=a,b,c --policy thompson --randomizer water_filling:2 "
        "--horizon 2e2 --ties first --stop gap_stop:0.3 --choose most_pulled --batches 20 "
        "--delay 3 --allocation floor=0.05 --lower-is-better --method pooled_t --method welch "
        "--contrast 1,a --contrast c,0 --alpha 0.1 --alternative less --correction holm "
        "--replications 250 --seed 4 --start 7 --checkpoints 50,100 --threads 1"
    )
    parts = {"stop": rf.GapStop(0.3), "choose": rf.MostPulled(), "batches": rf.Batches(20)}
    parts |= {"allocation": rf.Allocation(floor=0.05), "delay": 3, "lower_is_better": True}
    design = rf.Design(rf.Thompson(), rf.WaterFilling(2), horizon=200, ties="first", **parts)
    arms = rf.Bernoulli([0.5, 0.6, 0.4], names=["a", "b", "c"])
    result = rf.simulate(arms, design, replications=250, seed=4, start=7, checkpoints=[50, 100])
    summary = result.summary(
        ["pooled_t", "welch"], 0.1, "less", [(1, 0), (2, 0)], correction="holm"
    )
    assert repr(result.design) in text
    for row in summary.to_pylist() + result.curves().to_pylist():
        assert str(Estimate(row["estimate"], row["mcse"])) in text, row


def test_out_prints_the_same_and_keeps_a_run(tmp_path):
    flags = f"{SMALL} --replications 30 --checkpoints 10"
    assert simulate(f"{flags} --traces --out {tmp_path}") == simulate(flags)
    assert len(rf.load(tmp_path).traces) == 30 * 50
    other = flags.replace("greedy", "ucb1")
    assert simulate(f"{other} --out {tmp_path}") == simulate(other)
    assert len(rf.load(tmp_path).cells) == 2


def test_memory_is_flat_in_the_replications():
    def peak(replications):
        tracemalloc.start()
        simulate(f"--arms gaussian:1,0 --policy greedy --horizon 2 --replications {replications}")
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    simulate(SMALL)
    assert peak(2_000_000) < 1.2 * peak(400_000)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arms gaussian:1", "one arm is too few"),
        ("--arms gaussian:1,nan", r"--arms: Gaussian.means\[1\].*finite"),
        ("--arms gaussian", "needs a value for 'means'"),
        ("--arms resample:[[1,2],", "JSON list"),
        ("--policy none", "unknown policy"),
        ("--policy thomson", "Did you mean 'thompson'"),
        ("--policy ucb:delat=0.1", "Did you mean 'delta'"),
        ("--policy ucb:0.1,delta=0.2", "given twice"),
        ("--policy ucb:delta=0,1", "delta"),
        ("--policy round_robin:1", "takes no settings"),
        ("--horizon 1", "at least the number of arms"),
        ("--horizon 1,000", "--horizon"),
        ("--contrast 0,5", "unknown arm"),
        ("--contrast 0", "--contrast"),
        ("--checkpoints 51", "should not pass the horizon"),
        ("--replications 1e30", "at most|--replications"),
        ("--replications 5e9", r"2\^32"),
        ("--traces", "--out"),
    ],
)
def test_bad_input_is_named(flags, message):
    with pytest.raises(rf.InputError, match=message):
        simulate(f"{SMALL} {flags}")


def test_an_error_exits_without_a_traceback(rmab):
    done = rmab("simulate", *SMALL.split(), "--arms", "bernoulli:1.2,0.5")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "1.2" in done.stderr


@pytest.mark.parametrize(
    ("flags", "unwanted"),
    [
        ("--help", {"numba", "scipy", "numpy"}),
        ("simulate --help", {"numba", "scipy", "numpy"}),
        (f"simulate {SMALL}", {"pandas", "matplotlib", "scipy.stats", "pyarrow.parquet"}),
    ],
)
def test_start_up_imports_no_more_than_it_needs(python, flags, unwanted):
    done = python("-X", "importtime", "-m", "rmab_fast", *flags.split())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported) == (0, True)
    assert not imported & unwanted


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize("more", ["", "--out run"])
def test_progress_is_shown_and_ctrl_c_ends_a_long_run(tmp_path, more):
    flags = f"-m rmab_fast simulate {SMALL} --horizon 1e9 {more}".split()
    with subprocess.Popen(
        [sys.executable, *flags],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any(line.startswith("simulate: ") for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


def test_a_score_is_found_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "my_scores.py").write_text("def bold(mean, n):\n    return mean + 1 / n\n")
    monkeypatch.chdir(tmp_path)
    assert spelled("--policy", "custom:my_scores:bold,c=2", Policy).kind == "bold"
    assert spelled("--policy", "custom:my_scores.py:bold", Policy).kind == "bold"


@pytest.mark.parametrize("score", ["scores", ":moss", "../scores:moss"])
def test_a_misspelled_score_shows_the_form(score):
    with pytest.raises(rf.InputError, match="as in 'scores:moss'"):
        spelled("--policy", f"custom:{score}", Policy)
