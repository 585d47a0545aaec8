"""The rows of a table that count: not the empty ones, and only those that `where` keeps."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rmab_fast.errors import InputError, at, unknown
from rmab_fast.logs.cells import Column
from rmab_fast.logs.header import FILTER, Titles
from rmab_fast.logs.naming import folded
from rmab_fast.logs.sheets import Columns, read_columns
from rmab_fast.model.spec import validated


class Filter(NamedTuple):
    """The rows whose cell under `title` is among the `values`, or is not if `negated`."""

    title: str
    values: list[str]
    negated: bool = False

    def keeps(self, column: Column) -> np.ndarray:
        codes, labels = column.labels()
        hits = np.zeros(len(labels), bool)
        for value in self.values:
            same = np.array([label == value for label in labels])
            same = same if same.any() else np.array([folded(x) == folded(value) for x in labels])
            if not same.any():
                raise unknown(column.title, value, labels[:50])
            hits |= same
        return (hits != self.negated)[codes]

    def __str__(self) -> str:
        return f"{self.title} is {'not ' * self.negated}{' or '.join(self.values)}"


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _filters_of(where: Any) -> list[Filter]:
    """From a mapping of titles to one value or several, or from text as `site=1,2` or `site!=3`."""
    if isinstance(where, Mapping):
        return [Filter(str(title), list(map(str, _several(v)))) for title, v in where.items()]
    filters = []
    for text in [] if where is None else _several(where):
        if not (parts := re.fullmatch(r"([^=]+?)\s*(!=|==?)(.*)", str(text))) or (
            parts[1].endswith(("<", ">"))
        ):
            raise InputError(f"where = {text!r}: should be TITLE=VALUE or TITLE!=VALUE")
        values = next(csv.reader([parts[3]], skipinitialspace=True)) or [""]
        filters.append(Filter(parts[1].strip(), [v.strip() for v in values], parts[2] == "!="))
    return filters


@dataclass(frozen=True)
class Rows:
    """A table's `columns`, the `titles` that chose them, and `notes` on the rows left out."""

    columns: Columns
    titles: Titles
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns["arm"].cells) if self.columns else 0

    def take(self, places: np.ndarray, *notes: str) -> "Rows":
        columns = {role: column.take(places) for role, column in self.columns.items()}
        return Rows(columns, self.titles, (*self.notes, *notes))


def _without_filler(rows: Rows) -> Rows:
    """Without empty rows, or the header that comes again where two files were joined."""
    reward = rows.columns["reward"]
    empty = reward.blank()
    for column in rows.columns.values():
        empty = empty & column.blank() if empty.any() else empty
    if skipped := int(np.count_nonzero(empty)):
        note = f"Skipped {skipped:,} empty row{'s' * (skipped > 1)}."
        rows = rows.take(np.flatnonzero(~empty), note)
    if not reward.is_numeric() and reward.title.lower() != "success":  # which is also an outcome
        again = pc.equal(rows.columns["reward"].text(), reward.title).to_numpy()
        rows = rows.take(np.flatnonzero(~again)) if again.any() else rows
    return rows


@contextmanager
def reading_from(source: Any) -> Iterator[None]:
    """Name the source in any error, and make those of its parsers errors of input."""
    with at(source if isinstance(source, str | PathLike) else "log"):
        try:
            yield
        except (pa.ArrowException, csv.Error) as error:
            if isinstance(error, MemoryError):
                raise
            raise InputError(repr(str(error))[1:-1][:300]) from None


def read_rows(
    source: Any,
    by: Sequence[str] = (),
    *,
    where: Any = None,
    decimal: str | None = None,
    sheet: str | None = None,
    **given: str | None,
) -> Rows:
    """The rows that `where` keeps, with the columns to group them `by`."""
    decimal = validated("decimal", decimal, Literal[".", ","] | None)
    gave = {role: validated(role, title, str) for role, title in given.items() if title is not None}
    filters = _filters_of(where)
    titles = Titles(gave, [*by, *(f.title for f in filters)])
    columns = read_columns(source, titles, sheet, decimal)
    rows = Rows({role: replace(c, decimal=decimal) for role, c in columns.items()}, titles)
    rows = _without_filler(rows) if len(rows) else rows
    if not filters or not len(rows):
        return rows
    kept = np.all([f.keeps(rows.columns[FILTER + f.title]) for f in filters], axis=0)
    condition = " and ".join(map(str, filters))
    if not kept.any():
        raise InputError(f"there is no row where {condition}")
    note = f"Kept the {kept.sum():,} of {len(rows):,} rows where {condition}."
    return rows.take(np.flatnonzero(kept), note)
