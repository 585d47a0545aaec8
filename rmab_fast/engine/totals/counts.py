"""Where a segment ends, and how many of its rounds go to each arm."""

from typing import Any

import numpy as np

from rmab_fast.engine.group import (
    LEVEL,
    ORIGIN,
    PROBABILITY,
    PULLS,
    SCORE,
    SEEN,
    WEIGHT,
    Group,
    checkpoints_of,
    rows_of,
    stage,
    traits_of,
    view,
)
from rmab_fast.engine.schedule import next_look
from rmab_fast.engine.totals.segment import (
    AT_RANDOM,
    SHUFFLED,
    TURNS,
    WEIGHTED,
    Segment,
    array_of,
    gaps_of,
    segment_of,
    totals_of,
)
from rmab_fast.native.compiler import lanes
from rmab_fast.native.routine import inline
from rmab_fast.random.binomial import lane_binomials
from rmab_fast.random.streams import COUNTS, label
from rmab_fast.random.totals import batch_words

_drift, _opening_chances = view("drift"), view("opening_chances")
_in_transit, _chances = array_of("in_transit"), array_of("chances")


@inline
def _step_means(group: Group, segment: Segment) -> None:
    pieces, traits, gaps = _drift(group), traits_of(group), gaps_of(segment)
    if group.piece + 1 < len(pieces) and segment.first == pieces[group.piece + 1, 0]:
        group.piece += 1
    if group.piece + 1 < len(pieces):
        segment.last = min(segment.last, np.int64(pieces[group.piece + 1, 0]) - 1)
    best = -np.inf
    for k in range(len(gaps)):
        traits[LEVEL, k] = pieces[group.piece, 1 + k] - traits[ORIGIN, k]
        best = max(best, group.sign * pieces[group.piece, 1 + k])
    for k in range(len(gaps)):
        gaps[k] = best - group.sign * pieces[group.piece, 1 + k]


@inline
def _set_bounds(group: Group, segment: Segment, t: int) -> None:
    arms, last = rows_of(group).shape[1], min(group.look, group.last_round)
    segment.order = segment.opening_order if t <= group.opening_end else segment.later_order
    if t <= group.opening_end:
        last = min(last, group.opening_end)
    if segment.order == SHUFFLED:  # the stretches of `shuffle_turns`
        whole = group.opening_end // arms
        early = t <= arms * group.first_shuffle
        segment.quota = group.first_shuffle if early else whole + (t > arms * whole)
        last = min(last, arms * segment.quota)
    if segment.delay:
        if t == 1:
            segment.next_seen, segment.sent, segment.received = group.first_look, 0, 0
            while segment.next_seen <= segment.delay and segment.next_seen < group.horizon:
                segment.next_seen = next_look(group, segment.next_seen)
        if segment.next_seen < group.horizon:
            last = min(last, segment.next_seen - segment.delay)
    if segment.ends_at_checkpoints:
        last = min(last, checkpoints_of(group)[group.checkpoint])
    segment.first, segment.last = t, last
    if len(_drift(group)):
        _step_means(group, segment)


@inline
def count_turns(group: Group, lane: int, played: int, rounds: int, out: Any) -> None:
    """Each arm's share of the `rounds` after those `played`. Arms a turn behind go first."""
    pulls, arms = rows_of(group)[PULLS], len(out)
    whole, extra = divmod(played + rounds, arms)
    catching_up, behind = whole * arms <= played, 0
    for k in range(arms):
        is_behind = pulls[k, lane] == whole
        behind += is_behind
        out[k] = (
            is_behind & (behind <= rounds) if catching_up else whole + (k < extra) - pulls[k, lane]
        )


@inline
def _count_independent(group: Group, segment: Segment, rounds: int) -> None:
    """A multinomial draw: each arm takes a binomial share of what the arms before it left."""
    rows, streams, count, totals = rows_of(group), group.streams, group.racing, totals_of(segment)
    arms = rows.shape[1]
    chances = _opening_chances(group) if segment.order == AT_RANDOM else _chances(segment)
    for lane in lanes(count):
        streams.trials[lane], group.sum[lane] = rounds, 0.0
    for k in range(arms - 1, -1, -1):
        for lane in lanes(0 if segment.order == WEIGHTED else count):
            rows[PROBABILITY, k, lane] = chances[k]
        for lane in lanes(count):
            group.sum[lane] = rest = group.sum[lane] + rows[PROBABILITY, k, lane]
            rows[WEIGHT, k, lane] = rows[PROBABILITY, k, lane] / rest if rest > 0 else 0.0
    for k in range(arms - 1):
        for lane in lanes(count):
            streams.chance[lane] = rows[WEIGHT, k, lane]
        batch_words(streams, count, label(COUNTS, k), segment.first, 0)
        lane_binomials(streams, count)
        for lane in lanes(count):
            totals[k, 0, lane] = streams.successes[lane]
            streams.trials[lane] -= streams.successes[lane]
    for lane in lanes(count):
        totals[arms - 1, 0, lane] = streams.trials[lane]


@inline
def _count_shuffled(group: Group, segment: Segment, rounds: int) -> None:
    """Draw turns without replacement. Mark each one at random, so as to mark about as many as are
    wanted. If those are too many, go on among them; if not, take them and go on among the rest."""
    rows, streams, count, totals = rows_of(group), group.streams, group.racing, totals_of(segment)
    arms, pool, marked, wanted, found = rows.shape[1], rows[WEIGHT], rows[SCORE], group.a, group.b
    takes_all = segment.last == arms * segment.quota
    for k in range(arms):
        for lane in lanes(count):
            pool[k, lane] = segment.quota - rows[PULLS, k, lane]
            totals[k, 0, lane] = pool[k, lane] if takes_all else 0.0
    for lane in lanes(count):
        wanted[lane], group.sum[lane] = rounds, arms * segment.quota - segment.first + 1
    attempt, unfinished = 0, not takes_all
    while unfinished:
        for lane in lanes(count):
            streams.chance[lane], found[lane] = wanted[lane] / max(group.sum[lane], 1.0), 0.0
        for k in range(arms):
            for lane in lanes(count):
                streams.trials[lane] = pool[k, lane]
            batch_words(streams, count, label(COUNTS, k), segment.first, attempt)
            lane_binomials(streams, count)
            for lane in lanes(count):
                marked[k, lane] = streams.successes[lane]
                found[lane] += streams.successes[lane]
        attempt, unfinished = attempt + 1, False
        for k in range(arms):
            for lane in lanes(count):
                taken = found[lane] <= wanted[lane]
                totals[k, 0, lane] += marked[k, lane] * taken
                pool[k, lane] = pool[k, lane] - marked[k, lane] if taken else marked[k, lane]
        for lane in lanes(count):
            taken = found[lane] <= wanted[lane]
            group.sum[lane] = group.sum[lane] - found[lane] if taken else found[lane]
            wanted[lane] -= found[lane] * taken
            unfinished |= wanted[lane] > 0


@stage
def begin_segment(group: Group, t: int) -> None:
    """Start the segment that round t is the first of, and draw each arm's number of pulls in it."""
    segment = segment_of(group)
    _set_bounds(group, segment, t)
    segment.marked = segment.traced = segment.step = 0
    rounds = segment.last - t + 1
    if segment.order == TURNS:
        for lane in range(group.racing):
            count_turns(group, lane, t - 1, rounds, totals_of(segment)[:, 0, lane])
    elif segment.order == SHUFFLED:
        _count_shuffled(group, segment, rounds)
    else:
        _count_independent(group, segment, rounds)


@stage
def delay_totals(group: Group, t: int) -> None:
    """After round t, keep the totals that a later look will see, and show a look its own."""
    segment, rows = segment_of(group), rows_of(group)
    kept = _in_transit(segment)
    if t == segment.next_seen - segment.delay and segment.next_seen < group.horizon:
        place = 3 * segment.sent % len(kept)
        for i in range(3):
            for k in range(rows.shape[1]):
                for lane in range(group.racing):
                    kept[place + i, k, group.slot[lane]] = rows[group.arrived + i, k, lane]
        segment.sent, segment.next_seen = segment.sent + 1, next_look(group, segment.next_seen)
    if t == group.look and segment.delay < t < group.horizon:
        place = 3 * segment.received % len(kept)
        for i in range(3):
            for k in range(rows.shape[1]):
                for lane in range(group.racing):
                    rows[SEEN + i, k, lane] = kept[place + i, k, group.slot[lane]]
        segment.received += 1
