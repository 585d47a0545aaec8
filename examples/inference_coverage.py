"""Coverage and width of the default 95% intervals for arm 1 minus arm 0, as in docs/inference.md.

    python examples/inference_coverage.py [REPLICATIONS [CELLS]]

The cells are a fixed random sample of arms × baselines × designs. A sweep keeps sums, and so mean
widths, which one unbounded interval makes infinite. This study asks the methods directly, to take
medians.
"""

import itertools
import sys
from dataclasses import replace

import numpy as np

import rmab_fast as rf
from rmab_fast.inference.method import Question, Target
from rmab_fast.inference.periods import design_ends
from rmab_fast.logs.evidence import evidence
from rmab_fast.logs.setting import Setting

HORIZON = 500
CONTRAST = Target(1, 0)
QUESTION = Question((CONTRAST,), 0.05, "two-sided")
STATISTICS = ("pulls", "means", "variances")


def revenue(rate):
    """Visitors of whom this share buy, for a lognormal amount."""
    amounts = np.random.default_rng(0).lognormal(3.5, 1.2, round(10_000 * rate))
    return np.pad(amounts, (0, 10_000 - len(amounts)))


ARMS = {
    "Gaussian, 2 arms": rf.Gaussian([1, 0.5]),
    "Gaussian, 5 arms": rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25]),
    "Gaussian, 2 equal": rf.Gaussian([1, 1]),
    "Gaussian, 5 equal": rf.Gaussian([1] * 5),
    "Bernoulli, 2 arms": rf.Bernoulli([0.8, 0.2]),
    "Bernoulli, 5 arms": rf.Bernoulli([0.9, 0.7, 0.5, 0.3, 0.1]),
    "Bernoulli, 2 equal": rf.Bernoulli([0.5, 0.5]),
    "sds 1 and 3": rf.Gaussian([1, 0.5], sd=(1, 3)),
    "sds 3 and 1": rf.Gaussian([1, 0.5], sd=(3, 1)),
    "Student t, 3 df": rf.StudentT([1, 0.5], df=3),
    "2% events": rf.Bernoulli([0.02, 0.02]),
    "revenue": rf.Resample([revenue(0.02), revenue(0.02)]),
}
BASELINES = ("flat", "trend", "steps", "weekly")
POLICIES = {"Greedy": rf.Greedy(), "Thompson": rf.Thompson(), "lil'UCB": rf.LilUCB()}
RULES = {
    "plain": {},
    "US": {"randomizer": rf.UniformSampling()},
    "WF": {"randomizer": rf.WaterFilling()},
    "batches": {"batches": rf.Batches(size=50)},
    "batches, floor": {"batches": rf.Batches(size=50), "allocation": rf.Allocation(floor=0.1)},
}
WEEK = (0.0, 0.2, 0.3, 0.2, 0.0, 1.0, 0.9)


def moving(arms, baseline):
    """The arms, with a baseline that moves by one sd, or as far as rates have room to."""
    if baseline == "flat":
        return arms
    means, (low, high) = np.array(arms.means), arms.support
    rise = min(arms.sds[0], high - 0.02 - means.max())
    fall = min(arms.sds[0] - rise, max(means.min() - low - 0.02, 0))

    def at(share):
        return tuple(means - fall + share * (rise + fall))

    drift = {
        "trend": rf.Trend(at(1)),
        "steps": rf.Steps([170, 330], [at(1), at(0.3)]),
        "weekly": rf.Steps(range(36, 14 * 36, 36), [at(WEEK[day % 7]) for day in range(1, 14)]),
    }[baseline]
    return arms.replace(means=at(0), drift=drift)


def design_of(policy, rule):
    return rf.Design(POLICIES[policy], horizon=HORIZON, **RULES[rule])


def measure(arms, design, replications, seed, widths=40):
    """`replay`'s coverage where it answers, the share that it answers, and its median width.

    The width is relative to that with the pooled statistic, in the first `widths` runs.
    """
    result = rf.simulate(arms, design, replications=replications, seed=seed)
    # A plain design may pull an arm just once, which leaves that arm no sd of its own.
    plain = not (design.randomizer or design.batches) and len(set(arms.sds)) == 1
    method = rf.Replay(199, sd="equal" if plain else None, intervals=widths)
    answer = method.answer(result, QUESTION)[CONTRAST]
    coverage = answer.covers(CONTRAST.of(np.array(arms.means)))[answer.defined].mean()
    ratio = np.nan
    if widths and not arms.drift:
        pooled = method.replace(concurrent=False).answer(result, QUESTION)[CONTRAST]
        both = answer.has_interval & pooled.has_interval
        new, old = (np.median(np.diff(a.interval(), axis=0)[0, both]) for a in (answer, pooled))
        ratio = new / old
    return coverage, answer.defined.mean(), ratio


def ever_wrong(arms, design, replications, seed, method, peeks=10):
    """The share of runs in which the method's interval excludes the truth at any of the peeks."""
    rounds = [design.horizon * (peek + 1) // peeks for peek in range(peeks)]
    kept = set().union(*(design_ends(design, len(arms), t) for t in rounds))
    result = rf.simulate(arms, design, replications=replications, seed=seed, checkpoints=kept)
    wrong = np.zeros(replications, bool)
    for t in rounds:
        seen = result.checkpoints <= t
        arrays = {name: result.arrays[name][seen] for name in (*STATISTICS, "checkpoints")}
        answer = method.answer(replace(result, arrays=result.arrays | arrays), QUESTION)[CONTRAST]
        wrong |= answer.defined & ~answer.covers(CONTRAST.of(np.array(arms.means)))
    return wrong.mean()


def cells(count):
    """Each set of arms in turn, with a random baseline and design. Revenue cannot drift."""
    rng, designs = np.random.default_rng(0), list(itertools.product(POLICIES, RULES))
    for name in itertools.islice(itertools.cycle(ARMS), count):
        baseline = "flat" if name == "revenue" else BASELINES[rng.integers(len(BASELINES))]
        yield name, baseline, *designs[rng.integers(len(designs))]


def row(name, baseline, policy, rule, replications, seed):
    arms, design = moving(ARMS[name], baseline), design_of(policy, rule)
    coverage, share, width = measure(arms, design, replications, seed)
    return [
        name,
        baseline,
        f"{policy}, {rule}",
        f"{1 - ever_wrong(arms, design, replications, seed, rf.Welch(), peeks=1):.3f}",
        f"{coverage:.3f}" + f" ({share:.0%})" * bool(share < 0.99),
        "" if np.isnan(width) else f"{width:.2f}",
        f"{1 - ever_wrong(arms, design, replications, seed, rf.Concurrent()):.3f}",
    ]


def shop(seed, baseline, second):
    """A log of 2,800 visitors in 14 batches, of whose outcomes 5% never arrive.

    Nine in ten go to the arm with the better mean so far. 2% buy, and up to twice as many as the
    baseline moves. With a `second` outcome, the design reads purchases in place of revenue.
    """
    rng, arm, bought = np.random.default_rng(seed), np.zeros(2800, int), np.zeros(2800)
    amount = np.where(rng.random(2800) < 0.05, np.nan, rng.lognormal(3.5, 1.2, 2800))
    arm[:200] = rng.permutation(200) % 2
    for day in range(14):
        past, today = slice(200 * day), slice(200 * day, 200 * day + 200)
        if day:
            seen = bought[past] * (np.sign(amount[past]) if second else amount[past])
            lead = np.nanmean(seen[arm[past] == 1]) - np.nanmean(seen[arm[past] == 0])
            arm[today] = rng.random(200) < 0.5 + 0.4 * np.sign(lead)
        rise = {"trend": day / 13, "weekly": WEEK[day % 7]}[baseline]
        bought[today] = rng.random(200) < 0.02 * (1 + rise)
    feedback = bought * np.sign(amount) if second else None
    return rf.Log(arm, bought * amount, feedback=feedback, names=["0", "1"])


def shop_row(baseline, second, replications):
    """The engine's revenue cannot drift, so these logs are made above. `concurrent` looks once."""
    design = rf.Design(rf.EpsilonGreedy(0.2), horizon=2800, batches=rf.Batches(size=200))
    covered = []
    for seed in range(replications):
        data, _ = evidence(shop(seed, baseline, second), Setting(design, None, None, None, seed))
        methods = rf.Welch(), rf.Replay(99), rf.Concurrent()
        covered.append([m.answer(data, QUESTION)[CONTRAST].covers(0.0)[0] for m in methods])
    welch, replay, concurrent = (f"{share:.3f}" for share in np.mean(covered, axis=0))
    name = "revenue, 5% missing" + ", allocated on purchases" * second
    return [name, baseline, "ε-greedy, batches", welch, replay, "", concurrent]


def main(replications=4000, count=16):
    print("| arms | baseline | design | `welch` | `replay` | width | `concurrent` |")
    print("|---" * 7 + "|")
    for seed, cell in enumerate(cells(count)):
        print(f"| {' | '.join(row(*cell, replications, seed))} |", flush=True)
    for baseline, second in ("weekly", False), ("trend", True):
        print(f"| {' | '.join(shop_row(baseline, second, replications))} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
