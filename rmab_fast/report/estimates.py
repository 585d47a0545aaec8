"""A run's estimates as arrays with a row for each cell, from which tables and plots are made."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rmab_fast.errors import unknown
from rmab_fast.inference.metrics import SAMPLE_MEAN
from rmab_fast.report.selection import KEY, Key, Selection, grouped
from rmab_fast.words import words

Array = NDArray[np.floating[Any]]


class Values(NamedTuple):
    """Estimates and their standard errors, as cells × points. NaN stands for what is absent."""

    estimate: Array
    mcse: Array


def _array(column: Any, dtype: Any) -> NDArray[Any]:
    """A column without nulls. Arrow's `to_numpy` would import pandas, which is slow."""
    return np.from_dlpack(column.combine_chunks()).astype(dtype, copy=False)


class Estimates:
    """A table of metrics, looked up by the columns in `key`. Curves have several points a cell."""

    def __init__(self, table: pa.Table, ids: pa.Array, key: Sequence[str] = KEY) -> None:
        numbers = [
            name for name in ("estimate", "mcse", "n", "round") if name in table.column_names
        ]
        table = table.select(["cell", *key, *numbers]).filter(pc.is_in(table["cell"], ids))
        self._count, self._made = len(ids), dict[Any, Values]()
        self._cell = _array(pc.index_in(table["cell"], ids), np.int64)
        self._numbers = {name: _array(table[name], float) for name in numbers}
        code: Any = np.zeros(len(table), np.int64)
        for name in key:
            encoded = table[name].combine_chunks().dictionary_encode(null_encoding="encode")
            code = code * len(encoded.dictionary) + np.from_dlpack(encoded.indices)
        order = np.argsort(code, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(code[order])) + 1) if len(code) else []
        groups.sort(key=lambda rows: rows[0])
        columns = [table[name].combine_chunks() for name in key]
        self._rows: dict[Any, NDArray[np.intp]] = {
            tuple(column[int(rows[0])].as_py() for column in columns): rows for rows in groups
        }
        self.keys: list[Any] = list(self._rows)

    def spread_out(self, key: Any, column: str) -> Array:
        """One column of a key's rows, as cells × points."""
        rows = self._rows.get(key, np.empty(0, int))
        cell, index = self._cell[rows], np.arange(len(rows))
        # A cell's rows are together, so each point's place counts from the cell's first row.
        point = index - np.maximum.accumulate(np.where(np.diff(cell, prepend=-1), index, 0))
        values = np.full((self._count, point.max(initial=0) + 1), np.nan)
        values[cell, point] = self._numbers[column][rows]
        return values

    def __getitem__(self, key: Any) -> Values:
        if key not in self._made:
            self._made[key] = Values(self.spread_out(key, "estimate"), self.spread_out(key, "mcse"))
        return self._made[key]

    def largest(self, keys: Iterable[Any]) -> Values:
        """For each cell, whichever of these estimates is furthest from zero."""
        estimate, mcse = np.full((2, self._count, 1), np.nan)
        for rows in (self._rows[key] for key in keys):
            cell, new = self._cell[rows], self._numbers["estimate"][rows]
            further = ~np.isnan(new) & ~(abs(new) <= abs(estimate[cell, 0]))
            estimate[cell[further], 0] = new[further]
            mcse[cell[further], 0] = self._numbers["mcse"][rows[further]]
        return Values(estimate, mcse)

    def metrics(self, method: str | None = None) -> list[str]:
        return list(dict.fromkeys(key[1] for key in self.keys if method in (None, key[0])))

    def defined_metrics(self) -> list[str]:
        """Those that have a finite value in some cell."""
        finite = np.isfinite(self._numbers["estimate"])
        return list(dict.fromkeys(key[1] for key, rows in self._rows.items() if finite[rows].any()))

    def by_method(self, metric: str) -> dict[str | None, list[Key]]:
        """Each method's keys for a metric: only the contrasts', if every method has some."""
        keys = [key for key in self.keys if key[1] == metric]
        if not keys:
            raise unknown("metric", metric, self.metrics())
        contrasts = [key for key in keys if key[3] is not None]
        enough = {key[0] for key in contrasts} == {key[0] for key in keys}
        return grouped(contrasts if enough else keys, lambda key: key[0])


class Results:
    """The estimates of some cells, with the names of their arms."""

    def __init__(self, cells: Selection) -> None:
        self.cells, self.labels = cells, cells.labels
        self.summary = Estimates(cells.run.summary, cells.ids)

    @cached_property
    def comparisons(self) -> Estimates:
        return Estimates(self.cells.run.comparisons, self.cells.ids)

    @cached_property
    def curves(self) -> Estimates:
        return Estimates(self.cells.run.curves, self.cells.ids, ("metric", "arm"))

    @cached_property
    def largest_bias(self) -> Values:
        return self.summary.largest(k for k in self.summary.keys if k[:2] == (SAMPLE_MEAN, "bias"))

    @cached_property
    def _arm_names(self) -> set[tuple[str, ...] | None]:
        return {row.get("arms_names") for row in self.cells.rows}

    def arm_name(self, arm: int) -> str:
        """Its name, or its index if the cells name it differently."""
        found = {n[arm] if n else str(arm) for n in self._arm_names if not n or arm < len(n)}
        return found.pop() if len(found) == 1 else str(arm)

    def target(self, key: Key) -> str:
        """The arm or the contrast that a key is about."""
        return " - ".join(self.arm_name(arm) for arm in key[2:] if arm is not None)

    def subject(self, key: Key) -> str:
        """A key's method and target, in words."""
        target = self.target(key)
        return ", ".join(filter(None, (method_name(key[0]), target and f"arm {target}")))


def method_name(method: str | None) -> str:
    kind, bracket, settings = (method or "").partition("(")
    return words(kind) + f" ({settings}" * bool(bracket)
