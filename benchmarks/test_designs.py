"""Noisy randomizers, stopping rules and users' policies, against a plain Numba loop."""

import pytest

from benchmarks.baselines import Case
from benchmarks.cases import MEANS, assert_same_job, baseline_seconds, describe, ours

GAUSSIAN = Case("greedy", "none", "gaussian", MEANS["gaussian"], 10_000, 1000)
BERNOULLI = GAUSSIAN._replace(family="bernoulli", means=MEANS["bernoulli"])
CAPPED = GAUSSIAN._replace(horizon=10**6, replications=20_000)
CASES = [
    *[
        (case._replace(policy=policy, randomizer=randomizer), 5)
        for randomizer in ("gumbel_noise", "laplace_noise", "private_counter")
        for case, policy in [(GAUSSIAN, "greedy"), (GAUSSIAN, "lil_ucb"), (BERNOULLI, "thompson")]
    ],
    (GAUSSIAN._replace(policy="moss"), 1),
    (GAUSSIAN._replace(policy="moss", randomizer="water_filling", horizon=200), 1),
    (CAPPED._replace(policy="round_robin", stop="gap_stop", means=(1, 0.6, 0.5, 0.3, 0.2)), 3),
    (CAPPED._replace(policy="lil_ucb", stop="lil_stop", means=(1, 0, -1)), 3),
    (CAPPED._replace(policy="thompson", stop="lil_stop", replications=4000), 3),
]


@pytest.mark.parametrize(
    ("case", "target"), CASES, ids=lambda c: describe(c) if isinstance(c, Case) else ""
)
def test_design(measure, report, case, target):
    assert_same_job(case, ours(case)())
    plain = baseline_seconds(case, vectorised=False)
    report(describe(case), measure(ours(case)), plain, target)
