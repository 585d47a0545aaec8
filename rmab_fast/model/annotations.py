"""What a setting's annotation allows, for the code that reads settings from text."""

from functools import cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from rmab_fast.model.spec import Spec


@cache
def options(annotation: Any) -> tuple[Any, ...]:
    """The bare types that an annotation allows."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return options(arguments[0])
    if origin in (Union, UnionType):
        return tuple(option for argument in arguments for option in options(argument))
    return (annotation,)


@cache
def part_type(annotation: Any) -> type[Spec] | None:
    """The settings class that an annotation names, if any."""
    specs = (o for o in options(annotation) if isinstance(o, type) and issubclass(o, Spec))
    return next(specs, None)
