import numpy as np
import pytest
from hypothesis import given, strategies as st

import rmab_fast as rf
from tests.checks import assert_mean, row

MEANS = st.lists(st.floats(-2, 2), min_size=3, max_size=3)


def test_a_swap_halfway_costs_a_fixed_arm_four_tenths_a_round():
    @rf.policy
    def stay(n):
        return n

    arms = rf.Bernoulli([0.9, 0.1], drift=rf.Steps(after=[500], means=[[0.1, 0.9]]))
    result = rf.simulate(
        arms, rf.Design(stay, horizon=1000, ties="first"), replications=500, seed=1
    )
    assert (result.pulls == [999, 1]).all()
    opening_pull = 0.8  # every design tries the other arm once, in round 2
    regret = row(result.summary(), metric="pseudo_regret")["estimate"]
    assert regret == pytest.approx(0.4 * 1000 + opening_pull)
    np.testing.assert_allclose(result.truth(), 0.5)


@given(MEANS, MEANS, MEANS, st.booleans(), st.booleans())
def test_regret_and_target_match_the_means_of_each_round(first, middle, last, trend, lower):
    horizon, sign = 60, -1 if lower else 1
    if trend:
        drift, path = rf.Trend(last), np.linspace(first, last, horizon)
    else:
        drift, path = (
            rf.Steps([7, 30], [middle, last]),
            np.repeat([first, middle, last], [7, 23, 30], 0),
        )
    design = rf.Design(rf.UCB1(), horizon=horizon, stop=rf.LilStop(2), lower_is_better=lower)
    result = rf.simulate(
        rf.Gaussian(first, drift=drift), design, replications=5, seed=1, traces=True
    )
    pseudo, realized = [], []
    for r, t in enumerate(result.stopping_time):
        best = (sign * path[:t]).max(axis=1)
        pseudo.append((best - sign * path[np.arange(t), result.arm_trace[r, :t]]).sum())
        realized.append((best - sign * result.reward_trace[r, :t]).mean())
        np.testing.assert_allclose(result.truth()[r], path[:t].mean(axis=0), atol=1e-12)
    summary = result.summary()
    assert row(summary, metric="pseudo_regret")["estimate"] == pytest.approx(
        np.mean(pseudo), abs=1e-9
    )
    assert row(summary, metric="realized_regret_per_round")["estimate"] == pytest.approx(
        np.mean(realized)
    )


@pytest.mark.parametrize("family", [rf.Gaussian, rf.Bernoulli, rf.Exponential])
def test_rewards_have_their_rounds_mean(family):
    arms = family([0.9, 0.2], drift=rf.Trend([0.1, 0.4]))
    result = rf.simulate(
        arms,
        rf.Design(rf.RoundRobin(), horizon=10, opening="turns"),
        replications=9000,
        seed=1,
        traces=True,
    )
    path = np.linspace([0.9, 0.2], [0.1, 0.4], 10)
    assert_mean(result.reward_trace, path[np.arange(10), np.arange(10) % 2])
