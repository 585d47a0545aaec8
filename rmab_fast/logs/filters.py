"""The rows of a table that `where` keeps."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.errors import InputError, unknown
from rmab_fast.logs.cells import Column
from rmab_fast.logs.naming import folded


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


def filters_of(where: Any) -> list[Filter]:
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
