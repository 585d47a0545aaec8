"""Where each random word comes from.

The key is the seed and the counter is (position, stream and arm, replication, extra), so no two
uses share a word and any of them can be computed on its own. Up to `LANES` replications are drawn
for at once, one to a *lane*, so that a loop over lanes becomes SIMD code.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import from_dtype, types

from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.records import fields
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.philox import philox
from rmab_fast.random.variates import gumbel, laplace, normal, normal_pair, uniform

LANES = 128
# Streams that all lanes read at one position, which follows from the round.
COIN, TIE, POLICY, RANDOMIZER = range(_SHARED := 4)
# Streams with a position for each pull of each arm, and those that one lane reads for itself.
REWARD, SECOND_REWARD, OUTCOME, RETRY, SKIPPING, IMPORTANCE, GAMMA = range(_SHARED, _SHARED + 7)
# Streams with a position for each round that a batch's totals start in.
COUNTS, TOTALS, SEQUENCE = range(64, 67)

Streams: TypeAlias = Any
STREAMS = np.dtype(
    [
        # Each lane's replication, and the arm and the pull whose word `pull_words` gives.
        *fields("i8", "replication arm pull", LANES),
        *fields("u4", "word second_word", LANES),
        *fields("f4", "variate second_variate", LANES),
        ("words", "u4", (4 * _SHARED, LANES)),  # Philox gives four words at a time
        # Gamma draws, two to a lane; see gamma.py.
        *fields("f8", "shape gamma doubtful_shape doubtful_gamma", 2 * LANES),
        *fields("f4", "rough_shape proposal step doubtful_proposal", 2 * LANES),
        *fields("u4", "test doubtful_test doubtful doubtful_replication", 2 * LANES),
        *fields("f8", "trials chance successes", LANES),  # see binomial.py
        # Draws one at a time; see draws.py.
        *fields("f8", "normals exponentials uniforms", LANES),
        *fields("i8", "normals_used exponentials_used uniforms_used"),
        *fields("i8", "own_replication own_start own_page"),
        ("seed", "u8"),
        ("quad", "i8", (_SHARED,)),  # which four words of each stream are in `words`
        ("pair", "i8"),  # the stream and position of the draws in `second_variate`
        ("padding", "i8", (4,)),  # to whole cache lines
    ]
)
_STREAMS, _INTEGER = from_dtype(STREAMS), types.int64


def signature(*arguments: Any, returns: Any = types.void) -> Any:
    """The signature of a routine that takes the streams first."""
    return returns(_STREAMS, *arguments)


@inline
def label(stream: int, arm: int) -> int:
    return stream << 24 | arm


@inline
def padded(count: int) -> int:
    """`count` rounded up to whole vectors, for loops that only write scratch rows."""
    return (count + 15) & ~15 if count > 2 else count


@routine(signature(_INTEGER, _INTEGER, _INTEGER), "interleaved")
def _fill_quad(streams: Streams, count: int, stream: int, quad: int) -> None:
    seed, tag, row, words = streams.seed, label(stream, 0), np.uint64(4 * stream), streams.words
    for lane in interleaved_lanes(padded(count)):
        w0, w1, w2, w3 = philox(seed, quad, tag, streams.replication[lane], quad >> 32)
        words[row, lane], words[row + 1, lane], words[row + 2, lane] = w0, w1, w2
        words[row + 3, lane] = w3
    streams.quad[stream] = quad


@inline
def lane_words(streams: Streams, count: int, stream: int, position: int) -> Any:
    """The word at `position` of a stream, for each of the first `count` lanes."""
    if streams.quad[stream] != position >> 2:
        _fill_quad(streams, count, stream, position >> 2)
    return streams.words[np.uint64(4 * stream + (position & 3))]


@inline
def forget_words(streams: Streams) -> None:
    """Call when the lanes in play change, since the kept words are then another lane's."""
    for stream in range(_SHARED):
        streams.quad[stream] = -1
    streams.pair = -1


@routine(signature(_INTEGER, _INTEGER), "interleaved")
def pull_words(streams: Streams, count: int, stream: int) -> None:
    """Fill `word` with each lane's word for its `pull` of its `arm`.

    Pulls 2i and 2i + 1 are a pair, and `second_word` gets the word of the other one.
    """
    seed = streams.seed
    for lane in interleaved_lanes(padded(count)):
        pull, tag = streams.pull[lane], label(stream, streams.arm[lane])
        w0, w1, w2, w3 = philox(seed, pull >> 2, tag, streams.replication[lane], 0)
        even, odd = (w2 if pull & 2 else w0), (w3 if pull & 2 else w1)
        streams.word[lane], streams.second_word[lane] = (odd, even) if pull & 1 else (even, odd)


@routine(signature(*[_INTEGER] * 4, types.uint32[:, ::1]), "interleaved")
def column_words(streams: Streams, count: int, stream: int, arm: int, pull: int, out: Any) -> None:
    """What `pull_words` gives for one arm's four pulls from `pull`, which is a multiple of 4."""
    seed, tag = streams.seed, label(stream, arm)
    for lane in interleaved_lanes(padded(count)):
        four = philox(seed, pull >> 2, tag, streams.replication[lane], 0)
        out[0, lane], out[1, lane], out[2, lane], out[3, lane] = four


@routine(signature(_INTEGER, _INTEGER, _INTEGER, _INTEGER), "interleaved")
def page_words(streams: Streams, replication: int, tag: int, page: int, extra: int) -> None:
    """Fill `word` with `LANES` successive words of one replication's stream."""
    seed, word = streams.seed, streams.word
    for quad in interleaved_lanes(LANES // 4):
        four = philox(seed, page * (LANES // 4) + quad, tag, replication, extra)
        word[4 * quad], word[4 * quad + 1], word[4 * quad + 2], word[4 * quad + 3] = four


@routine(signature(_INTEGER, _INTEGER))
def _turn_to(streams: Streams, stream: int, page: int) -> None:
    page_words(streams, streams.replication[0], label(stream, 0), page, page >> 27)
    for i in lanes(LANES):
        streams.words[4 * stream, i] = streams.word[i]
    streams.quad[stream] = page


@inline
def paged_word(streams: Streams, stream: int, position: int) -> Any:
    """What `lane_words` gives the first lane, from a page. Call `forget_words` between the two."""
    page, place = divmod(np.uint64(position), np.uint64(LANES))
    if streams.quad[stream] != np.int64(page):
        _turn_to(streams, stream, np.int64(page))
    return streams.words[4 * stream, place]


@routine(signature(_INTEGER), "interleaved")
def _turn_normals_to(streams: Streams, page: int) -> None:
    _turn_to(streams, POLICY, page)
    words, normals = streams.word, streams.second_variate
    for i in interleaved_lanes(LANES // 2):
        normals[2 * i], normals[2 * i + 1] = normal_pair(words[2 * i], words[2 * i + 1])


@inline
def paged_normal(streams: Streams, position: int) -> Any:
    """The same for the normal draws of the policy's stream."""
    page, place = divmod(np.uint64(position), np.uint64(LANES))
    if streams.quad[POLICY] != np.int64(page):
        _turn_normals_to(streams, np.int64(page))
    return streams.second_variate[place]


VARIATES = signature(_INTEGER, _INTEGER, _INTEGER)


def _lane_variates(variate: Callable[[Any], Any]) -> Routine:
    @routine(VARIATES, "interleaved")
    def lane_variates(streams: Streams, count: int, stream: int, position: int) -> None:
        """Fill `variate` with each lane's draw at `position` of a stream."""
        words = lane_words(streams, count, stream, position)
        for lane in interleaved_lanes(padded(count)):
            streams.variate[lane] = variate(words[lane])

    return lane_variates


@routine(VARIATES, "interleaved")
def _lane_normals(streams: Streams, count: int, stream: int, position: int) -> None:
    """The same for normal draws, which come in pairs. The second is kept for the next position."""
    key = position >> 1 << 2 | stream
    if not (position & 1 and streams.pair == key):
        words = lane_words(streams, count, stream, position & ~1)
        second_words, streams.pair = lane_words(streams, count, stream, position | 1), key
        for lane in interleaved_lanes(padded(count)):
            pair = normal_pair(words[lane], second_words[lane])
            streams.variate[lane], streams.second_variate[lane] = pair
    for lane in lanes(padded(count) if position & 1 else 0):
        streams.variate[lane] = streams.second_variate[lane]


NOISES = {"normal": normal, "gumbel": gumbel, "laplace": laplace, "uniform": uniform}
LANE_NOISES = {name: _lane_variates(variate) for name, variate in NOISES.items()}
LANE_NOISES["normal"] = _lane_normals
