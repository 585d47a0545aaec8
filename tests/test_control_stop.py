"""Interim decisions against a control, checked against SciPy and a plain loop."""

import numpy as np
import pytest
from numba import njit
from scipy import integrate, stats

import rmab_fast as rf
from rmab_fast.model.laws.difference import differences, run_ahead, run_within
from rmab_fast.model.part import Context
from rmab_fast.model.policies.conjugate import CONJUGATES

D = rf.Decision
_ahead = njit(lambda address, a, b, c, d, margin: run_ahead(address, a, b, c, d, margin))
_within = njit(lambda address, terms, n, margin: run_within(address, terms, n, margin))
LAWS = {
    "bernoulli": lambda a, b: stats.beta(a, b),
    "gaussian": lambda a, b: stats.norm(a, b),
    "poisson": lambda a, b: stats.gamma(a, scale=abs(b)),
    "exponential": lambda a, b: stats.invgamma(a, scale=abs(b)),
}
LEVELS = (np.arange(20_000) + 0.5) / 20_000  # a monotone integrand is then right to 1/40,000


@pytest.mark.parametrize(
    ("family", "terms", "margin"),
    [
        ("bernoulli", [(21, 81), (30, 72), (25, 90)], 0.1),
        ("bernoulli", [(1, 200), (2, 150), (1, 1)], 0.005),
        ("bernoulli", [(300, 1), (0.5, 0.5), (40, 2)], 0.05),
        ("bernoulli", [(3e4, 7e4), (4, 6), (1e3, 3e3)], 0.3),
        ("bernoulli", [(1, 900), (1, 800), (900, 1)], 0.2),
        ("bernoulli", [(900, 1), (800, 1), (700, 2)], 0.2),
        ("gaussian", [(0.0, 0.2), (0.3, 0.01), (-0.1, 0.5)], 0.25),
        ("poisson", [(40, 0.1), (1, 0.5), (300, 0.0125)], 0.8),
        ("poisson", [(2, -0.1), (1, -0.5), (30, -0.0125)], 0.3),
        ("exponential", [(20, 30), (2, 3), (50, 90)], 0.5),
        ("exponential", [(20, -30), (2, -3), (50, -90)], 0.5),
    ],
)
def test_chances_of_differences_agree_with_scipy(family, terms, margin):
    found = differences(CONJUGATES[family].law.density, CONJUGATES[family].support)
    laws, flipped = [LAWS[family](*each) for each in terms], terms[0][1] < 0
    points = [law.ppf(LEVELS) for law in laws]
    for i, j in (0, 1), (1, 2), (2, 0):
        upper, lower = (j, i) if flipped else (i, j)
        for m in (-margin, 0.0, margin):
            expected = laws[upper].sf(points[lower] + m).mean()
            chance = _ahead(found.ahead.address, *map(float, terms[i] + terms[j]), m)
            assert chance == pytest.approx(expected, abs=4e-5)
    for count in 2, 3:
        expected = 0.0
        for k, x in enumerate(points[:count]):
            others = [law for law in laws[:count] if law is not laws[k]]
            expected += np.prod([law.cdf(x + margin) - law.cdf(x) for law in others], 0).mean()
        chance = _within(found.within.address, np.ravel(terms).astype(float), count, margin)
        assert chance == pytest.approx(expected, abs=1e-4)


def beats(one, other, margin):
    x = np.linspace(0, 1, 2001)
    return integrate.simpson(stats.beta.pdf(x, *one) * stats.beta.cdf(x - margin, *other), x=x)


def naive(stop, arm, good, looks, delay):
    """Each arm's decision and its round, and the trial's last round."""
    decided, alive, control = [(D.CONTINUE, 0)] * 4, [1, 2, 3], 0
    for look, t in enumerate(looks):
        seen = t if t == looks[-1] else t - delay
        outcomes = [good[:seen][arm[:seen] == k] for k in range(4)]
        terms = [(1 + x.sum(), 1 + (1 - x).sum()) for x in outcomes]
        high = np.r_[stop.superiority][min(look, np.size(stop.superiority) - 1)]
        while True:
            b = {k: beats(terms[k], terms[control], stop.margin) for k in alive}
            for k in [k for k in alive if b[k] < stop.inferiority]:
                decided[k] = D.INFERIORITY, t
                alive.remove(k)
            winners = [k for k in alive if b[k] > high]
            if not (winners and stop.on_success == "promote"):
                break
            decided[control], control = (D.INFERIORITY, t), max(winners, key=b.get)
            decided[control] = D.SUPERIORITY, t
            alive.remove(control)
        for k in winners:
            decided[k] = D.SUPERIORITY, t
            alive.remove(k)
        if winners and stop.on_success == "stop":
            return decided, t
        for k in list(alive) * (not (stop.first_control_only and control)):
            pair, m = (terms[k], terms[control]), stop.equivalence_margin
            if beats(*pair, -m) - beats(*pair, m) > stop.equivalence:
                decided[k] = D.EQUIVALENCE, t
            elif 1 - beats(*pair, stop.futility_margin) > stop.futility:
                decided[k] = D.FUTILITY, t
            alive = [k for k in alive if not decided[k][0]]
        if not alive:
            break
    return decided, t


RULE = rf.ControlStop((0.97, 0.93, 0.9), 0.08, 0.85, 0.05, 0.7, 0.12)


@pytest.mark.parametrize(
    ("changes", "lower"),
    [
        ({}, False),
        ({"on_success": "continue", "margin": -0.03}, True),
        ({"on_success": "promote"}, False),
        ({"on_success": "promote", "first_control_only": True}, True),
    ],
)
def test_decisions_follow_a_plain_loop(changes, lower):
    stop, looks = RULE.replace(**changes), (80, 160, 240, 320)
    design = rf.Design(
        rf.Thompson(),
        horizon=320,
        batches=rf.Batches(80),
        stop=stop,
        delay=8,
        lower_is_better=lower,
    )
    arms = rf.Bernoulli([0.5, 0.42, 0.5, 0.58])
    result = rf.simulate(arms, design, replications=30, seed=1, traces=True)
    for r in range(len(result)):
        arm, reward = result.arm_trace[r], result.reward_trace[r]
        decided, end = naive(stop, arm, 1 - reward if lower else reward, looks, 8)
        found = zip(result.state["decision"][r], result.state["decided_at"][r], strict=True)
        assert (list(found), result.stopping_time[r]) == (decided, end)
        assert not any(t and k in arm[t:] for k, t in enumerate(result.dropped[r]))
        if result.decision[r]:
            won = any(decision == D.SUPERIORITY for decision, _ in decided)
            assert (result.decision[r] == D.SUPERIORITY) == won == (result.chosen[r] > 0)
    assert len(np.unique(result.state["decision"])) == 5


def looks_of(arms, design, replications):
    result = rf.simulate(arms, design, replications=replications, seed=2)
    for r in range(replications):
        state = {name: values[r] for name, values in result.state.items()}
        state |= {} if result.dropped is None else {"dropped": result.dropped[r]}
        ending, context = (result.decision[r], result.chosen[r]), Context(len(arms), result.design)
        yield result.design.stop.describe_look(
            context, result.stopping_time[r], ending, state, arms.labels
        )


@pytest.mark.parametrize(
    "stop",
    [
        RULE.replace(on_success="promote"),
        rf.PosteriorStop(0.9, 0.1, 0.05, equivalence=0.6, equivalence_margin=0.15),
    ],
)
def test_a_look_gives_a_true_reason_for_each_decision(stop):
    arms = rf.Bernoulli([0.5, 0.42, 0.5, 0.58], names=["control", "a", "b", "c"])
    design, seen = rf.Design(rf.Thompson(), horizon=320, batches=rf.Batches(80), stop=stop), set()
    for look in looks_of(arms, design, 300):
        assert (look.decision.word in look.reason) == bool(look.decision)
        for arm in look.arms:
            assert bool(arm.decision) == bool(arm.reason) == (0 < arm.round <= look.round)
            seen.add(arm.decision)
            if " = " in arm.reason:
                chance, _, relation, limit = arm.reason.split(" = ")[1].split()
                assert (float(chance) > float(limit)) == (relation == "above")
    assert seen == set(D)


@pytest.mark.parametrize(
    ("shape", "printed"),
    [
        # Five equal looks at a two-sided 0.05 (Reboussin, DeMets, Kim and Lan 2000).
        ("obrien_fleming", [4.877, 3.357, 2.680, 2.290, 2.031]),
        ("pocock", [2.438, 2.427, 2.410, 2.397, 2.386]),
    ],
)
def test_spending_gives_the_published_boundaries(shape, printed):
    found = rf.Spending(shape, 0.025).boundaries([0.2, 0.4, 0.6, 0.8, 1])
    assert found == pytest.approx(printed, abs=6e-4)


@pytest.mark.parametrize("shape", ["obrien_fleming", "pocock"])
def test_a_gaussian_trial_spends_its_alpha_look_by_look(shape):
    spending, count = rf.Spending(shape, 0.1), 40_000
    stop, batches = rf.ControlStop(spending, 0), rf.Batches(looks=(14, 24, 54))
    design = rf.Design(rf.RoundRobin(), horizon=60, batches=batches, stop=stop, delay=4)
    result = rf.simulate(rf.Gaussian([3, 3], sd=2), design, replications=count, seed=1)
    for t, information in (14, 10 / 60), (24, 20 / 60), (54, 50 / 60), (60, 1):
        share = np.mean((result.decision == D.SUPERIORITY) & (result.stopping_time <= t))
        spent = spending.spent(information)
        assert abs(share - spent) < 4 * np.sqrt(spent * (1 - spent) / count)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"equivalence": 0.9}, "give both"),
        ({"futility_margin": 0.1}, "needs a futility"),
        ({"futility": 0.9, "futility_margin": 5}, "difference of rates"),
        ({"superiority": [0.99, 0.2]}, r"superiority\[1\] = 0.2"),
        ({"margin": -0.1, "on_success": "promote"}, "should be 0"),
        ({}, "list it first"),
    ],
)
def test_settings_that_would_mislead_are_refused(settings, message):
    arms = rf.Bernoulli([0.5, 0.5], names=["a", "b"] if settings else ["drug", "placebo"])
    with pytest.raises(rf.InputError, match=message):
        rf.Design(rf.Thompson(), horizon=50, stop=rf.ControlStop(**settings)).resolve(arms.known)
