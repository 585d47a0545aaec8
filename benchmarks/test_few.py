"""One long run in a close race, and many arms with noise, against a plain Numba loop."""

import pytest

from benchmarks.cases import HEADLINE, baseline_seconds, describe, ours

ALONE = [
    case._replace(means=(0.5,) * count, horizon=10**6, replications=1)
    for case in HEADLINE
    for count in (2, 5)
]
MANY_ARMS = [
    HEADLINE[0]._replace(
        policy=policy, randomizer=randomizer, means=(0.5,) * 1000, horizon=10_000, replications=64
    )
    for policy, randomizer in [
        ("greedy", "laplace_noise"),
        ("random_allocation", "laplace_noise"),
        ("round_robin", "uniform_sampling"),
    ]
]


@pytest.mark.parametrize("case", ALONE + MANY_ARMS, ids=describe)
def test_few(measure, report, case):
    plain = baseline_seconds(case, vectorised=False)
    report(describe(case), measure(ours(case), 3), plain, 1 if case in ALONE else 2)
