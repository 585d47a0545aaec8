"""From a file or a data frame to the columns under its header."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rmab_fast.errors import InputError
from rmab_fast.logs.cells import Column
from rmab_fast.logs.header import FILTER, HEADER_ROWS, Titles
from rmab_fast.logs.workbooks import read_workbook, unpacked_size
from rmab_fast.machine import memory_limit

Columns = dict[str, Column]
"""The columns that were read, by role."""

_DECIMAL_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
# The most memory that reading takes, for each byte of the unpacked file and each cell that is read.
BYTE_COST, CELL_COST = 8, 80


def _check_size(size: int, cells: int = 0) -> None:
    need, limit = BYTE_COST * size + CELL_COST * cells, 0.8 * memory_limit()
    if need > limit:
        raise InputError(
            f"reading this log may take {need / 1e9:,.1f} GB of memory, and here it can have "
            f"{limit / 1e9:,.1f} GB. A row of counts for each batch and arm takes far less"
        )


def _rows(data: bytes, separator: str) -> Iterator[list[str]]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        yield from csv.reader(text, delimiter=separator)
    finally:
        csv.field_size_limit(limit)


def _split(data: bytes, titles: Titles) -> tuple[str, list[list[str]], int, dict[str, int]]:
    """The separator that makes a header of one of the first rows, those rows, and the header.

    Sniffers judge by the body, where decimal commas or one ragged row mislead them.
    """
    errors = []
    for separator in sorted(",;\t|", key=lambda mark: -data.count(mark.encode(), 0, 1 << 14)):
        with closing(_rows(data, separator)) as rows:  # type: ignore[type-var]
            top = list(itertools.islice(rows, HEADER_ROWS))
        try:
            return separator, top, *titles.pick(top)
        except InputError as error:
            errors.append(error)
    raise next((error for error in errors if not str(error).startswith("no arm")), errors[0])


def _count(data: bytes, character: str) -> int:
    """Several times faster than `bytes.count`."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[i : i + step] == ord(character)))
        for i in range(0, len(codes), step)
    )


def _check_quotes(data: bytes, separator: str) -> None:
    """Arrow lets a quote that is never closed swallow the rows after it."""
    ends = re.escape(separator) + r"\r\n"
    for cell in re.finditer(rf'(?<![^{ends}])"(?:[^"]++|"")*+("(?![^{ends}]))?'.encode(), data):
        if not cell[1] and re.search(rb"[\r\n].", cell[0]):
            row = len(data[: cell.start() + 1].splitlines())
            raise InputError(f"row {row}: a quotation mark opens a cell and does not close it")


def _evened(data: bytes, separator: str, above: int, width: int) -> bytes:
    """The rows at the header's width, since programs and people leave off blank cells."""
    _check_quotes(data, separator)
    text = io.TextIOWrapper(even := io.BytesIO(), "utf-8", newline="", write_through=True)
    writer = csv.writer(text, delimiter=separator)
    for i, row in enumerate(_rows(data, separator)):
        if i > above and "".join(row[width:]).strip():
            raise InputError(
                f"row {i + 1} has {len(row)} cells, and the header has {width}: put quotation "
                f"marks round a cell that holds {separator!r}"
            )
        writer.writerow((row + [""] * width)[:width])
    return even.getvalue()


def _text(data: bytes, titles: Titles, decimal: str | None) -> Columns:
    from bs4 import UnicodeDammit
    from pyarrow import csv as arrow_csv

    if re.fullmatch(rb"[\xef\xbb\xbf\xff\xfe\s]*", data):  # nothing but a byte-order mark
        return {}
    data = str(
        UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    ).encode()
    if b"\0" in data:
        raise InputError("this is not CSV, TSV, Excel or Parquet. Text should be saved as UTF-8")
    separator, rows, above, places = _split(data, titles)
    if not any(map(any, rows[above + 1 :])) and len(rows) < HEADER_ROWS:
        return {}  # Arrow refuses a file that ends with its header
    lines = (_count(data, "\n") or _count(data, "\r")) + (not data.endswith((b"\n", b"\r")))
    _check_size(len(data), lines * len(places))
    # Labels keep their spelling, and so do numbers that may have decimal commas.
    kinds = {str(p): pa.string() for p in places.values() if decimal == "," or separator == ";"}
    for role, place in places.items():
        if role in ("arm", "batch") or role.startswith(FILTER):
            kinds[str(place)] = pa.dictionary(pa.int32(), pa.string())
        elif role in ("subject", "count"):
            kinds[str(place)] = pa.string()
    names, quoted = list(map(str, range(len(rows[above])))), b'"' in data

    def read(data: bytes, block: int = 1 << 20) -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=names, skip_rows_after_names=above + 1, block_size=block
            ),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                include_columns=list({str(p) for p in places.values()}), column_types=kinds
            ),
        )

    try:
        table = read(data)
        if quoted and lines > above + 1 + len(table):  # some cell spans lines
            _check_quotes(data, separator)
    except pa.ArrowInvalid:
        table = read(_evened(data, separator, above, len(names)), 1 << 25)
    columns = {r: Column.of(table[str(p)], rows[above][p], above + 2) for r, p in places.items()}
    # Semicolons suggest decimal commas, unless a number such as 0.25 shows otherwise.
    measures = [p for r, p in places.items() if r.startswith(("reward", "sd", "propensity"))]
    sample = (row[p] for row in rows[above + 1 :] for p in measures if p < len(row))
    commas = separator == ";" and not any(map(_DECIMAL_POINT.fullmatch, sample))
    return {r: replace(c, likely="," if commas else ".") for r, c in columns.items()}


def _frame(keys: list[Any], get: Any, titles: Titles) -> Columns:
    """Only the columns that are read are converted, so the others may hold anything."""
    places = titles.pick([list(map(str, keys))])[1]
    columns = {role: Column.of(get(keys[p]), str(keys[p])) for role, p in places.items()}
    if len(lengths := {len(column.cells) for column in columns.values()}) > 1:
        raise InputError(f"the columns have {sorted(lengths)} rows: should have the same number")
    return columns


def _json(data: bytes, titles: Titles) -> Columns:
    """A list of rows, alone or under "rows" as `rmab next` writes it."""
    try:
        found = json.loads(data)
        rows = found["rows"] if isinstance(found, dict) else found
        keys = list({key: None for row in rows for key in dict.keys(row)})
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"JSON should hold a list of rows, each an object: {error!r}") from None
    return _frame(keys, lambda key: [row.get(key) for row in rows], titles) if rows else {}


def _parquet(data: bytes, titles: Titles) -> Columns:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    names, about = file.schema_arrow.names, file.metadata
    places = titles.pick([names])[1]
    _check_size(len(data), about.num_rows * len(places))
    file = ParquetFile(pa.BufferReader(data), read_dictionary=[names[places["arm"]]])
    return _frame(names, file.read(list({names[p] for p in places.values()})).column, titles)


def read_columns(source: Any, titles: Titles, sheet: str | None, decimal: str | None) -> Columns:
    """`source` is the path of a local file or a data frame. An empty file has no columns."""
    if isinstance(source, str | PathLike):
        _check_size(Path(source).stat().st_size)
        data = Path(source).read_bytes()
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            _check_size(unpacked_size(data))
            return read_workbook(data, titles, sheet)
        if data.startswith(b"PAR1"):
            return _parquet(data, titles)
        if Path(source).suffix.lower() == ".json":
            _check_size(2 * len(data))  # a row is a Python dict until its cells are taken
            return _json(data, titles)
        return _text(data, titles, decimal)
    if hasattr(source, "reset_index"):  # pandas, whose index may hold a column
        named = [n for n in source.index.names if n is not None and n not in source.columns]
        source = source.reset_index(named) if named else source
    elif not isinstance(source, Mapping):
        if not hasattr(source, "__arrow_c_stream__"):
            kind = type(source).__name__
            raise InputError(f"a log should be a path, a data frame or a Log, not {kind}")
        table = pa.table(source)
        return _frame(table.column_names, table.column, titles)
    return _frame(list(source), source.__getitem__, titles)
