"""Compile each piece once, cache it on disk, and link it to its callers by name.

Numba copies a callee into every caller and optimises it again there, so thirty kernels would
compile the generator thirty times. A `Routine` is called through a symbol instead. It works on
many replications at once, so the call costs nothing. Scalar helpers are `inline`.
"""

import hashlib
import marshal
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import CellType, FunctionType
from typing import Any, TypeVar

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Python's error model would put a branch before each division and stop loops from vectorising.
_OPTIONS = {"error_model": "numpy"}
_LAYERS = ("native", "random", "model", "engine", "inference", "planning")
_inlined: set[Callable[..., Any]] = set()


def inline(function: Function) -> Function:
    """Let compiled code call `function`, which stays a plain function for Python callers."""
    _inlined.add(function)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def _is_inline(value: Any) -> bool:
    return isinstance(value, FunctionType) and value in _inlined


@cache
def _layer_digest(layer: str) -> str:
    """Of the sources of a layer and of those below it, which are all that it can import.

    Numba checks only a function's own file, so an edited helper would serve a stale kernel.
    """
    depth = _LAYERS.index(layer)
    below = _layer_digest(_LAYERS[depth - 1]) if depth else repr(numba.config.BOUNDSCHECK)
    digest = hashlib.sha256(below.encode())
    for path in sorted((Path(__file__).parent.parent / layer).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _source_digest(function: Any) -> str:
    package, layer = [*function.__module__.split("."), ""][:2]
    if package == "rmab_fast":
        return _layer_digest(layer)
    return hashlib.sha256(marshal.dumps(function.__code__)).hexdigest()


def _captured(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _identity(value: Any) -> str:
    """Tells apart the closures that one factory makes."""
    if isinstance(value, Routine):
        return value.symbol
    if isinstance(value, FunctionType):
        parts = ",".join(map(_identity, _captured(value)))
        return f"{value.__module__}.{value.__qualname__}@{_source_digest(value)}({parts})"
    return repr(value)


def _callees(function: Any) -> Iterator["Routine"]:
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    for value in named + _captured(function):
        if isinstance(value, Routine):
            yield value
        elif _is_inline(value):
            yield from _callees(value)


def _unique_name(function: Any, salt: str = "") -> str:
    digest = hashlib.sha256((_identity(function) + salt).encode())
    return f"{function.__name__}_{digest.hexdigest()[:16]}"


class _Helper:
    """A captured `inline` function. Numba's cache key pickles a closure's contents, and a local
    function's pickle differs between processes."""

    def __init__(self, function: Any) -> None:
        self._function = function

    @property
    def _numba_type_(self) -> Any:
        return cpu_target.typing_context.resolve_value_type(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (_identity(self._function),)


def _renamed(function: Any, name: str) -> Any:
    """Numba names the cache files after the function: one name each, and none are shared."""
    cells = [CellType(_Helper(v) if _is_inline(v) else v) for v in _captured(function)]
    copy = FunctionType(function.__code__, function.__globals__, closure=tuple(cells))
    copy.__qualname__ = name
    return copy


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


def _compile(decorator: Any, function: Any, name: str, cached: bool, **options: Any) -> Any:
    with global_compiler_lock, _interruptible():
        for callee in _callees(function):
            callee.load()
        renamed = _renamed(function, name)
        try:
            return decorator(cache=cached, **_OPTIONS, **options)(renamed)
        except RuntimeError as error:
            if "no locator available" not in str(error):
                raise
            return decorator(**_OPTIONS, **options)(renamed)  # no folder is writable


def jit(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    """Compile or load an entry point that Python calls. It may call routines."""

    def decorator(**settings: Any) -> Any:
        return numba.njit(signature, nogil=True, **settings)

    return _compile(decorator, function, _unique_name(function), True, **options)


def _interleaved(compile_now: Any, count: int) -> Any:
    """LLVM's own choice is backwards here. It unrolls short loop bodies, which slows compiling,
    and runs long ones a vector at a time, each step waiting on the last.

    Numba has no setting for one loop, so LLVM's global one is changed, under the compiler's lock.
    """

    def compile_interleaved(function: Any) -> Any:
        binding.set_option("", f"-force-vector-interleave={count}")
        binding.set_option("", f"-enable-misched={count == 1}")  # it would sort the vectors apart
        try:
            return compile_now(function)
        finally:
            binding.set_option("", "-force-vector-interleave=0")
            binding.set_option("", "-enable-misched=true")

    return compile_interleaved


class Routine:
    """A compiled function that compiled code calls by name, or by its `address`.

    A `fingerprint` marks code from outside the package, which is never cached on disk.
    `interleave` is how many vectors its loops work on at once.
    """

    def __init__(
        self, function: Callable[..., Any], signature: Any, fingerprint: str, interleave: int
    ) -> None:
        self.function, self.signature = function, signature
        self._fingerprint, self._interleave = fingerprint, interleave
        self._compiled: Any = None

    @cached_property
    def symbol(self) -> str:
        return _unique_name(self.function, self._fingerprint)

    @cached_property
    def _numba_type_(self) -> Any:
        return numba.types.ExternalFunction(self.symbol, self.signature)

    def load(self) -> None:
        """Compile the routine or read it from the cache, and publish its symbol."""

        def decorator(**settings: Any) -> Any:
            return _interleaved(numba.cfunc(self.signature, **settings), self._interleave)

        with global_compiler_lock:
            if self._compiled is None:
                compiled = _compile(decorator, self.function, self.symbol, not self._fingerprint)
                binding.add_symbol(self.symbol, compiled.address)
                self._compiled = compiled

    @cached_property
    def address(self) -> int:
        self.load()
        return self._compiled.address

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.function.__name__} is called from compiled code only")

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.symbol,)


def routine(
    signature: Any, fingerprint: str = "", interleave: int = 1
) -> Callable[[Callable[..., Any]], Routine]:
    """Decorator that makes a `Routine`. Nothing compiles until a kernel needs it."""
    return lambda function: Routine(function, signature, fingerprint, interleave)
