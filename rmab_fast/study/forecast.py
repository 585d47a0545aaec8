"""What can be known before a sweep: whether its cells can run, and what they will cost."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

from rmab_fast.errors import InputError, at
from rmab_fast.inference.tally import Key
from rmab_fast.machine import memory_limit
from rmab_fast.model.spec import MAX_REPLICATIONS
from rmab_fast.study.cell import HISTOGRAMS, Cell
from rmab_fast.study.precision import Precision
from rmab_fast.study.rows import COUNTS
from rmab_fast.study.schedule import Held, first_goal, missing
from rmab_fast.study.store import Store
from rmab_fast.study.work import Task, play

_SHOWN_CELLS = 40
_METRIC_BYTES = 55  # a metric's sums, and its row in a derived table
_CELL_BYTES = 1200


def try_out(cells: list[Cell]) -> None:
    """Raise now what a method, a user's policy, a trace or a target would raise hours later.

    One replication is played for each kind of cell, where any of them is in doubt.
    """
    samples: dict[Any, Cell] = {}
    for cell in sorted(cells, key=lambda cell: cell.design.horizon):
        design = cell.design
        if cell.traces and (size := _trace_bytes(cell, 8)) > memory_limit() / 4:
            raise InputError(
                f"{cell}: one replication's trace takes {size / 1e9:,.1f} GB, too much for this "
                "machine's memory: use a shorter horizon, or no traces"
            )
        own = tuple(part.fingerprint for part in design.parts.values() if not part.built_in)
        if own or cell.slow_methods or cell.precision:
            kinds = (
                *map(type, vars(design).values()),
                design.uses_probabilities,
                bool(design.delay),
            )
            samples.setdefault((cell.arms, cell.analysis, cell.precision, own, kinds), cell)
    keys: dict[Precision, list[Key]] = defaultdict(list)
    for cell in samples.values():
        with at(cell):
            # The last index, since a method may do extra work on the first few.
            data = play(cell, range(MAX_REPLICATIONS - 1, MAX_REPLICATIONS))
            found = [key for measure in cell.analysis.measures(data) for key in measure.keys]
        for target in cell.precision:
            keys[target] += found
    for target, found in keys.items():
        target.check(found)


def _trace_bytes(cell: Cell, reward: float) -> float:
    """Of one replication that plays every round."""
    arms, design = len(cell.arms), cell.design
    return design.horizon * (
        reward + math.log2(2 * arms) / 8 + 8 * arms * design.uses_probabilities
    )


def _bytes(task: Task) -> float:
    cell, arms = task.cell, len(task.cell.arms)
    each_arm = 24 if cell.arms.random_means else 16
    each = {
        "replications": arms * (each_arm + math.log2(cell.design.horizon) / 8) + 18,
        "traces": _trace_bytes(cell, 0.3 if cell.arms.family in COUNTS else 8),
    }
    summary = cell.analysis.numbers(arms) * _METRIC_BYTES
    curves = (2 * arms + 2) * len(cell.checkpoints) * _METRIC_BYTES
    once = {"summary": summary + _CELL_BYTES, "comparisons": 2 * summary, "curves": curves}
    once[HISTOGRAMS] = 16 * min(len(task.rows), 300) * (arms + 1) * len(cell.checkpoints)
    return sum(len(task.rows) * each.get(table, 0) + once.get(table, 0) for table in task.tables)


class Cost(NamedTuple):
    """Pulls and bytes are upper bounds if designs stop early. Methods' own work is not counted."""

    replications: int
    pulls: int
    bytes: int

    @classmethod
    def of(cls, tasks: list[Task]) -> "Cost":
        pulls = sum(len(task.rows) * task.cell.design.horizon for task in tasks)
        return cls(sum(len(task.rows) for task in tasks), pulls, round(sum(map(_bytes, tasks))))

    def __str__(self) -> str:
        counts = f"{self.replications:,} replications, {self.pulls:,} pulls"
        return f"{counts}, about {_size(self.bytes)} on disk"


def _size(count: float) -> str:
    power = min(int(math.log10(max(count, 1))) // 3, 4)
    return f"{count / 1000**power:,.1f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


class Forecast(NamedTuple):
    """What a sweep has left to do: at `least`, and at `most` if precision targets need more."""

    cells: list[Cell]
    least: Cost
    most: Cost

    @classmethod
    def of(cls, cells: list[Cell], held: Held) -> "Forecast":
        least = [task for cell in cells for task in missing(cell, first_goal(cell, held), held)]
        most = [task for cell in cells for task in missing(cell, cell.most_replications, held)]
        return cls(cells, Cost.of(least), Cost.of(most))

    def __str__(self) -> str:
        lines = [f"{cell.id}  {cell}" for cell in self.cells[:_SHOWN_CELLS]]
        if len(self.cells) > _SHOWN_CELLS:
            lines.append(f"... and {len(self.cells) - _SHOWN_CELLS:,} more")
        lines += [f"cells: {len(self.cells):,}", f"to do: {self.least}"]
        if self.most != self.least:
            lines.append(f"at most, for the precision targets: {self.most}")
        return "\n".join(lines)


def check_room(cells: list[Cell], store: Store, held: Held) -> None:
    """Refuse a sweep that is sure to fill the disk."""
    sure = (cell for cell in cells if not (cell.traces and cell.design.stop))
    needed = sum(_bytes(task) for cell in sure for task in missing(cell, cell.replications, held))
    if needed > 1.5 * (free := store.free_bytes()):
        raise InputError(
            f"this needs about {_size(needed)}, and {store.path} has {_size(free)} free: "
            "use another disk, fewer replications, or no traces"
        )
