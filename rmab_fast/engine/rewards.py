"""Read the reward table: entry (r, k, i) is a function of the seed and those three alone."""

from functools import cache
from typing import NamedTuple

import numpy as np

from rmab_fast.engine.group import (
    INTEGER,
    LANE,
    LEVEL,
    ORIGIN,
    STAGE,
    Group,
    pulled_traits_of,
    signature,
    stage,
    traits_of,
    view,
)
from rmab_fast.model.arms import Sampler, Traits
from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.intrinsics import where
from rmab_fast.native.records import entries
from rmab_fast.native.routine import Routine, caller, inline, routine
from rmab_fast.random.streams import (
    LANES,
    REWARD,
    SECOND_REWARD,
    label,
    padded,
    page_words,
    pull_words,
)

_table, _pages, _levels, _drift = map(view, ("table", "pages", "levels", "drift"))
_PAGE = signature(LANE, INTEGER, INTEGER)
run_read_page = caller(_PAGE)
_TRAITS = len(Traits._fields)


class Readers(NamedTuple):
    draw: Routine
    """Sets each lane's `reward`, for its `pull` of its `arm`. Its argument offsets the table."""
    read_page: Routine
    """Fills an arm's page with `LANES` successive rewards of one lane."""


@inline
def _keep_words(group: Group, count: int) -> None:
    """In `test`, which nothing else is using, while the next words are drawn."""
    for lane in lanes(count):
        group.streams.test[lane] = group.streams.word[lane]


def _transformers(sampler: Sampler) -> tuple[Routine, Routine]:
    """Fill `variate` for lanes, and for a page. Loops of their own can be all single precision."""
    variate, two_words = sampler.variate, sampler.two_words

    @routine(STAGE, "interleaved")
    def transform(group: Group, count: int) -> None:
        shape, streams = group.shape, group.streams
        for i in interleaved_lanes(count):
            streams.variate[i] = variate(
                streams.word[i], streams.test[i] if two_words else 0, shape
            )

    @routine(STAGE, "interleaved")
    def transform_halves(group: Group, count: int) -> None:
        shape, streams = group.shape, group.streams
        for i in lanes(count):
            streams.test[i] = streams.pull[i] & 1
        for i in interleaved_lanes(count):
            own, other, odd = streams.word[i], streams.second_word[i], streams.test[i] != 0
            first, second = variate(where(odd, other, own), where(odd, own, other), shape)
            streams.variate[i] = where(odd, second, first)

    @routine(STAGE, "interleaved")
    def transform_pairs(group: Group, count: int) -> None:
        shape, words, variates = group.shape, group.streams.word, group.streams.variate
        for i in interleaved_lanes(LANES // 2):
            variates[2 * i], variates[2 * i + 1] = variate(words[2 * i], words[2 * i + 1], shape)

    return (transform_halves, transform_pairs) if sampler.in_pairs else (transform, transform)


@cache
def readers(sampler: Sampler) -> Readers:
    place, two_words, (transform, transform_page) = (
        sampler.place,
        sampler.two_words,
        _transformers(sampler),
    )

    @stage
    def draw(group: Group, offset: int) -> None:
        streams, count = group.streams, group.racing
        traits, table = pulled_traits_of(group), _table(group)[offset:]
        if two_words:
            pull_words(streams, count, SECOND_REWARD)
            _keep_words(group, count)
        pull_words(streams, count, REWARD)
        transform(group, padded(count))
        for lane in lanes(count):
            arm = Traits(*entries(_TRAITS, traits, (0, lane)))
            word, pull = streams.word[lane], streams.pull[lane]
            group.reward[lane] = place(arm, table, word, streams.variate[lane], pull)

    @routine(_PAGE)
    def read_page(group: Group, lane: int, k: int, number: int) -> None:
        streams, page, table = group.streams, _pages(group)[k], _table(group)
        replication = streams.replication[lane]
        if two_words:
            page_words(streams, replication, label(SECOND_REWARD, k), number, 0)
            _keep_words(group, LANES)
        page_words(streams, replication, label(REWARD, k), number, 0)
        transform_page(group, LANES)
        origin, level, scale, start, size = entries(_TRAITS, traits_of(group), (0, k))
        if len(_levels(group)):
            level = _levels(group)[replication - group.start, k]
        arm, first = Traits(origin, level, scale, start, size), number * LANES
        for i in lanes(LANES):
            page.rewards[i] = place(arm, table, streams.word[i], streams.variate[i], first + i)
        page.number = number

    return Readers(draw, read_page)


@inline
def _mean(piece: np.ndarray, k: int, t: int) -> float:
    """A piece of drift holds its first round, the arms' means then, and their slopes."""
    return piece[1 + k] + piece[1 + len(piece) // 2 + k] * (t - piece[0])


@stage
def move_means(group: Group, t: int) -> None:
    """Set this round's means, and charge each lane what its arm lacks of the best of them."""
    traits, pieces = traits_of(group), _drift(group)
    if group.piece + 1 < len(pieces) and t == pieces[group.piece + 1, 0]:
        group.piece += 1
    piece, best = pieces[group.piece], -np.inf
    for k in range(traits.shape[1]):
        traits[LEVEL, k] = _mean(piece, k, t) - traits[ORIGIN, k]
        best = max(best, group.sign * _mean(piece, k, t))
    for lane in range(np.uint64(group.racing)):
        group.cost[lane] += best - group.sign * _mean(piece, group.streams.arm[lane], t)
