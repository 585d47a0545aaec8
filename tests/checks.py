"""Statistical assertions, in standard errors."""

import numpy as np

# Over the suite's few thousand z-scores, a correct engine passes this with probability above 99%.
LIMIT = 4.8


def z_of_difference(first, second):
    """For the means of two independent samples, along the first axis."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    error = np.sqrt(first.var(axis=0) / len(first) + second.var(axis=0) / len(second))
    return (first.mean(axis=0) - second.mean(axis=0)) / np.maximum(error, 1e-12)


def assert_same_mean(first, second):
    z = z_of_difference(first, second)
    assert np.abs(z).max() < LIMIT, z


def assert_mean(sample, expected):
    assert_same_mean(sample, np.broadcast_to(expected, np.shape(sample)[1:])[None])


def assert_same_law(first, second):
    """Two results' counts and means agree in their first two moments."""
    for transform in (np.asarray, np.square):
        assert_same_mean(transform(np.log(first.pulls)), transform(np.log(second.pulls)))
        assert_same_mean(transform(first.means), transform(second.means))


def rows(table, **conditions):
    return [r for r in table.to_pylist() if all(r[name] == v for name, v in conditions.items())]


def row(table, **conditions):
    (found,) = rows(table, **conditions)
    return found
