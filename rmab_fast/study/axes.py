"""Expand a setting, as a study spells it, into the values along its axis."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import product
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from rmab_fast.errors import InputError, at, unknown
from rmab_fast.model.annotations import options, part_type
from rmab_fast.model.arms import Arms
from rmab_fast.model.spec import Spec, canonical, validated

MAX_CELLS = 100_000


def check_size(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"this makes {count:,} cells: a study can have {MAX_CELLS:,}")


def crossed(axes: Mapping[str, Collection[Any]]) -> Iterator[dict[str, Any]]:
    """Every combination of the axes' values; the last axis changes fastest."""
    check_size(math.prod(map(len, axes.values())))
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def respelled(table: Mapping[str, Any], names: Collection[str], what: str) -> dict[str, Any]:
    """The table, with keys typed in any letter case or with any separator spelled as `names`."""
    spellings, found = {canonical(name): name for name in names}, {}
    for key, value in table.items():
        if (name := spellings.get(canonical(key))) is None:
            raise unknown(what, key, names)
        if name in found:
            raise InputError(f"{name} is given twice")
        found[name] = value
    return found


def is_list(value: Any) -> bool:
    """Arrays, series, ranges and sets count too."""
    single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return not single and isinstance(value, Collection)


def listed(value: Any) -> Any:
    return value if is_list(value) else [value]


def _depth(value: Any) -> int:
    if not is_list(value):
        return 0
    return 1 + (0 if isinstance(value, range) else max(map(_depth, value), default=0))


@cache
def _natural_depth(annotation: Any, per_arm: bool) -> int:
    """How deeply lists nest in one value. `per_arm` takes "a number or a list" as a list."""
    depths = [
        1 + _natural_depth(get_args(option)[0], per_arm) if get_origin(option) is tuple else 0
        for option in options(annotation)
        if option is not NoneType
    ]
    return max(depths) if per_arm else min(depths)


def _word(value: str, annotation: Any) -> Any:
    words = [w for o in options(annotation) if get_origin(o) is Literal for w in get_args(o)]
    words += [None] * (NoneType in options(annotation))
    return next((word for word in words if canonical(word) == canonical(value)), value)


def split_kind(base: type[Spec], table: Mapping[str, Any]) -> tuple[type[Spec], dict[str, Any]]:
    """The class that a table names, and its settings."""
    table = {"kind" if canonical(key) == "kind" else key: value for key, value in table.items()}
    chosen = base.take_kind(table)
    return chosen, respelled(table, chosen.settings(), f"{chosen.kind} setting")


def _parts(base: type[Spec], annotation: Any, table: Mapping[str, Any]) -> list[Any]:
    """Every object that one table spells."""
    key = next((key for key in table if canonical(key) == "kind"), "kind")
    kinds = table.get(key)
    if is_list(kinds):
        tables = [{**table, key: kind} for kind in _filled("kind", kinds)]
        return [part for each in tables for part in _parts(base, annotation, each)]
    if isinstance(kinds, str) and _word(kinds, annotation) is None:
        respelled(table, ["kind"], "none setting")
        return [None]
    chosen, settings = split_kind(base, table)
    axes = {
        name: expand(name, value, chosen.settings()[name][1], per_arm=issubclass(chosen, Arms))
        for name, value in settings.items()
    }
    return [chosen.from_dict(values) for values in crossed(axes)]


def _filled(name: str, values: Any) -> Any:
    if not len(values):
        raise InputError(f"{name} = []: should have at least one value")
    check_size(len(values))
    return values


def expand(name: str, value: Any, annotation: Any, per_arm: bool = False) -> list[Any]:
    """The valid values that `value` stands for: a list where one value is expected is an axis."""
    base, depth = part_type(annotation), _depth(value)
    is_axis = depth > _natural_depth(annotation, per_arm)
    if is_axis and per_arm and depth == 1 and not base:
        raise InputError(
            f"{name} = {value}: a list in arms is one value for each arm, but all arms share "
            f"{name}. To vary it, give one arms table for each value"
        )
    values = []
    for number, one in enumerate(_filled(name, value) if is_axis else [value], 1):
        if base and isinstance(one, str | Mapping):
            with at(f"{name} {number}" if is_axis else name):
                values += _parts(base, annotation, {"kind": one} if isinstance(one, str) else one)
        else:
            one = _word(one, annotation) if isinstance(one, str) else one
            values.append(validated(name, one, annotation))
        check_size(len(values))
    return values
