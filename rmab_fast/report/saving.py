"""A log's findings and its next assignment, written to files."""

import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from rmab_fast.errors import InputError, unknown
from rmab_fast.logs import Assignment, Findings, FindingsByGroup
from rmab_fast.spreadsheet import write_csv

TABLE_FORMATS = (".csv", ".json")
FINDINGS_FORMATS = (*TABLE_FORMATS, ".png", ".svg", ".pdf")


def checked_path(path: str | PathLike[str], formats: tuple[str, ...], *inputs: Any) -> Path:
    """A path to write, if its suffix is among `formats` and it is none of the `inputs`."""
    path = Path(path)
    if path.suffix.lower() not in formats:
        raise unknown(f"suffix of {path}:", path.suffix, formats)
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if any(path.exists() and source and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input, and would be overwritten: write to another file")
    return path


def _json_rows(table: pa.Table) -> list[dict[str, Any]]:
    # JSON has no infinity; `float` in Python and `Number` in JavaScript read these words.
    words = {math.inf: "Infinity", -math.inf: "-Infinity"}
    return [{name: words.get(v, v) for name, v in row.items()} for row in table.to_pylist()]


def _save_table(path: Path, table: pa.Table, about: dict[str, Any]) -> None:
    if path.suffix.lower() == ".csv":
        write_csv(path, table)
        return
    text = json.dumps(
        about | {"rows": _json_rows(table)}, indent=1, ensure_ascii=False, allow_nan=False
    )
    path.write_text(text, "utf-8")


def _about(findings: Findings | FindingsByGroup) -> dict[str, Any]:
    """All but the table."""
    if isinstance(findings, FindingsByGroup):
        groups = [{"group": findings.labels(key)} | _about(findings[key]) for key in findings]
        return {"by": findings.by, "groups": groups}
    return {name: value for name, value in vars(findings).items() if name != "table"}


def save_findings(findings: Findings | FindingsByGroup, path: str | PathLike[str]) -> None:
    path = checked_path(path, FINDINGS_FORMATS)
    if path.suffix.lower() in TABLE_FORMATS:
        _save_table(path, findings.table, _about(findings))
    else:
        findings.plot().savefig(path, dpi=150)


def save_assignment(assignment: Assignment, path: str | PathLike[str]) -> None:
    decision, chosen = assignment.decision, assignment.chosen
    about: dict[str, Any] = {
        "decision": None if decision is None else decision.name.lower(),
        "chosen": None if chosen is None else assignment.names[chosen],
        "waiting": assignment.waiting,
        "notes": assignment.notes,
        "look": None,
    }
    if look := assignment.look:
        thresholds = look.ruling.thresholds if look.ruling else {}
        arms = _json_rows(look.to_arrow())
        about["look"] = {"round": look.round, "thresholds": thresholds, "arms": arms}
    _save_table(checked_path(path, TABLE_FORMATS), assignment.table, about)
