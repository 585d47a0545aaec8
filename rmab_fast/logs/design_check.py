"""Whether a design could have produced a log."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np

from rmab_fast.engine.follow import follow, learns_in_turn
from rmab_fast.errors import InputError
from rmab_fast.inference.needs import hides_noise, in_any_order, is_fixed
from rmab_fast.logs.record import Record
from rmab_fast.model.allocation import Batches
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.policies.controls import fixed_shares

_DEPARTURES = (0.01, 0.1, 0.5)
_ODDS = 1e9
_SPLIT_LEVEL = 0.001


def rounds_of(log: Log, rounds: Any) -> Log:
    """The log with only these rounds, in this order."""
    columns = {name: v[rounds] for name, v in vars(log).items() if isinstance(v, np.ndarray)}
    return replace(log, **columns)


class Unlikely(InputError):
    """The design could have given this log, but only against overwhelming odds."""


def _refusal(reason: str) -> InputError:
    return InputError(
        f"the design could not have produced this log: {reason}. Check the design, the order of "
        "the rows and of the arms, and that any record from rmab next is beside the log; or "
        "analyse the log without a design"
    )


def _opened(log: Log, design: Design, notes: list[str]) -> tuple[Log, Design]:
    """The log and the design, made to agree on the opening rounds.

    Those depend on no outcome, so a log may hold equal turns in any order. Unequal ones are taken
    as drawn at random, unless the design says "turns".
    """
    if design.opening not in ("turns", "shuffled"):
        return log, design
    rounds = min(design.opening_rounds(log.arms), log.rounds)
    counts = np.ones(len(log), int) if log.count is None else log.count
    rows = int(np.searchsorted(counts.cumsum(), rounds)) + 1
    equal = np.ptp(np.bincount(log.arm[:rows], counts[:rows], log.arms)) <= 1
    if design.opening == "shuffled":
        if not equal and not is_fixed(design):
            notes.append(
                f"The first {rounds:,} rounds do not give the arms equal turns, so they are taken "
                "as drawn at random."
            )
        return log, design if equal else design.replace(opening="random")
    if log.count is not None:
        return log, design
    turns, opening = np.arange(rounds) % log.arms, log.arm[:rounds]
    if not np.array_equal(np.sort(opening), np.sort(turns)):
        raise _refusal(f"it gives the arms equal turns in the first {rounds:,} rounds")
    order = np.arange(len(log))
    order[np.argsort(turns, kind="stable")] = np.argsort(opening, kind="stable")
    return rounds_of(log, order), design


def _check_arms(log: Log, chances: np.ndarray, warmup: int, batched: bool) -> None:
    assert log.names
    pulled = chances[np.arange(len(log)), log.arm]
    if not pulled.all():
        t = int(pulled.argmin())
        raise _refusal(f"it would never have pulled {log.names[log.arm[t]]!r} in round {t + 1:,}")
    # Two rivals explain the arms: one explores more, and one repeats itself more. By Ville's
    # inequality each is ever _ODDS times likelier than the true design with probability 1/_ODDS.
    rivals = {"strays from its choices": 1 / log.arms}
    if not batched:  # a batch's rows may be grouped by arm
        rivals["repeats arms"] = (log.arm == np.roll(log.arm, 1))[warmup:]
    for habit, chance in rivals.items():
        for share in _DEPARTURES:
            if np.log1p(share * (chance / pulled[warmup:] - 1)).cumsum().max(initial=0) > np.log(
                _ODDS
            ):
                raise Unlikely(
                    f"the design is very unlikely to have produced this log, which {habit} far "
                    "more often than it would. Check the design, and the order of the rows and arms"
                )


def _split_notes(log: Log, chances: np.ndarray) -> list[str]:
    """A line if an arm got a share of the subjects that these probabilities would not give it."""
    from scipy.special import bdtr, bdtrc, ndtr

    assert log.names
    counts = np.ones(len(log)) if log.count is None else log.count
    got, due = np.bincount(log.arm, counts, log.arms), counts @ chances
    spread = np.sqrt(np.maximum(due - np.einsum("t,tk,tk->k", counts, chances, chances), 1.0))
    p = ndtr(-np.abs(got - due) / spread)
    if (few := due < 100).any():  # the normal tail is too thin for a rarely pulled arm
        rate, seen = due[few] / log.rounds, got[few].astype(int)
        exact = np.minimum(bdtr(seen, log.rounds, rate), bdtrc(seen - 1, log.rounds, rate))
        p[few] = np.maximum(p[few], exact)
    k = int(np.lexsort((due - got, p))[0])
    if (least := 2 * p[k] * (log.arms if log.arms > 2 else 1)) >= _SPLIT_LEVEL:
        return []
    return [
        f"Warning: the split does not fit the design, which would give {log.names[k]} about "
        f"{due[k]:,.0f} subjects, not {got[k]:,.0f} (p = {least:.1g}). Rows may have been lost or "
        "assigned otherwise, which can bias every result."
    ]


def with_logged_looks(design: Design, log: Log, batch: Any) -> Design:
    """The design with its looks where the log's batches end, if it has just as many of them.

    Real batches are seldom exactly as large as planned.
    """
    if batch is None or not design.batches or (np.diff(batch) < 0).any():
        return design
    ends, looks = np.bincount(batch, log.count).cumsum().astype(int), design.looks(log.arms)
    logged, count = tuple(ends[:-1].tolist()), len(ends) - 1
    if logged == tuple(looks[:count]) or count != bisect_left(looks, log.rounds):
        return design
    return design.replace(batches=Batches(looks=(*logged, *looks[count:])))


def _shows_looks(log: Log, design: Design) -> bool:
    """Whether a log of counts tells what the design knew at each of its looks."""
    assert log.count is not None
    if learns_in_turn(design):
        return False
    looks = design.looks(log.arms)
    past = looks[: bisect_left(looks, log.rounds)]
    return len(past) < len(log) and bool(np.isin(past, log.count.cumsum()).all())


def _overruled(log: Log, design: Design, first: int, count: int, certain: bool) -> str:
    """Late outcomes can put off a decision. They cannot do so at look after look, for long."""
    assert design.stop
    looks = design.looks(log.arms)
    since = bisect_left(looks, log.rounds) - bisect_left(looks, first)
    every = 1 if design.batches else log.arms  # a rule may wait for each turn of the arms
    lasting = count >= max(3, 0.75 * since / every) and log.rounds > 2 * first
    reason = f"would have stopped, or dropped an arm, after round {first:,}"
    if (certain and lasting) or not design.stop.reads_outcomes:
        raise _refusal(f"it {reason}")
    return (
        f"With the outcomes as they are now, the design {reason}, and the log goes on. Outcomes "
        "that came late would explain that."
    )


def _on_record(log: Log, design: Design, record: Record) -> tuple[Log, int]:
    """For a log whose every arm the record assigned. It gets the probabilities that were used."""
    chances = record.given(0)[1]
    if chances is not None and log.propensities is None and not len(record.edited(log)):
        log = replace(log, propensities=None if hides_noise(design) else chances[: len(log)])
    return log, design.horizon if record.ends_with(log) else log.rounds


def check_log(
    log: Log, design: Design, notes: list[str], record: Record | None = None
) -> tuple[Log, Design, int]:
    """The log as the design would have ordered it, the design as it ran, and where replays end.

    That is the horizon if the design's own rule stopped it, and otherwise the log's last round.
    """
    if log.rounds > design.horizon:
        raise _refusal(f"its horizon is {design.horizon:,}, and the log has {log.rounds:,} rounds")
    log, design = _opened(log, design, notes)
    if record and record.assigned(log):
        log, end = _on_record(log, design, record)
        return log, design, end
    if log.count is not None and is_fixed(design):
        notes += _split_notes(log, np.tile(fixed_shares(design.policy, log.arms), (len(log), 1)))
    if log.count is not None and (is_fixed(design) or not _shows_looks(log, design)):
        return log, design, log.rounds
    history = record.history(log) if record else None
    path = follow(in_any_order(design), log, log.arms, history=history)
    # With outcomes missing, nothing tells for sure which ones each choice had seen.
    certain = not log.pending
    if path.overruled[1]:
        notes.append(_overruled(log, design, *path.overruled, certain))
    if path.propensities is not None and not hides_noise(design):
        if certain and log.count is None:
            opening = design.opening_rounds(log.arms)
            _check_arms(log, path.propensities, opening, design.batches is not None)
        notes += _split_notes(log, path.propensities)
    ended = path.decision or (record and record.ends_with(log))
    return log, design, design.horizon if ended else log.rounds
