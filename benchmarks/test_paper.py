"""`rmab paper` from an empty kernel cache, against a plain Numba loop on the same cells."""

import resource
import time

from benchmarks.baselines import Case, plain_numba
from benchmarks.processes import run_python
from rmab_fast.papers.compare import shipped_study


def _case(cell):
    design = cell.design
    kinds = design.policy.kind, design.randomizer.kind if design.randomizer else "none"
    return Case(*kinds, cell.arms.kind, cell.arms.means, design.horizon, cell.replications)


def _timed(job, who):
    """Seconds on the clock, and of CPU."""
    began, used = time.perf_counter(), sum(resource.getrusage(who)[:2])
    job()
    return time.perf_counter() - began, sum(resource.getrusage(who)[:2]) - used


def test_cold_paper_against_the_plain_loop(benchmark, report, tmp_path):
    """The loop is timed warm, and neither analyses, stores nor draws anything."""
    cases = [_case(cell) for cell in shipped_study("rmab").cells()]
    for case in cases:
        plain_numba(case._replace(horizon=10, replications=2))
    loop, loop_cpu = _timed(lambda: list(map(plain_numba, cases)), resource.RUSAGE_SELF)

    def paper():
        arguments = "-m", "rmab_fast", "paper", "--out", tmp_path / "run"
        run_python(*arguments, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    ours, our_cpu = benchmark.pedantic(_timed, (paper, resource.RUSAGE_CHILDREN), rounds=1)
    assert len(list((tmp_path / "run" / "figures").iterdir())) == 24
    benchmark.extra_info["cpu"] = {"ours": our_cpu, "plain Numba": loop_cpu}
    report("`rmab paper`, from an empty cache, with figures", ours, {"plain Numba": loop}, 1)
