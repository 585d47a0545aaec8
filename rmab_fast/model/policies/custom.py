"""Users' own policies, from a plain Python score function."""

import builtins
import hashlib
import importlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Annotated, Any, Self

import numba
import numpy as np
from pydantic import PlainValidator

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.arms import Known
from rmab_fast.model.policies.base import Rule, Scaled, Terms
from rmab_fast.model.policies.normal_scores import normal_noise
from rmab_fast.model.spec import PerArm, Real
from rmab_fast.native.routine import inline
from rmab_fast.native.state import Parameters

_ARGUMENTS = ("mean", "n", "t", "z", "sd", "arms", "horizon", "c")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _read(function: FunctionType) -> list[Any]:
    """The values that a function reads from outside itself."""
    names = list(dict.fromkeys(_names(function.__code__)))
    read = [function.__globals__[name] for name in names if name in function.__globals__]
    read += [cell.cell_contents for cell in function.__closure__ or ()]
    # Through a module, the function reads the attributes that it names.
    modules = [item for item in read if isinstance(item, ModuleType)]
    read = [item for item in read if not isinstance(item, ModuleType)]
    read += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return read


def _is_random(value: Any) -> bool:
    owner = getattr(value, "__self__", value)  # the functions of `random` are bound methods
    home = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    return home == "random" or home.startswith("numpy.random")


def _describe(value: Any, seen: tuple[Any, ...] = ()) -> str:
    """Text that changes with a function's code and with every value that it reads."""
    value = getattr(value, "py_func", value)
    if isinstance(value, CodeType):
        constants = [_describe(constant, seen) for constant in value.co_consts]
        return f"{value.co_code.hex()}{constants}{value.co_names}{value.co_varnames}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{value.tobytes().hex()}"
    if not isinstance(value, FunctionType):
        return repr(value)
    if value in seen:
        return value.__name__
    parts = [value.__code__, value.__defaults__, *_read(value)]
    return str(
        [_describe(getattr(p, "__name__", p) if _opaque(p) else p, (*seen, value)) for p in parts]
    )


def _opaque(value: Any) -> bool:
    """Library objects are known by name: their text may hold an address or a path."""
    library = getattr(value, "__module__", None) or ""
    return isinstance(value, ModuleType) or library.partition(".")[0] in ("numpy", "scipy")


class ScoreFunction:
    """A user's function, known by its content. One read from a stored run has no code."""

    def __init__(self, name: str, fingerprint: str, function: Any = None) -> None:
        self.name, self.fingerprint, self.function = name, fingerprint, function

    @classmethod
    def of(cls, value: Any) -> "ScoreFunction":
        if isinstance(value, cls):
            return value
        if isinstance(value, Mapping) and set(value) == {"name", "fingerprint"}:
            return cls(**value)
        if isinstance(value, str):
            module, _, name = value.partition(":")
            try:
                value = getattr(importlib.import_module(module), name)
            except (ImportError, AttributeError, TypeError) as error:
                raise ValueError(f"should be an importable 'module:function' ({error})") from None
        if isinstance(value, Custom):
            return value.score
        function = getattr(value, "py_func", value)
        if not isinstance(function, FunctionType):
            raise ValueError("should be a Python function, or its name as 'module:function'")
        for name in inspect.signature(function).parameters:
            if name not in _ARGUMENTS:
                raise unknown("score function argument", name, _ARGUMENTS)
        return cls(function.__name__, _fingerprint(function), function)

    @property
    def arguments(self) -> tuple[str, ...]:
        if self.function is None:
            raise InputError(f"the policy {self.name!r} was read from a file, without its code")
        return tuple(inspect.signature(self.function).parameters)

    def to_dict(self) -> dict[str, str]:
        return {"name": self.name, "fingerprint": self.fingerprint}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScoreFunction) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled by value: a decorated function's name now means the policy, and a worker may
        # have no copy of the module, or an older one.
        import cloudpickle

        return _unpickle, (self.name, self.fingerprint, cloudpickle.dumps(self.function))


def _unpickle(name: str, fingerprint: str, pickled: bytes) -> ScoreFunction:
    import cloudpickle

    return ScoreFunction(name, fingerprint, cloudpickle.loads(pickled))


def _fingerprint(function: Any) -> str:
    return hashlib.sha256(_describe(function).encode()).hexdigest()[:16]


def _frozen(function: Any, copies: dict[Any, Any]) -> Any:
    """A copy that keeps the values now in its globals, with plain helper functions compiled."""
    if function not in copies:
        names = {"__builtins__": builtins, "__name__": "user_policy"}
        if any(map(_is_random, _read(function))):
            raise InputError(
                f"the policy function {function.__name__!r} draws its own random numbers, which "
                "would not follow the seed: take the argument z, a standard normal draw"
            )
        copy = FunctionType(
            function.__code__, names, None, function.__defaults__, function.__closure__
        )
        copies[function] = numba.njit(copy, error_model="numpy")
        for name in set(_names(function.__code__)) & set(function.__globals__):
            value = function.__globals__[name]
            plain = isinstance(value, FunctionType) and not _opaque(value)
            names[name] = _frozen(value, copies) if plain else value
    return copies[function]


def _compiled(score: ScoreFunction) -> Any:
    compiled = _frozen(score.function, {})
    try:
        compiled.compile(numba.float64(*[numba.float64] * len(score.arguments)))
    except (numba.errors.NumbaError, numba.errors.UnsupportedBytecodeError) as error:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        reasons = [line for line in text.splitlines() if line and not line.startswith("Failed in")]
        place = re.search(r'File "[^"]*", line (\d+)', text)
        raise InputError(
            f"Numba cannot compile the policy {score.name!r}"
            f"{f' at line {place[1]}' if place else ''}: {' '.join(reasons[:2])[:240]} "
            "It must return one number, using only arithmetic, loops, math and NumPy."
        ) from None
    return compiled


@cache
def _rule(score: ScoreFunction) -> Rule:
    function, used = _compiled(score), score.arguments
    i0, i1, i2, i3, i4, i5, i6, i7 = [*map(_ARGUMENTS.index, used), *[0] * 8][:8]
    count = len(used)

    @inline
    def call(v: tuple[float, ...]) -> float:
        return function(*(v[i0], v[i1], v[i2], v[i3], v[i4], v[i5], v[i6], v[i7])[:count])

    if not {"t", "z"} & set(used):
        # The score changes only when the arm is pulled, so it is kept as a term.
        @inline
        def kept(sd: float, mean: float, n: float, p: Parameters) -> Terms:
            return call((mean, n, 0.0, 0.0, sd, p[0], p[1], p[2])), 0.0

        return Rule(kept, fingerprint=score.fingerprint)

    @inline
    def fresh(mean: float, n: float, pace: tuple[Any, ...], z: float) -> float:
        t, sd, p = pace
        return call((mean, n, t, z, sd, p[0], p[1], p[2]))

    noise = normal_noise if "z" in used else None
    return Rule(_statistics, fresh, _everything, noise, fingerprint=score.fingerprint)


@inline
def _statistics(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    return mean, n


@inline
def _everything(t: float, sd: float, p: Parameters) -> Any:
    return t, sd, p


class Custom(Scaled):
    """Pulls the arm with the highest `score`, a Python function that Numba compiles.

    The function takes any of these arguments, by name: the arm's sample `mean`, its count `n`
    and `sd`, the round `t`, a fresh standard normal `z`, the number of `arms`, the `horizon`,
    and `c`, a constant that can be swept without compiling again.
    """

    score: Annotated[ScoreFunction, PlainValidator(ScoreFunction.of)]
    c: Real = 1.0
    sd: PerArm | None = None

    @property
    def rule(self) -> Rule:
        return _rule(self.score)

    def parameters(self, arms: int, horizon: int) -> tuple[float, ...]:
        return arms, horizon, self.c

    def resolve(self, known: Known) -> Self:
        function = self.score.function
        current = self if function is None else self.replace(score=function)
        return Scaled.resolve(current, known) if "sd" in current.score.arguments else current

    def beliefs(self) -> tuple[Any, Any, Any]:
        return self.sd or 1.0, 0.0, 0.0


def policy(score: Callable[..., float]) -> Custom:
    """Decorator that turns a score function into a policy; see `Custom`."""
    return Custom(ScoreFunction.of(score))
