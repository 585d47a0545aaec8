"""Compute what a store lacks, in rounds if there are precision targets."""

from collections.abc import Iterator
from contextlib import closing

from rmab_fast.engine.run import Progress
from rmab_fast.study.cell import Cell
from rmab_fast.study.precision import next_look
from rmab_fast.study.runners import Runner
from rmab_fast.study.schedule import Held, batches, first_goal, missing
from rmab_fast.study.store import Store
from rmab_fast.study.tallies import Totals, finished


def compute_missing(
    store: Store, cells: list[Cell], held: Held, totals: Totals, workers: Runner, progress: Progress
) -> list[str]:
    """Gives the cells that reached a cap before their precision target."""
    by_id, imprecise, shown = {cell.id: cell for cell in cells}, set(), 0.0
    goals = {cell.id: first_goal(cell, held) for cell in cells}
    expected = {cell.id: cell.most_replications for cell in cells}
    while goals:
        tasks = [task for name, goal in goals.items() for task in missing(by_id[name], goal, held)]
        # Each round takes its part of what the progress bar has left.
        rest = (task for name in goals for task in missing(by_id[name], expected[name], held))
        work = sum(task.work for task in tasks)
        targeted = [by_id[name] for name in goals if by_id[name].precision]
        whole = max(work, sum(task.work for task in rest) if targeted else 0, 1)
        with closing(
            workers.results(batches(tasks, workers.workers(), workers.sharing))
        ) as results:
            for done, parts in results:
                if parts:
                    store.add(parts)
                progress(shown + (1 - shown) * min(done, work) / whole)
        shown += (1 - shown) * work / whole
        if not targeted:
            break
        for cell, rows, tables, *_ in tasks:
            for table in tables:
                held.setdefault((table, cell.id, cell.views[table]), []).append(rows)
        raised = {}
        for cell, cap, shortfall in _unmet(targeted, totals.update(store.parts("tallies"))):
            if cap <= (goal := goals[cell.id]):
                imprecise.add(cell.id)
            else:
                raised[cell.id] = next_look(goal + 1, cell.precision)
                needed = min(goal * shortfall * shortfall, cap)
                expected[cell.id] = next_look(max(int(needed), goal + 1), cell.precision)
        goals = {name: raised[name] for name in goals if name in raised}
    return [name for name in by_id if name in imprecise]


def _unmet(cells: list[Cell], totals: Totals) -> Iterator[tuple[Cell, int, float]]:
    """Each cell that misses a target, with the largest cap and shortfall of those it misses."""
    by_id = {cell.id: cell for cell in cells}
    for sheet in finished(totals.of("summary", {cell.id: cell.views["summary"] for cell in cells})):
        for name, *metrics in zip(sheet.cells, sheet.estimate, sheet.mcse, sheet.n, strict=True):
            shortfalls = {t: t.shortfall(sheet.keys, *metrics) for t in by_id[name].precision}
            if caps := [t.max_replications for t, value in shortfalls.items() if value > 1]:
                yield by_id[name], max(caps), max(shortfalls.values())
