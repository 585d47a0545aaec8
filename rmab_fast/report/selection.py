"""Some cells of a run, with short names that tell them apart."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.design import Design
from rmab_fast.model.spec import Spec, canonical
from rmab_fast.report.tables import Row
from rmab_fast.study import Cell, Run, load
from rmab_fast.study.axes import is_list

Item = TypeVar("Item")
Key = tuple[str | None, str, int | None, int | None]
"""Method, metric, arm and versus."""

_DESIGN = tuple(Design.settings())
_KEY = ("method", "metric", "arm", "versus")
_WORDS = ("ties", "alternative", "correction")  # their values mean little without their names
_HEADS = ("arms_means", "policy_score")  # in a name even if they do not vary
_BOOKKEEPING = ("cell", "replications")


@dataclass(frozen=True, eq=False)
class Entry:
    """A cell with its results. `number` is its place in the run, from 1."""

    number: int
    cell: Cell
    parameters: dict[str, Any]
    summary: dict[Key, Row]
    comparisons: dict[Key, Row]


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


def value_text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value[:6]))}{', …' * (len(value) > 6)}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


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


def _keyed(table: pa.Table, cells: Iterable[str]) -> dict[str, dict[Key, Row]]:
    table = table.select(["cell", *_KEY, "estimate", "mcse", "n"])
    rows: dict[str, dict[Key, Row]] = {cell: {} for cell in cells}
    for row in table.filter(pc.is_in(table["cell"], pa.array(rows, pa.string()))).to_pylist():
        rows[row["cell"]][row["method"], row["metric"], row["arm"], row["versus"]] = row
    return rows


class Selection:
    """The cells of a run that have results, and whose parameters are those in `where`."""

    def __init__(self, run: Run | str | PathLike[str], /, **where: Any) -> None:
        self.where = where
        self.run = run = run if isinstance(run, Run) else load(run)
        rows = [{k: _frozen(v) for k, v in row.items()} for row in run.parameters.to_pylist()]
        places = [place for place, row in enumerate(rows) if row["replications"]]
        if not places:
            raise InputError(f"the run in {run.path} has no results yet")
        for name, wanted in where.items():
            if name not in rows[0]:
                raise unknown("parameter", name, rows[0])
            found = list(dict.fromkeys(value_text(rows[place][name]) for place in places))
            parts = [c.arms if name == "arms" else vars(c.design).get(name) for c in run.cells]
            places = [at for at in places if _matches(rows[at][name], wanted, parts[at])]
            if not places:
                shown = ", ".join(found[:20]) + ", …" * (len(found) > 20)
                raise InputError(f"no cell has {name} = {wanted!r}. Its values here: {shown}")
        self._rows = {place: rows[place] for place in places}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    @cached_property
    def entries(self) -> list[Entry]:
        run, ids = self.run, [row["cell"] for row in self._rows.values()]
        summaries, comparisons = _keyed(run.summary, ids), _keyed(run.comparisons, ids)
        return [
            Entry(place + 1, run.cells[place], row, summaries[cell], comparisons[cell])
            for cell, (place, row) in zip(ids, self._rows.items(), strict=True)
        ]

    def curves(self, entry: Entry) -> list[Row]:
        table = self.run.curves
        return table.filter(pc.equal(table["cell"], entry.cell.id)).to_pylist()


def _owner(column: str) -> str:
    """The part that a column describes: `policy` for `policy_delta`."""
    return next((part for part in ("arms", *_DESIGN) if column.startswith(f"{part}_")), column)


def in_design(column: str) -> bool:
    """Whether a column is the experimenter's choice among others for the same problem."""
    return _owner(column) in _DESIGN and column not in ("horizon", "lower_is_better")


def scenarios(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Cells that differ only in their designs, and so can be ranked against each other."""

    def problem(entry: Entry) -> Hashable:
        columns = (name for name in entry.parameters if name not in _BOOKKEEPING)
        return tuple(entry.parameters[name] for name in columns if not in_design(name))

    return list(grouped(entries, problem).values())


class Names:
    """Names cells by the parameters that vary among them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        columns = [name for name in entries[0].parameters if name not in _BOOKKEEPING]
        self.varying = [name for name in columns if self._varies(name)]
        self.parts = list(dict.fromkeys(map(_owner, self.varying)))

    def _varies(self, column: str) -> bool:
        """A setting does not count if it follows from its kind and from the arms."""
        owner, values = _owner(column), defaultdict(set)
        for entry in self.entries:
            context: tuple[Any, ...] = ()
            if owner != column:
                context = entry.parameters[owner], owner != "arms" and id(entry.cell.arms)
            values[context].add(entry.parameters[column])
        return any(len(found) > 1 for found in values.values())

    def keeping(self, columns: Collection[str]) -> "Names":
        """Names made of only some of the varying columns."""
        kept = copy(self)
        kept.varying = [name for name in self.varying if name in columns]
        kept.parts = [part for part in self.parts if part in map(_owner, kept.varying)]
        return kept

    def of_scenarios(self) -> "Names":
        return self.keeping([name for name in self.varying if not in_design(name)])

    @cached_property
    def moving_arm(self) -> int | None:
        """The arm whose mean varies, if no other's does. `arms_means` is then that number."""
        means = {entry.cell.arms.means for entry in self.entries}
        if len(set(map(len, means))) > 1:
            return None
        moving = [arm for arm, each in enumerate(zip(*means, strict=True)) if len(set(each)) > 1]
        return moving[0] if len(moving) == 1 else None

    def value(self, entry: Entry, column: str) -> Any:
        if column == "arms_means" and self.moving_arm is not None:
            return entry.cell.arms.means[self.moving_arm]
        return entry.parameters[column]

    def values(self, column: str) -> set[Any]:
        return {self.value(entry, column) for entry in self.entries} - {None}

    @cached_property
    def axis(self) -> str | None:
        """The numeric parameter with the most values, if it has three or more."""
        counts = {name: len(self.values(name)) for name in self.varying if self.is_numeric(name)}
        counts.pop("seed", None)
        return max((c for c in counts if counts[c] > 2), key=counts.__getitem__, default=None)

    def is_numeric(self, column: str) -> bool:
        return all(type(value) in (int, float) for value in self.values(column))

    def part(self, entry: Entry, part: str, without: str | None = None) -> str:
        """A part's kind with the settings that vary, or a plain parameter's value."""
        settings = [
            f"{name.removeprefix(f'{part}_')}={value_text(entry.parameters[name])}"
            for name in self.varying
            if _owner(name) == part and name not in (part, without, *_HEADS)
            if entry.parameters[name] is not None
        ]
        if part == "arms" and without != "arms_means":
            settings.insert(0, value_text(entry.cell.arms.means))
        head = entry.parameters.get(f"{part}_score") or entry.parameters[part]
        return value_text(head) + f"({', '.join(settings)})" * bool(settings)

    def __call__(self, entry: Entry, without: str | None = None) -> str:
        """The cell's name, perhaps `without` one column."""
        words = []
        for part in self.parts:
            text = self.part(entry, part, without)
            if text == "none":
                words.append(f"no {part}")
            elif part != without:
                is_kind = isinstance(entry.parameters[part], str) and part not in _WORDS
                words.append(text if is_kind else f"{part}={text}")
        return ", ".join(words) or self.part(entry, "policy")
