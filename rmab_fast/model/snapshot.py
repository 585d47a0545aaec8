"""Copies of users' code, with every value that it reads, and a digest of them.

What is compiled, run and sent to workers is the copy, and the copy holds nothing that is not in
the digest. So an edit is either seen, and makes new cells, or has no effect on a run under way.
"""

import builtins
import dis
import hashlib
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rmab_fast.errors import InputError

_COMPILED_LIBRARIES = {"rmab_fast", "numpy", "scipy", "numba", *sys.stdlib_module_names}
_INSTALLED = tuple({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def in_file(code: CodeType, file: str) -> CodeType:
    """The same code, marked as coming from `file`."""
    constants = tuple(in_file(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)


@cache
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that some code mentions, with any text that `getattr` may take."""
    words = [word for part in code_objects(code) for word in (*part.co_names, *part.co_consts)]
    return tuple(dict.fromkeys(w for w in words if isinstance(w, str) and w.isidentifier()))


def _home(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return name if isinstance(name, str) else ""


def _is_random(value: Any) -> bool:
    owner = getattr(value, "__self__", value)  # the functions of `random` are bound methods
    home = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    return home == "random" or home.startswith("numpy.random")


class Snapshot:
    """Call `copy` on what is to be kept; `digest` then stands for all of it.

    Library code is known by its name. For code that will be `compiled`, that means only what
    Numba has its own versions of. For other code it means any installed package.
    """

    def __init__(self, compiled: bool) -> None:
        self.compiled = compiled
        self.copies: dict[Any, Any] = {}
        self._hash = hashlib.sha256()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:16]

    def note(self, *values: Any) -> None:
        self._hash.update(repr(values).encode())

    def is_library(self, value: Any) -> bool:
        package = _home(value).partition(".")[0]
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        installed = not self.compiled and package != "__main__" and file.startswith(_INSTALLED)
        return installed or package in _COMPILED_LIBRARIES

    def copy(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are the attributes that may be read from `value`, if it is a module."""
        if self.compiled and (_is_random(value) or (value is np and "random" in names)):
            raise InputError(
                "this code draws its own random numbers, which would not follow the seed: use z, "
                "a standard normal draw, or give probabilities"
            )
        if isinstance(value, ModuleType | FunctionType | type) and self.is_library(value):
            return self.library(value, names)
        if isinstance(value, ModuleType):
            return self._module(value, names)
        jitted = getattr(value, "_dispatcher", value)  # that of `numba.vectorize`
        if isinstance(getattr(jitted, "py_func", None), FunctionType) and self.compiled:
            return self.function(jitted.py_func, _signatures(value))
        if isinstance(value, FunctionType):
            return self.function(value, getattr(value, "signatures", ()))
        if isinstance(value, property):
            return property(self.copy(value.fget))
        if isinstance(value, staticmethod | classmethod):
            return type(value)(self.copy(value.__func__))
        if isinstance(value, type) and hasattr(value, "copy_class"):
            return value.copy_class(self)
        if isinstance(value, tuple):
            self.note(len(value), getattr(value, "_fields", None))
            return getattr(value, "_make", tuple)([self.copy(item, names) for item in value])
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.note(value.dtype, value.shape)
            self._hash.update(value.tobytes())
            return value.copy()
        self._hash.update(self._pickled(value))
        return value

    def library(self, value: Any, names: tuple[str, ...]) -> Any:
        package = _home(value).partition(".")[0]
        own = package not in _COMPILED_LIBRARIES and vars(sys.modules[package]).get("__version__")
        self.note(_home(value), getattr(value, "__qualname__", ""), own)
        return value

    def _module(self, module: ModuleType, names: tuple[str, ...]) -> ModuleType:
        if (module, names) not in self.copies:
            copy = self.copies[module, names] = ModuleType(f"{module.__name__} (a copy)")
            for name in names:
                if not name.startswith("__") and hasattr(module, name):
                    self.note(name)
                    setattr(copy, name, self.copy(getattr(module, name), names))
        return self.copies[module, names]

    def wrap(self, copy: FunctionType) -> Any:
        """What stands for a function's copy in the code that calls it."""
        return copy

    def function(self, function: FunctionType, signatures: tuple[Any, ...] = ()) -> Any:
        if function in self.copies:
            self.note(list(self.copies).index(function))
            return self.copies[function]
        code, names = function.__code__, names_in(function.__code__)
        for part in code_objects(code):
            constants = [c for c in part.co_consts if not isinstance(c, CodeType)]
            self._hash.update(part.co_code + self._pickled(constants))
            self.note(part.co_names, part.co_varnames, part.co_exceptiontable, signatures)
            self._refuse_imports(part)
        scope = {"__builtins__": builtins, "__name__": "user_code"}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(code, scope, function.__name__, None, cells)
        vars(copy).update(signatures=signatures, file=code.co_filename)
        self.copies[function] = self.wrap(copy)
        copy.__defaults__ = self.copy(function.__defaults__, names)
        copy.__kwdefaults__ = self.copy(function.__kwdefaults__)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(original.cell_contents, names)
        for name in _globals_read(code):
            if name in function.__globals__:
                scope[name] = self.copy(function.__globals__[name], names)
        return self.copies[function]

    def _refuse_imports(self, code: CodeType) -> None:
        for name in _arguments(code, "IMPORT_NAME"):
            if not self.is_library(__import__(name)):
                raise InputError(
                    f"{code.co_name} imports {name} as it runs, so an edit to that would be "
                    "missed: import it at the top of the file"
                )

    def _pickled(self, value: Any) -> bytes:
        file = io.BytesIO()
        try:
            _Describer(file, self).dump(value)
        except (pickle.PickleError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise InputError(
                f"this code reads a {type(value).__name__}, whose changes cannot be tracked "
                f"({error}): pass it as a setting, or make it inside the function"
            ) from None
        return file.getvalue()


class _Describer(pickle.Pickler):
    """Pickles only to describe: users' functions and classes go into the digest by content."""

    def __init__(self, file: io.BytesIO, snapshot: Snapshot) -> None:
        super().__init__(file, protocol=5)
        self.snapshot, self.fast = snapshot, True  # no memo, whose bytes depend on object identity

    def persistent_id(self, value: Any) -> Any:
        snapshot = self.snapshot
        if isinstance(value, set | frozenset):
            return repr(sorted(map(snapshot._pickled, value)))
        if isinstance(getattr(value, "py_func", None), FunctionType):
            value = value.py_func
        if not isinstance(value, type | FunctionType | ModuleType):
            return None
        if snapshot.is_library(value):
            snapshot.library(value, ())
        elif isinstance(value, FunctionType):
            snapshot.function(value)
        elif value not in snapshot.copies:
            snapshot.copies[value] = value
            snapshot.copy(getattr(value, "__bases__", ()))
            for name, member in vars(value).items():
                if _is_content(name, member):
                    snapshot.copy(member)
        return value.__name__


def _is_content(name: str, member: Any) -> bool:
    """Whether a class or module attribute was written by the user, and not by Python."""
    written = isinstance(member, FunctionType) and member.__code__.co_filename != "<string>"
    descriptor = hasattr(type(member), "__get__") and not isinstance(
        member, property | staticmethod | classmethod
    )
    return written or (not (name.startswith("_") and name.endswith("_")) and not descriptor)


@cache
def _arguments(code: CodeType, operation: str) -> tuple[str, ...]:
    return tuple(step.argval for step in dis.get_instructions(code) if step.opname == operation)


def _globals_read(code: CodeType) -> list[str]:
    return list(dict.fromkeys(n for c in code_objects(code) for n in _arguments(c, "LOAD_GLOBAL")))


def _signatures(jitted: Any) -> tuple[Any, ...]:
    """Those that a Numba function was declared with, since they convert its arguments."""
    dispatcher = getattr(jitted, "_dispatcher", jitted)
    declared = getattr(jitted, "_frozen", False) or not getattr(jitted, "_can_compile", True)
    return tuple(result.signature for result in dispatcher.overloads.values()) if declared else ()
