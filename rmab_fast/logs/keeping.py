"""Where an experiment's record is kept: in a file that only grows, or else in this process."""

import json
import math
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rmab_fast import __version__
from rmab_fast.errors import InputError
from rmab_fast.logs.record import Line, Record
from rmab_fast.logs.seeds import fingerprint
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.study.cell import digest
from rmab_fast.study.paths import output_file

_FORMAT = 1
_MOST_REMEMBERED = 256
_remembered: dict[tuple[str, tuple[str, ...], int], Record] = {}


def keeps_none(record: Any) -> bool:
    return record is False or (isinstance(record, str) and record.lower() == "none")


def record_path(log: Any, record: Any, reading: dict[str, Any]) -> Path | None:
    """The file that `record` names, or else the one beside a log that is a file."""
    if keeps_none(record):
        return None
    if record is not None:
        return output_file(record, ".jsonl")
    if not (isinstance(log, str | os.PathLike) and Path(log).expanduser().is_file()):
        return None
    # Each experiment in a file of many has a record of its own.
    where, sheet = reading.get("where"), reading.get("sheet")
    where = [where] if isinstance(where, str) else list(where) if type(where) is tuple else where
    part = f".{digest(repr((where or None, sheet)))[:8]}" if where or sheet else ""
    return Path(f"{Path(log).expanduser()}{part}.record.jsonl")


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN. `float` reads them back from text."""
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


class RecordFile:
    """JSON lines, each with a digest of itself and of the line before, so that an edit shows."""

    def __init__(self, path: Path) -> None:
        self.path, self._digest = path, ""
        self.record: Record | None = None
        content = path.read_bytes() if path.exists() else b""
        self._unended = bool(content) and not content.endswith(b"\n")
        for number, text in enumerate(content.splitlines(), 1):
            if text.strip():
                self._take(self._parsed(text, number))

    def _parsed(self, text: bytes, number: int) -> Line:
        try:
            line = json.loads(text)
            intact = line.pop("digest") == digest([self._digest, line])
        except (ValueError, KeyError, TypeError, AttributeError):
            intact = False
        if not intact:
            raise InputError(
                f"{self.path}, line {number}: the record was edited or damaged. Restore it from a "
                "copy. A last line that a crash cut short was never given out, and may be deleted"
            )
        if line.get("format", _FORMAT) > _FORMAT:
            raise InputError(f"{self.path} needs rmab-fast {line['version']} or later")
        return line

    def _take(self, line: Line) -> None:
        self._digest = digest([self._digest, line])
        if "format" in line:
            self.record = Record(line)
        elif self.record:
            self.record.add(line)

    def has_seed(self, seed: int) -> bool:
        assert self.record
        kept = self.record.start["seed"]
        return kept is None or kept["fingerprint"] == fingerprint(seed, kept["salt"])

    def append(self, record: Record, entry: Line, seed: int | None) -> None:
        """Write an entry, after the record's start if that is new, before the answer is given."""
        lines, text = [entry], "\n" * self._unended
        if record is not self.record:
            salt = secrets.token_hex(16)
            kept = None if seed is None else {"salt": salt, "fingerprint": fingerprint(seed, salt)}
            lines.insert(0, {"format": _FORMAT, **record.start, "seed": kept})
        stamp = {"time": datetime.now(UTC).isoformat(timespec="seconds"), "version": __version__}
        for line in lines:
            line = _strict(stamp | line)
            self._digest = digest([self._digest, line])
            text += json.dumps(line | {"digest": self._digest}, allow_nan=False) + "\n"
        with self.path.open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def locked(path: Path | None) -> Iterator[RecordFile | None]:
    """The file, for one caller at a time, so that two cannot decide the same look."""
    if path is None:
        yield None
        return
    from filelock import FileLock

    if not os.access(path.parent, os.W_OK):
        raise InputError(
            f"the record cannot be kept in {path.parent}, which is missing or read-only: name a "
            "file for it with --record, or record="
        )
    with FileLock(f"{path}.lock"):
        yield RecordFile(path)


def remember(record: Record, seed: int) -> None:
    key = record.start["design_hash"], record.names, seed
    _remembered.pop(key, None)
    _remembered[key] = record
    if len(_remembered) > _MOST_REMEMBERED:
        del _remembered[next(iter(_remembered))]


def recalled(design: Design, log: Log, seed: int | None = None) -> Record | None:
    """The latest record in this process that the log continues, with this seed or with any."""
    wanted = digest(design), log.names
    for key, record in reversed(list(_remembered.items())):
        if key[:2] == wanted and seed in (None, key[2]) and record.is_continued_by(log):
            return record
    return None


def read_record(log: Any, record: Any, reading: dict[str, Any]) -> Record | None:
    """The record in the file that is named, or in one beside the log."""
    if (path := record_path(log, record, reading)) and record is not None and not path.is_file():
        raise InputError(f"record = {str(path)!r}: there is no such file")
    return RecordFile(path).record if path else None
