"""A planned design, as the file that `rmab next` and `rmab analyze` read."""

from typing import Any

import tomli_w

from rmab_fast.errors import InputError
from rmab_fast.inference.summary import Analysis
from rmab_fast.model.annotations import part_type
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.spec import Spec
from rmab_fast.study.axes import expand
from rmab_fast.tabular import text_of


def _spelled(name: str, value: Any, annotation: Any) -> Any:
    if isinstance(value, Spec):
        implied = part_type(annotation) is type(value)
        return ({} if implied else {"kind": value.kind}) | _changed(value)
    if callable(value):
        return f"{value.__module__}:{value.__name__}"
    if not isinstance(value, tuple):
        return "none" if value is None else value
    if any(isinstance(each, Spec) for each in value):
        return [_spelled(name, each, Any) for each in value]
    try:
        is_axis = expand(name, value, annotation) != [value]
    except InputError:
        is_axis = True
    return [value] if is_axis else value  # a file reads a list where a number may stand as an axis


def _changed(spec: Spec) -> dict[str, Any]:
    """The settings that are not the defaults."""
    return {
        name: _spelled(name, getattr(spec, name), annotation)
        for name, (default, annotation) in spec.settings().items()
        if getattr(spec, name) != default
    }


def design_file(
    design: Design, arms: Arms, analysis: Analysis, null: float, notes: list[str]
) -> str:
    """It has no seed, since whoever reads the plan could then foresee the trial's assignments."""
    if not all(part.built_in for part in design.parts.values()):
        notes = [*notes, 'Name each part that is your own by kind = "module:Class".']
    table: dict[str, Any] = {"arms": arms.names or len(arms)}
    table |= {"family": arms.family} if arms.family != "gaussian" else {}
    table |= _changed(analysis) | ({"null": null} if null else {}) | _changed(design)
    return "".join(f"# {text_of(note)}\n" for note in notes) + "\n" + tomli_w.dumps(table)
