"""What the tests of studies share."""

import hashlib

import numpy as np
import pyarrow as pa

import rmab_fast as rf

TABLES = ("parameters", "summary", "curves", "comparisons", "replications", "traces")
ARMS = rf.Gaussian([1, 0.75, 0.5])


def small(**changes):
    """Three cells, with rows in every table."""
    settings = {
        "seed": 5,
        "replications": 300,
        "horizon": 40,
        "arms": ARMS,
        "policy": "greedy",
        "randomizer": ["none", {"kind": "water_filling", "scale": [2, 8]}],
        "baseline": {"randomizer": "none"},
        "traces": True,
    }
    return rf.Study(**settings | changes)


def assert_same(one, other):
    """To the last bit. Unlike `Table.equals`, this takes NaN as equal to NaN."""
    assert (one.schema, len(one)) == (other.schema, len(other))
    for name in one.column_names:
        a, b = one[name].combine_chunks(), other[name].combine_chunks()
        if a.equals(b):
            continue
        if pa.types.is_list(a.type):
            a, b = a.flatten(), b.flatten()
        a, b = (column.to_numpy(zero_copy_only=False) for column in (a, b))
        np.testing.assert_array_equal(a, b, err_msg=name)


def assert_same_run(one, other):
    assert (one.complete, other.complete) == (True, True)
    for table in TABLES:
        assert_same(getattr(one, table), getattr(other, table))


def part_digests(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.glob("*/*")}


def rows(table, **wanted):
    return [row for row in table.to_pylist() if wanted.items() <= row.items()]
