"""A column's cells as numbers, labels or times, however people spell them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rmab_fast.errors import InputError

_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "success"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "failure"), "0"),
    **dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "null"), "nan"),
}
_NUMBER = r"^([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan)$"
_PLAIN_NUMBER = r"[+-]?[\d,]*\.?[\d,]*"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+{1}$"
_DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2}")
_TEXT = pa.large_string()


def _has(text: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy()


class Column(NamedTuple):
    """`rows` are the cells' numbers in the file, for messages."""

    cells: pa.ChunkedArray
    title: str
    rows: Any

    def refuse(self, wrong: np.ndarray, valid: str) -> None:
        """Raise an error that names the first wrong cell, if there is one."""
        if wrong.any():
            i, others = int(wrong.argmax()), np.count_nonzero(wrong) - 1
            value = self.cells[i].as_py()
            shown = "is blank" if value in (None, "") else f"= {repr(value)[:60]}"
            more = f" ({others:,} more like it)" if others else ""
            raise InputError(f"row {self.rows[i]}: {self.title} {shown}: should be {valid}{more}")

    def _is_numeric(self) -> bool:
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null
        return any(is_kind(self.cells.type) for is_kind in kinds)

    def _text(self) -> pa.ChunkedArray:
        return pc.utf8_trim_whitespace(self.cells.cast(_TEXT).fill_null(""))

    def blank(self) -> np.ndarray:
        if self._is_numeric():
            return self.cells.is_null(nan_is_null=True).to_numpy()
        return pc.equal(self._text(), "").to_numpy()

    def is_empty(self) -> bool:
        return bool(self._replace(cells=self.cells[:1]).blank()[0] and self.blank().all())

    def labels(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's index into the different spellings, and those, with "" for a blank."""
        if pa.types.is_dictionary(self.cells.type):  # number its codes in order of appearance
            whole = self.cells.combine_chunks()
            coded = whole.indices.dictionary_encode(null_encoding="encode")
            values = whole.dictionary.take(coded.dictionary)
        else:
            cells = self.cells.cast(_TEXT) if pa.types.is_null(self.cells.type) else self.cells
            coded = cells.dictionary_encode(null_encoding="encode").combine_chunks()
            values = coded.dictionary
        different = self._replace(cells=pa.chunked_array([values]))
        spellings = np.where(different.blank(), "", different._text().to_numpy())
        return coded.indices.to_numpy(), spellings.tolist()

    def _decimal_mark(self, text: Any, separator: str) -> str:
        """The mark that some cell can only be using for decimals; else 1,234 is ambiguous."""
        used = {mark: _has(text, re.escape(mark)) for mark in ",."}
        for mark, other in ",.", ".,":
            last = _has(text, rf"\{mark}[^\{other}]*$")
            if (last & ~_has(text, _GROUPED.format(mark, ""))).any():
                return mark
        usual = "," if separator == ";" else "."
        self.refuse(
            used["." if usual == "," else ","],
            "made unambiguous, since the mark may group thousands or start decimals: give the "
            "decimal mark with --decimal, or decimal= in read_log",
        )
        return usual

    def numbers(self, decimal: str | None, separator: str) -> np.ndarray:
        """NaN for a blank. Yes and no are 1 and 0."""
        if self._is_numeric():
            return self.cells.cast(pa.float64(), safe=False).to_numpy()
        text = pc.replace_substring(pc.utf8_lower(self._text()), "−", "-")
        text = pc.replace_substring_regex(text, r"[\p{Zs}'’](\d{3})\b", r"\1")  # 1 234 567
        word = pc.index_in(text, pa.array(_WORDS, _TEXT))
        text = pc.coalesce(pa.array(_WORDS.values(), _TEXT).take(word), text)
        decimal = decimal or self._decimal_mark(text, separator)
        grouping = "," if decimal == "." else "."
        grouped = _has(text, _GROUPED.format(grouping, rf"(\{decimal}\d*)?"))
        stray = _has(text, re.escape(grouping)) & ~grouped
        self.refuse(stray, f"a number with the column's decimal mark, {decimal!r}")
        text = pc.replace_substring(pc.replace_substring(text, grouping, ""), decimal, ".")
        self.refuse(~_has(text, _NUMBER), "a number, yes or no, true or false, or blank")
        return text.cast(pa.float64()).to_numpy()

    def _dates(self) -> np.ndarray:
        from dateutil.parser import parse

        codes, spellings = self.labels()

        def read(text: str, day_first: bool) -> float:
            written = _DAY_AND_MONTH.search(text) if not text[:4].isdigit() else None
            if written and int(written[2 if day_first else 1]) > 12:
                return np.nan  # dateutil would swap day and month for this one date
            with suppress(ValueError, OverflowError):
                moment = parse(
                    text, default=datetime(2000, 1, 1), dayfirst=day_first and bool(written)
                )
                return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            return np.nan

        readings = [np.array([read(text, first) for text in spellings]) for first in (False, True)]
        best, other = sorted(readings, key=lambda seconds: np.isnan(seconds).sum())
        self.refuse(np.isnan(best)[codes], "a number or a date, or ignored with --time none")
        if not np.isnan(other).any():
            swapped = np.argsort(best).argsort() != np.argsort(other).argsort()
            self.refuse(
                swapped[codes], "written year first, as the order depends on which is the day"
            )
        return best[codes]

    def wraps(self) -> bool:
        """Whether these are times without a date, or dates without a year."""
        from dateutil.parser import parse

        if pa.types.is_time(self.cells.type):
            return True
        if self._is_numeric() or pa.types.is_temporal(self.cells.type):
            return False
        text = self._text()[0].as_py()
        with suppress(ValueError, OverflowError):
            years = {parse(text, default=datetime(year, 1, 1)).year for year in (2000, 2004)}
            return len(years) > 1 and not re.fullmatch(_PLAIN_NUMBER, text)
        return False

    def times(self, decimal: str | None, separator: str) -> np.ndarray:
        """Numbers that sort the cells in time."""
        self.refuse(self.blank(), "given in every row")
        kind = self.cells.type
        if pa.types.is_temporal(kind):
            return self.cells.cast(pa.int64() if kind.bit_width == 64 else pa.int32()).to_numpy()
        if pa.types.is_integer(kind):
            return self.cells.to_numpy()
        if self._is_numeric() or re.fullmatch(_PLAIN_NUMBER, self._text()[0].as_py()):
            return self.numbers(decimal, separator)
        for stamp in pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
            with suppress(pa.ArrowInvalid):
                return self._text().cast(stamp).cast(pa.int64()).to_numpy()
        return self._dates()
