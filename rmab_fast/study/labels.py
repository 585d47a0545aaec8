"""Short names for cells, made from the parameters that tell them apart.

A cell is a *design* in a *setting*. The setting is the problem (the arms, the horizon and the
test), and designs can be ranked against each other only within one.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import pyarrow as pa

from rmab_fast.model.annotations import part_type
from rmab_fast.model.design import Design
from rmab_fast.words import told_apart, words

Parameters = Mapping[str, Any]
"""A row of `Run.parameters`, with tuples for lists."""

PARTS = {name for name, (_, annotation) in Design.settings().items() if part_type(annotation)}
"""The settings of a design that have a kind, and settings of their own."""

_DESIGN = tuple(Design.settings())
_NOT_PARAMETERS = ("cell", "design", "setting", "replications")
_ALWAYS = ("arms", "arms_means", "policy", "horizon")
_PART_NAMES = {"stop": "stopping rule", "choose": "choice rule"}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def parameter_rows(table: pa.Table) -> list[Parameters]:
    columns = ([_frozen(value) for value in column.to_pylist()] for column in table.columns)
    names = table.column_names
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


@cache
def owner(column: str) -> str:
    """The part that a column describes: `policy` for `policy_delta`."""
    return next((part for part in ("arms", *_DESIGN) if column.startswith(f"{part}_")), column)


def in_design(column: str) -> bool:
    """Whether a column is the experimenter's choice among others for the same problem."""
    return owner(column) in _DESIGN and column not in ("horizon", "lower_is_better")


def column_name(column: str) -> str:
    """A parameter in words."""
    part = owner(column)
    name = _PART_NAMES.get(part, words(part))
    return name if part == column else f"{name}: {words(column.removeprefix(f'{part}_'))}"


def kind_of(row: Parameters, part: str) -> Any:
    """A policy made from a user's function goes by the function's name."""
    return row.get(f"{part}_score") or row[part]


class Labels:
    """Names these cells by what varies among them, and by any columns that are `named`."""

    def __init__(self, rows: Sequence[Parameters], named: Collection[str] = ()) -> None:
        self.rows = rows
        self.columns = [name for name in rows[0] if name not in _NOT_PARAMETERS]
        of_arms = [name for name in self.columns if owner(name) == "arms"]
        numbers: dict[tuple, int] = {}
        arms = [numbers.setdefault(tuple(row[c] for c in of_arms), len(numbers)) for row in rows]
        self._values = {name: self._telling(name, arms, name in named) for name in self.columns}
        self.varying = [name for name in self.columns if len(set(self._values[name])) > 1]
        wanted = {*self.varying, *_ALWAYS, *named}
        self._shown = [name for name in self.columns if name in wanted]

    def _telling(self, column: str, arms: list[int], named: bool) -> list[Any]:
        """A column's values, with None for a setting that follows from its kind and the arms."""
        values, part = [row[column] for row in self.rows], owner(column)
        if column in ("start", "opening") and not named:
            # A long list of arms sets each one's start, and some policies set their own opening.
            setters = arms if column == "start" else [row["policy"] for row in self.rows]
            if len(set(zip(setters, values, strict=True))) == len(set(setters)):
                return [None] * len(values)
        if part == column:
            return [kind_of(row, part) for row in self.rows]
        if column == f"{part}_score":
            return [None] * len(values)
        if named or column in _ALWAYS:
            return values
        kinds, found = [kind_of(row, part) for row in self.rows], defaultdict(set)
        for kind, which, value in zip(kinds, arms, values, strict=True):
            found[kind, part != "arms" and which].add(value)
        varied = {kind for (kind, _), seen in found.items() if len(seen) > 1}
        return [v if kind in varied else None for kind, v in zip(kinds, values, strict=True)]

    @cached_property
    def moving_arm(self) -> int | None:
        """The arm whose mean varies, if no other's does."""
        means = {row.get("arms_means") or () for row in self.rows}
        if len(set(map(len, means))) > 1:
            return None
        moving = [arm for arm, each in enumerate(zip(*means, strict=True)) if len(set(each)) > 1]
        return moving[0] if len(moving) == 1 else None

    def numbers(self, column: str) -> list[float | None] | None:
        """Each cell's value if the column is numeric. `arms_means` is the moving arm's mean."""
        values = self._values[column]
        if column == "arms_means" and self.moving_arm is not None:
            return [means[self.moving_arm] for means in values]
        return values if all(v is None or type(v) in (int, float) for v in values) else None

    def texts(self, column: str) -> list[str | None]:
        """Each cell's value in words, or None where it tells nothing."""
        values = self._values[column]
        texts = told_apart(value for value in values if value is not None)
        if owner(column) == column:
            texts = {value: words(text) for value, text in texts.items()}
        return [texts.get(value) for value in values]

    def _part(self, part: str, columns: list[str]) -> list[str]:
        """Each cell's kind of this part with its settings, or a plain parameter and its value."""
        name, settings = column_name(part), [c for c in columns if c != part]
        is_kind = part == "arms" or part in PARTS
        names = [words(column.removeprefix(f"{part}_")) for column in settings]

        @cache
        def phrase(head: str | None, *values: str | None) -> str:
            if head in (None, "none"):
                return f"no {name}"
            if not is_kind:
                return f"{name} {head}"
            pairs = [f"{n} {v}" for n, v in zip(names, values, strict=True) if v is not None]
            return f"{head}{' arms' * (part == 'arms')}" + f" ({'; '.join(pairs)})" * bool(pairs)

        return list(map(phrase, *map(self.texts, (part, *settings))))

    def names(self, columns: Collection[str]) -> list[str]:
        """Each cell's name, from those of these columns that are worth showing."""
        kept = [name for name in self._shown if name in columns]
        parts = [
            self._part(part, [name for name in kept if owner(name) == part])
            for part in dict.fromkeys(map(owner, kept))
        ]
        return list(map(", ".join, zip(*parts, strict=True))) or [""] * len(self.rows)

    def designs(self, without: str | None = None) -> list[str]:
        return self.names([name for name in self.columns if in_design(name) and name != without])

    def settings(self, without: str | None = None) -> list[str]:
        return self.names([c for c in self.columns if not in_design(c) and c != without])


def labelled(cells: pa.Table) -> pa.Table:
    """The table of cells with a last two columns, `design` and `setting`, that tell them apart."""
    labels = Labels(parameter_rows(cells))
    cells = cells.append_column("design", pa.array(labels.designs(), pa.string()))
    return cells.append_column("setting", pa.array(labels.settings(), pa.string()))
