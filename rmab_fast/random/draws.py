"""Draws one at a time, for a lane that is skipping ahead. Pages of them are made in bulk."""

import math

import numpy as np

from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.elementary import log64
from rmab_fast.random.streams import LANES, SKIPPING, Streams, label, page_words, signature
from rmab_fast.random.variates import normal_pair, uniform

NEVER = 2**46  # a wait that outlasts any horizon, and still leaves room in a word


@inline
def begin_draws(streams: Streams, lane: int, t: int) -> None:
    """Open the stream that belongs to this lane's replication and round `t`."""
    streams.own_replication, streams.own_start, streams.own_page = streams.replication[lane], t, 0
    streams.normals_used = streams.exponentials_used = streams.uniforms_used = LANES


@inline
def _turn_page(streams: Streams) -> None:
    tag = label(SKIPPING, 0)
    page_words(streams, streams.own_replication, tag, streams.own_page, streams.own_start)
    streams.own_page += 1


@routine(signature(), "interleaved")
def _refill_normals(streams: Streams) -> None:
    _turn_page(streams)
    for i in interleaved_lanes(LANES // 2):
        pair = normal_pair(streams.word[i], streams.word[LANES // 2 + i])
        streams.normals[i], streams.normals[LANES // 2 + i] = pair
    streams.normals_used = 0


@routine(signature(), "interleaved")
def _refill_exponentials(streams: Streams) -> None:
    _turn_page(streams)
    for i in interleaved_lanes(LANES):
        streams.exponentials[i] = -log64(uniform(streams.word[i]))
    streams.exponentials_used = 0


@routine(signature())
def _refill_uniforms(streams: Streams) -> None:
    _turn_page(streams)
    for i in lanes(LANES):
        streams.uniforms[i] = uniform(streams.word[i])
    streams.uniforms_used = 0


@inline
def draw_normal(streams: Streams) -> float:
    if streams.normals_used == LANES:
        _refill_normals(streams)
    streams.normals_used += 1
    return streams.normals[np.uint64(streams.normals_used - 1)]


@inline
def draw_exponential(streams: Streams) -> float:
    if streams.exponentials_used == LANES:
        _refill_exponentials(streams)
    streams.exponentials_used += 1
    return streams.exponentials[np.uint64(streams.exponentials_used - 1)]


@inline
def draw_uniform(streams: Streams) -> float:
    if streams.uniforms_used == LANES:
        _refill_uniforms(streams)
    streams.uniforms_used += 1
    return streams.uniforms[np.uint64(streams.uniforms_used - 1)]


@inline
def mean_wait(chance: float) -> float:
    """The scale that `draw_wait` needs for an event with this chance a round."""
    return -1 / math.log1p(-chance) if chance > 0 else np.inf


@inline
def draw_wait(streams: Streams, scale: float) -> int:
    """A geometric number of rounds, from 1, until the event next happens."""
    return 1 + int(min(draw_exponential(streams) * scale, NEVER))
