"""Where each random word comes from.

The key is the seed and the counter is (position, stream and arm, replication, extra), so no two
uses share a word and any of them can be recomputed alone.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import LANE_STREAMS, LANES, Block, over_lanes, signature
from rmab_fast.random.philox import philox
from rmab_fast.random.variates import gumbel, laplace, normal

# Streams that all lanes read at one position, which follows from the round.
COIN, TIE, POLICY, RANDOMIZER = range(LANE_STREAMS)
# Streams with a position for each pull of each arm, and those that one lane reads alone.
REWARD, SECOND_REWARD, COUNTER, RETRY, ALONE, IMPORTANCE = range(LANE_STREAMS, LANE_STREAMS + 6)

_INTEGER = types.int64


@inline
def label(stream: int, arm: int) -> int:
    return stream << 24 | arm


@inline
def padded(lo: int, hi: int) -> Any:
    """`hi` rounded up to whole vectors, for loops that only write scratch rows."""
    end: Any = np.int64(hi)
    return np.uint64(min((end + 15) & ~15, LANES) if hi - lo > 2 else end)


@routine(over_lanes(_INTEGER, _INTEGER), interleave=4)
def _fill_quad(block: Block, lo: int, hi: int, stream: int, quad: int) -> None:
    seed, tag, row = block.seed, label(stream, 0), np.uint64(4 * stream)
    words = block.words[row:]
    for lane in range(lo, padded(lo, hi)):
        w0, w1, w2, w3 = philox(seed, quad, tag, block.replication[lane], quad >> 32)
        words[3, lane], words[2, lane], words[1, lane], words[0, lane] = w3, w2, w1, w0
    block.quad[stream] = quad


@inline
def lane_words(block: Block, lo: int, hi: int, stream: int, position: int) -> Any:
    """Each lane's word at `position` of a stream. They come in fours, and the last are kept."""
    if block.quad[stream] != position >> 2:
        _fill_quad(block, lo, hi, stream, position >> 2)
    return block.words[4 * stream + (position & 3)]


@inline
def forget_words(block: Block) -> None:
    """Call when the lanes in play change, since the kept words are then another's."""
    for stream in range(LANE_STREAMS):
        block.quad[stream] = -1


@routine(over_lanes(_INTEGER), interleave=4)
def pull_words(block: Block, lo: int, hi: int, stream: int) -> None:
    """Fill `word` with each lane's word for pull `index` of arm `pick`."""
    seed = block.seed
    for lane in range(lo, padded(lo, hi)):
        index, tag = block.index[lane], label(stream, block.pick[lane])
        w0, w1, w2, w3 = philox(seed, index >> 2, tag, block.replication[lane], 0)
        even, odd = (w2 if index & 2 else w0), (w3 if index & 2 else w1)
        block.word[lane] = odd if index & 1 else even


@routine(signature(_INTEGER, _INTEGER, _INTEGER, _INTEGER), interleave=4)
def page_words(block: Block, replication: int, tag: int, page: int, extra: int) -> None:
    """Fill `word` with `LANES` successive words of one replication's stream."""
    seed, word = block.seed, block.word
    for quad in range(LANES // 4):
        four = philox(seed, page * (LANES // 4) + quad, tag, replication, extra)
        word[4 * quad], word[4 * quad + 1], word[4 * quad + 2], word[4 * quad + 3] = four


def _lane_variates(variate: Callable[[Any], Any]) -> Routine:
    @routine(over_lanes(_INTEGER, _INTEGER), interleave=4)
    def lane_variates(block: Block, lo: int, hi: int, stream: int, position: int) -> None:
        """Fill `variate` with each lane's draw at `position` of a stream."""
        words = lane_words(block, lo, hi, stream, position)
        for lane in range(lo, padded(lo, hi)):
            block.variate[lane] = variate(words[lane])

    return lane_variates


lane_normals = _lane_variates(normal)
lane_gumbels = _lane_variates(gumbel)
lane_laplaces = _lane_variates(laplace)
