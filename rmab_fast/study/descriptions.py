"""What each part of a study says about itself, in its docstring."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from rmab_fast.model.spec import Spec


def _described(value: Any) -> Iterator[tuple[str, Any]]:
    """The name and the class or function of a part, and of each part inside it."""
    if isinstance(value, Spec):
        yield value.kind, type(value)
        for name in value.settings():
            yield from _described(getattr(value, name))
    elif isinstance(value, tuple) and value and not isinstance(value[0], float | int | str | tuple):
        for item in value:
            yield from _described(item)
    elif inspect.isfunction(function := getattr(value, "function", value)):
        yield function.__name__, function


def descriptions(parts: Iterable[Any]) -> dict[str, str]:
    """Docstrings by kind. A run stores them, since a reader may lack the user's own code."""
    distinct = {id(part): part for part in parts}.values()
    found = {pair: None for part in distinct for pair in _described(part)}
    # A dataclass without a docstring is given its signature as one.
    return {
        name: inspect.cleandoc(source.__doc__)
        for name, source in found
        if source.__doc__ and not source.__doc__.startswith(f"{source.__name__}(")
    }
