"""Whether a design could have produced a log."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np

from rmab_fast.engine.follow import follow
from rmab_fast.errors import InputError
from rmab_fast.inference.needs import hides_noise
from rmab_fast.model.allocation import Batches
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.stopping import Decision

_DEPARTURES = (0.01, 0.1, 0.5)
_ODDS = 1e9
_SPLIT_LEVEL = 0.001


def rounds_of(log: Log, rounds: Any) -> Log:
    """The log with only these rounds, in this order."""
    columns = {name: v[rounds] for name, v in vars(log).items() if isinstance(v, np.ndarray)}
    return replace(log, **columns)


def _refusal(reason: str) -> InputError:
    return InputError(
        f"the design could not have produced this log: {reason}. Check the design, the order of "
        "the rows and of the arms, or analyse the log without a design"
    )


def _in_turn(log: Log, warmup: int) -> Log:
    """The opening rounds depend on no outcome, so a log may hold them in any order."""
    turns, opening = np.arange(warmup) % log.arms, log.arm[:warmup]
    if np.array_equal(opening, turns):
        return log
    if not np.array_equal(np.sort(opening), np.sort(turns)):
        raise _refusal(f"it gives the arms equal turns in the first {warmup:,} rounds")
    order = np.arange(len(log))
    order[np.argsort(turns, kind="stable")] = np.argsort(opening, kind="stable")
    return rounds_of(log, order)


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
                raise _refusal(f"the log {habit} far more often than it would")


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


def check_log(log: Log, design: Design, notes: list[str]) -> tuple[Log, Design, int]:
    """The log as the design would have ordered it, the design as it ran, and where replays end.

    That is the horizon if the design's own rule stopped it, and otherwise the log's last round.
    """
    if log.rounds > design.horizon:
        raise _refusal(f"its horizon is {design.horizon:,}, and the log has {log.rounds:,} rounds")
    if log.count is not None or log.feedback is not None:
        return log, design, log.rounds
    looks = design.looks(log.arms)
    warmup = min(looks[0] if looks else design.horizon, len(log))
    log = _in_turn(log, warmup)
    if np.isnan(log.reward).any():  # nothing tells which outcomes each choice had seen
        return log, design, len(log)
    path = follow(design, log, log.arms)
    if hides_noise(design):
        path = path._replace(propensities=None)
    if len(path.arm) < len(log):
        raise _refusal(f"it would have stopped after round {len(path.arm):,}")
    if path.propensities is not None:
        _check_arms(log, path.propensities, warmup, design.batches is not None)
        notes += _split_notes(log, path.propensities)
    return log, design, len(log) if path.decision == Decision.CAP else design.horizon
