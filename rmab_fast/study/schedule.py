"""Find what a folder lacks, and cut it into batches of bounded time and memory."""

import math
from collections.abc import Iterator
from itertools import pairwise

from rmab_fast.random.streams import LANES
from rmab_fast.study.cell import Cell
from rmab_fast.study.precision import next_look
from rmab_fast.study.work import Task

Held = dict[tuple[str, str, str], list[range]]

_LEAST_WORK, _MOST_WORK = 1 << 21, 1 << 27  # pulls in a batch: the most that a kill loses
_TASK_WORK = 1 << 15  # what Python costs for each task
_NUMBERS = 1 << 21  # that a task or a batch may hold in memory
_METHOD_COST = 50  # a guess at the pulls that a slow method spends on each pull, beside its replays


def _work(cell: Cell, tables: frozenset[str]) -> float:
    """Of one replication."""
    costs = (_METHOD_COST + getattr(method, "replays", 0) for method in cell.slow_methods)
    analysis = len(tables & {"summary", "comparisons"}) * sum(costs)
    return cell.design.horizon * (1 + ("comparisons" in tables) + analysis)


def _kept(cell: Cell, tables: frozenset[str]) -> int:
    """How many numbers of one replication are written, at most."""
    arms, design = len(cell.arms), cell.design
    sizes = {
        "replications": (3 + bool(cell.arms.random_means)) * arms + 4,
        "traces": design.horizon * (1 + arms * design.uses_probabilities),
    }
    return sum(sizes.get(table, 0) for table in tables)


def _measured(cell: Cell, tables: frozenset[str]) -> int:
    """How many numbers one replication's measures hold, roughly. A tally has four times that."""
    summary = cell.analysis.numbers(len(cell.arms)) * (3 if "comparisons" in tables else 1)
    return summary + 2 * len(cell.arms) * len(cell.checkpoints)


def first_goal(cell: Cell, held: Held) -> int:
    """The replications to reach before any precision target is next checked."""
    spans = held.get(("summary", cell.id, cell.views["summary"]), [])
    reached = max((span.stop - cell.start for span in spans), default=0)
    resumed = cell.precision and reached > cell.replications
    return next_look(reached, cell.precision) if resumed else cell.replications


def missing(cell: Cell, replications: int, held: Held) -> Iterator[Task]:
    """A task for each stretch of the cell's first `replications` that some table lacks."""
    wanted = range(cell.start, cell.start + replications)
    stored = {
        table: _joined(held.get((table, cell.id, view), [])) for table, view in cell.views.items()
    }
    ends = {end for spans in stored.values() for span in spans for end in (span.start, span.stop)}
    cuts = sorted({wanted.start, wanted.stop, *(end for end in ends if end in wanted)})
    for start, stop in pairwise(cuts):
        tables = frozenset(t for t, spans in stored.items() if not any(start in s for s in spans))
        if tables:
            yield Task(cell, range(start, stop), tables, (stop - start) * _work(cell, tables))


def _joined(spans: list[range]) -> list[range]:
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and joined[-1].stop == span.start:
            span = range(joined.pop().start, span.stop)
        joined.append(span)
    return joined


def batches(tasks: list[Task], workers: int, sharing: int) -> Iterator[list[Task]]:
    """Big tasks are split and small ones joined. Batches shrink at the end, so all end together.

    `sharing` is how many of the workers share one process's memory.
    """
    left = sum(task.work + _TASK_WORK for task in tasks)
    narrowest = min(LANES, math.ceil(sum(len(task.rows) for task in tasks) / workers))
    numbers = max(min(_NUMBERS, 2 * _NUMBERS // sharing), _NUMBERS // 8)
    batch: list[Task] = []
    work = kept = 0.0
    for cell, rows, tables, whole, _ in tasks:
        each, written, measured = whole / len(rows), _kept(cell, tables), _measured(cell, tables)
        room = max(numbers // (written + measured), 1)
        left, work, kept = left - _TASK_WORK, work + _TASK_WORK, kept + 4 * measured
        while rows:
            budget = min(max((left + work) / (3 * workers), _LEAST_WORK), _MOST_WORK)
            size = min(max(int(budget / each), 1 if cell.slow_methods else narrowest), room)
            size = math.ceil(len(rows) / math.ceil(len(rows) / size))
            batch.append(Task(cell, rows[:size], tables, size * each))
            rows, left, work = rows[size:], left - size * each, work + size * each
            kept += size * written
            if 2 * work > budget or 2 * kept > numbers:
                yield batch
                batch, work, kept = [], 0.0, 0.0
    if batch:
        yield batch
