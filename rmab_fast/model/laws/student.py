"""Scores that are a centre plus a scale times Student's t.

The second term holds both the scale and the degrees of freedom. Each keeps 21 bits, which is about
the precision of the noise itself.
"""

import numpy as np

from rmab_fast.model.laws.base import ScoreLaw, Terms
from rmab_fast.native.intrinsics import reinterpret
from rmab_fast.native.routine import inline
from rmab_fast.random.gamma import lane_gammas
from rmab_fast.random.streams import LANES, Streams


@inline
def _upper_half(x: float) -> int:
    return (reinterpret(np.float64(x), np.int64) + (1 << 31)) >> 32


@inline
def student_terms(centre: float, scale: float, df: float) -> Terms:
    return centre, reinterpret(_upper_half(scale) << 32 | _upper_half(df), np.float64)


@inline
def _scale_and_df(b: float) -> Terms:
    bits = reinterpret(b, np.int64)
    return reinterpret(bits >> 32 << 32, np.float64), max(reinterpret(bits << 32, np.float64), 1.0)


@inline
def _prepare(streams: Streams, lane: int, a: float, b: float) -> None:
    streams.shape[lane] = streams.shape[LANES + lane] = _scale_and_df(b)[1] / 2


@inline
def _fill(streams: Streams, count: int, position: int) -> None:
    lane_gammas(streams, count, 2, position)


@inline
def _rank(streams: Streams, lane: int, a: float, b: float) -> float:
    """With two gamma draws of shape ν/2, √ν·(G - H) / (2√(GH)) is t on ν degrees of freedom."""
    (scale, df), g, h = _scale_and_df(b), streams.gamma[lane], streams.gamma[LANES + lane]
    return a + scale * (g - h) * np.sqrt(df / (4 * g * h))


STUDENT = ScoreLaw(_fill, _rank, _prepare)
