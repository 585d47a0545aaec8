"""A sweep's peak memory, in a process of its own, as the run grows tenfold."""

import shutil
import subprocess
import sys

import pytest

SWEEP = """
import sys
import rmab_fast as rf

arms = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])
study = rf.Study(arms=arms, policy="greedy", randomizer="water_filling", **{settings})
rf.sweep(study, sys.argv[1])
# The peak in getrusage is inherited from the parent process, and Linux's own is not.
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


@pytest.mark.parametrize(
    ("replications", "horizon", "traces"),
    [
        pytest.param(10**7, 100, False, id="1e7 replications"),
        pytest.param(10**5, 10**4, True, id="1e9 pulls of traces, 9 GB on disk"),
    ],
)
def test_memory_is_flat(benchmark, note, tmp_path, replications, horizon, traces):
    def peak(count):
        script = SWEEP.format(
            settings={"replications": count, "horizon": horizon, "traces": traces}
        )
        try:
            return (
                int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "run"])) / 1e6
            )
        finally:
            shutil.rmtree(tmp_path / "run", ignore_errors=True)

    peak(1)  # compiles
    tenth, whole = peak(replications // 10), benchmark.pedantic(peak, (replications,), rounds=1)
    job = f"{replications:,} replications, T = {horizon:,}{', traces' * traces}"
    note(f"peak memory of a sweep, {job}: {whole:.0f} MB, and {tenth:.0f} MB for a tenth")
    assert whole < min(1000, 1.25 * tenth)
