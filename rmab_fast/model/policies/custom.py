"""Users' own policies, from a plain Python score function."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from types import FunctionType
from typing import Any, Self

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.arms import Known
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
        cls.__init__ = lambda self, *_, **__: None  # type: ignore[method-assign]

    @classmethod
    def take_kind(cls, table: dict[str, Any]) -> Any:
        if cls is not Custom:
            return cls
        if "score" not in table:
            raise InputError("custom needs a value for 'score'")
        return _class_of(table.pop("score"))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        values = {name: value for name, value in table.items() if name != "kind"}
        made = object.__new__(cls.take_kind(values))
        vars(made).update({name: default for name, (default, _) in made.settings().items()})
        return made.replace(**values)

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
    members = {
        hook: eval(source, {"function": score, "__name__": "user_code"}),
        "__module__": "user_code",
        "__doc__": function.__doc__ or "A score function of the user's.",
        "__annotations__": {
            n: type(v) if isinstance(v, bool | str) else Real for n, v in settings.items()
        },
        **settings,
    }
    return type(function.__name__.strip("<>"), (Custom,), members, abstract=True)


def policy(score: Callable[..., float]) -> Custom:
    """Decorator that turns a score function into a policy; see `Custom`."""
    return Custom.from_dict({"score": score})
