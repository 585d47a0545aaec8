"""Replications and traces as Parquet rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from rmab_fast.engine.replications import Replications
from rmab_fast.model.stopping import Decision
from rmab_fast.study.parquet import Piece, encoded

_ROW_GROUP = 1 << 20
_NAME = pa.dictionary(pa.int32(), pa.string())
_DECISIONS = [Decision(value).name.lower() for value in range(len(Decision))]


def _required(**columns: Any) -> list[pa.Field]:
    return [pa.field(name, kind, nullable=False) for name, kind in columns.items()]


def _list(kind: Any) -> Any:
    return pa.list_(pa.field("element", kind, nullable=False))


_KEY = _required(cell=_NAME, replication=pa.int64())
_PER_ARM = _required(
    pulls=_list(pa.int64()), means=_list(pa.float64()), variances=_list(pa.float64())
)
_ENDING = _required(stopping_time=pa.int64(), chosen=pa.int32(), decision=_NAME)
_REGRETS = _required(regret=pa.float64(), simple_regret=pa.float64())
_TRUTH = pa.field("true_means", _list(pa.float64()))  # null if the means are fixed
_PULL = _required(round=pa.int32(), arm=pa.int32(), reward=pa.float64())
SCHEMAS = {
    "replications": pa.schema([*_KEY, *_PER_ARM, *_ENDING, *_REGRETS, _TRUTH]),
    "traces": pa.schema([*_KEY, *_PULL, ("propensities", _list(pa.float64()))]),
}
COUNTS = ("bernoulli", "poisson")
"""The families whose rewards take few values, and so few bits."""

_OPTIONS: dict[str, Any] = {
    "use_dictionary": ["cell", "decision", "arm", "chosen"],
    "write_statistics": ["cell", "replication"],
    "column_encoding": dict.fromkeys(
        ["replication", "round", "stopping_time", "pulls.list.element"], "DELTA_BINARY_PACKED"
    ),
    "write_batch_size": 1 << 14,
    "compression": "none",  # what is left after these encodings is noise
}


def empty_table(table: str) -> pa.Table:
    """With the types that a reader sees."""
    fields = (f.with_type(pa.string()) if f.type == _NAME else f for f in SCHEMAS[table])
    return pa.schema(fields).empty_table()


def _names(indices: np.ndarray, names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(indices.astype(np.int32, copy=False), names, safe=False)


def _lists(values: np.ndarray, widths: np.ndarray, nulls: pa.Array | None = None) -> pa.Array:
    offsets = np.zeros(len(widths) + 1, np.int32)
    np.cumsum(widths, out=offsets[1:])
    kind = _list(pa.from_numpy_dtype(values.dtype))
    return pa.ListArray.from_arrays(offsets, values, kind, mask=nulls)


class ReplicationRows:
    """Gathers a row for each replication of many cells, to encode them together."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._arrays: list[tuple[np.ndarray, ...]] = []

    def add(self, cell: str, data: Replications) -> None:
        stop = data.start + len(data)
        self.pieces.append(Piece("replications", cell, "", data.start, stop, len(data)))
        # Copies, since views would keep every checkpoint in memory.
        per_arm = (getattr(data, field.name).flatten() for field in _PER_ARM)
        ending = (getattr(data, field.name) for field in (*_ENDING, *_REGRETS))
        truth = data.arrays.get("true_means", np.empty(0)).ravel()
        self._arrays.append((np.arange(data.start, stop), *per_arm, *map(np.array, ending), truth))

    def encode(self) -> bytes:
        counts = [piece.rows for piece in self.pieces]
        arms = [len(arrays[1]) // len(arrays[0]) for arrays in self._arrays]
        index, *per_arm, rounds, chosen, decision, regret, simple, truth = map(
            np.concatenate, zip(*self._arrays, strict=True)
        )
        cells = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        columns = [_names(cells, [piece.cell for piece in self.pieces]), index]
        columns += [_lists(values, np.repeat(arms, counts)) for values in per_arm]
        columns += [rounds, chosen.astype(np.int32), _names(decision, _DECISIONS)]
        drawn = np.repeat([len(arrays[-1]) // len(arrays[0]) for arrays in self._arrays], counts)
        columns += [regret, simple, _lists(truth, drawn, pa.array(drawn == 0))]
        schema = SCHEMAS["replications"]
        return encoded([pa.table(columns, schema=schema)], self.pieces, **_OPTIONS)


class TraceRows:
    """Gathers a row for each round that was played."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._data: list[Replications] = []

    def add(self, cell: str, data: Replications) -> None:
        rows = int(data.stopping_time.sum())
        self.pieces.append(Piece("traces", cell, "", data.start, data.start + len(data), rows))
        self._data.append(data)

    def encode(self) -> bytes:
        pairs = zip(self.pieces, self._data, strict=True)
        tables = (table for piece, data in pairs for table in trace_tables(piece.cell, data))
        counts = all(data.arms.family in COUNTS for data in self._data)
        repeated = [*_OPTIONS["use_dictionary"], *["reward"] * counts]
        return encoded(tables, self.pieces, **_OPTIONS | {"use_dictionary": repeated})


def trace_tables(cell: str, data: Replications) -> Iterator[pa.Table]:
    """A row group at a time: several whole replications, or a stretch of a long one."""
    horizon, schema = data.design.horizon, SCHEMAS["traces"]
    height, width = max(_ROW_GROUP // horizon, 1), min(horizon, _ROW_GROUP)
    for top in range(0, len(data), height):
        rounds = data.stopping_time[top : top + height]
        for left in range(0, rounds.max(), width):
            block = np.s_[top : top + height, left : left + width]
            arm = data.arrays["arm_trace"][block]
            played: Any = slice(None) if rounds.min() == horizon else arm.ravel() >= 0
            t = np.tile(np.arange(left + 1, left + 1 + arm.shape[1], dtype=np.int32), len(arm))[
                played
            ]
            index = np.repeat(np.arange(len(arm)) + data.start + top, arm.shape[1])[played]
            columns = [_names(np.zeros(len(t), np.int32), [cell]), index, t]
            columns += [
                arm.ravel()[played].astype(np.int32),
                data.arrays["reward_trace"][block].ravel()[played],
            ]
            if data.propensities is None:
                columns.append(pa.nulls(len(t), schema.field("propensities").type))
            else:
                chances = data.propensities[block].reshape(-1, len(data.arms))[played]
                columns.append(_lists(chances.ravel(), np.full(len(t), len(data.arms))))
            yield pa.table(columns, schema=schema)
