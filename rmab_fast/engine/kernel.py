"""The kernel of each policy × randomizer: the only loop over rounds.

The pair's hooks are inlined into it, so scoring, randomizing and finding the highest score are one
pass. What it shares with other pairs, such as drawing rewards, it calls once a round for all lanes.
"""

import ctypes
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.feedback import updater
from rmab_fast.engine.group import GROUP_TYPE, Group, nothing, signature
from rmab_fast.engine.history import run_deliver
from rmab_fast.engine.probabilities import picker_by_probability
from rmab_fast.engine.pulling import count_outcomes, counter_with_terms, pull
from rmab_fast.engine.schedule import next_stretch, queue_of
from rmab_fast.engine.scoring import picker_by_score, renewer, shifter
from rmab_fast.native.exceptions import attempt
from rmab_fast.native.routine import Routine, inline, jit, routine


@cache
def _in_turn(first: Any, second: Any) -> Any:
    @inline
    def both(group: Group, t: int) -> None:
        first(group, t)
        second(group, t)

    return both


@cache
def fused(
    policy: Binding,
    randomizer: Binding,
    *,
    by_probability: bool,
    keeps_terms: bool,
    shares_noise: bool,
    each_round: bool,
    latent: bool,
    may_wait: bool,
) -> Routine:
    """The routine that plays one group until its queue is empty or it is paused."""
    shift, renew = shifter(randomizer, shares_noise), renewer(policy)
    if by_probability:
        pick = picker_by_probability(policy, randomizer, shift, each_round)
    else:
        refresh = nothing if keeps_terms else _in_turn(shift, renew)
        pick = picker_by_score(policy, randomizer, refresh, latent, shares_noise)
    begin, count = (renew, counter_with_terms(policy)) if keeps_terms else (nothing, count_outcomes)
    update_policy, update_randomizer = updater(policy, may_wait), updater(randomizer, may_wait)

    @inline
    def play_rounds(group: Group) -> None:
        last = next_stretch(group)
        while last:
            if group.t < group.first_round:
                begin(group, group.t)
            while group.t < last and not queue_of(group)[1]:
                group.t = t = group.t + 1
                if t > group.opening_end and not group.rotates:
                    pick(group, t)
                    if by_probability and group.averaged:
                        group.t = t - 1
                        return
                pull(group, t)
                while True:  # once, and along a log once more for each late outcome
                    count(group, t)
                    update_policy(group, t)
                    update_randomizer(group, t)
                    if not (group.deliver and run_deliver(group.deliver, group, t)):
                        break
            last = next_stretch(group)

    @routine(signature())
    def play(group: Group) -> None:
        group.fault, group.exception = attempt(play_rounds, group)

    return play


def _offer_tbb() -> None:
    """Numba prefers TBB's thread pool, but cannot find the library where pip puts it.

    With its next choice, GNU OpenMP, a user's own parallel code dies in any child that is forked
    after our kernel has run.
    """
    with suppress(OSError):  # the package exists for x86-64 only
        ctypes.CDLL(str(Path(sysconfig.get_path("data"), "lib", "libtbb.so.12")))


@cache
def parallel_kernel(play: Routine) -> Any:
    """The `@njit(parallel=True)` kernel that plays a group on each thread.

    It links to `play` and does not hold a copy, so that callers without Numba's thread pool run
    the same machine code, and it is compiled once.
    """

    def play_groups(groups: np.ndarray) -> None:
        for i in numba.prange(len(groups)):
            play(groups[i])

    _offer_tbb()
    return jit(play_groups, numba.void(GROUP_TYPE[::1]), parallel=True)
