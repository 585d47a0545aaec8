"""The order of a column of times, without guessing what an ambiguous one means.

Every way to read the whole column is tried. If one of them finds the rows in order, they stay as
they are. Otherwise they are sorted only if every way gives full dates, and the same order.
"""

import calendar
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa

from rmab_fast.errors import InputError
from rmab_fast.logs.cells import Column

# Formats of a date whose separators are spaces, and whose month has three letters at most.
_CLEAR = "%Y %m %d|%Y%m%d|%d %b %Y|%b %d %Y|%Y %b %d|%Y %m|%m %Y|%b %Y|%Y %b"
_WITH_YEAR = (
    f"{_CLEAR}|%d %m %Y|%d %m %y|%d %b %y|%d%m%Y|%d%m%y",
    f"{_CLEAR}|%m %d %Y|%m %d %y|%b %d %y|%m%d%Y|%m%d%y|%m %y|%b %y",
    f"{_CLEAR}|%y %m %d|%y%m%d|%y %m",
)
_WITHOUT_YEAR = ("%d %m|%d %b", "%m %d|%b %d|%b", "%H %M|%H %M %S", "")
_CLOCK = re.compile(
    r"(?:at |t)?(?<!\d)(?P<h>\d\d?)(?=:\d\d|\s*[ap]\.?m)(?::(?P<m>\d\d))?(?::(?P<s>\d\d))?"
    r"(?P<part>[.,]\d+)?\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*"
    r"(?P<zone>z\b|(?!oct|sat|sept)[a-z]{2,4}t\b|utc)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: \(.*\)|\[.*\])?"
)
_BARE_CLOCK = re.compile(r"(?<=\d{8})t\d{4,6}|\b\d\d?h\d\d")  # T103000, 10h30
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_NAME = re.compile(rf"({'|'.join(calendar.month_abbr[1:]).lower()})[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_WEEKDAY = re.compile(rf"\b({'|'.join(_WEEKDAYS)})[a-z]*")
# These letters mean other zones elsewhere, so they can confirm an order but never change one.
_ZONES = {"cet": 1, "cest": 2, "bst": 1, "edt": -4, "est": -5, "cdt": -5, "cst": -6}
_ZONES |= {"mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

Reading = tuple[np.ndarray, bool]
"""A number for each time, and whether those are certain enough to sort by."""


def in_order(key: np.ndarray) -> bool:
    return bool((key[1:] >= key[:-1]).all())


def _parts(text: str) -> tuple[str, float, str]:
    """The date, the seconds after its midnight in UTC, and the zone unless its offset is known."""
    text, seconds, zone = text.lower(), 0.0, ""
    if bare := _BARE_CLOCK.search(text):
        text = text.replace(bare[0], " " + ":".join(re.findall(r"\d\d?", bare[0])))
    if clock := _CLOCK.search(text):
        h, m, s, hours, minutes = (int(clock[n] or 0) for n in ("h", "m", "s", "hours", "minutes"))
        h = h % 12 + 12 * (clock["half"] == "p") if clock["half"] else h
        zone = "utc" if clock["sign"] or clock["zone"] in ("z", "gmt") else clock["zone"] or ""
        ahead = (hours + minutes / 60) * int(f"{clock['sign'] or ''}1") + _ZONES.get(zone, 0)
        seconds = (h - ahead) * 3600 + m * 60 + s + float(f"0.{(clock['part'] or '')[1:]}")
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    if day := _WEEKDAY.fullmatch(text.strip()):
        return f"jan {_WEEKDAYS.index(day[1]) + 1}", seconds, zone
    words = re.findall(r"\d+|[^\W\d]+", _NAME.sub(r"\1", _WEEKDAY.sub("", text)))
    return " ".join(words), seconds, zone


def _midnight(date: str, formats: str) -> float:
    """Seconds from 2000 by the first of the formats that fits, or NaN."""
    for form in formats.split("|"):
        with suppress(ValueError):
            # A date without a year is put in a leap year.
            year = ("", "") if "%y" in form.lower() else ("2000;", "%Y;")
            moment = datetime.strptime(year[0] + date, year[1] + form)
            padded = not date.isdigit() or moment.strftime(form) == date
            if padded and 1900 <= moment.year < 2200:
                return (moment - datetime(2000, 1, 1)).total_seconds()
    return np.nan


def _as_dates(spellings: Sequence[str]) -> Iterator[Reading]:
    """Each way to read the first time, with NaN for the others that it does not fit."""
    dates: dict[str, int] = {}
    day, seconds, zones = np.empty(len(spellings), int), np.empty(len(spellings)), set()
    for i, text in enumerate(spellings):
        date, seconds[i], zone = _parts(text)
        day[i] = dates.setdefault(date, len(dates))
        zones.add(zone)
    for formats in *_WITH_YEAR, *_WITHOUT_YEAR:
        if not np.isnan(_midnight(next(iter(dates)), formats)):
            key = np.array([_midnight(date, formats) for date in dates])[day] + seconds
            yield key, formats in _WITH_YEAR and len(zones) == 1


def _numbers_as_dates(values: np.ndarray) -> Iterator[Reading]:
    """A spreadsheet keeps 01022024, 01.02 and 11.2023 as numbers, without their padding."""
    for form in "08.0f", "06.0f", ".2f", ".4f":
        first = format(values[0], form)
        if (
            np.isfinite(values).all()
            and float(first) == values[0]
            and (form[0] == "." or values.max() >= 1e4)
        ):
            fits = (values == values.round(int(form[-2]))).all()
            if fits and any(_as_dates([first])):
                different, codes = np.unique(values, return_inverse=True)
                if len(different) < 1e5 and (form[0] != "." or (different % 1).any()):
                    spelled = [format(value, form) for value in different]
                    yield from ((key[codes], sure) for key, sure in _as_dates(spelled))


def _readings(column: Column) -> Iterator[Reading]:
    kind = column.cells.type
    if pa.types.is_temporal(kind):
        ticks = column.cells.cast(pa.int64() if kind.bit_width == 64 else pa.int32()).to_numpy()
        yield ticks, not pa.types.is_time(kind)
        return
    first = str(column.cells[0].as_py()).strip()
    if column.is_numeric() or re.fullmatch(r"[+-]?[\d,]*\.?[\d,]*(?i:e[+-]?\d+)?", first):
        # Whole numbers stay whole, since a float cannot hold a time in nanoseconds.
        values = column.cells.to_numpy() if pa.types.is_integer(kind) else column.numbers()
        yield values, True
        yield from _numbers_as_dates(values)
        return
    for stamp in pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
        with suppress(pa.ArrowInvalid):
            yield column.text().cast(stamp).cast(pa.int64()).to_numpy(), True
            return
    codes, spellings = column.labels()
    dated = [(key[codes], sure) for key, sure in _as_dates(spellings)]
    yield from dated
    if not dated and (counter := re.fullmatch(r"(\D+|\d{4}\W?[A-Z])\d+", first)):  # Day 1, 2024-W05
        shape = r"(\D+)(\d+)" if counter[1][0].isalpha() else r"(\d{4})\W?[A-Z](\d\d?)"
        found = [re.fullmatch(shape, text) for text in spellings]
        key = [
            np.nan if not m else int(m[1]) * 100 + int(m[2]) if m[1].isdigit() else int(m[2])
            for m in found
        ]
        yield np.array(key, float)[codes], len({m and m[1].strip("0123456789") for m in found}) == 1


def time_key(column: Column, beside_date: bool = False) -> np.ndarray:
    """Numbers that sort the rows in time. A time of day is enough `beside_date`."""
    column.refuse(column.blank(), "given in every row, or ignored with --time none")
    readings, unread = [], np.ones(len(column.cells), bool)
    for key, sure in _readings(column):
        if (missed := np.isnan(key)).any():
            unread = min(unread, missed, key=np.count_nonzero)
        elif in_order(key):
            return key
        else:
            readings.append((key, sure))
    if not readings:
        column.refuse(unread, "a number or a date like the others, or ignored with --time none")
    (key, _), *others = readings
    if beside_date:
        return key
    order = np.argsort(key, kind="stable") if others else None
    if not all(sure for _, sure in readings) or not all(in_order(k[order]) for k, _ in others):
        column.refuse(
            np.diff(key, prepend=key[0]) < 0,
            "written in full and year first, as 2024-01-31 23:59+01:00. It may be out of order, or "
            "after midnight or New Year, or mean another day or zone. To keep the rows as they "
            "are, use --time none",
        )
    return key


def batch_key(column: Column) -> np.ndarray | None:
    """As `time_key` for batches that are whole numbers or dates. Other labels tell no order."""
    codes, different = column.distinct()
    if not re.fullmatch(r"\d+[.,]\d*[1-9]\d*|[^\d-]+\d+", different.text()[0].as_py()):
        with suppress(InputError):
            return time_key(different.take(np.arange(len(different.cells))))[codes]
    return None
