"""Turn a part's hooks, which are plain Python, into functions that a kernel can inline."""

import math
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from rmab_fast.model.snapshot import Snapshot
from rmab_fast.native.cache import unique_name
from rmab_fast.native.compiler import Compiler, inline
from rmab_fast.native.intrinsics import square_root
from rmab_fast.native.routine import Routine
from rmab_fast.random import elementary


def _vectorising(original: Any, ours: Any) -> Any:
    """A stand-in for a library function that would stop a loop over lanes from vectorising."""

    def stand_in(x: Any) -> Any:
        return original(x)

    @overload(stand_in, inline="always")
    def choose(x):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        real = isinstance(x, numba.types.Float | numba.types.Integer)
        return (lambda x: ours(np.float64(x))) if real else (lambda x: original(x))

    return stand_in


_STAND_INS = {
    getattr(library, name): _vectorising(getattr(np, name), ours)
    for library in (math, np)
    for name, ours in {"exp": elementary.exp, "log": elementary.log, "sqrt": square_root}.items()
}


class _Compilable(Snapshot):
    """Copies of some code in which plain helper functions are compiled too.

    A user's are `checked`: an index out of bounds raises, and an error carries its line.
    """

    def __init__(self, checked: bool) -> None:
        super().__init__(compiled=True)
        self.checked, self.is_hook = checked, True

    def copy(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        if isinstance(value, FunctionType) and value.__module__.startswith("rmab_fast"):
            self.note(unique_name(value))
            return value if hasattr(value, "inlined") else self.function(value)
        if isinstance(value, Routine):
            self.note(value.symbol)
        if value is math or value is np:
            module = ModuleType(f"{value.__name__} (vectorising)")
            found = {name: getattr(value, name) for name in names if name in dir(value)}
            vars(module).update({name: self.copy(member) for name, member in found.items()})
            return module
        if isinstance(value, np.ufunc | type(math.exp)):
            return _STAND_INS.get(value, value)
        return super().copy(value, names) if _may_hold_code(value) else value

    def wrap(self, copy: Any) -> Any:
        is_hook, self.is_hook = self.is_hook, False
        vars(copy).update({"checked": True} if self.checked else {})
        if is_hook or not self.checked:
            return inline(copy)
        # Numba's own kind of function takes keywords and defaults, as a user's helper may.
        options = {"boundscheck": True, "forceinline": True, "error_model": "numpy"}
        options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        return numba.njit(pipeline_class=Compiler, **options)(copy)

    def function(self, function: FunctionType, signatures: tuple[Any, ...] = ()) -> Any:
        new = function not in self.copies
        made = super().function(function, signatures)
        if new and signatures:
            for signature in signatures:
                made.compile(signature)
            made.disable_compile()
        return made


def _may_hold_code(value: Any) -> bool:
    return isinstance(value, FunctionType | ModuleType | tuple)


@cache
def compiled_hook(function: FunctionType, fingerprint: str) -> Any:
    """An `inline` copy of a hook. `fingerprint` is that of a user's part, or else empty."""
    snapshot = _Compilable(checked=bool(fingerprint))
    hook = snapshot.function(function)
    if not fingerprint:
        snapshot.note(unique_name(function))  # which stands for the constants that it reads
    # Compiled code holds its errors' lines, so a user's is compiled again if they move.
    lines = [(c.co_filename, c.co_firstlineno, c.co_linetable) for c in _codes(snapshot)]
    hook.identity = (
        f"{function.__qualname__}:{snapshot.digest}:{fingerprint and (fingerprint, lines)}"
    )
    return hook


def _codes(snapshot: Snapshot) -> list[Any]:
    return [original.__code__ for original in snapshot.copies if hasattr(original, "__code__")]
