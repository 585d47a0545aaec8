"""A table's rows in time order, and its batches."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rmab_fast.logs.cells import Column
from rmab_fast.logs.sheets import Columns
from rmab_fast.logs.times import batch_key, in_order, time_key


class Ordering(NamedTuple):
    """The rows' `order` (None if they stand in it) `by` some titles, and then their `batch`."""

    order: np.ndarray | None
    by: list[str]
    batch: np.ndarray | None


def _time_keys(columns: Columns) -> dict[str, np.ndarray]:
    """By role, the numbers that put the rows in order; a later one breaks the ties."""
    clocks = [role for role in ("date", "time") if role in columns]
    keys: dict[str, np.ndarray] = {
        role: time_key(columns[role], role != clocks[0]) for role in clocks
    }
    if batch := columns.get("batch"):
        batch.refuse(batch.blank(), "given in every row, or ignored with --batch none")
        if (key := batch_key(batch)) is not None:
            keys["batch"] = key
    return keys


def _order(keys: list[np.ndarray]) -> np.ndarray | None:
    """The rows in time order, with ties as they stand; None if that is how they stand."""
    if all(map(in_order, keys)):
        return None
    order = np.lexsort(keys[::-1])
    return None if in_order(order) else order


def _by_appearance(codes: np.ndarray) -> np.ndarray:
    return pa.array(codes).dictionary_encode().indices.to_numpy()


def _batches(column: Column, order: Any) -> np.ndarray:
    """Labels that sort in time order: whole numbers as they are if they do, or else 0, 1, ..."""
    codes, spellings = column.labels()
    whole = all(re.fullmatch(r"-?\d{1,18}(\.0)?", text) for text in spellings)
    names = [int(text.removesuffix(".0")) if whole else text.casefold() for text in spellings]
    labels = (np.array(names) if whole else np.unique(names, return_inverse=True)[1])[codes[order]]
    return (
        labels
        if whole and in_order(pa.array(labels).unique().to_numpy())
        else _by_appearance(labels)
    )


def ordering_of(columns: Columns, counted: bool) -> Ordering:
    """In rows of counts, each time is a batch unless a column gives the batches."""
    keys, batch = _time_keys(columns), None
    if counted and "batch" in columns and not keys:
        keys["batch"] = _batches(columns["batch"], slice(None))
    order = _order(list(keys.values()))
    kept: Any = slice(None) if order is None else order
    if "batch" in columns:
        batch = _batches(columns["batch"], kept)
    elif counted and keys:
        changes = [np.diff(key[kept], prepend=key[kept][0]) != 0 for key in keys.values()]
        batch = np.any(changes, axis=0).cumsum()
    return Ordering(order, list(dict.fromkeys(columns[role].title for role in keys)), batch)
