"""From a file or a data frame to the table of cells under its header."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rmab_fast.engine.run import memory_limit
from rmab_fast.errors import InputError, unknown

HEADER_ROWS = 100
"""How far down the header may be."""
_COPIES = 8  # a log takes several times its size in memory while it is read
_SAMPLE_BYTES = 1 << 20

Pick = Callable[[list[list[str]]], tuple[int, dict[str, int]]]
"""From the first rows: which is the header, and the place of each column that is wanted."""


class Sheet(NamedTuple):
    """The wanted `columns` and their `titles`, by role. `first_row` is the first cell's number."""

    columns: dict[str, pa.ChunkedArray]
    titles: dict[str, str]
    first_row: int = 1
    separator: str = ""


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Most of Arrow's functions lack the string views that Polars exports."""
    if column.type == pa.string_view():
        return column.cast(pa.large_string())
    if getattr(column.type, "value_type", None) == pa.string_view():
        return column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    return column


def _sheet(table: Any, header: list[str], places: dict[str, int], *rest: Any) -> Sheet:
    """`table` is indexed by the places."""
    columns = {role: _plain(table[place]) for role, place in places.items()}
    return Sheet(columns, {role: header[place].strip() for role, place in places.items()}, *rest)


def _split(lines: list[str], pick: Pick) -> tuple[str, list[list[str]], int, dict[str, int]]:
    """The separator that makes a header of one of the lines, their cells, and `pick`'s answer.

    Sniffers judge by the body, where decimal commas or one ragged row mislead them.
    """
    errors = []
    for separator in sorted(",;\t|", key="".join(lines).count, reverse=True):
        rows = list(csv.reader(lines, delimiter=separator))
        try:
            return separator, rows, *pick(rows)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _count(data: bytes, character: str) -> int:
    """Several times faster than `bytes.count`."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[i : i + step] == ord(character)))
        for i in range(0, len(codes), step)
    )


def _check_quotes(data: bytes, separator: str) -> None:
    """Arrow lets a quote that is never closed swallow the rows after it."""
    text = io.StringIO(data.decode(errors="replace"), newline="")
    row = 1
    try:
        for _ in csv.reader(text, delimiter=separator, strict=True):
            row += 1
    except csv.Error:
        raise InputError(
            f"row {row}: a quotation mark opens a cell and does not close it"
        ) from None


def _text(data: bytes, pick: Pick, decimal: str | None) -> Sheet:
    import charset_normalizer
    from pyarrow import csv as arrow_csv

    found = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if found is None:
        raise InputError("this is not CSV, TSV, Excel or Parquet. Text should be saved as UTF-8")
    data = (data if found.encoding == "utf_8" else found.output()).removeprefix(b"\xef\xbb\xbf")
    head = io.StringIO(data[:_SAMPLE_BYTES].decode(errors="replace"), newline=None)
    lines = list(itertools.islice(head, HEADER_ROWS))
    if not "".join(lines).strip():
        return Sheet({}, {})
    separator, rows, above, places = _split(lines, pick)
    names = list(map(str, range(len(rows[above]))))
    # Numbers beside semicolons may have decimal commas, so their spelling has to be kept.
    spelled = decimal == "," or separator == ";"
    kinds = {names[place]: pa.string() for place in places.values() if spelled}
    kinds[names[places["arm"]]] = pa.dictionary(pa.int32(), pa.string())

    if not any(map(any, rows[above + 1 :])) and len(lines) < HEADER_ROWS:
        return Sheet({}, {})  # Arrow refuses a file that ends with its header

    quoted = b'"' in data

    def read(data: bytes, threads: bool) -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=threads, column_names=names, skip_rows_after_names=above + 1
            ),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                include_columns=[names[place] for place in places.values()],
                column_types=kinds,
            ),
        )

    try:
        table = read(data, threads=True)
    except pa.ArrowInvalid:
        # A line of spaces is an empty row. Only on one thread does an error name its row.
        table = read(re.sub(rb"(?m)^[ \t]+(?=\r?$)", b"", data), threads=False)
    breaks = quoted and (_count(data, "\n") or _count(data, "\r")) - data.endswith((b"\n", b"\r"))
    if breaks > above + len(table):  # some cell spans lines
        _check_quotes(data, separator)
    return _sheet(
        dict(zip(places.values(), table.columns, strict=True)),
        rows[above],
        places,
        above + 2,
        separator,
    )


def _workbook(data: bytes, pick: Pick, name: str | None) -> Sheet:
    import fastexcel

    found, errors = {}, []
    try:
        book = fastexcel.read_excel(data)
        if name is not None and name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        for title in book.sheet_names if name is None else [name]:
            top = book.load_sheet(
                title, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string"
            )
            rows = [[cell or "" for cell in row.values()] for row in top.to_arrow().to_pylist()]
            try:
                found[title] = rows, *pick(rows)
            except InputError as error:
                errors.append(error)
        if not found:
            raise errors[0]
        if len(found) > 1:
            raise InputError(
                f"the sheets {', '.join(map(repr, found))} each hold a log: name the sheet"
            )
        ((title, (rows, above, places)),) = found.items()
        cells = book.load_sheet(title, header_row=above, schema_sample_rows=None).to_arrow()
    except fastexcel.FastExcelError as error:
        raise InputError(f"cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    return _sheet(pa.table(cells), rows[above], places, above + 2)


def read_sheet(source: Any, pick: Pick, sheet: str | None, decimal: str | None) -> Sheet:
    """`source` is the path of a local file, whose content tells its format, or a data frame."""
    if isinstance(source, str | PathLike):
        if Path(source).stat().st_size > (limit := memory_limit() // _COPIES):
            raise InputError(f"a log file can have {limit / 1e9:.1f} GB on this machine")
        data = Path(source).read_bytes()
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _workbook(data, pick, sheet)
        if not data.startswith(b"PAR1"):
            return _text(data, pick, decimal)
        from pyarrow.parquet import ParquetFile

        titles = ParquetFile(pa.BufferReader(data)).schema_arrow.names
        arm = titles[pick([titles])[1]["arm"]]
        table = ParquetFile(pa.BufferReader(data), read_dictionary=[arm]).read()
    elif isinstance(source, Mapping):
        table = pa.table({str(title): column for title, column in source.items()})
    elif hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
    else:
        raise InputError(
            f"a log should be a path, a data frame or a Log, not {type(source).__name__}"
        )
    return _sheet(table, table.column_names, pick([table.column_names])[1])
