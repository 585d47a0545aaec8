"""The `rmab` command: arguments in, tables and progress out."""

import pkgutil
import sys
from importlib import import_module

import typer

from rmab_fast.cli import commands
from rmab_fast.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _rmab() -> None:
    """Simulate adaptive experiments, plan them, and analyse their logs."""


for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(import_module(f"{commands.__name__}.{_module.name}").command)


def main() -> None:
    # A console that lacks a character shows its code, as stderr does by default.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, OSError) as error:
        print(f"rmab: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("rmab: the job needs more memory than this process may use", file=sys.stderr)
        sys.exit(2)
