"""The published studies, their printed figures, and the comparison with ours.

`rmab paper NAME` calls `reproduce` in the module NAME of this package:

    def reproduce(out: Path, *, replications: int = ..., progress: Progress | None = None) -> str

It writes its runs and figures under `out`, and returns the text to print. A paper with a longer
version also takes `long: bool = False`.
"""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

from rmab_fast.errors import InputError, unknown

NAMES = ("rmab", "shin", "cmle", "testbed")


def reproduce(name: str, out: Path, **options: Any) -> str:
    """Run the paper `name` with these options of its own `reproduce`."""
    if name.lower() not in NAMES:
        raise unknown("paper", name, NAMES)
    run = import_module(f"{__name__}.{name.lower()}").reproduce
    if "long" in options and "long" not in inspect.signature(run).parameters:
        raise InputError(f"paper {name!r} has no long version: leave out --long")
    return run(out, **options)
