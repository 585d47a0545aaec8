"""Stored tallies: the sums from which summaries, curves and comparisons are made again."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference import tally
from rmab_fast.inference.quantiles import histograms, merged, quantiles
from rmab_fast.inference.sums import Array, accumulated, added, terms
from rmab_fast.inference.tally import Difference, Form, Key, Measure, Tally
from rmab_fast.study.cell import HISTOGRAMS, to_json
from rmab_fast.study.parquet import Piece, encoded, opened, pieces_of

_SCHEMA = pa.schema([("layout", pa.string()), ("sums", pa.list_(pa.float64()))])


@lru_cache(maxsize=256)
def _layout(shapes: tuple[tuple[Any, int, tuple[Key, ...]], ...]) -> str:
    """JSON with each measure's form, whether it is paired, its variable count and its keys."""
    return to_json(
        [
            (getattr(form, "form", form).__name__, isinstance(form, Difference), variables, keys)
            for form, variables, keys in shapes
        ]
    )


def _shapes(layout: str) -> Iterator[tuple[Form, int, list[Key]]]:
    for name, is_paired, variables, keys in json.loads(layout):
        form = getattr(tally, name)
        yield Difference(form) if is_paired else form, variables, [Key(*key) for key in keys]


def _joined(piece: Piece, first: Array, second: Array) -> Array:
    return (merged if piece.table == HISTOGRAMS else added)(first, second)


class TallyRows:
    """Gathers a row for each piece of a summary, of curves or of comparisons."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._layouts: list[str] = []
        self._sums: list[Array] = []
        self._open: dict[tuple[Any, ...], int] = {}  # the row that a next stretch would continue

    def add(self, piece: Piece, measures: Iterable[Measure]) -> None:
        shapes, sums = [], []
        for keys, form, values in measures:
            shapes.append((form, len(values), tuple(keys)))
            sums.append(accumulated(values))
        self._keep(piece, _layout(tuple(shapes)), np.concatenate(sums, axis=None).reshape(-1, 2))

    def add_histograms(self, piece: Piece, data: Replications) -> None:
        keys, counts = histograms(data)
        self._keep(piece, to_json(keys), counts)

    def _keep(self, piece: Piece, layout: str, new: Array) -> None:
        row = self._open.pop((*piece[:3], piece.start), len(self.pieces))
        if row < len(self.pieces):
            self.pieces[row] = self.pieces[row]._replace(stop=piece.stop)
            self._sums[row] = _joined(piece, self._sums[row], new)
        else:
            self.pieces.append(piece)
            self._layouts.append(layout)
            self._sums.append(new)
        self._open[*piece[:3], piece.stop] = row

    def encode(self) -> bytes:
        table = pa.table([self._layouts, [sums.ravel() for sums in self._sums]], schema=_SCHEMA)
        options = {"use_dictionary": ["layout"], "write_statistics": False}
        return encoded([table], self.pieces, **options)


class Total(NamedTuple):
    """All that is stored of one cell for one table."""

    layout: str
    replications: int
    sums: Array


class Totals:
    """The stored tallies, merged by (table, cell, view). Each part is read once."""

    def __init__(self) -> None:
        self._read: set[Path] = set()
        self._totals: dict[tuple[str, str, str], Total] = {}

    def update(self, parts: Iterable[Path]) -> Self:
        for path in parts:
            if path not in self._read:
                with opened(path, read_dictionary=["layout"]) as file:
                    self._merge(pieces_of(file), file.read(use_threads=False))
                self._read.add(path)
        return self

    def of(self, table: str, views: Mapping[str, str]) -> dict[str, Total]:
        """The totals of those cells that have any, given each cell's view."""
        found = {cell: self._totals.get((table, cell, view)) for cell, view in views.items()}
        return {cell: total for cell, total in found.items() if total}

    def _merge(self, pieces: list[Piece], table: pa.Table) -> None:
        layouts, sums = (column.combine_chunks() for column in table.columns)
        texts, values = layouts.dictionary.to_pylist(), sums.values.to_numpy().reshape(-1, 2)
        ends = (sums.offsets.to_numpy() // 2).tolist()
        for row, (piece, index) in enumerate(zip(pieces, layouts.indices.to_pylist(), strict=True)):
            count, new = piece.stop - piece.start, values[ends[row] : ends[row + 1]]
            if old := self._totals.get(piece[:3]):
                if old.layout != texts[index]:
                    raise InputError(
                        f"the tallies of cell {piece.cell} were made by different versions of its "
                        "methods: move the folder `tallies` away, then sweep again"
                    )
                count, new = count + old.replications, _joined(piece, old.sums, new)
            self._totals[piece[:3]] = Total(texts[index], count, new)


class Sheet(NamedTuple):
    """The finished metrics of cells that have the same keys. Arrays are cells × keys."""

    cells: list[str]
    keys: list[Key]
    estimate: Array
    mcse: Array
    n: Array


def finished(totals: Mapping[str, Total]) -> Iterator[Sheet]:
    """Cells with one layout are finished together, which is far quicker than one by one."""
    groups = defaultdict(list)
    for cell, total in totals.items():
        groups[total.layout].append(cell)
    for layout, cells in groups.items():
        sums = np.stack([totals[cell].sums for cell in cells])
        counts = np.array([totals[cell].replications for cell in cells])
        every_key, parts, first = [], [], 0
        for form, variables, keys in _shapes(layout):
            size = terms(variables) * len(keys)
            block: Array = sums[:, first : first + size].reshape(len(cells), -1, len(keys), 2)
            block = block.swapaxes(0, 1).reshape(terms(variables), -1, 2)
            columns = Tally(keys * len(cells), form, counts.repeat(len(keys)), block).finished()
            parts.append([column.reshape(len(cells), -1) for column in columns])
            every_key += keys
            first += size
        yield Sheet(cells, every_key, *map(np.hstack, zip(*parts, strict=True)))


def quantiles_of(cell: str, total: Total, levels: list[float], curves: bool) -> Sheet:
    """A cell's rows of quantiles, from the total of its histograms."""
    stored = [Key(*key) for key in json.loads(total.layout)]
    keys, *columns = quantiles(stored, total.sums, levels, curves)
    return Sheet([cell], keys, *(column[None] for column in columns))
