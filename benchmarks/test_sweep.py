"""What a sweep costs beyond simulating: for many small cells, for traces, and on Dask."""

import shutil
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import rmab_fast as rf
from benchmarks.timing import seconds
from rmab_fast import papers
from rmab_fast.study.rows import TraceRows
from rmab_fast.study.store import Store

ARMS = rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25])


def once(benchmark, job):
    benchmark.pedantic(job, rounds=1)
    return benchmark.stats.stats.min


@pytest.fixture
def folders(tmp_path):
    yield (tmp_path / str(number) for number in count())
    shutil.rmtree(tmp_path)


def test_5000_small_cells(benchmark, report, folders):
    def study(scales):
        randomizer = {"kind": "water_filling", "scale": np.linspace(1, 20, scales)}
        return rf.Study(arms=ARMS, policy=["greedy", "ucb1"], randomizer=randomizer, horizon=200)

    def bare(cells):
        for cell in cells:
            rf.simulate(cell.arms, cell.design, replications=1000, seed=0)

    bare(study(2).cells())
    rf.sweep(study(2), next(folders))
    cells, out = study(2500).cells(), next(folders)
    tenths = [cells[first::10] for first in range(10)]
    simulating = 10 * seconds(lambda: bare(tenths.pop()), repeats=9, budget=10)
    sweeping = once(benchmark, lambda: rf.sweep(study(2500), out))
    rerun = seconds(lambda: rf.sweep(study(2500), out))
    report("a sweep of 5,000 small cells", sweeping, {"bare `simulate` calls": simulating}, 1 / 2)
    report("the same sweep, finished and run again", rerun, {"the sweep": sweeping}, 10)


def test_writing_traces(benchmark, report, folders):
    """One thread each, from a result's arrays and from a finished Arrow table."""
    design = rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=10_000)
    result, store = (
        rf.simulate(ARMS, design, replications=500, seed=0, traces=True),
        Store(next(folders)),
    )
    store.path.mkdir()

    def ours():
        rows = TraceRows()
        rows.add("0123456789abcdef", result)
        store.add({"traces": rows.encode()})

    ours()
    table = pq.read_table(store.parts("traces")[0], read_dictionary=["cell"]).combine_chunks()
    plain = {"compression": "none", "use_dictionary": ["cell"]}
    writers = (lambda o=o: pq.write_table(table, store.path / "x", **o) for o in ({}, plain))
    theirs = min(map(seconds, writers))
    benchmark.pedantic(ours, rounds=3)
    own = benchmark.stats.stats.min
    report("writing 5·10⁶ rows of traces", own, {"pyarrow": theirs}, 0.5)


def test_two_dask_workers_on_the_papers_grid(benchmark, report, folders):
    from distributed import Client, LocalCluster

    study = rf.Study.from_file(Path(papers.__file__).with_name("rmab.toml"))
    local = seconds(lambda: rf.sweep(study, next(folders), threads=2), budget=15)

    def remotely(client):
        rf.sweep(study, next(folders), client=client)

    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        remote = benchmark.pedantic(seconds, (partial(remotely, client), 3, 15))
    report("the paper's grid on two Dask workers", remote, {"two local threads": local}, 0.8)
