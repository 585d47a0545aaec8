"""Load the code that a study file or a flag names, from the modules beside it."""

import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from rmab_fast.errors import InputError
from rmab_fast.model.spec import canonical

_NAMING_CODE = ("kind", "policy", "randomizer", "stop", "choose", "methods", "metrics")


def with_code(value: Any, folder: Path, key: str = "") -> Any:
    """The settings, with each "module:name" of a module in `folder` replaced by what it names."""
    if isinstance(value, Mapping):
        return {name: with_code(item, folder, canonical(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [with_code(item, folder, key) for item in value]
    if isinstance(value, str) and (key == "score" or (key in _NAMING_CODE and ":" in value)):
        module, _, name = value.partition(":")
        steps = module.removesuffix(".py").split(".")
        if not all(word.isidentifier() for word in (*steps, name)):
            raise InputError(f"{key} = {value!r}: should be 'module:name', as in 'scores:moss'")
        if (source := folder.joinpath(*steps).with_suffix(".py")).is_file():
            found = _member(key, source, name, folder)
            return found if key in ("score", "kind") else {"kind": found}
    return value


def _member(key: str, source: Path, name: str, folder: Path) -> Any:
    module = ModuleType(source.stem)
    module.__file__ = str(source)
    try:
        with _importing_from(folder):
            sys.modules[source.stem] = module  # dataclasses look for it there
            exec(compile(source.read_bytes(), source, "exec"), vars(module))
            found = getattr(module, name)
            getattr(found, "settings", dict)()  # which reads annotations while the module is there
            return found
    except Exception as error:
        raise InputError(f"{key}: {source.name}: {type(error).__name__}: {error}") from error


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Run the folder's modules afresh: Python could give an older version, or another folder's."""
    own = {
        path.relative_to(folder).parts[0]
        for glob in ("*.py", "*/*.py")
        for path in folder.glob(glob)
    }
    own = {name.removesuffix(".py") for name in own} - {
        "rmab_fast",
        "__main__",
        *sys.stdlib_module_names,
    }

    def forget() -> dict[str, ModuleType]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in own}

    hidden, before = forget(), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # it is judged by whole seconds, and could outlast a quick edit
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = before
        forget()
        sys.modules.update(hidden)
