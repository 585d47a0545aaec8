"""The columns of a log in an Excel workbook, with the values that its cells hold."""

import io
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

from rmab_fast.errors import InputError, unknown
from rmab_fast.logs.cells import Column
from rmab_fast.logs.header import HEADER_ROWS, Titles

Sheets = dict[str, Callable[[], Iterator[list[Any]]]]
"""For each sheet's name, a function that goes through its rows."""


class _Error(str):
    """What a cell shows in place of a value, such as #DIV/0!."""


def unpacked_size(data: bytes) -> int:
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return len(data)
    return sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())


def _xlsx(data: bytes) -> Sheets:
    import openpyxl

    def load(values: bool) -> Any:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record too small a range
        return book

    def value(cell: Any, formula: bool) -> Any:
        if formula and cell.value is None and cell.data_type == "n":
            return _Error("a formula that was never calculated")
        return _Error(cell.value) if cell.data_type == "e" else cell.value

    def rows(name: str) -> Iterator[list[Any]]:
        # The results of formulas take a second pass, which goes only as far as it is needed.
        results = enumerate(values[name].iter_rows())
        for i, row in enumerate(typed[name].iter_rows()):
            formulas = [cell.data_type == "f" for cell in row]
            shown = next(cells for j, cells in results if j == i) if any(formulas) else row
            yield list(map(value, shown, formulas))

    typed, values = load(False), load(True)
    return {sheet.title: lambda name=sheet.title: rows(name) for sheet in typed.worksheets}  # type: ignore[misc]


def _xls(data: bytes) -> Sheets:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return moment.time() if cell.value < 1 else moment
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return _Error(xlrd.error_text_from_code[cell.value])
        if cell.ctype == xlrd.XL_CELL_NUMBER and cell.value.is_integer():
            return int(cell.value)
        return None if cell.value == "" else cell.value

    book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO())
    return {
        sheet.name: lambda sheet=sheet: (list(map(value, row)) for row in sheet.get_rows())  # type: ignore[misc]
        for sheet in book.sheets()
    }


def _columns(sheets: Sheets, titles: Titles, name: str | None) -> dict[str, Column]:
    from openpyxl.utils import get_column_letter

    if name is not None and name not in sheets:
        raise unknown("sheet", name, sheets)
    found, errors = {}, []
    for title in sheets if name is None else [name]:
        top = itertools.islice(sheets[title](), HEADER_ROWS)
        rows = [["" if cell is None else str(cell) for cell in row] for row in top]
        try:
            found[title] = rows, *titles.pick(rows)
        except InputError as error:
            errors.append((sum(map(len, rows)), error))
    if not found:
        raise max(errors, key=lambda pair: pair[0])[1]
    if len(found) > 1:
        raise InputError(
            f"the sheets {', '.join(map(repr, found))} each hold a log: name the sheet"
        )
    ((title, (rows, above, places)),) = found.items()
    cells: dict[int, list[Any]] = {place: [] for place in places.values()}
    # A column that reading may find no use for keeps its errors, as text.
    used = {p for role, p in places.items() if role in ("arm", "reward", "time", "date", "batch")}
    used |= {p for role, p in places.items() if role in titles.gave}
    for number, row in itertools.islice(enumerate(sheets[title](), 1), above + 1, None):
        for place, column in cells.items():
            cell = row[place] if place < len(row) else None
            if isinstance(cell, _Error):
                if place in used:
                    raise InputError(
                        f"cell {get_column_letter(place + 1)}{number} of {title!r} holds {cell}: "
                        "should be a value, or blank for an outcome that is pending"
                    )
                cell = f"{cell} in cell {get_column_letter(place + 1)}{number}"
            column.append(cell)
    return {role: Column.of(cells[p], rows[above][p], above + 2) for role, p in places.items()}


def read_workbook(data: bytes, titles: Titles, name: str | None) -> dict[str, Column]:
    """The columns by role, from the sheet of this `name`, or from the only one with a log."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and charts that are not read
            return _columns((_xlsx if data.startswith(b"PK") else _xls)(data), titles, name)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file fails in any of the layers of zip, XML and cells
        raise InputError(f"cannot be read as an .xlsx or .xls workbook: {error}") from None
