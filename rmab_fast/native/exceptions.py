"""Catch an exception in compiled code, and read it from Python."""

import ctypes
import pickle
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rmab_fast.native.compiler import lowered

_WORD = ir.IntType(64)


@intrinsic
def attempt(_: Any, function: Any, argument: Any) -> Any:
    """Call an `inline` function. Return its status, 0 unless it raised, and the exception.

    Numba's `try` would lose both, and an exception that leaves a `prange` loop can vanish.
    """
    compiled, result = (
        lowered(function.typing_key, (argument,), False),
        types.UniTuple(types.int64, 2),
    )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.add_linking_libs([compiled.library])
        status, _ = context.call_internal_no_propagate(
            builder, compiled.fndesc, compiled.signature, arguments[1:]
        )
        code = builder.select(status.is_error, builder.sext(status.code, _WORD), _WORD(0))
        address = builder.ptrtoint(status.excinfoptr, _WORD)
        return context.make_tuple(builder, result, [code, address])

    return result(function, argument), generate


class _Pickled(ctypes.Structure):
    """The start of Numba's `excinfo_t`."""

    _fields_ = [("data", ctypes.c_void_p), ("size", ctypes.c_int32)]


def describe_exception(address: int) -> str:
    """The class of the exception that `attempt` caught, and the text that it was raised with."""
    stored = _Pickled.from_address(address)
    kind, arguments, _ = pickle.loads(ctypes.string_at(stored.data, stored.size))
    return ": ".join([kind.__name__, *(text for text in arguments or () if isinstance(text, str))])
