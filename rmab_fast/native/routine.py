"""Compile each piece once, and link it to its callers by name.

Numba copies a callee into every caller and optimises it again there, so thirty kernels would
compile the random number generator thirty times. A `Routine` is called through a symbol instead.
It works on many replications at once, so the call costs little. Scalar helpers are `inline`.
"""

import dis
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numba
from llvmlite import binding
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from rmab_fast.native import cache
from rmab_fast.native.compiler import compile_function, inline

__all__ = ["Routine", "caller", "inline", "jit", "routine"]


def _load_callees(function: Any, seen: set[Any]) -> None:
    scope, code = function.__globals__, function.__code__
    named = [scope.get(name) for name in code.co_names]
    if any(isinstance(value, Routine) for value in named):  # it may only be an attribute's name
        steps = dis.get_instructions(code)
        named = [scope.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
    for value in named + cache.captured(function):
        if isinstance(value, Routine):
            value.load()
        elif getattr(value, "inlined", None) is True and value not in seen:
            seen.add(value)
            _load_callees(value, seen)


@contextmanager
def _interruptible() -> Iterator[None]:
    """LLVM's callbacks swallow a KeyboardInterrupt, so raise it again when they are done."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (usual and threading.current_thread() is threading.main_thread()):
        yield
        return
    interrupts = []

    def note(number: int, frame: Any) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupts:
            raise KeyboardInterrupt from None


def jit(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    """Compile or load an entry point that Python calls. It may call routines."""
    with global_compiler_lock, _interruptible():
        _load_callees(function, set())
        function = cache.renamed(function, cache.unique_name(function))
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        compiled._cache = cache.open_cache(cache.FunctionCache, function)
        compiled.compile(signature)
        compiled.disable_compile()
        return compiled


# LLVM has no setting of these for one function, so its global ones are changed under the
# compiler's lock. Each pair is the value that a routine asks for, and LLVM's default.
_OPTIONS = {
    # The instruction scheduler would undo the interleaving of `interleaved_lanes`.
    "interleaved": ("enable-misched", "false", "true"),
    # A loop over lanes vectorises only once the loops over arms inside it have been unrolled.
    "unrolled": ("unroll-threshold-aggressive", "6000", "300"),
}
# Loops over lanes are short, so more copies of them would only slow compiling.
_ALWAYS = [
    ("enable-epilogue-vectorization", "false", "true"),
    ("unroll-max-count", "1", "4294967295"),
]


@contextmanager
def _llvm_option(name: str | None) -> Iterator[None]:
    options = [*_ALWAYS, _OPTIONS[name]] if name else _ALWAYS
    try:
        for option, ours, _ in options:
            binding.set_option("", f"-{option}={ours}")
        yield
    finally:
        for option, _, usual in options:
            binding.set_option("", f"-{option}={usual}")


def _call(context: Any, builder: Any, callee: Any, signature: Any, arguments: Any) -> Any:
    """Call by Numba's own convention, so that an exception passes on to the caller."""
    status, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


class Routine:
    """A compiled function that compiled code calls by name, or by its `address`."""

    def __init__(self, function: Callable[..., Any], signature: Any, option: str | None) -> None:
        self.function, self.signature, self._option = function, signature, option
        self._library: Any = None

    @cached_property
    def symbol(self) -> str:
        return cache.unique_name(self.function)

    @cached_property
    def _numba_type_(self) -> Any:
        signature, symbol = self.signature, self.symbol

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            kind = context.call_conv.get_function_type(signature.return_type, signature.args)
            callee = cgutils.get_or_insert_function(builder.module, kind, symbol)
            values = cgutils.unpack_tuple(builder, arguments[0])
            return _call(context, builder, callee, signature, values)

        def call(_: Any, *given: Any) -> Any:
            return signature.return_type(_packed(signature)), generate

        call.__name__ = symbol
        return cpu_target.typing_context.resolve_value_type(_refreshed(intrinsic(call)))

    def _compile(self, function: Any) -> Any:
        result = compile_function(function, self.signature.args, self.signature.return_type)
        with _llvm_option(self._option):
            result.library.get_pointer_to_function(self.symbol)  # makes the machine code
        return result

    def load(self) -> None:
        """Compile the routine or read it from the cache, and publish its symbol."""
        if self._library is not None:
            return
        with global_compiler_lock, _interruptible():
            if self._library is not None:  # another thread was first
                return
            _load_callees(self.function, set())
            function = cache.renamed(self.function, self.symbol)
            vars(function)["symbol"] = self.symbol
            store = cache.open_cache(cache.LibraryCache, function)
            library = store.load_overload(None, cpu_target.target_context)
            if library is None:
                library = self._compile(function).library
                store.save_overload(None, library)
            binding.add_symbol(self.symbol, library.get_pointer_to_function(self.symbol))
            self._library = library

    @cached_property
    def address(self) -> int:
        self.load()
        return self._library.get_pointer_to_function(self.symbol)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.function.__name__} is called from compiled code only")


def _refreshed(registered: Any) -> Any:
    cpu_target.typing_context.refresh()
    return registered


def _packed(signature: Any) -> Any:
    return numba.types.StarArgTuple.from_types(signature.args)


def routine(signature: Any, option: str | None = None) -> Callable[[Callable[..., Any]], Routine]:
    """Decorator that makes a `Routine`. Nothing compiles until a kernel needs it."""
    return lambda function: Routine(function, signature, option)


def caller(signature: Any) -> Any:
    """Make `call(address, *arguments)` for routines of one signature."""

    @intrinsic
    def call(_: Any, address: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            kind = context.call_conv.get_function_type(signature.return_type, signature.args)
            callee = builder.inttoptr(arguments[0], kind.as_pointer())
            values = cgutils.unpack_tuple(builder, arguments[1])
            return _call(context, builder, callee, signature, values)

        return signature.return_type(numba.int64, _packed(signature)), generate

    return call
