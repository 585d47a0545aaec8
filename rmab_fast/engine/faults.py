"""Errors in users' compiled code, told in the user's terms."""

import linecache
import re
from typing import Any

import numba
from numba import types

from rmab_fast.engine.binding import ARMS, Binding
from rmab_fast.errors import InputError
from rmab_fast.model.part import ARGUMENTS, Part
from rmab_fast.model.snapshot import code_objects
from rmab_fast.model.stopping import Decision
from rmab_fast.native.compiler import line_status, lowered
from rmab_fast.native.exceptions import describe_exception

_NOISE = ("Failed in", "File ", "During")  # lines of Numba's messages that tell a user nothing
_NUMBER = "one number"
_RETURNS = {
    **dict.fromkeys(("score", "chance", "power"), _NUMBER),
    **dict.fromkeys(("perturb_score", "perturb_total", "perturb_outcome"), _NUMBER),
    **dict.fromkeys(("probabilities", "update", "reserve", "limit"), "nothing"),
    "terms": "two numbers",
    "check": "a Decision and an arm",
}


def _kind_of(returned: Any) -> str:
    if isinstance(returned, types.BaseTuple) and len(returned) == 2:
        first, second = returned
        if getattr(first, "instance_class", None) is Decision and isinstance(second, types.Integer):
            return _RETURNS["check"]
        return _RETURNS["terms"] if _kind_of(first) == _kind_of(second) == _NUMBER else ""
    if isinstance(returned, types.Integer | types.Float | types.Boolean):
        return _NUMBER
    return "nothing" if returned == types.none else ""


def _argument_types(binding: Binding, name: str) -> tuple[Any, ...]:
    shape, real = binding.shape, types.float64
    line, fixed = types.Array(real, 1, "A"), types.Array(real, 1, "A", readonly=True)
    own = [real] * (len(shape.state) + len(shape.constants))
    arm = types.NamedTuple(
        [types.int64, *[real] * 7, types.UniTuple(real, 2), *own], binding.arm_class
    )
    writable = {"memory", *shape.state, *(("dropped", "control") if shape.role == "stop" else ())}
    lines = [
        line if field in writable else fixed for field in (*ARMS, *shape.state, *shape.constants)
    ]
    kinds = {"arms": types.NamedTuple(lines, binding.arms_class), "t": types.int64}
    kinds |= dict.fromkeys(("out", "reserved", "p"), line)
    kinds["arm"] = types.int64 if "arms" in ARGUMENTS[name].split() else arm
    given = (binding.settings_type, *(kinds.get(word, real) for word in ARGUMENTS[name].split()))
    return given[: binding.hooks[name].__code__.co_argcount]


def explain_compile_error(parts: dict[str, Part], bindings: dict[str, Binding]) -> None:
    """Raise `InputError` for the first hook of a user's that Numba cannot compile on its own."""
    for role, binding in bindings.items():
        for name, hook in binding.hooks.items() if binding.checked else ():
            what, wanted = f"the {role} {parts[role].kind!r}", _RETURNS[name]
            try:
                returned = lowered(
                    hook, _argument_types(binding, name), False
                ).signature.return_type
            except (numba.errors.NumbaError, numba.errors.UnsupportedBytecodeError) as error:
                raise InputError(f"Numba cannot compile {what}{_reason(error)}") from None
            if _kind_of(returned) != wanted:
                one = name == "terms" and hook.__name__ == "<lambda>"  # from a score function
                raise InputError(
                    f"{what}: {name} must return {_NUMBER if one else wanted}"
                ) from None


def _reason(error: Exception) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    text = re.sub(r" of type (Arms?|Self)_\w+\(.*", r" of \1", text)
    reasons = [line for line in text.splitlines() if line and not line.startswith(_NOISE)]
    place = re.search(r'File "([^"<]*)", line (\d+)', text)
    return (
        f"{f' at {place[1]}, line {place[2]}' if place else ''}: {' '.join(reasons[:2])[:200]} "
        "Compiled code can use arithmetic, loops, math and NumPy."
    )


def fault(parts: dict[str, Part], status: int, exception: int, t: int) -> InputError:
    """The error for an exception that a kernel caught in round t."""
    what = describe_exception(exception)
    own = {role: part for role, part in parts.items() if not part.built_in}
    for role, part in own.items():
        for function in part._functions:
            file = function.__code__.co_filename
            for code in code_objects(function.__code__):
                for *_, line in code.co_lines():
                    if line and line_status(function, line) == status:
                        source = linecache.getline(file, line).strip()
                        return InputError(
                            f"the {role} {part.kind!r} failed in round {t:,}: {what}, at {file}, "
                            f"line {line}{source and f': {source}'}"
                        )
    names = " or ".join(f"the {role} {part.kind!r}" for role, part in own.items()) or "the design"
    return InputError(f"{names} failed in round {t:,}: {what.removeprefix('ValueError: ')}")
