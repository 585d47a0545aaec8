"""Whether a design could have produced a log."""

from dataclasses import replace
from typing import Any

import numpy as np

from rmab_fast.engine.follow import follow
from rmab_fast.errors import InputError
from rmab_fast.inference.needs import hides_noise
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.stopping import Decision

_DEPARTURES = (0.01, 0.1, 0.5)
_ODDS = 1e9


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


def conform(log: Log, design: Design) -> tuple[Log, int]:
    """The log as the design would have ordered it, and the round at which its replays end.

    That is the horizon if the design's own rule stopped it, and otherwise the log's last round.
    """
    if len(log) > design.horizon:
        raise _refusal(f"its horizon is {design.horizon:,}, and the log has {len(log):,} rounds")
    looks = design.looks(log.arms)
    warmup = min(looks[0] if looks else design.horizon, len(log))
    log = _in_turn(log, warmup)
    if np.isnan(log.reward).any():  # nothing tells which outcomes each choice had seen
        return log, len(log)
    path = follow(design, log, log.arms)
    if hides_noise(design):
        path = path._replace(propensities=None)
    if len(path.arm) < len(log):
        raise _refusal(f"it would have stopped after round {len(path.arm):,}")
    if path.propensities is not None:
        _check_arms(log, path.propensities, warmup, design.batches is not None)
    return log, len(log) if path.decision == Decision.CAP else design.horizon
