"""A log's propensities: a column for each arm, or one for the arm that was pulled."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.logs.cells import Column
from rmab_fast.logs.header import PER_ARM
from rmab_fast.logs.naming import folded, index_of
from rmab_fast.logs.sheets import Columns


def probabilities(column: Column) -> np.ndarray:
    values = column.numbers()
    valid = (values >= 0) & (values <= 1)
    column.refuse(~valid, "a probability from 0 to 1, or ignored with --propensity none")
    return values


def _off(table: np.ndarray) -> np.ndarray:
    """The rows that do not add up to 1, allowing for rounding to two places."""
    return np.abs(table.sum(axis=1) - 1) > 0.005 * table.shape[1] + 1e-9


def per_arm_columns(columns: Columns, known: Sequence[str]) -> dict[str, Column]:
    """By arm. A title such as `propensity_model` may name an arm not yet pulled, or no arm."""
    each = {r.removeprefix(PER_ARM): c for r, c in columns.items() if r.startswith(PER_ARM)}
    arms = set(map(folded, known))
    sure = {name: column for name, column in each.items() if folded(name) in arms}
    if sure and len(sure) < len(each):
        with suppress(InputError):
            if not _off(np.column_stack(list(map(probabilities, each.values())))).any():
                return each
    return sure if len(sure) > 1 or len(arms) == 1 else {}


def table_of(each: dict[str, Column], names: tuple[str, ...], arm: np.ndarray) -> np.ndarray:
    """Rounds × arms."""
    places = {index_of(name, names): column for name, column in each.items()}
    if sorted(places) != list(range(len(names))) or len(each) != len(names):
        raise InputError(
            f"there are propensities for {', '.join(each)}: should be for {', '.join(names)}"
        )
    table = np.column_stack([probabilities(places[k]) for k in sorted(places)])
    places[0].refuse(_off(table), "one of propensities that add up to 1")
    for k, column in places.items():
        column.refuse((arm == k) & (table[:, k] == 0), "positive, as it was pulled")
    return table
