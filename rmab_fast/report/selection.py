"""The cells of a run that a user picks by their parameters."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.spec import Spec, canonical
from rmab_fast.report.tables import Row
from rmab_fast.study import Cell, Run, load
from rmab_fast.study.axes import is_list
from rmab_fast.study.labels import Labels, Parameters, parameter_rows

Item = TypeVar("Item")
Source = Run | str | PathLike[str]
Key = tuple[str | None, str, int | None, int | None]
"""Method, metric, arm and versus."""

KEY = ("method", "metric", "arm", "versus")


@dataclass(frozen=True, eq=False)
class Entry:
    """A cell with its summary. `number` is its place in the run, from 1."""

    number: int
    cell: Cell
    parameters: Parameters
    summary: dict[Key, Row]


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most` of the items, evenly spaced from the first to the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(i * (len(items) - 1) / max(most - 1, 1))] for i in range(most)]


def _as_typed(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_typed, value[:6]))}{', …' * (len(value) > 6)}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _matches(value: Any, wanted: Any, part: Any = None) -> bool:
    """`wanted` is a value, a list of allowed values, or either as typed on a command line.

    An object is compared with the cell's own `part`, in the settings that it does not leave open.
    """
    if isinstance(wanted, Spec):
        settings = (name for name in wanted.settings() if getattr(wanted, name) is not None)
        same = (getattr(part, name) == getattr(wanted, name) for name in settings)
        return type(part) is type(wanted) and all(same)
    if isinstance(value, tuple):
        entries = wanted.strip("[]").split(",") if isinstance(wanted, str) else wanted
        fits = is_list(entries) and len(entries) == len(value)
        if fits and all(map(_matches, value, entries)):
            return True
    if is_list(wanted):
        return any(_matches(value, one, part) for one in wanted)
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return value == wanted or str(value) == wanted or value == float(wanted)
        except (TypeError, ValueError):
            return False
    return canonical(value) == canonical(wanted)


class Selection:
    """The cells of a run that have results, and whose parameters are those in `where`.

    `places` are their places in the run, from 0.
    """

    def __init__(self, run: Source, /, **where: Any) -> None:
        self.where = where
        self.run = run = run if isinstance(run, Run) else load(run)
        self._every = rows = parameter_rows(run.parameters)
        places = [place for place, row in enumerate(rows) if row["replications"]]
        if not places:
            raise InputError(f"the run in {run.path} has no results yet")
        for name, wanted in where.items():
            if name not in rows[0]:
                raise unknown("parameter", name, rows[0])
            found = list(dict.fromkeys(_as_typed(rows[place][name]) for place in places))
            parts: list[Any] = [None] * len(rows)
            if any(isinstance(one, Spec) for one in (wanted if is_list(wanted) else [wanted])):
                parts = [c.arms if name == "arms" else vars(c.design).get(name) for c in run.cells]
            places = [at for at in places if _matches(rows[at][name], wanted, parts[at])]
            if not places:
                shown = ", ".join(found[:20]) + ", …" * (len(found) > 20)
                raise InputError(f"no cell has {name} = {wanted!r}. Its values here: {shown}")
        self.places = places

    def keeping(self, places: Iterable[int]) -> "Selection":
        """Only the cells at these places in the run, in this order."""
        kept = object.__new__(Selection)
        kept.where, kept.run, kept._every = self.where, self.run, self._every
        kept.places = list(places)
        return kept

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    @cached_property
    def rows(self) -> list[Parameters]:
        return [self._every[place] for place in self.places]

    @cached_property
    def ids(self) -> pa.Array:
        return self.run.parameters["cell"].take(self.places).combine_chunks()

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.rows, named=self.where)

    @cached_property
    def entries(self) -> list[Entry]:
        table = self.run.summary.select(["cell", *KEY, "estimate", "mcse", "n"])
        summaries: dict[str, dict[Key, Row]] = defaultdict(dict)
        for row in table.filter(pc.is_in(table["cell"], self.ids)).to_pylist():
            summaries[row["cell"]][row["method"], row["metric"], row["arm"], row["versus"]] = row
        return [
            Entry(place + 1, self.run.cells[place], row, summaries[row["cell"]])
            for place, row in zip(self.places, self.rows, strict=True)
        ]

    def curves(self, entry: Entry) -> list[Row]:
        table = self.run.curves
        return table.filter(pc.equal(table["cell"], entry.cell.id)).to_pylist()
