"""What the conditional likelihood needs of one experiment, from the policy's own lines.

Rewards are held as residuals: in sds, about their arm's sample mean. Every supported score is
linear in an arm's running sum of residuals, and those sums end at zero.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from rmab_fast.inference.method import Flags, Vector
from rmab_fast.model.design import Design
from rmab_fast.model.policies import Rule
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
def _tabulator(rule: Rule) -> Any:
    terms, score, pace = rule.terms, rule.score, rule.pace

    def tabulate(history: History, traits: Any, p: Any, scale: float, scores: Any) -> None:
        arm, _, informative, level, slope, draws = history
        own, sign = (p[0], p[1], p[2], p[3], p[4]), p[4]
        for k in range(len(traits)):
            mean, sd, policy_sd, prior_n, prior_total = traits[k]
            pulls, n, a, b = 0, 0.0, 0.0, 0.0
            for t in range(len(arm)):
                if informative[t]:
                    now = pace(t + 1.0, policy_sd, own)
                    centre, drawn, unit = score(a, b, now, 0.0), 0.0, scale
                    if draws:
                        drawn, unit = scores[t, k], score(0.0, b, now, 1.0)
                    level[t, k], slope[t, k] = (centre - drawn) / unit, sign * sd / (n * unit)
                if arm[t] == k:
                    pulls += 1
                    n = pulls + prior_n
                    a, b = terms(policy_sd, sign * (pulls * mean + prior_total) / n, n, own)

    return jit(tabulate, numba.void(HISTORY, MATRIX, VECTOR, numba.float64, MATRIX))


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
    residual, draws = (reward - means[arm]) / sd[arm], bool(policy.rule.noise)
    history = History(arm.astype(np.int64), residual, informative, level, slope, draws)
    traits, p = np.empty((count, 5)), np.zeros(5)
    for column, values in enumerate((means, sd, *policy.beliefs())):
        traits[:, column] = values
    parameters = policy.parameters(count, design.horizon)
    p[: len(parameters)], p[-1] = parameters, design.sign
    gumbel: Any = design.randomizer
    drawn = np.array(scores, order="C") if draws else np.empty((0, count))
    _tabulator(policy.rule)(history, traits, p, gumbel.scale, drawn)
    return history
