"""The run folder: its manifest, its parts, and writes that either finish or leave no trace."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count, pairwise
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from rmab_fast.errors import InputError
from rmab_fast.study.cell import to_json
from rmab_fast.study.parquet import (
    FORMAT,
    FORMAT_VERSION,
    is_damaged,
    opened,
    pieces_of,
    provenance,
)
from rmab_fast.study.paths import as_path

PARTS = ("replications", "traces", "tallies")
"""The folders whose files are only ever added to."""
TABLES = ("cells", "summary", "curves", "comparisons")
"""The files that are derived from the parts, and replaced."""

_MANIFEST, _LOCK, _PARTIAL = "run.json", ".rmab.lock", ".rmab.partial"
_HARMLESS = {_LOCK, _PARTIAL, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_DAMAGED = "damaged"


def _migrate(design: dict[str, Any]) -> None:
    """Version 0.1 always opened with turns, and listed a score function under the kind custom."""
    design.setdefault("opening", "turns")
    if score := design["policy"]["kind"] == "custom" and design["policy"].pop("score", None):
        design["policy"] |= {"kind": score["name"].strip("<>"), "code": score["fingerprint"]}


class Store:
    """A run folder. Only the holder of `writing` changes it."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = as_path(path, "a run's folder").absolute()
        self._last: dict[str, int] = {}  # the highest number of a part in each folder

    def manifest(self) -> dict[str, Any] | None:
        """What run.json holds, or None where a run could start. Anything else is refused."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file: a run is a folder")
        names = set(os.listdir(self.path) if self.path.exists() else ()) - _HARMLESS
        if not names:
            return None
        try:
            manifest = json.loads((self.path / _MANIFEST).read_bytes())
            version = {FORMAT: manifest["format_version"]}[manifest["format"]]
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
        for record in manifest["cells"].values():
            _migrate(record["design"])
        return manifest

    @contextmanager
    def writing(self) -> Iterator[dict[str, Any]]:
        """Lock the folder and give its manifest.

        The lock ends with the process that holds it, except on a disk without flock. There the
        file's existence is the lock, and only the same machine can tell that its owner has died.
        """
        self.manifest()  # before leaving a lock file in somebody's folder
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"another run is writing to {self.path}: wait for it. If you are sure that none "
                f"is, a killed job left its lock behind: delete {self.path / _LOCK} and run again"
            ) from None
        with lock:
            empty: dict[str, Any] = {name: {} for name in ("studies", "shared", "cells")}
            yield self.manifest() or provenance() | empty

    @contextmanager
    def replacing(self, name: str) -> Iterator[BinaryIO]:
        """A file to write. It takes its name only once it is whole and on the disk."""
        partial, path = self.path / _PARTIAL, self.path / name
        try:
            partial.unlink(missing_ok=True)  # left by a kill
            with partial.open("x+b") as file:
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

    def add(self, files: dict[str, bytes]) -> None:
        """Keep a batch's parts. Tallies go last, so a summary never counts rows that are absent."""
        for folder in sorted(files, key=PARTS.index):
            if folder not in self._last:
                self._last[folder] = max((int(path.stem) for path in self.parts(folder)), default=0)
            with self.replacing(f"{folder}/{self._last[folder] + 1:08}.parquet") as file:
                file.write(files[folder])
            self._last[folder] += 1

    def damaged(self, names: Iterable[str]) -> list[str]:
        """Those of these files that are not as they were written. It reads every byte."""
        return [name for name in names if is_damaged(self.path / name)]

    def set_aside(self, name: str) -> Path:
        """Move a part out of the run, keeping any that was set aside before."""
        folder = self.path / _DAMAGED
        folder.mkdir(exist_ok=True)
        places = (folder / f"{name.replace('/', '-')}.{copy}" for copy in count(1))
        return (self.path / name).rename(next(place for place in places if not place.exists()))

    def held(self, without: Collection[str] = ()) -> dict[tuple[str, str, str], list[range]]:
        """The replications that are stored for each (table, cell, view), `without` some parts."""
        found = defaultdict(list)
        for name in (name for name in self.part_names() if name not in without):
            with opened(self.path / name, footer_only=True) as file:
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
