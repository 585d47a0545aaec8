"""The one way to work through many replications in bounded memory."""

from collections.abc import Iterator

_NUMBERS = 1 << 22  # 32 MB of doubles, enough that a chunk's fixed costs do not show


def chunks(rows: range, numbers_each: int) -> Iterator[range]:
    """The rows, as many at a time as fit if each needs this many numbers in memory."""
    size = max(_NUMBERS // numbers_each, 1)
    return (rows[first : first + size] for first in range(0, len(rows), size))
