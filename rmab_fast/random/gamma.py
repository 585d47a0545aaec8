"""Gamma draws by Marsaglia and Tsang's (2000) method.

With d = shape - 1/3 and a normal z, propose d·r³ where r = 1 + z/√(9d). Nearly all proposals
pass a bound that needs no logarithm; lanes test that together, and settle the rest one by one.
"""

import math

import numpy as np
from numba import types

from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import Block, over_lanes, signature
from rmab_fast.random.draws import draw_exponential, draw_normal
from rmab_fast.random.elementary import f32
from rmab_fast.random.philox import philox
from rmab_fast.random.streams import POLICY, RETRY, label, lane_normals, lane_words, padded
from rmab_fast.random.variates import exponential, normal, uniform


@inline
def _root(d: float, z: float) -> float:
    return 1 + np.float64(f32(z) / np.sqrt(f32(9 * d)))


@inline
def _surely_passes(d: float, z: float, root: float, e: float) -> bool:
    """Minus the log of the chance to pass is at most z⁴ / (108·d·min(1, r))."""
    return e * (108 * d) * min(root, 1.0) > (z * z) * (z * z)


@inline
def _attempt(shape: float, z: float, e: float, boost: float) -> float:
    """A draw or -1, from exponentials `e` and `boost`. Gamma(a) is Gamma(a + 1)·U^(1/a)."""
    d = shape + (shape < 1) - 1 / 3
    root = _root(d, z)
    cube = root * root * root
    if not _surely_passes(d, z, root, e) and (
        root <= 0 or z * z / 2 + d * (1 - cube + 3 * math.log(root)) < -e
    ):
        return -1.0
    return max(d * cube * math.exp(-boost / shape), 1e-300) if shape < 1 else d * cube


@routine(signature(types.uint64, types.int64, types.uint32))
def _settle(block: Block, lane: int, position: int, word: int) -> None:
    shape, value, attempt = block.a[lane], -1.0, 0
    if shape >= 1:
        value = _attempt(shape, np.float64(block.variate[lane]), -math.log1p(-uniform(word)), 0.0)
    while value < 0:
        tag, replication = label(RETRY, attempt), block.replication[lane]
        z, e, boost, _ = philox(block.seed, position, tag, replication, position >> 32)
        value = _attempt(shape, np.float64(normal(z)), exponential(e), exponential(boost))
        attempt += 1
    block.noise[lane] = value


@routine(over_lanes(types.int64), interleave=2)
def lane_gammas(block: Block, lo: int, hi: int, position: int) -> None:
    """Fill `noise` with gamma draws of the shapes in `a`."""
    lane_normals(block, lo, hi, POLICY, 2 * position)
    words = lane_words(block, lo, hi, POLICY, 2 * position + 1)
    for lane in range(lo, padded(lo, hi)):
        d, z = block.a[lane] - 1 / 3, np.float64(block.variate[lane])
        root = _root(d, z)
        # A uniform u is under the exponential -ln(1 - u) that it stands for.
        sure = _surely_passes(d, z, root, uniform(words[lane])) & (block.a[lane] >= 1)
        block.noise[lane], block.second_word[lane] = d * (root * root * root), not sure
    doubtful = np.uint64(0)
    for lane in range(lo, hi):
        block.index[doubtful] = lane
        doubtful += np.uint64(block.second_word[lane])
    for i in range(doubtful):
        _settle(block, block.index[i], position, words[block.index[i]])


@routine(signature(types.float64, returns=types.float64))
def draw_gamma(block: Block, shape: float) -> float:
    """One gamma draw for a lane that plays alone."""
    while True:
        boost = draw_exponential(block) if shape < 1 else 0.0
        value = _attempt(shape, draw_normal(block), draw_exponential(block), boost)
        if not value < 0:
            return value
