"""The time to a given Monte Carlo error with control variates, over the paper's grid."""

import statistics
import time
from collections import defaultdict

import rmab_fast as rf
from rmab_fast.papers.compare import shipped_study

REPLICATIONS = 20_000
METRICS = ("bias", "pseudo_regret", "realized_regret_per_round")


def _cpu(job, *arguments, **options):
    began = time.process_time()
    return job(*arguments, **options), time.process_time() - began


def costs(cell, seed, replications=REPLICATIONS):
    """For each metric, the seconds and the squared error, without and with them.

    As in a precision target, bias has the error of its worst arm. The fit is in the time.
    """
    warm = rf.simulate(cell.arms, cell.design, replications=1, seed=seed + 1, threads=1)
    warm.summary(variance_reduction=True)
    options = {"replications": replications, "seed": seed, "threads": 1}
    result, simulating = _cpu(rf.simulate, cell.arms, cell.design, **options)
    found = defaultdict(list)
    for reduce in (False, True):
        table, summarising = _cpu(result.summary, variance_reduction=reduce)
        rows = [row for row in table.to_pylist() if row["method"] in (None, "sample_mean")]
        for metric in METRICS:
            error = max(row["mcse"] for row in rows if row["metric"] == metric)
            found[metric].append((simulating + summarising, error**2))
    return found


def test_time_to_a_given_error(benchmark, report, pytestconfig):
    cells, seed = shipped_study("rmab").cells(), pytestconfig.option.draw
    found = benchmark.pedantic(lambda: [costs(cell, seed) for cell in cells], rounds=1)
    for metric in METRICS:
        # The time to the plain run's error. A regret that does not vary has none to cut.
        times = [
            (plain, ours * left / whole)
            for (plain, whole), (ours, left) in (each[metric] for each in found)
            if whole
        ]
        plain, ours = map(statistics.geometric_mean, zip(*times, strict=True))
        job = f"a given error in {metric} by control variates, over the paper's grid"
        # Realised regret gains the most, and is left out of the target.
        group = None if metric == METRICS[-1] else ("control variates, bias and pseudo-regret", 4)
        report(job, ours, {"plain averages": plain}, group=group)
