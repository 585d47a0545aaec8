"""CSV that a spreadsheet opens as it was meant."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*[=+\-@\t\r]")


def inert(text: str) -> str:
    """Text for a cell that a spreadsheet will not run as a formula. `read_log` undoes it."""
    return f"'{text}" if _FORMULA.match(text) else text


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        return inert(value)
    return None if value != value else value


def _is_ascii(column: Any) -> bool:
    if pa.types.is_list(column.type):
        return _is_ascii(pc.list_flatten(column))
    if column.type not in (pa.string(), pa.large_string()):
        return True
    return pc.all(pc.string_is_ascii(column), min_count=0).as_py()


def write_csv(path: Path, table: pa.Table) -> None:
    """Write the table in UTF-8. Lists become JSON, and an undefined number is left empty."""
    # Excel reads UTF-8 only after a byte-order mark. ASCII needs none, and some readers keep it.
    plain = "".join(table.column_names).isascii() and all(map(_is_ascii, table.columns))
    with path.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, table.column_names))
        for batch in table.to_batches(1 << 14):
            writer.writerows(zip(*(map(_cell, c.to_pylist()) for c in batch), strict=True))
