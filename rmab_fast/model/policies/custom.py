"""Users' own policies, from a plain Python score function."""

import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, Self

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.arms import Known
from rmab_fast.model.extensible import class_for
from rmab_fast.model.part import Context
from rmab_fast.model.policies.base import Scaled
from rmab_fast.model.spec import PerArm, Real, imported

_ARGUMENTS = {
    **{name: f"arm.{name}" for name in ("mean", "n", "var", "z", "sd")},
    **{name: f"float(self.{name})" for name in ("arms", "horizon")},
    "t": "float(t)",
    "c": "self.c",
}


class Custom(Scaled):
    """Pulls the arm with the highest `score`, a Python function that Numba compiles.

    The function takes any of these arguments, by name: the arm's sample `mean` and `var`, its
    count `n` and `sd`, the round `t`, a fresh standard normal `z`, the number of `arms`, and the
    `horizon`. Any other argument with a default is a setting, which can be swept without
    compiling again. So is `c`, whose default is 1.
    """

    c: Real = 1.0
    sd: PerArm | None = None

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        """`Custom(score, ...)` is an object of the class that is made for that function."""
        if cls is not Custom:
            return super().__new__(cls)
        table = dict(zip(("score", "c", "sd"), arguments, strict=False)) | settings
        return cls.from_dict(table)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        initialise = cls.__init__

        def unless_made(self: Any, *arguments: Any, **settings: Any) -> None:
            if not vars(self):  # `Custom(score)` has already made it
                initialise(self, *arguments, **settings)

        if not options.get("copy_of"):
            cls.__init__ = unless_made  # type: ignore[method-assign]

    @classmethod
    def take_kind(cls, table: dict[str, Any]) -> Any:
        if cls is not Custom or "kind" in table:
            return super().take_kind(table)
        if "score" not in table:
            raise InputError("custom needs a value for 'score'")
        return _class_of(table.pop("score"))

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"sd": self.sd or 1.0}

    def resolve(self, known: Known) -> Self:
        return super().resolve(known) if "sd" in self.mentions() else self


def _class_of(score: Any) -> type[Custom]:
    score = imported("score", score) if isinstance(score, str) else score
    if isinstance(score, Custom):
        return type(score)
    if not isinstance(getattr(score, "py_func", score), FunctionType):
        raise InputError(
            f"score = {score!r}: should be a Python function, or its name as 'module:function'"
        )
    return _made_for(score)


@cache
def _made_for(score: Any) -> type[Custom]:
    function = getattr(score, "py_func", score)
    parameters = inspect.signature(function).parameters.values()
    settings = {p.name: p.default for p in parameters if p.default is not p.empty}
    settings = {name: v for name, v in settings.items() if name == "c" or name not in _ARGUMENTS}
    for parameter in parameters:
        if parameter.name not in _ARGUMENTS | settings:
            error = unknown("score function argument", parameter.name, _ARGUMENTS)
            raise InputError(f"{error}. To make it a setting, give it a default")
    passed = ", ".join(f"{p.name}={_ARGUMENTS.get(p.name, f'self.{p.name}')}" for p in parameters)
    # A score that reads neither t nor z changes only when its arm is pulled, so it is kept.
    if {"t", "z"} & {parameter.name for parameter in parameters}:
        hook, source = "score", f"lambda self, arm, t: function({passed})"
    else:
        hook, source = "terms", f"lambda self, arm: (function({passed}), 0.0)"
    adapter = eval(source, {"function": score, "__name__": "user_code"})
    return class_for(function, Custom, {hook: adapter}, {n: _real(v) for n, v in settings.items()})


def _real(default: Any) -> Any:
    """A default of 2 should allow 2.5."""
    return float(default) if type(default) is int else default


def policy(score: Callable[..., float]) -> Custom:
    """Decorator that turns a score function into a policy; see `Custom`."""
    return Custom.from_dict({"score": score})
