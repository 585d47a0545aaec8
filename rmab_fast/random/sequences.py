"""Read a sequence of items of which only the totals were drawn.

The sequence is split in two, given its totals, and so on until a stretch is short enough to spell
out. Each draw is addressed by the two ends of its stretch. So every reader finds the same
sequence, whatever it passes over, and reaches any place in a logarithmic number of steps.
"""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import from_dtype, types

from rmab_fast.native.compiler import lanes
from rmab_fast.native.records import HEADER_WORDS, fields, header, viewer
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.philox import philox
from rmab_fast.random.streams import SEQUENCE, Streams, label
from rmab_fast.random.totals import TotalsLaw

Reader: TypeAlias = Any
READER = np.dtype(
    [
        ("key", "u8"),
        *fields("i8", "height first last"),  # items `first` + 1 to `last` are spelt out
        *fields("i8", "stack items words", HEADER_WORDS),
    ]
)
_READER = from_dtype(READER)
_stack = viewer(_READER, "stack", types.float64[:, ::1])
_items = viewer(_READER, "items", types.float64[::1])
_words = viewer(_READER, "words", types.uint32[::1])
# The stack's rows are running totals: at `first`, at the place last read to, and then at the ends
# of the stretches that lie ahead, the nearest on top.
_START, _READ, _END = range(3)
_SHORT = 128  # measured: spelling out this many items costs a few splits


def new_readers(count: int, width: int, longest: int, held: list[Any]) -> np.ndarray:
    """Readers of totals with `width` numbers beside n. Their memory is added to `held`."""
    short = max(_SHORT, 2 * width + -2 * width % 16)
    stacks = np.empty((count, _END + longest.bit_length() + 2, 1 + width))
    items, words = np.empty((count, short)), np.empty(short, np.uint32)
    readers = np.zeros(count, READER)
    for name, memory in ("stack", stacks), ("items", items):
        readers[name] = header(memory[0])
        readers[name][:, 0] += np.arange(count) * memory.strides[0]
    readers["words"] = header(words)
    held += [stacks, items, words]
    return readers


@inline
def begin(reader: Reader, streams: Streams, lane: int, t: int, k: int, totals: Any) -> None:
    """Start on a lane's k-th sequence of those that begin in round t."""
    low, high, _, _ = philox(streams.seed, t, label(SEQUENCE, k), streams.replication[lane], 0)
    reader.key = np.uint64(high) << np.uint64(32) | np.uint64(low)
    reader.height, reader.first, reader.last, stack = _END, 0, 0, _stack(reader)
    for j in range(stack.shape[1]):
        stack[_START, j], stack[_READ, j], stack[_END, j] = 0.0, 0.0, totals[j]


@inline
def _copy(source: Any, target: Any) -> None:
    for j in range(len(source)):
        target[j] = source[j]


class Reading(NamedTuple):
    """A reader only moves forward. Places count from 1."""

    item_at: Any
    totals_at: Any


@cache
def _seeker(split: Any, spell: Any) -> Any:
    @routine(types.void(_READER, types.int64))
    def seek(reader: Reader, place: int) -> None:
        stack, items, words, top = _stack(reader), _items(reader), _words(reader), reader.height
        start, key = stack[_START], reader.key
        while stack[top, 0] < place or stack[top, 0] - start[0] > len(items):
            if stack[top, 0] < place:
                _copy(stack[top], start)
                top -= 1
            else:
                split(key, start, stack[top], stack[top + 1], words, items)
                top += 1
        first, last = int(start[0]), int(stack[top, 0])
        for i in lanes((last - first + 15) // 16 * 4):
            four = philox(key, first, last, i, 0)
            words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3] = four
        spell(start, stack[top], words, items)
        _copy(start, stack[_READ])
        reader.height, reader.first, reader.last = top, first, last

    return seek


@cache
def reading(law: TotalsLaw) -> Reading:
    seek, add = _seeker(law.split, law.spell), law.add

    @inline
    def item_at(reader: Reader, place: int) -> float:
        if place > reader.last:
            seek(reader, place)
        return _items(reader)[np.uint64(place - 1 - reader.first)]

    @inline
    def totals_at(reader: Reader, place: int) -> Any:
        if place > reader.last:
            seek(reader, place)
        totals, items = _stack(reader)[_READ], _items(reader)
        for i in range(np.int64(totals[0]) - reader.first, place - reader.first):
            add(totals, items[np.uint64(i)])
        totals[0] = place
        return totals

    return Reading(item_at, totals_at)
