"""Threads, forks, interrupts and the kernel cache, each in a process of its own."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.conftest import ROOT

SETUP = """
import rmab_fast as rf
arms, design = rf.Gaussian([1, 0.5]), rf.Design(rf.Greedy(), rf.WaterFilling(), horizon=100)
def total(seed=1, **options):
    return float(rf.simulate(arms, design, replications=3000, seed=seed, **options).means.sum())
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""
COUNT_COMPILES = """
from numba.core import event
with event.install_recorder("numba:run_pass") as recorder:
    value = total(threads=THREADS)
print(value, len(recorder.buffer))
"""


@pytest.mark.parametrize("layer", ["default", "omp", "workqueue"])
def test_python_threads_and_forked_workers(python, layer):
    script = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
expected = [total(seed) for seed in range(24)]
with ThreadPoolExecutor(6) as pool:
    assert list(pool.map(total, range(24))) == expected
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(total, range(24)).get(100) == expected
"""
    done = python("-c", SETUP + script, NUMBA_THREADING_LAYER=layer)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="TBB is packaged for x86-64")
def test_a_users_own_parallel_code_works_in_a_child_forked_after_ours(python):
    script = """
import os, numba, numpy as np
total()
if not (child := os.fork()):
    os._exit(numba.njit(parallel=True)(lambda x: x.sum())(np.ones(7, int)))
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
"""
    done = python("-c", SETUP + script, NUMBA_NUM_THREADS="2")
    assert done.returncode == 0, done.stderr


def test_ctrl_c_stops_a_run_that_would_take_hours():
    script = """
design = rf.Design(rf.Thompson(), horizon=10**9)
rf.simulate(arms, design, replications=10**4, seed=1, progress=lambda _: print(flush=True))
"""
    process = subprocess.Popen(
        [sys.executable, "-c", SETUP + script],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        for _ in range(8):
            process.stdout.readline()
        time.sleep(0.03)
        process.send_signal(signal.SIGINT)
        later, error = process.communicate(timeout=60)
    finally:
        process.kill()
    assert b"KeyboardInterrupt" in error
    assert later.count(b"\n") < 5  # slices that ran after the signal


def test_a_second_process_compiles_nothing_for_any_kind_of_design(python):
    script = """
def total(threads):
    options = dict(batches=rf.Batches(20), stop=rf.PosteriorStop(), randomizer=rf.LaplaceNoise(9))
    for family in rf.Gaussian, rf.Bernoulli, rf.Poisson:
        for policy in rf.UCB1(), rf.Thompson():
            for design in rf.Design(policy, horizon=300), rf.Design(policy, horizon=30, **options):
                rf.simulate(family([0.6, 0.4]), design, replications=4, seed=1).summary()
    return 0
"""
    script = SETUP + script + COUNT_COMPILES.replace("THREADS", "2")
    assert [python("-c", script).stdout for _ in range(2)][1].split() == ["0", "0"]


def test_the_cache_is_reused_never_stale_and_optional(python, tmp_path):
    package = tmp_path / "site" / "rmab_fast"
    shutil.copytree(ROOT / "rmab_fast", package, ignore=shutil.ignore_patterns("__pycache__"))

    def run(threads=2, before="", **environment):
        script = before + SETUP + COUNT_COMPILES.replace("THREADS", str(threads))
        done = python("-B", "-c", script, PYTHONPATH=str(package.parent), **environment)
        assert done.returncode == 0, done.stderr
        value, compiles = done.stdout.split()
        return float(value), int(compiles)

    value, compiles = run()
    assert compiles > 0
    assert run() == (value, 0)

    # A damaged file costs a recompile, once.
    for pattern, kept in ("*gather*.nbc", 0.5), ("*toss_coins*.nbi", 0), ("*play_groups*.nbc", 0.1):
        for file in package.rglob(pattern):
            file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    repaired, compiles = run()
    assert repaired == value
    assert compiles > 0
    assert run() == (value, 0)

    helper = package / "random" / "philox.py"
    helper.write_text(helper.read_text().replace("range(10)", "range(9)"))
    edited, _ = run()
    assert edited != value

    # Permissions do not bind root, so a file stands where one cache folder would go. The other
    # folder is on a disk that is full.
    for folder in package / "random" / "__pycache__", package / "engine" / "__pycache__":
        shutil.rmtree(folder)
    (package / "random" / "__pycache__").touch()
    assert run(1, FULL_DISK, XDG_CACHE_HOME=os.devnull, HOME=os.devnull)[0] == edited
