"""Whether a table's rows are counts of subjects, and the means and sds that they hold."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rmab_fast.errors import InputError
from rmab_fast.logs.cells import Column
from rmab_fast.logs.header import Titles, ambiguous, how_to_name
from rmab_fast.logs.sheets import Columns
from rmab_fast.model.spec import MAX_SIZE, canonical

_SUMMARIES = ("conversion", "converted", "success", "successes", "conversions", "mean")
_CHOOSE = (
    f"Name the column of subjects with {how_to_name('count')}, or give none there if each row is "
    "one subject"
)
_MANY_PERIODS = 5


def _distinct(*columns: np.ndarray) -> int:
    """The number of different rows."""
    table = pa.table({str(i): column for i, column in enumerate(columns)})
    return len(table.group_by(table.column_names).aggregate([]))


class Layout(NamedTuple):
    """Each row's `arm` and `period` as codes. Their pattern tells what kind of table this is."""

    arm: np.ndarray
    period: np.ndarray

    def is_summary(self) -> bool:
        """Whether the arms share periods, with one row for each."""
        return _distinct(self.period) < len(self.arm) == _distinct(self.period, self.arm)

    def is_frequencies(self, reward: np.ndarray) -> bool:
        """Whether each arm in a period has one row for each outcome, such as 0 and 1."""
        pairs, rows = _distinct(self.period, self.arm), len(reward)
        if not pairs < rows == _distinct(self.period, self.arm, reward):
            return False
        return _is_binary(reward) or rows == pairs * _distinct(reward)


def _is_binary(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _are_successes(values: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.isnan(values) | ((values >= 0) & (values <= count) & (values == values.round()))


def _layout(columns: Columns) -> Layout:
    arm = columns["arm"].distinct()[0]
    period = np.zeros(len(arm), np.int64)
    for role in columns.keys() & {"date", "time", "batch", "period"}:
        codes = pa.array(period * len(arm) + columns[role].distinct()[0]).dictionary_encode()
        period = codes.indices.to_numpy().astype(np.int64)
    return Layout(arm, period)


def _beside(column: Column, sized: Column) -> np.ndarray:
    """The column's numbers, in which 1,234 is a whole number if the counts are written so too."""
    return column.numbers(whole=sized.groups_thousands())


def _may_be_counts(sized: Column, outcome: Column, layout: Layout, total: bool) -> bool:
    """`sized` holds the subjects in `total`, or else the failures."""
    try:
        reward = _beside(outcome, sized)
        count = sized.numbers(whole=True) + (0 if total else reward)
    except InputError:
        return False
    fits = _are_successes(reward, count).all() or canonical(outcome.title) == "mean"
    shaped = layout.is_summary() or layout.is_frequencies(reward)
    return bool((count > 1).any() and (shaped or (fits and not _is_binary(reward))))


def holds_counts(columns: Columns, titles: Titles) -> bool:
    """A title such as `visits` may also be a fact about one subject, so the rows have a say."""
    if "count" in titles.gave or "sd_column" in titles.gave:
        return not titles.ignores("count")
    sized, outcome = columns.get("count") or columns.get("failures"), columns["reward"]
    if sized is None:
        if canonical(outcome.title) in _SUMMARIES and not _is_binary(reward := outcome.numbers()):
            several = "subject" not in columns and np.mean((reward > 1) & (reward % 1 == 0)) > 0.5
            if several or _layout(columns).is_summary():
                raise InputError(f"{outcome.title} seems to sum up several subjects. {_CHOOSE}")
        return False
    layout = _layout(columns)
    if "subject" in columns and not layout.is_summary():
        return False
    if "count" in columns and "sd_column" in columns:
        return True
    if layout.is_summary() and (outcome.is_empty() or not _is_binary(_beside(outcome, sized))):
        return True
    if _may_be_counts(sized, outcome, layout, "count" in columns):
        raise InputError(f"{sized.title} may count the subjects in each row. {_CHOOSE}")
    return False


def _share(column: Column, count: np.ndarray, sized: Column) -> np.ndarray:
    """The share of successes, from their number or from a rate that gives a whole number."""
    values = _beside(column, sized)
    if np.nanmax(values, initial=0) <= 1 and not _is_binary(values):
        values = values * count
        values = np.where(np.abs(values - values.round()) < 0.01, values.round(), values)
    column.refuse(
        ~_are_successes(values, count),
        f"a whole number of successes from 0 to {sized.title}, or a mean with an sd (name that "
        f"with {how_to_name('sd_column')}). If each row is one subject, use --count none",
    )
    return values / np.maximum(count, 1)


def read_counts(columns: Columns) -> tuple[dict[str, np.ndarray], str]:
    """The log's `count`, `reward`, and any `sd` and `feedback`, and how they were understood."""
    for role in "count", "sd_column":
        if f"{role} 2" in columns:
            raise ambiguous(role, [columns[role].title, columns[f"{role} 2"].title])
    if "count" not in columns and "failures" not in columns:
        raise InputError(f"an sd needs the number of subjects in its row. {_CHOOSE}")
    sized, outcome = columns.get("count") or columns["failures"], columns["reward"]
    count = sized.numbers(whole=True)
    sized.refuse(~((count >= 0) & (count < 2**53) & (count == count.round())), "a whole number")
    if "count" not in columns:
        outcome.refuse(outcome.blank(), f"given beside {sized.title}")
        count = count + _beside(outcome, sized)
    values, each = {"count": count}, False
    if sd := columns.get("sd_column"):
        values |= {"reward": outcome.numbers(), "sd": sd.numbers()}
        needed = (count > 1) & ~np.isnan(values["reward"])
        sd.refuse(needed & ~((values["sd"] >= 0) & (values["sd"] <= MAX_SIZE)), "at least 0")
        values["sd"] = np.where(needed, values["sd"], 0.0)
        meaning = f"their mean {outcome.title} and its sd"
    elif each := _layout(columns).is_frequencies(reward := _beside(outcome, sized)):
        values |= {"reward": reward} | ({} if _is_binary(reward) else {"sd": np.zeros(len(count))})
        meaning = f"the {outcome.title} that they all had"
    else:
        values["reward"] = _share(outcome, count, sized)
        meaning = f"their successes in {outcome.title}"
    if fed := columns.get("feedback"):
        values["feedback"] = fed.numbers() if each else _share(fed, count, sized)
    return values, f"Each row holds a number of subjects and {meaning}."


def check_running_totals(values: dict[str, np.ndarray], confirmed: bool) -> list[str]:
    """Refuse rows in time order that seem cumulative, or give a note if the user `confirmed`."""
    order = np.argsort(values["arm"], kind="stable")
    same, count = np.diff(values["arm"][order]) == 0, values["count"][order]
    grows = np.diff(count) > 0
    if "sd" not in values:
        grows &= np.diff((values["reward"][order] * count).round()) >= 0
    if not grows[same].all() or np.bincount(values["arm"]).max(initial=0) < _MANY_PERIODS:
        return []
    finding = "Every arm's counts only ever grow, as running totals would."
    if not confirmed:
        raise InputError(
            f"{finding} Give each period's own counts; if these are, confirm it with "
            f"{how_to_name('count')}"
        )
    return [f"{finding} They were read as each period's own."]
