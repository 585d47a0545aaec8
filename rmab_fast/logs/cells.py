"""A column's cells as numbers or labels, however people spell them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rmab_fast.errors import InputError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "success"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "failure"), "0"),
    **dict.fromkeys(_MISSING, "nan"),
}
_NUMBER = r"^([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan)$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+{1}$"
_TEXT = pa.large_string()


def _has(text: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy()


@dataclass(frozen=True)
class Column:
    """The `cells` under a `title`. `rows` are their numbers in the file, for messages.

    `decimal` is the decimal mark that the user gave, and `likely` the one to take where 1,234 or
    1.234 is the only evidence. Where text and numbers share a column, `exact` holds the numbers.
    """

    cells: pa.ChunkedArray
    title: str
    rows: Any
    decimal: str | None = None
    likely: str = "."
    exact: np.ndarray | None = None

    @classmethod
    def of(cls, values: Any, title: str, first_row: int = 1) -> Self:
        """From an array, or from Python values, which may be of mixed types."""
        if (
            isinstance(values, str)
            or not isinstance(values, Iterable)
            or getattr(values, "ndim", 1) != 1
        ):
            raise InputError(
                f"{title} = {repr(values)[:60]}: should be a column, with a value in each row"
            )
        cells = exact = None
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            cells = pa.table({"": values})[0]
        if cells is None or pa.types.is_nested(cells.type):
            missing = ("None", "nan", "np.float64(nan)", "<NA>", "NaT")  # in NumPy and pandas too
            cells = pa.chunked_array([["" if repr(v) in missing else str(v) for v in values]])
            exact = np.array([v if isinstance(v, int | float) else np.nan for v in values], float)
        # Most of Arrow's functions lack the string views that Polars exports.
        if cells.type == pa.string_view():
            cells = cells.cast(_TEXT)
        elif isinstance(cells.type, pa.ExtensionType):  # such as pandas's periods
            cells = cells.cast(cells.type.storage_type)
        elif getattr(cells.type, "value_type", None) == pa.string_view():
            cells = cells.cast(pa.dictionary(cells.type.index_type, _TEXT))
        return cls(cells, title.strip(), range(first_row, first_row + len(cells)), exact=exact)

    def take(self, places: np.ndarray) -> Self:
        rows = self.rows.start + places if isinstance(self.rows, range) else self.rows[places]
        exact = None if self.exact is None else self.exact[places]
        return replace(self, cells=self.cells.take(places), rows=rows, exact=exact)

    def refuse(self, wrong: np.ndarray, valid: str) -> None:
        """Raise an error that names the first wrong cell, if there is one."""
        if wrong.any():
            i, others = int(wrong.argmax()), np.count_nonzero(wrong) - 1
            value = self.cells[i].as_py()
            value = value if isinstance(value, int | float | None) else str(value)
            shown = "is blank" if value in (None, "") else f"= {repr(value)[:60]}"
            more = f" ({others:,} more like it)" if others else ""
            raise InputError(f"row {self.rows[i]}: {self.title} {shown}: should be {valid}{more}")

    def is_numeric(self) -> bool:
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null
        return any(is_kind(self.cells.type) for is_kind in (*kinds, pa.types.is_decimal))

    def text(self) -> pa.ChunkedArray:
        return pc.utf8_trim_whitespace(self.cells.cast(_TEXT).fill_null(""))

    def blank(self) -> np.ndarray:
        if self.is_numeric() or pa.types.is_temporal(self.cells.type):
            return self.cells.is_null(nan_is_null=True).to_numpy()
        return pc.equal(self.text(), "").to_numpy()

    def missing(self) -> np.ndarray:
        """The cells that are blank, or say NA or the like."""
        return pc.is_in(pc.utf8_lower(self.text()), pa.array(_MISSING, _TEXT)).to_numpy()

    def is_empty(self) -> bool:
        return bool(replace(self, cells=self.cells[:1]).blank().all() and self.blank().all())

    def distinct(self) -> tuple[np.ndarray, Self]:
        """Each cell's index into the different cells, and those, in order of appearance."""
        if pa.types.is_dictionary(self.cells.type):
            whole = self.cells.combine_chunks()
            coded = whole.indices.dictionary_encode(null_encoding="encode")
            values = whole.dictionary.take(coded.dictionary)
        else:
            cells = self.cells.cast(_TEXT) if pa.types.is_null(self.cells.type) else self.cells
            coded = cells.dictionary_encode(null_encoding="encode").combine_chunks()
            values = coded.dictionary
        return coded.indices.to_numpy(), replace(self, cells=pa.chunked_array([values]))

    def labels(self) -> tuple[np.ndarray, Sequence[str]]:
        """As `distinct`, with the different cells as text, and "" for a blank."""
        codes, different = self.distinct()
        return codes, np.where(different.blank(), "", different.text().to_numpy()).tolist()

    def groups_thousands(self) -> bool:
        grouped = _GROUPED.format("." if self.likely == "," else ",", "")
        return not self.is_numeric() and bool(_has(self.text(), grouped).any())

    def _decimal_mark(self, text: Any, whole: bool) -> str:
        """The mark that some cell can only be using for decimals; else 1,234 is ambiguous."""
        for mark, other in ",.", ".,":
            last = _has(text, rf"\{mark}[^\{other}]*$")
            if (last & ~_has(text, _GROUPED.format(mark, ""))).any():
                return mark
        self.refuse(
            _has(text, r"\." if self.likely == "," else ",") & (not whole),
            "made unambiguous, since the mark may group thousands or start decimals: give the "
            "decimal mark with --decimal, or decimal= in read_log",
        )
        return self.likely

    def numbers(self, whole: bool = False) -> np.ndarray:
        """NaN for a blank. Yes and no are 1 and 0. In a column of `whole` numbers, 1,234 is one."""
        if self.is_numeric():
            return self.cells.cast(pa.float64(), safe=False).to_numpy()
        if pa.types.is_temporal(self.cells.type):
            self.refuse(~self.blank(), "a number, not a time or a duration")
        text = pc.replace_substring(pc.utf8_lower(self.text()), "−", "-")
        if self.exact is not None:
            text = pc.if_else(np.isnan(self.exact), text, "")
        text = pc.replace_substring_regex(text, r"[\p{Zs}'’](\d{3})\b", r"\1")  # 1 234 567
        word = pc.index_in(text, pa.array(_WORDS, _TEXT))
        text = pc.coalesce(pa.array(_WORDS.values(), _TEXT).take(word), text)
        decimal = self.decimal or self._decimal_mark(text, whole)
        grouping = "," if decimal == "." else "."
        grouped = _has(text, _GROUPED.format(grouping, rf"(\{decimal}\d*)?"))
        stray = _has(text, re.escape(grouping)) & ~grouped
        self.refuse(stray, f"a number with the column's decimal mark, {decimal!r}")
        text = pc.replace_substring(pc.replace_substring(text, grouping, ""), decimal, ".")
        self.refuse(~_has(text, _NUMBER), "a number, yes or no, true or false, or blank")
        values = text.cast(pa.float64()).to_numpy()
        return values if self.exact is None else np.where(np.isnan(self.exact), values, self.exact)
