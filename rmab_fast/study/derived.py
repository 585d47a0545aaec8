"""The tables that are made from the manifest and the tallies, and replaced after each sweep."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from rmab_fast.inference.summary import CURVES, SUMMARY
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.study.cell import HISTOGRAMS, digest
from rmab_fast.study.labels import PARTS, labelled
from rmab_fast.study.tallies import Sheet, Total, Totals, finished, quantiles_of

_CHUNK_SUMS = 1 << 19
_LONGEST = 100  # a list for each arm, in a row for each arm, would grow as K²


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A part's kind goes under its own name, and each of its settings under `name_setting`."""
    if not isinstance(value, Mapping):
        yield name, "none" if value is None and name in PARTS else value
        return
    for key, item in value.items():
        if key in ("kind", "name"):
            yield name, item
        elif key == "rewards":  # pilot data, which the manifest holds
            yield f"{name}_means", Arms.from_dict(value).means
            yield f"{name}_data", digest(item)
        else:  # `arms_means` is a column of numbers, so a law of means goes by another name
            drawn = f"{name}_{key}" == "arms_means" and isinstance(item, Mapping)
            yield from _flattened("arms_random_means" if drawn else f"{name}_{key}", item)


def _column(values: list[Any]) -> pa.Array:
    if any(isinstance(value, list | tuple) for value in values):
        values = [v if v is None or isinstance(v, list | tuple) else [v] for v in values]
    return pa.array(values)


class Derived:
    """Makes each table in `TABLES`. Rows are in the manifest's order of cells."""

    def __init__(self, manifest: Mapping[str, Any], totals: Totals) -> None:
        self._manifest, self._totals = manifest, totals
        self._cells: dict[str, Any] = manifest["cells"]
        self._order = {cell: place for place, cell in enumerate(self._cells)}

    def _stored(self, table: str) -> dict[str, Total]:
        views = {cell: record["views"].get(table) for cell, record in self._cells.items()}
        return self._totals.of(table, views)

    @cached_property
    def cells(self) -> pa.Table:
        """A row for each cell, with a column for each parameter that any cell has."""
        shared, summaries = self._manifest["shared"], self._stored("summary")
        used = {record["arms"] for record in self._cells.values()}
        arms = {key: dict(_flattened("arms", shared[key])) for key in used}
        rows = []
        for cell, record in self._cells.items():
            row = {"cell": cell, **arms[record["arms"]]}
            for name, value in record["design"].items():
                if name != "kind":
                    row.update(_flattened(name, value))
            count = summaries[cell].replications if cell in summaries else 0
            rows.append(row | record["settings"] | {"replications": count})
        names = dict.fromkeys(k for row in rows for k, value in row.items() if value is not None)
        owners = ["cell", "arms", *Design.settings()]

        def place(name: str) -> tuple[int, str]:
            found = (i for i, owner in enumerate(owners) if f"{name}_".startswith(f"{owner}_"))
            return next(((i, name) for i in found), (len(owners), ""))

        columns = {k: _column([row.get(k) for row in rows]) for k in sorted(names, key=place)}
        return labelled(pa.table(columns))

    def _quantiles(self, cells: Iterable[str], table: str) -> Iterator[Sheet]:
        """Their rows in the summary or the curves, for those of these cells that have any."""
        views = {cell: self._cells[cell]["views"].get(HISTOGRAMS) for cell in cells}
        for cell, total in self._totals.of(HISTOGRAMS, views).items():
            yield quantiles_of(cell, total, self._cells[cell]["quantiles"], table == "curves")

    def _metrics(self, totals: dict[str, Total], table: str) -> tuple[np.ndarray, pa.Table]:
        """The rows of these cells, and the place of each row's cell in `cells`."""
        schema = CURVES if table == "curves" else SUMMARY
        places, tables = [np.empty(0, int)], [schema.empty_table()]
        more = () if table == "comparisons" else self._quantiles(totals, table)
        for sheet in chain(finished(totals), more):
            places.append(np.repeat([self._order[cell] for cell in sheet.cells], len(sheet.keys)))
            each = np.tile(np.arange(len(sheet.keys)), len(sheet.cells))
            columns = [
                getattr(sheet, field.name).ravel()
                if field.name in sheet._fields
                else pa.array([getattr(key, field.name) for key in sheet.keys], field.type).take(
                    each
                )
                for field in schema
            ]
            tables.append(pa.table(columns, schema=schema))
        place, rows = np.concatenate(places), pa.concat_tables(tables)
        if len(tables) <= 2:
            return place, rows
        by_cell = np.argsort(place, kind="stable")
        return place[by_cell], rows.take(by_cell)

    def _leading(self, table: str) -> pa.Table:
        """The columns that come before a cell's metrics."""
        if table == "curves":
            return self.cells.select(["cell"])
        cells = self.cells.drop_columns("setting")
        if table == "comparisons":
            baselines = [record["baseline"] for record in self._cells.values()]
            cells = cells.add_column(1, "baseline", pa.array(baselines, pa.string()))
        for place, field in enumerate(cells.schema):
            if pa.types.is_list(field.type):
                lists = [v if v and len(v) <= _LONGEST else None for v in cells[place].to_pylist()]
                cells = cells.set_column(place, field, pa.array(lists, field.type))
        return cells

    def chunks(self, table: str) -> Iterator[pa.Table]:
        """One of `TABLES`, some cells at a time."""
        if table == "cells":
            yield self.cells
            return
        leading = self._leading(table)
        for totals in _grouped(self._stored(table)):
            place, rows = self._metrics(totals, table)
            cells = leading.take(place)
            yield pa.table(cells.columns + rows.columns, cells.column_names + rows.column_names)


def _grouped(totals: dict[str, Total]) -> Iterator[dict[str, Total]]:
    """At least one group, so that an empty table still has its columns."""
    group: dict[str, Total] = {}
    size = 0
    for cell, total in totals.items():
        if size > _CHUNK_SUMS:
            yield group
            group, size = {}, 0
        group[cell], size = total, size + len(total.sums)
    yield group
