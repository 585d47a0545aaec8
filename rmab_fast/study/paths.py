"""Paths as users give them."""

import reprlib
from os import PathLike
from pathlib import Path

from rmab_fast.errors import InputError


def as_path(path: str | PathLike[str], what: str) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"{reprlib.repr(path)}: should be the path of {what}")
    return Path(path).expanduser()


def output_file(path: str | PathLike[str], *suffixes: str) -> Path:
    """A file to overwrite. Its suffix keeps a slip from destroying a study file or a run."""
    path = as_path(path, "a file")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: should be a file ending in {suffixes[0]}")
    return path
