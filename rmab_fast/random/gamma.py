"""Gamma draws by Marsaglia and Tsang's (2000) method.

With d = shape - 1/3 and a normal z, propose d·r³ where r = 1 + z/√(9d). Nearly all proposals
pass a bound that needs no logarithm. The doubtful ones are gathered into a short list, which is
tested exactly and drawn again until it is empty, so every step is SIMD code.
"""

from typing import Any

import numpy as np
from numba import types

from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.intrinsics import count_bits
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.draws import draw_exponential, draw_normal
from rmab_fast.random.elementary import exp, f32, log64
from rmab_fast.random.philox import philox
from rmab_fast.random.streams import (
    GAMMA,
    LANES,
    POLICY,
    RETRY,
    Streams,
    label,
    padded,
    page_words,
    signature,
)
from rmab_fast.random.variates import normal, normal_pair, uniform

_INTEGER = types.int64
_MASK = 32  # proposals whose doubts fit one word
_SMALLEST = 1e-300  # keeps the ratio of two draws defined


@inline
def _proposal(shape: float, z: Any) -> tuple[float, float]:
    """d and r. A shape under 1 is drawn as shape + 1, and scaled afterwards."""
    d = shape + (shape < 1) - 1 / 3
    return d, 1 + np.float64(f32(z) / np.sqrt(f32(9 * d)))


@inline
def _surely_passes(d: float, z: float, root: float, e: float) -> bool:
    """Minus the log of the chance to pass is at most z⁴ / (108·d·min(1, r))."""
    return e * (108 * d) * min(root, 1.0) > (z * z) * (z * z)


@inline
def _passes(d: float, z: float, root: float, e: float) -> bool:
    """The exact test, against an exponential draw `e`. A NaN passes, so that no loop is endless."""
    return not (root <= 0) | (z * z / 2 + d * (1 - root * root * root + 3 * log64(root)) < -e)


@inline
def _scaled(shape: float, draw: float, e: float) -> float:
    """Gamma(a) is Gamma(a + 1)·U^(1/a), and U is e^-e."""
    return max(draw * exp(-e / shape), _SMALLEST)


@routine(signature(_INTEGER, _INTEGER), "interleaved")
def _fill_words(streams: Streams, count: int, position: int) -> None:
    seed, tag = streams.seed, label(GAMMA, 0)
    for lane in interleaved_lanes(count):
        four = philox(seed, position, tag, streams.replication[lane], position >> 32)
        streams.word[lane], streams.second_word[lane] = four[:2]
        streams.test[lane], streams.test[LANES + lane] = four[2:]


@routine(signature(_INTEGER, _INTEGER, _INTEGER, returns=_INTEGER))
def _settle(streams: Streams, count: int, position: int, attempt: int) -> Any:
    """Test the doubtful proposals exactly. Return how many failed, and leave new ones for those."""
    seed, small = streams.seed, False
    for i in lanes((count + 3) & ~3):
        shape, z = streams.doubtful_shape[i], np.float64(streams.doubtful_proposal[i])
        d, root = _proposal(shape, z)
        e = -log64(1 - uniform(streams.doubtful_test[i]))
        passed = _surely_passes(d, z, root, e) | _passes(d, z, root, e)
        streams.doubtful_gamma[i] = d * (root * root * root) if passed else -1.0
        tag = label(RETRY, 2 * attempt + (streams.doubtful[i] >= LANES))
        four = philox(seed, position, tag, streams.doubtful_replication[i], position >> 32)
        streams.doubtful_proposal[i], streams.doubtful_test[i] = normal(four[0]), four[1]
        small |= (shape < 1) & (i < count)
    if small:  # a proposal that passed has no use for its next test, so that word scales it
        for i in lanes(padded(count)):
            shape, draw = streams.doubtful_shape[i], streams.doubtful_gamma[i]
            scaled = _scaled(shape, draw, -log64(uniform(streams.doubtful_test[i])))
            streams.doubtful_gamma[i] = scaled if (shape < 1) & (draw >= 0) else draw
    left = np.uint64(0)
    for i in range(np.uint64(count)):
        place, draw = streams.doubtful[i], streams.doubtful_gamma[i]
        streams.gamma[place], streams.doubtful[left] = draw, place
        streams.doubtful_shape[left] = streams.doubtful_shape[i]
        streams.doubtful_replication[left] = streams.doubtful_replication[i]
        streams.doubtful_proposal[left] = streams.doubtful_proposal[i]
        streams.doubtful_test[left] = streams.doubtful_test[i]
        left += np.uint64(draw < 0)
    return np.int64(left)


@inline
def _squeezed(shape: Any, z: Any, word: Any) -> tuple[Any, bool]:
    """r - 1 and whether it surely passes, in single precision, which doubles a vector's lanes."""
    d = shape - f32(1 / 3)
    step = z / np.sqrt(f32(9) * d)
    # A uniform u is under the exponential -ln(1 - u) that it stands for.
    u = f32(np.int32(word >> 8)) * f32(108 * 2.0**-24)
    return step, (u * d * (f32(1) + min(step, f32(0))) > (z * z) * (z * z)) & (shape >= f32(1))


@inline
def _cubed(shape: float, step: Any) -> float:
    root = 1 + np.float64(step)
    return (shape - 1 / 3) * (root * root * root)


@inline
def _doubts(streams: Streams, first: int) -> Any:
    """Make `_MASK` proposals from `first` on, and return a bit for each that is doubtful."""
    doubts = np.uint32(0)
    for i in interleaved_lanes(_MASK):
        place = np.uint64(first) + i
        shape, z = streams.rough_shape[place], streams.proposal[place]
        streams.step[place], sure = _squeezed(shape, z, streams.test[place])
        doubts |= np.uint32(np.uint32(not sure) << np.uint32(i))
    return np.uint32(doubts)


@routine(signature(_INTEGER, _INTEGER, _INTEGER), "interleaved")
def lane_gammas(streams: Streams, count: int, each: int, position: int) -> None:
    """Fill `gamma` with one or two draws for `each` of `count` lanes, of the shapes in `shape`.

    A lane's second shape and draw are `LANES` places after its first.
    """
    _fill_words(streams, padded(count), position)
    for lane in interleaved_lanes(padded(count)):
        pair = normal_pair(streams.word[lane], streams.second_word[lane])
        streams.proposal[lane], streams.proposal[LANES + lane] = pair
    doubtful = np.uint64(0)
    for start in range(0, each * LANES, LANES):
        for lane in lanes(padded(count)):
            streams.rough_shape[np.uint64(start) + lane] = streams.shape[np.uint64(start) + lane]
        for first in range(start, start + count, _MASK):
            doubts = np.int64(_doubts(streams, first)) & (
                (1 << min(start + count - first, _MASK)) - 1
            )
            while doubts:
                place = np.uint64(first + count_bits(~doubts & (doubts - 1)))
                streams.doubtful[doubtful], streams.doubtful_test[doubtful] = (
                    place,
                    streams.test[place],
                )
                streams.doubtful_shape[doubtful] = streams.shape[place]
                streams.doubtful_proposal[doubtful] = streams.proposal[place]
                streams.doubtful_replication[doubtful] = streams.replication[
                    place % np.uint64(LANES)
                ]
                doubtful, doubts = doubtful + np.uint64(1), doubts & (doubts - 1)
        for lane in lanes(padded(count)):
            place = np.uint64(start) + lane
            streams.gamma[place] = _cubed(streams.shape[place], streams.step[place])
    left, attempt = np.int64(doubtful), 0
    while left:
        left, attempt = _settle(streams, left, position, attempt), attempt + 1


@routine(signature(_INTEGER), "interleaved")
def _turn_proposals_to(streams: Streams, page: int) -> None:
    """Four words make one position's two proposals and their two tests."""
    page_words(streams, streams.replication[0], label(GAMMA, 0), page, page >> 27)
    words, tests, normals = streams.word, streams.words[4 * POLICY], streams.second_variate
    for i in interleaved_lanes(LANES // 4):
        normals[2 * i], normals[2 * i + 1] = normal_pair(words[4 * i], words[4 * i + 1])
        tests[2 * i], tests[2 * i + 1] = words[4 * i + 2], words[4 * i + 3]
    streams.quad[POLICY] = page


@inline
def paged_gammas(streams: Streams, position: int, a: float, b: float) -> tuple[float, float]:
    """What `lane_gammas` gives the first lane, with its words drawn a page at a time."""
    page, place = divmod(np.uint64(2 * position), np.uint64(LANES // 2))
    if streams.quad[POLICY] != np.int64(page):
        _turn_proposals_to(streams, np.int64(page))
    tests, normals, next_place = (
        streams.words[4 * POLICY],
        streams.second_variate,
        place + np.uint64(1),
    )
    first, sure = _squeezed(f32(a), normals[place], tests[place])
    second, also_sure = _squeezed(f32(b), normals[next_place], tests[next_place])
    if sure & also_sure:
        return _cubed(a, first), _cubed(b, second)
    streams.shape[0], streams.shape[LANES] = a, b
    lane_gammas(streams, 1, 2, position)
    return streams.gamma[0], streams.gamma[LANES]


@routine(signature(types.float64, returns=types.float64))
def draw_gamma(streams: Streams, shape: float) -> float:
    """One gamma draw, for a lane that is skipping ahead."""
    while True:
        z, e = draw_normal(streams), draw_exponential(streams)
        d, root = _proposal(shape, z)
        if _surely_passes(d, z, root, e) or _passes(d, z, root, e):
            draw = d * (root * root * root)
            return _scaled(shape, draw, draw_exponential(streams)) if shape < 1 else draw


@inline
def try_gamma(shape: float, z: float, word: Any) -> float:
    """The draw that a normal proposes for a shape of at least 1, or -1 if a word rejects it."""
    (d, root), u = _proposal(shape, z), uniform(word)
    passed = _surely_passes(d, z, root, u) or _passes(d, z, root, -log64(1 - u))
    return d * (root * root * root) if passed else -1.0
