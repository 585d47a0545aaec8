"""Parquet files that record what they hold, and in which any changed bit is noticed.

Each page has Parquet's own checksum, which any reader can verify. Those leave out the pages'
headers and the footer, so the footer also holds a CRC-32 of itself and of all that precedes it.
"""

import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from rmab_fast.errors import InputError
from rmab_fast.random import STREAM_VERSION
from rmab_fast.study.cell import to_json

FORMAT, FORMAT_VERSION = "rmab_fast run", 1

_CHECKSUMS = re.compile(rb"body=(.{8}) footer=(.{8})", re.DOTALL)
_BLANK = b"body=00000000 footer=00000000"
_READ_BYTES = 1 << 20


class DamagedFileError(InputError):
    """A file of a run is not as it was written."""


class Piece(NamedTuple):
    """What a part holds of one cell for one table: replications `start` to `stop` - 1."""

    table: str
    cell: str
    view: str
    start: int
    stop: int
    rows: int


@cache
def provenance() -> dict[str, Any]:
    names = ("rmab_fast", "numba", "llvmlite", "numpy", "scipy", "pyarrow")
    versions = {name: import_module(name).__version__ for name in names}
    stamps = {"format_version": FORMAT_VERSION, "stream_version": STREAM_VERSION}
    return {"format": FORMAT, **stamps, "versions": versions}


def _footer(file: BinaryIO) -> tuple[int, bytes]:
    """Where the footer starts, and its bytes. A file ends with its footer's length and `PAR1`."""
    end = file.seek(-8, io.SEEK_END)
    start = file.seek(end - int.from_bytes(file.read(4), "little"))
    return start, file.read()


def _body_checksum(file: BinaryIO, size: int) -> bytes:
    file.seek(0)
    checksum = 0
    for start in range(0, size, _READ_BYTES):
        checksum = zlib.crc32(file.read(min(_READ_BYTES, size - start)), checksum)
    return b"%08x" % checksum


def _footer_checksum(footer: bytes) -> bytes:
    return b"%08x" % zlib.crc32(_CHECKSUMS.sub(_BLANK, footer))


def write_parquet(
    file: BinaryIO, tables: Iterable[pa.Table], pieces: Sequence[Piece] = (), **options: Any
) -> None:
    """Write one or more tables. No Arrow schema is stored, so every reader sees the same types."""
    tables = iter(tables)
    first = next(tables)
    options |= {"store_schema": False, "write_page_checksum": True}
    with pq.ParquetWriter(file, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
        notes = {"rmab_fast": to_json(provenance()), "rmab_fast.pieces": to_json(pieces)}
        writer.add_key_value_metadata(notes | {"rmab_fast.crc32": _BLANK.decode()})
    start, footer = _footer(file)
    checksums = _body_checksum(file, start), _footer_checksum(footer)
    file.seek(start + footer.rindex(_BLANK))
    file.write(b"body=%s footer=%s" % checksums)


def encoded(tables: Iterable[pa.Table], pieces: Sequence[Piece], **options: Any) -> bytes:
    """The bytes of a part."""
    write_parquet(file := io.BytesIO(), tables, pieces, **options)
    return file.getvalue()


def _matches_checksums(file: BinaryIO, footer_only: bool) -> bool:
    """True also of a file that was written without any."""
    start, footer = _footer(file)
    if not (found := _CHECKSUMS.findall(footer)):
        return True
    body, own = found[-1]
    return own == _footer_checksum(footer) and (footer_only or body == _body_checksum(file, start))


@contextmanager
def opened(path: Path, footer_only: bool = False, **options: Any) -> Iterator[pq.ParquetFile]:
    """A file that matches its checksums. `footer_only` is for a caller that reads no rows."""
    damaged = DamagedFileError(f"{path} is damaged: sweep again, which will compute it afresh")
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, **options) as file:
            with path.open("rb") as raw:
                if not _matches_checksums(raw, footer_only):
                    raise damaged
            yield file
    except OSError as error:
        # Arrow reports bad bytes as an OSError without a number. The system's errors have one.
        raise (error if error.errno else damaged) from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, KeyError, UnicodeDecodeError):
        raise damaged from None


def pieces_of(file: pq.ParquetFile) -> list[Piece]:
    notes = file.metadata.metadata or {}
    return [Piece(*piece) for piece in json.loads(notes[b"rmab_fast.pieces"])]


def is_damaged(path: Path) -> bool:
    try:
        with opened(path) as file:
            return b"rmab_fast.pieces" not in (file.metadata.metadata or {})
    except DamagedFileError:
        return True
