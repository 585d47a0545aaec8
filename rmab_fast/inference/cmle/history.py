"""What the conditional likelihood needs of one experiment, from the policy's own lines.

Rewards are held as residuals: in sds, about their arm's sample mean. Every supported score is
linear in an arm's running sum of residuals, and those sums end at zero.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.job import layout_of
from rmab_fast.inference.method import Flags, Vector
from rmab_fast.model.design import Design
from rmab_fast.native.records import entries, unpack
from rmab_fast.native.routine import jit

VECTOR, MATRIX = numba.float64[::1], numba.float64[:, ::1]


class History(NamedTuple):
    """In round t, arm k's evidence is `level[t, k] + slope[t, k]` × its sum of residuals so far.

    That is a logit of the arm pulled, or, if the policy `draws`, how many sds the centre of the
    draw lies above the draw. Only the rounds that are `informative` have any.
    """

    arm: NDArray[np.int64]
    residual: Vector
    informative: Flags
    level: Vector
    slope: Vector
    draws: bool


HISTORY = numba.types.NamedTuple(
    [numba.int64[::1], VECTOR, numba.boolean[::1], MATRIX, MATRIX, numba.boolean], History
)


@cache
def _tabulator(policy: Binding) -> Any:
    terms, score, make_arm, kind = (
        policy.terms,
        policy.score,
        policy.make_arm,
        policy.settings_type,
    )
    constants = len(policy.shape.constants)

    def tabulate(history: History, address: int, traits: Any, signs: Any, scores: Any) -> None:
        arm, _, informative, level, slope, draws = history
        settings, sign, scale = unpack(address, kind), signs[0], signs[1]
        for k in range(traits.shape[1]):
            mean, sd, prior_n, prior_total = entries(4, traits, (0, k))
            pulls, own, kept = 0.0, entries(constants, traits, (4, k)), (0.0, 0.0)
            seen = make_arm(k, 0.0, 0.0, 0.0, kept, own)
            for t in range(len(arm)):
                if informative[t]:
                    centre, drawn, unit = score(settings, seen, t + 1), 0.0, scale
                    if draws:  # a normal score, whose terms are its mean and sd
                        drawn, unit = scores[t, k], kept[1]
                    level[t, k], slope[t, k] = (centre - drawn) / unit, sign * sd / (seen.n * unit)
                if arm[t] == k:
                    pulls += 1
                    n, total = pulls + prior_n, sign * pulls * mean + prior_total
                    kept = terms(settings, make_arm(k, n, total, 0.0, kept, own))
                    seen = make_arm(k, n, total, 0.0, kept, own)

    return jit(tabulate, numba.void(HISTORY, numba.int64, MATRIX, VECTOR, MATRIX))


def history_of(
    design: Design,
    sd: Vector,
    means: Vector,
    arm: NDArray[Any],
    reward: Vector,
    explored: Flags | None,
    scores: Vector | None,
) -> History:
    """For a resolved design within the method, and rounds whose sample means are `means`."""
    policy, count, rounds = design.policy, len(sd), len(arm)
    informative = np.ones(rounds, bool) if explored is None else ~explored
    informative[:count] = False
    level, slope = np.zeros((2, rounds, count))
    residual, draws = (reward - means[arm]) / sd[arm], bool(policy.draws)
    history = History(arm.astype(np.int64), residual, informative, level, slope, draws)
    layout, gumbel = layout_of(design, count), design.parts["randomizer"]
    traits, signs = (
        np.vstack([means, sd, layout.traits]),
        np.array([design.sign, vars(gumbel)["scale"]]),
    )
    drawn = np.array(scores, order="C") if draws else np.empty((0, count))
    tabulate = _tabulator(layout.bindings["policy"])
    tabulate(history, layout.fields["settings"][0], traits, signs, drawn)
    return history
