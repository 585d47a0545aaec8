import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import rmab_fast as rf
from rmab_fast.inference.multiplicity import holm

CONTROL = [(1, 0), (2, 0), (3, 0)]


def step_down(p, alpha):
    """Holm's procedure as it is stated: reject in order of p until one fails."""
    rejected = [False] * len(p)
    for rank, test in enumerate(sorted(range(len(p)), key=lambda i: (np.isnan(p[i]), p[i]))):
        if not p[test] * (len(p) - rank) <= alpha:
            break
        rejected[test] = True
    return rejected


def metrics(result, **analysis):
    rows = result.summary(contrasts=CONTROL, **analysis).to_pylist()
    return {(row["metric"], row["arm"]): row for row in rows if row["method"] == "welch"}


def run(means, replications=20_000):
    design = rf.Design(rf.RoundRobin(), horizon=200)
    return rf.simulate(rf.Gaussian(means), design, replications=replications, seed=1)


@given(st.lists(st.floats(0, 0.2) | st.just(np.nan), min_size=1, max_size=8), st.floats(0.001, 0.5))
def test_adjusted_p_values_give_the_step_down_procedure(p, alpha):
    assert (holm(np.array(p)) <= alpha).tolist() == step_down(p, alpha)


@pytest.mark.parametrize("correction", ["none", "holm"])
@pytest.mark.parametrize(
    ("alternative", "nulls"), [("two-sided", [0]), ("greater", [0, 1]), ("less", [0, 2])]
)
def test_family_metrics_match_a_naive_count(correction, alternative, nulls):
    result = run([0, 0, -0.3, 0.5], 1000)
    arms = [(result.means[:, k], np.sqrt(result.variances[:, k]), 50) for k in range(4)]
    tests = (
        stats.ttest_ind_from_stats(*arms[k], *arms[0], equal_var=False, alternative=alternative)
        for k in (1, 2, 3)
    )
    p = np.transpose([test.pvalue for test in tests])
    rejected = np.array([step_down(row, 0.05) for row in p]) if correction == "holm" else p < 0.05
    found = metrics(result, alternative=alternative, correction=correction)
    errors, finds = rejected[:, nulls].any(axis=1), np.delete(rejected, nulls, axis=1).any(axis=1)
    assert found["familywise_error", None]["estimate"] == pytest.approx(errors.mean())
    assert found["any_power", None]["estimate"] == pytest.approx(finds.mean())
    assert [found["power", k]["estimate"] for k in (1, 2, 3)] == pytest.approx(
        rejected.mean(axis=0)
    )


def test_familywise_error_with_a_shared_control_is_dunnetts():
    result = run([0, 0, 0, 0])
    law = stats.multivariate_normal(cov=(np.eye(3) + 1) / 2, seed=1)
    for correction, level in ("none", 0.05), ("holm", 0.05 / 3):
        z = np.full(3, stats.norm.isf(level / 2))
        found = metrics(result, correction=correction)
        row = found["familywise_error", None]
        assert abs(row["estimate"] - (1 - law.cdf(z, lower_limit=-z))) < 4 * row["mcse"]
        assert found["any_power", None]["n"] == 0
