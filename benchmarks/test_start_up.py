"""A warm `rmab simulate` of a small cell, against the least that any Numba program pays."""

from functools import partial

from benchmarks.processes import run_python
from benchmarks.timing import seconds

TRIVIAL = "import numba\n\n@numba.njit(cache=True)\ndef f(x):\n    return x + 1\n\nf(1)\n"
SIMULATE = "-m rmab_fast simulate --arms gaussian:1,0.5 --policy thompson --horizon 100"


def test_start_up(measure, report, tmp_path):
    (tmp_path / "trivial.py").write_text(TRIVIAL)
    floor = seconds(partial(run_python, tmp_path / "trivial.py"), repeats=5)
    ours = measure(partial(run_python, *SIMULATE.split()))
    report("`rmab simulate` of a small cell", ours, {"a cached trivial kernel": floor}, 1 / 1.5)
