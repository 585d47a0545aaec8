"""Compiled code on disk, under names that change with anything that the code depends on.

Numba checks only a function's own file, so on its own it would serve a stale kernel after a
helper was edited. It also cannot cache the closures that the engine builds.
"""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import caching
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (rmab_fast[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """A digest of a module of ours, and the names that may be modules that it imports."""
    path = _ROOT.joinpath(*module.split("."))
    files = [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
    text = files[0].read_bytes() if files else b""
    found = [(home.decode(), names.decode()) for home, names in _IMPORT.findall(text)]
    packages = [(home, names) for home, names in found if _ROOT.joinpath(*home.split(".")).is_dir()]
    members = [f"{home}.{name}" for home, names in packages for name in re.findall(r"\w+", names)]
    return hashlib.sha256(text).digest(), [home for home, _ in found] + members


@cache
def _sources_digest(module: str) -> str:
    """A digest of a module and of all that it imports, directly or not, and of the processor.

    Machines with different processors may share one cache.
    """
    modules = [module]
    for reached in modules:
        modules += [name for name in dict.fromkeys(_source(reached)[1]) if name not in modules]
    processor = cpu_target.target_context.codegen().magic_tuple()
    sources = [_source(name)[0] for name in sorted(modules)]
    return hashlib.sha256(repr((numba.config.BOUNDSCHECK, processor, sources)).encode()).hexdigest()


def captured(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _identity(value: Any) -> str:
    """Text that tells apart the closures that one factory makes."""
    if known := getattr(value, "symbol", None) or getattr(value, "identity", None):
        return known
    if isinstance(value, FunctionType):
        sources = _sources_digest(value.__module__)
        parts = ",".join(map(_identity, captured(value)))
        return f"{value.__module__}.{value.__qualname__}@{sources}({parts})"
    return repr(value)


def unique_name(function: Any) -> str:
    return f"{function.__name__}_{hashlib.sha256(_identity(function).encode()).hexdigest()[:16]}"


def renamed(function: Any, name: str) -> Any:
    """A copy under another name. Numba names a cache file after its function."""
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = name
    return copy


class _Forgiving(caching.Cache):
    """A damaged file or a full disk costs a recompile, and nothing more."""

    def _index_key(self, signature: Any, codegen: Any) -> str:
        return "only"  # the file's name already says everything

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(Exception):  # unpickling a damaged file can raise anything
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            self.flush()  # saving reads the index, which may be the damaged file
            self._save_overload(signature, result)


class FunctionCache(_Forgiving, caching.FunctionCache):
    """For functions that Python calls."""


class LibraryCache(_Forgiving):
    """For machine code that only compiled code calls."""

    _impl_class = caching.make_library_cache("routine")._impl_class


def open_cache(kind: type, function: Any) -> Any:
    try:
        return kind(function)
    except RuntimeError:  # no folder is writable
        return caching.NullCache()
