"""`read_log`: a table as people keep it, made into a `Log`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import getfullargspec
from typing import Any

import numpy as np
import pyarrow as pa

from rmab_fast.errors import InputError, unknown
from rmab_fast.logs.cells import Column
from rmab_fast.logs.counts import check_running_totals, holds_counts, read_counts
from rmab_fast.logs.header import FILTER, PER_ARM
from rmab_fast.logs.naming import ArmsGiven, index_of, order_of, unmarked
from rmab_fast.logs.ordering import ordering_of
from rmab_fast.logs.propensities import per_arm_columns, probabilities, table_of
from rmab_fast.logs.rows import Rows, read_rows, reading_from
from rmab_fast.logs.sheets import Columns
from rmab_fast.model.log import Log
from rmab_fast.model.spec import MAX_ARMS, MAX_SIZE, Count, validated

_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum|mean|average|overall", re.IGNORECASE)
_REMARK = re.compile(r"[#*(]|.*:|\S+ \S+ \S")


@dataclass(frozen=True, eq=False, kw_only=True)
class TableLog(Log):
    """A log read from a table. `notes` name the columns read, and tell what became of the rows.

    Unless `declared`, its arms are only those that the table mentions.
    """

    notes: tuple[str, ...] = ()
    declared: bool = False


def _check_footer(columns: Columns, codes: np.ndarray, spellings: Sequence[str]) -> None:
    """Totals, or a note under the table, would be taken for one more arm."""
    column, times = columns["arm"], np.bincount(codes)
    for code in (code for code, text in enumerate(spellings) if _TOTALS.fullmatch(text)):
        if "count" in columns or (times[code] == 1 and code == codes[-1]):
            column.refuse(codes == code, "an arm: remove the row of totals, or list the --arms")
    if times[codes[-1]] == 1 < times.max() and _REMARK.match(spellings[codes[-1]]):
        last = np.array([len(codes) - 1])
        if all(c.take(last).blank()[0] for role, c in columns.items() if role != "arm"):
            column.refuse(codes == codes[-1], "an arm: remove this note, or list the --arms")


def _subjects(column: Column) -> np.ndarray:
    """A code for each subject. A row without one is taken to be someone new."""
    codes = replace(column, cells=column.text()).distinct()[0].astype(np.int64)
    blank = column.missing()
    codes[blank] = codes.max() + 1 + np.arange(np.count_nonzero(blank))
    return codes


def _in_use(columns: Columns, counted: bool) -> Columns:
    """Without the columns that turned out to have no part in this log."""
    unused = {"count", "count 2", "sd_column", "sd_column 2", "failures", "period"}
    if counted:
        unused = {"subject", "period"} | ({"failures"} if "count" in columns else set())
        if "period" in columns and not columns.keys() & {"time", "batch"}:
            columns = columns | {"batch": columns["period"]}
    unused.add("experiment")
    return {r: c for r, c in columns.items() if r not in unused and not r.startswith(FILTER)}


def _columns_note(columns: Columns, each: dict[str, Column]) -> str:
    roles = {r.removesuffix("_column"): c.title for r, c in columns.items() if PER_ARM not in r}
    read = [title if title.lower() == r else f"{title} (as {r})" for r, title in roles.items()]
    titles = [column.title for column in each.values()]
    read += titles if len(titles) < 4 else [f"{titles[0]} to {titles[-1]}"]
    return f"Columns read: {', '.join(read)}."


def log_of(rows: Rows, arms: Any) -> TableLog:
    """The log that these rows hold."""
    if not len(rows):
        names = order_of([], arms)
        return TableLog(np.empty(0, int), np.empty(0), names=names, declared=arms is not None)
    needed = {"arm", "reward"} | rows.titles.gave.keys() & {"count", "feedback"}
    found = {r: c for r, c in rows.columns.items() if r in needed or not c.is_empty()}
    counted = holds_counts(found, rows.titles)
    columns, notes = _in_use(found, counted), list(rows.notes)
    if (tag := found.get("experiment")) and (many := len(tag.distinct()[1].cells)) > 1:
        notes.append(
            f"{tag.title} has {many:,} values, and pooling experiments can make up a difference. "
            "Separate them with --by or --where."
        )
    codes, spellings = columns["arm"].labels()
    spellings = list(map(unmarked, spellings))
    if len(spellings) > MAX_ARMS:
        title = columns["arm"].title
        raise InputError(f"{title} has {len(spellings):,} values: at most {MAX_ARMS:,} arms")
    if "" in spellings:
        columns["arm"].refuse(
            (np.array(spellings) == "")[codes], "the arm's name; remove any totals or notes"
        )
    listed = arms if isinstance(arms, tuple) else ()
    if each := per_arm_columns(columns, listed or spellings):
        columns.pop("propensity", None)
    elif not listed:
        _check_footer(columns, codes, spellings)

    values: dict[str, Any]
    if counted:
        values, meaning = read_counts(columns)
        notes.append(meaning)
    else:
        values = {
            role: columns[role].numbers() for role in ("reward", "feedback") if role in columns
        }
        if "count" in found and "subject" not in found:
            title = found["count"].title
            notes.append(f"Each row is one subject; if {title} counts them, name it with --count.")
    for role in values.keys() & {"reward", "feedback"}:
        huge = (values[role] > MAX_SIZE) | (values[role] < -MAX_SIZE)
        columns[role].refuse(huge, "finite, and at most 1e100")
    if "subject" in columns:
        subject = _subjects(columns["subject"])
        # A column with no more values than arms is something else, such as an email's subject.
        if "subject" in rows.titles.gave or subject.max() >= len(spellings):
            values["subject"] = subject
        else:
            del columns["subject"]

    order, by, batch = ordering_of(columns, counted)
    first = range(len(spellings)) if order is None else pa.array(codes[order]).unique().to_pylist()
    names = order_of([spellings[code] for code in first], arms, list(each))
    indices = np.array([index_of(text, names) for text in spellings])
    values["arm"] = pa.array(indices).take(codes).to_numpy()  # NumPy would widen `codes` first
    if (indices < 0).any():
        columns["arm"].refuse(values["arm"] < 0, f"one of the arms {', '.join(names)}")
    if each:
        values["propensities"] = table_of(each, names, values["arm"])
    elif "propensity" in columns:
        values["propensities"] = probabilities(columns["propensity"])
    elif "propensity" in rows.titles.gave and any(role.startswith(PER_ARM) for role in columns):
        raise InputError(f"the propensities' titles should end in {', '.join(names)}")

    if order is not None:
        notes.append(f"Sorted the rows by {', '.join(by)}.")
        values = {name: column[order] for name, column in values.items()}
    values |= {} if batch is None else {"batch": batch}
    if counted:
        values = {name: column[values["count"] > 0] for name, column in values.items()}
        notes += check_running_totals(values, confirmed="count" in rows.titles.gave)
    notes.insert(0, _columns_note(columns, each))
    return TableLog(**values, names=names, notes=tuple(notes), declared=bool(arms or each))


def read_log(
    source: Any,
    *,
    arms: Any = None,
    arm: str | None = None,
    reward: str | None = None,
    time: str | None = None,
    batch: str | None = None,
    propensity: str | None = None,
    count: str | None = None,
    sd_column: str | None = None,
    feedback: str | None = None,
    subject: str | None = None,
    where: Any = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> TableLog:
    """Read a local CSV, TSV, Excel, Parquet or JSON file, or any Arrow-compatible data frame.

    `arms` gives the arms' names in order, or their number. By default a control comes first,
    numbers are sorted, and other names come in order of appearance. The arguments from `arm` to
    `subject` are the columns' titles, if they are not the usual ones; "none" ignores a column.

    A blank reward is pending. With a `count` of subjects in each row, the reward is their number
    of successes, or their mean beside an `sd_column`. `feedback` is the outcome that the design
    allocated on, if that is not the reward. `where` keeps some rows, as {"site": ["A", "B"]} or
    "site!=C" does. `decimal` is "." or ",", for a column in which 1,234 could be either.
    """
    arms = validated("arms", arms, ArmsGiven | None)
    titles = {"arm": arm, "reward": reward, "time": time, "batch": batch, "count": count}
    titles |= {"propensity": propensity, "sd_column": sd_column}
    titles |= {"feedback": feedback, "subject": subject}
    with reading_from(source):
        return log_of(
            read_rows(source, (), where=where, decimal=decimal, sheet=sheet, **titles), arms
        )


def rounds_and_title(count: Any) -> tuple[int | None, str | None]:
    """To `allocate`, `count` is the rounds to assign, a column's title, or both in a list."""
    given = count if isinstance(count, list | tuple) else [count]
    titles = [value for value in given if isinstance(value, str)]
    rounds = [value for value in given if not isinstance(value, str)]
    if len(titles) > 1 or len(rounds) > 1:
        raise InputError(f"count = {count}: should be one number of rounds and one title at most")
    return validated("count", next(iter(rounds), None), Count | None), next(iter(titles), None)


def check_arguments(reading: dict[str, Any], verb: Callable[..., Any]) -> None:
    """Refuse an argument that neither `verb` nor `read_log` takes."""
    known = set(getfullargspec(read_log).kwonlyargs)
    for name in reading.keys() - known:
        raise unknown("argument", name, {*known, *getfullargspec(verb).kwonlyargs})


def as_log(log: Any, arms: Any, reading: dict[str, Any], verb: Callable[..., Any]) -> Log:
    """A log from whatever `verb` was given, with `arms` for its arms, in their order."""
    check_arguments(reading, verb)
    if not isinstance(log, Log):
        return read_log({"arm": [], "reward": []} if log is None else log, arms=arms, **reading)
    for name in (name for name, value in reading.items() if value is not None):
        raise InputError(f"{name}: applies to a file or a data frame, not to a Log")
    own = log.names or tuple(map(str, range(log.arms)))
    if arms is None:
        return log if log.names else replace(log, names=own)
    arms = validated("arms", arms, ArmsGiven)
    names = own if arms == len(own) else order_of(list(own), arms)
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
