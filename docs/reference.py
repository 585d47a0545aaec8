"""Write api.md from the docstrings: `python docs/reference.py`."""

import inspect
import re
from pathlib import Path

from typer.main import get_command

import rmab_fast as rf
from rmab_fast.cli import app

INTRODUCTION = """# API

`python docs/reference.py` writes this page from the docstrings.

Every name is an attribute of `rmab_fast`. Bad input raises `InputError`, a `ValueError` whose
message names the field, the value and what is valid. Arms, designs, their parts and methods have
`replace(**changes)`, `to_dict()` and `from_dict()`. Wherever one is expected, its table or the name
of its kind will do.
"""
COMMANDS = "Each has `--help`. Progress goes to stderr. Bad input exits with status 2."
SECTIONS = {  # the modules that each covers, and the page that explains it
    "Simulating": ("simulation|model.design|errors", "metrics"),
    "Arms and drift": ("model.arms|model.drift", "designs"),
    "Policies": ("model.policies", "policies"),
    "Randomizers, batches and allocation": ("model.randomizers|model.allocation", "designs"),
    "Stopping and choosing": (r"model.\w*(stop|thresholds|choosing)", "designs"),
    "Your own parts": ("model.part|model.coin|inference.own|checking", "extending"),
    "Methods": ("inference.(?!own)", "inference"),
    "Logs": ("model.log|logs", "logs"),
    "Sweeps": ("study.(?!matching)", "sweeps"),
    "Plots and reports": ("report", "reports"),
    "Planning": ("planning|study.matching", "planning"),
}


def parameters_of(member):
    """Without annotations, which are left to editors, since validators bloat them."""
    if member in (rf.Result, rf.InputError, rf.Decision):  # these are received, not made
        return ""
    parameters = inspect.signature(member).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f" `{inspect.Signature(bare)}`"


def entry(name, member):
    return f"**`{name}`**{parameters_of(member)}\\\n{inspect.getdoc(member)}\n"


def entries(name):
    member = getattr(rf, name)
    yield entry(name, member)
    if member in (rf.Result, rf.Study):
        for method, code in inspect.getmembers(member, inspect.isroutine):
            described = code.__doc__ and not method.startswith("_")
            if described and code.__qualname__.startswith((name, "Tabular")):
                yield entry(f"{name}.{method}", code)


def reference():
    parts = [INTRODUCTION]
    for title, (modules, page) in SECTIONS.items():
        parts.append(f"## {title}\n\nThe manual explains these in [{page}.md]({page}.md).\n")
        for name in sorted(rf.__all__, key=str.swapcase):
            if re.match(f"rmab_fast.({modules})", getattr(rf, name).__module__):
                parts += entries(name)
    rows = (
        f"| `rmab {name}` | {command.help.partition(chr(10))[0]} |\n"
        for name, command in get_command(app).commands.items()
    )
    parts.append(f"## The command\n\n{COMMANDS}\n\n| command | job |\n|---|---|\n{''.join(rows)}")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
