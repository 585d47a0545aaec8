"""The run folder: its manifest, its parts, and writes that either finish or leave no trace."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import chain, pairwise
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from rmab_fast.errors import InputError
from rmab_fast.random import STREAM_VERSION
from rmab_fast.study.cell import to_json
from rmab_fast.study.paths import as_path

FORMAT_VERSION = 1
PARTS = ("replications", "traces", "tallies")
"""The folders whose files are only ever added to."""
TABLES = ("cells", "summary", "curves", "comparisons")
"""The files that are derived from the parts, and replaced."""

_MANIFEST, _LOCK, _PARTIAL = "run.json", ".rmab.lock", ".rmab.partial"
_HARMLESS = {_LOCK, _PARTIAL, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_FORMAT = "rmab_fast run"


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
    return {"format": _FORMAT, **stamps, "versions": versions}


def write_parquet(
    sink: Any, tables: Iterable[pa.Table], pieces: Sequence[Piece] = (), **options: Any
) -> None:
    """Write one or more tables. No Arrow schema is stored, so every reader sees the same types."""
    tables = iter(tables)
    first = next(tables)
    with pq.ParquetWriter(sink, first.schema, store_schema=False, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
        notes = {"rmab_fast": provenance(), "rmab_fast.pieces": pieces}
        writer.add_key_value_metadata({key: to_json(value) for key, value in notes.items()})


def encoded(tables: Iterable[pa.Table], pieces: Sequence[Piece], **options: Any) -> pa.Buffer:
    """The bytes of a part."""
    sink = pa.BufferOutputStream()
    write_parquet(sink, tables, pieces, **options)
    return sink.getvalue()


@contextmanager
def opened(path: Path, **options: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, **options) as file:
            yield file
    except (pa.ArrowInvalid, KeyError):
        raise InputError(
            f"{path} is damaged or is not part of this run: move it away, then sweep again"
        ) from None


def pieces_of(file: pq.ParquetFile) -> list[Piece]:
    notes = file.metadata.metadata or {}
    return [Piece(*piece) for piece in json.loads(notes[b"rmab_fast.pieces"])]


class Store:
    """A run folder. Only the holder of `writing` changes it."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = as_path(path, "a run's folder").absolute()
        self._next: int | None = None

    def manifest(self) -> dict[str, Any] | None:
        """What run.json holds, or None where a run could start. Anything else is refused."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file: a run is a folder")
        names = set(os.listdir(self.path) if self.path.exists() else ()) - _HARMLESS
        if not names:
            return None
        try:
            manifest = json.loads((self.path / _MANIFEST).read_bytes())
            version = {_FORMAT: manifest["format_version"]}[manifest["format"]]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            shown = _MANIFEST if _MANIFEST in names else min(names)
            raise InputError(
                f"{self.path} holds something other than a run, such as {shown!r}: "
                "name a run's folder, or a new or empty one"
            ) from None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this rmab_fast reads version "
                f"{FORMAT_VERSION}: upgrade it"
            )
        return manifest

    @contextmanager
    def writing(self) -> Iterator[dict[str, Any]]:
        """Lock the folder and give its manifest. The lock ends with the process that holds it."""
        self.manifest()  # before leaving a lock file in somebody's folder
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another run is writing to {self.path}: wait for it") from None
        with lock:
            empty: dict[str, Any] = {name: {} for name in ("studies", "shared", "cells")}
            yield self.manifest() or provenance() | empty

    @contextmanager
    def replacing(self, name: str) -> Iterator[BinaryIO]:
        """A file to write. It takes its name only once it is whole and on the disk."""
        partial, path = self.path / _PARTIAL, self.path / name
        try:
            partial.unlink(missing_ok=True)  # left by a kill
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            path.parent.mkdir(exist_ok=True)
            partial.replace(path)
        except OSError as error:
            advice = "Finished work is kept; run again to continue"
            reason = error.strerror or error
            raise OSError(error.errno, f"cannot write {path}: {reason}. {advice}") from None
        finally:
            partial.unlink(missing_ok=True)

    def save(self, manifest: dict[str, Any]) -> None:
        with self.replacing(_MANIFEST) as file:
            file.write(to_json(manifest).encode())

    def parts(self, folder: str) -> list[Path]:
        return sorted((self.path / folder).glob("[0-9]" * 8 + ".parquet"))

    def part_names(self) -> list[str]:
        return [f"{folder}/{path.name}" for folder in PARTS for path in self.parts(folder)]

    def add(self, files: dict[str, pa.Buffer]) -> None:
        """Keep a batch's parts. Tallies go last, so a summary never counts rows that are absent."""
        if self._next is None:
            self._next = 1 + max((int(Path(name).stem) for name in self.part_names()), default=0)
        for folder in sorted(files, key=PARTS.index):
            with self.replacing(f"{folder}/{self._next:08}.parquet") as file:
                file.write(files[folder])
        self._next += 1

    def held(self) -> dict[tuple[str, str, str], list[range]]:
        """The replications that are stored for each (table, cell, view)."""
        found = defaultdict(list)
        for name in self.part_names():
            with opened(self.path / name) as file:
                for piece in pieces_of(file):
                    found[piece[:3]].append((piece.start, piece.stop, name))
        for spans in found.values():
            for (_, stop, first), (start, _, second) in pairwise(sorted(spans)):
                if start < stop:
                    raise InputError(
                        f"{self.path}: {second} repeats replications of {first}, so they would "
                        "count twice: move one away, then sweep again"
                    )
        return {key: [range(*span[:2]) for span in spans] for key, spans in found.items()}

    def table_sizes(self) -> dict[str, int]:
        """The bytes of each derived table, to notice one that has been edited or cut short."""
        paths = {table: self.path / f"{table}.parquet" for table in TABLES}
        return {table: path.stat().st_size for table, path in paths.items() if path.exists()}

    def free_bytes(self) -> int:
        return shutil.disk_usage(
            next(p for p in (self.path, *self.path.parents) if p.exists())
        ).free
