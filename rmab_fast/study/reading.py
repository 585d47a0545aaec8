"""Read a study file."""

import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from rmab_fast.errors import InputError
from rmab_fast.model.spec import canonical

_MAX_BYTES = 100 << 20


def read_table(path: Path) -> dict[str, Any]:
    """The file's settings, with the functions that it names from modules beside it."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"a study file can have {_MAX_BYTES >> 20} MB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return with_functions(tomllib.loads(text), path.absolute().parent)
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text: save it with the encoding UTF-8") from None
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        place = str(error).rpartition("(at line ")[2].partition(",")[0]
        line = text.split("\n")[int(place) - 1].strip()[:80] if place.isdigit() else ""
        raise InputError(f"not valid TOML: {error}{line and f': {line!r}'}") from None


def with_functions(value: Any, folder: Path, key: str = "") -> Any:
    """The settings, with each `score` that names a module in `folder` replaced by its function."""
    if isinstance(value, Mapping):
        return {name: with_functions(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_functions(item, folder, key) for item in value]
    if isinstance(value, str) and canonical(key) == "score":
        module, _, name = value.partition(":")
        steps = module.removesuffix(".py").split(".")
        if not all(word.isidentifier() for word in (*steps, name)):
            raise InputError(f"score = {value!r}: should be 'module:function', as in 'scores:moss'")
        if (source := folder.joinpath(*steps).with_suffix(".py")).is_file():
            return _function(source, name, folder)
    return value


def _function(source: Path, name: str, folder: Path) -> Any:
    """Run the module afresh: an import could give an older version, or another folder's."""
    module = ModuleType(source.stem)
    module.__file__ = str(source)
    sys.path.insert(0, str(folder))
    try:
        exec(compile(source.read_bytes(), source, "exec"), vars(module))
        return getattr(module, name)
    except Exception as error:
        raise InputError(f"score: {source.name}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(folder))
