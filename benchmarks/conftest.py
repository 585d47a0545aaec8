"""Every benchmark adds rows to one table of ratios, which is printed worst first."""

import os
import platform
import statistics
from collections import defaultdict
from typing import NamedTuple

import pytest

from benchmarks.timing import seconds


class Row(NamedTuple):
    """`ratio` is the baseline's time over ours, and `target` the least that it should be."""

    job: str
    ours: float
    baseline: str
    theirs: float
    target: float | None
    group: tuple[str, float] | None  # a name, and the target for its geometric mean

    @property
    def ratio(self):
        return self.theirs / self.ours


_rows, _notes = [], []


def pytest_addoption(parser):
    parser.addoption("--draw", type=int, help="seed of the sampled jobs; by default a fresh one")


def pytest_configure(config):
    if config.option.draw is None:
        config.option.draw = int.from_bytes(os.urandom(3))


@pytest.fixture
def report(benchmark):
    """Add a row from times in seconds. Of several baselines, the fastest counts."""

    def add(job, ours, baselines, target=None, group=None):
        name = min(baselines, key=baselines.get)
        _rows.append(Row(job, ours, name, baselines[name], target, group))
        benchmark.extra_info[job] = {"ours": ours, **baselines}

    return add


@pytest.fixture
def note():
    """Add a line under the table, for a figure that is not a time."""
    return _notes.append


@pytest.fixture
def measure(benchmark):
    """Time our side of a benchmark, warm. pytest-benchmark records it."""

    def best(job, repeats=5):
        return benchmark.pedantic(seconds, (job, repeats), rounds=1)

    return best


def _time(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def _times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def _verdict(ratio, target):
    return "" if target is None else f"{target:.3g}×{'' if ratio >= target else ', missed'}"


def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    write(f"\n{platform.machine()}, {os.cpu_count()} cores, --draw {config.option.draw}\n")
    write("| ratio | target | job | ours | baseline |\n|---:|---|---|---:|---|")
    groups = defaultdict(list)
    for row in sorted(_rows, key=lambda row: row.ratio / (row.target or 1e-9)):
        cells = f"{_verdict(row.ratio, row.target)} | {row.job} | {_time(row.ours)}"
        write(f"| {_times(row.ratio)} | {cells} | {row.baseline}, {_time(row.theirs)} |")
        groups[row.group].append(row.ratio)
    groups.pop(None, None)
    write("\n| geometric mean | target | jobs |\n|---:|---|---|")
    for (name, target), ratios in groups.items():
        mean = statistics.geometric_mean(ratios)
        write(f"| {_times(mean)} | {_verdict(mean, target)} | {name} |")
    write("".join(f"\n- {line}" for line in _notes))
