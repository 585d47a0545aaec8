"""`read_log`: a table as people keep it, made into a `Log`."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import getfullargspec
from os import PathLike
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from rmab_fast.errors import InputError, unknown
from rmab_fast.logs.cells import Column
from rmab_fast.logs.header import NEEDED, PER_ARM, Titles
from rmab_fast.logs.naming import ArmsGiven, index_of, order_of
from rmab_fast.logs.sheets import Sheet, read_sheet
from rmab_fast.model.log import Log
from rmab_fast.model.spec import MAX_ARMS, MAX_SIZE, validated
from rmab_fast.study.axes import at

_READING = {*Titles._fields, "decimal", "sheet"}
_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum|mean|average", re.IGNORECASE)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableLog(Log):
    """A log read from a table. `notes` tell what reading did to its rows.

    Unless `declared`, its arms are only those that the table mentions.
    """

    notes: tuple[str, ...] = ()
    declared: bool = False


def _without_empty_rows(sheet: Sheet) -> tuple[dict[str, Column], int]:
    count = len(sheet.columns["arm"])
    rows: Any = range(sheet.first_row, sheet.first_row + count)
    columns = {role: Column(c, sheet.titles[role], rows) for role, c in sheet.columns.items()}
    empty = columns["reward"].blank()
    for column in columns.values():
        if not empty.any():
            return columns, 0
        empty = empty & column.blank()
    rows = sheet.first_row + np.flatnonzero(~empty)
    kept = {role: Column(c.cells.filter(~empty), c.title, rows) for role, c in columns.items()}
    return kept, count - len(rows)


def _arms(column: Column) -> tuple[np.ndarray, list[str]]:
    codes, spellings = column.labels()
    if len(spellings) > MAX_ARMS:
        raise InputError(f"{column.title} has {len(spellings):,} values: at most {MAX_ARMS:,} arms")
    if "" in spellings:
        column.refuse((np.array(spellings) == "")[codes], "the arm's name")
    if _TOTALS.fullmatch(spellings[codes[-1]]) and np.count_nonzero(codes == codes[-1]) == 1:
        column.refuse(codes == codes[-1], "an arm: remove the row of totals")
    return codes, spellings


def _batches(column: Column) -> np.ndarray:
    """Numbers as they are; other labels as 0, 1, ... in order of appearance."""
    column.refuse(column.blank(), "given in every row")
    codes, spellings = column.labels()
    if all(re.fullmatch(r"-?\d{1,18}", text) for text in spellings):
        return np.array(list(map(int, spellings)))[codes]
    first = {text: i for i, text in enumerate(dict.fromkeys(map(str.casefold, spellings)))}
    return np.array([first[text.casefold()] for text in spellings], float)[codes]


def _probabilities(column: Column, *spelling: Any) -> np.ndarray:
    values = column.numbers(*spelling)
    column.refuse(~((values >= 0) & (values <= 1)), "a probability, from 0 to 1")
    return values


def _order(keys: list[np.ndarray]) -> np.ndarray | None:
    """The rows in time order, with ties as they stand; None if that is how they stand."""
    if all((key[1:] >= key[:-1]).all() for key in keys):
        return None
    order = np.lexsort(keys[::-1])
    return None if (order[1:] > order[:-1]).all() else order


def _log(sheet: Sheet, arms: Any, decimal: str | None) -> TableLog:
    columns, skipped = _without_empty_rows(sheet) if sheet.columns else ({}, 0)
    if not columns or not len(columns["arm"].cells):
        names = order_of([], arms)
        return TableLog(np.empty(0, int), np.empty(0), names=names, declared=arms is not None)
    spelling = decimal, sheet.separator
    columns = {r: c for r, c in columns.items() if r in NEEDED or not c.is_empty()}
    codes, spellings = _arms(columns["arm"])
    values = {"reward": columns["reward"].numbers(*spelling)}
    huge = (values["reward"] > MAX_SIZE) | (values["reward"] < -MAX_SIZE)
    columns["reward"].refuse(huge, "finite, and at most 1e100")
    clocks = sorted(columns.keys() & {"date", "time"})
    keys = {role: columns[role].times(*spelling) for role in clocks}
    if "batch" in columns:
        values["batch"] = _batches(columns["batch"])
        keys |= {"batch": values["batch"]} if values["batch"].dtype.kind == "i" else {}
    order = _order(list(keys.values()))
    if order is not None and clocks and columns[clocks[0]].wraps():
        columns[clocks[0]].refuse(
            np.diff(keys[clocks[0]], prepend=keys[clocks[0]][0]) < 0,
            "given with its full date, since it may be out of order or after midnight or New "
            "Year; to keep the rows as they are, use --time none",
        )

    first = range(len(spellings)) if order is None else pa.array(codes[order]).unique().to_pylist()
    each = {
        role.removeprefix(PER_ARM): c for role, c in columns.items() if role.startswith(PER_ARM)
    }
    names = order_of([spellings[code] for code in first], arms, list(each))
    indices = np.array([index_of(text, names) for text in spellings])
    values["arm"] = pa.array(indices).take(codes).to_numpy()  # NumPy would widen `codes` first
    if (indices < 0).any():
        columns["arm"].refuse(values["arm"] < 0, f"one of the arms {', '.join(names)}")

    if each:
        places = {index_of(name, names): column for name, column in each.items()}
        if sorted(places) != list(range(len(names))) or len(each) != len(names):
            raise InputError(
                f"there are propensities for {', '.join(each)}: should be for {', '.join(names)}"
            )
        table = np.column_stack([_probabilities(places[k], *spelling) for k in sorted(places)])
        off = np.abs(table.sum(axis=1) - 1) > 0.005 * len(names) + 1e-9
        places[0].refuse(off, "one of propensities that add up to 1")
        for k, column in places.items():
            column.refuse((values["arm"] == k) & (table[:, k] == 0), "positive, as it was pulled")
        values["propensities"] = table
    elif "propensity" in columns:
        values["propensities"] = _probabilities(columns["propensity"], *spelling)

    notes = [f"Skipped {skipped:,} empty row{'s' * (skipped > 1)}."] if skipped else []
    if order is not None:
        values = {name: column[order] for name, column in values.items()}
        notes.append(f"Sorted the rows by {', '.join(columns[role].title for role in keys)}.")
    given: dict[str, Any] = values
    return TableLog(**given, names=names, notes=tuple(notes), declared=bool(arms or each))


def read_log(
    source: Any,
    *,
    arms: Any = None,
    arm: str | None = None,
    reward: str | None = None,
    time: str | None = None,
    batch: str | None = None,
    propensity: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Read a local CSV, TSV, Excel or Parquet file, or any Arrow-compatible data frame.

    `arms` gives the arms' names in order, or their number. By default numbers are sorted, and
    other names come in order of appearance. `arm`, `reward`, `time`, `batch` and `propensity` are
    the columns' titles, if they are not the usual ones; "none" ignores a column. A blank reward
    is pending. `decimal` is "." or ",", for a column in which 1,234 could be either.
    """
    arms = validated("arms", arms, ArmsGiven | None)
    decimal = validated("decimal", decimal, Literal[".", ","] | None)
    given = zip(Titles._fields, (arm, reward, time, batch, propensity), strict=True)
    titles = Titles(*(validated(name, title, str | None) for name, title in given))
    with at(source if isinstance(source, str | PathLike) else "log"):
        try:
            return _log(read_sheet(source, titles.pick, sheet, decimal), arms, decimal)
        except (pa.ArrowException, csv.Error) as error:
            raise InputError(repr(str(error))[1:-1][:300]) from None


def as_log(log: Any, arms: Any, reading: dict[str, Any], verb: Callable[..., Any]) -> Log:
    """A log from whatever `verb` was given, with `arms` for its arms, in their order."""
    for name in reading.keys() - _READING:
        raise unknown("argument", name, {*_READING, *getfullargspec(verb).kwonlyargs})
    if not isinstance(log, Log):
        return read_log({"arm": [], "reward": []} if log is None else log, arms=arms, **reading)
    if reading:
        raise InputError(f"{next(iter(reading))}: applies to a file or a data frame, not to a Log")
    own = log.names or tuple(map(str, range(log.arms)))
    if arms is None:
        return log if log.names else replace(log, names=own)
    names = order_of(list(own), validated("arms", arms, ArmsGiven))
    indices = np.array(
        [index_of(name, names) if log.names else k for k, name in enumerate(own)], int
    )
    if (wrong := (indices < 0) | (indices >= len(names))).any():
        raise unknown("arm", own[wrong.argmax()], names)
    wide = {name: getattr(log, name) for name in ("propensities", "scores")}
    wide = {name: table for name, table in wide.items() if np.ndim(table) == 2}
    if wide and len(own) != len(names):
        raise InputError(f"arms = {arms}: should be as many as the log's {len(own)}")
    moved = {name: table[:, indices.argsort()] for name, table in wide.items()}
    return replace(log, arm=indices[log.arm], names=names, **moved)
