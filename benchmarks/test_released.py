"""Short runs and close races with 2 to 8 arms, against version 0.1.0."""

import numpy as np
import pytest

from benchmarks.cases import HEADLINE, describe, experiment, ours
from benchmarks.released import FOLDER, released_seconds


@pytest.mark.skipif(not FOLDER, reason="RMAB_RELEASED names no checkout")
@pytest.mark.parametrize("case", HEADLINE, ids=lambda c: f"{c.policy}-{c.family}")
@pytest.mark.parametrize("count", [2, 5, 8])
@pytest.mark.parametrize("horizon", [100, 500])
def test_against_the_release(measure, report, case, count, horizon):
    means = np.linspace(0.9, 0.1, count).round(3).tolist() if horizon == 100 else [0.5] * count
    case = case._replace(means=tuple(means), horizon=horizon)
    before = {"0.1.0": released_seconds(*experiment(case), case.replications, 40)}
    group = f"against 0.1.0, T = {horizon}", 1.5
    report(f"{describe(case)}, against 0.1.0", measure(ours(case), 40), before, 1, group)
