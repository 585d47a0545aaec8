"""Coverage and median width of 95% intervals for arm 0 minus arm 1: the table in docs/inference.md.

    python examples/inference_coverage.py [REPLICATIONS]

A sweep keeps sums, and so mean widths, which one unbounded interval makes infinite. This study
asks the methods directly, to take medians.
"""

import itertools
import sys
from dataclasses import replace

import numpy as np

import rmab_fast as rf
from rmab_fast.inference.method import Target

ARMS = {
    "Gaussian, 2 arms": rf.Gaussian([1, 0.5]),
    "Gaussian, 5 arms": rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25]),
    "Gaussian, 2 equal": rf.Gaussian([1, 1]),
    "Bernoulli, 2 arms": rf.Bernoulli([0.8, 0.2]),
    "Bernoulli, 5 arms": rf.Bernoulli([0.9, 0.7, 0.5, 0.3, 0.1]),
    "Bernoulli, 2 equal": rf.Bernoulli([0.5, 0.5]),
    "sds 1 and 3": rf.Gaussian([1, 0.5], sd=(1, 3)),
    "sds 3 and 1": rf.Gaussian([1, 0.5], sd=(3, 1)),
    "Student t, 3 df": rf.StudentT([1, 0.5], df=3),
    "Gaussian, 5 equal": rf.Gaussian([1] * 5),
}
POLICIES = {"Greedy": rf.Greedy(), "Thompson": rf.Thompson(), "lil'UCB": rf.LilUCB()}
RANDOMIZERS = {"plain": None, "US": rf.UniformSampling(), "WF": rf.WaterFilling()}
STATISTICS = ("pulls", "means", "variances")


def measure(arms, design, replications, seed, widths=100):
    """Each method's coverage and median width, and the share of runs that it answers.

    Widths are from those of the first `widths` runs in which Welch and replay are both defined.
    """
    result = rf.simulate(arms, design, replications=replications, seed=seed)
    question = rf.Analysis().question(arms)
    (contrast,) = question.contrasts
    # A plain design may pull an arm just once, which leaves that arm no sd of its own.
    replay = rf.Replay(199, sd=None if design.randomizer else "equal", intervals=widths)
    answers = [m.answer(result, question)[contrast] for m in (rf.Welch(), replay, rf.Sequence())]
    compared = answers[0].defined & answers[1].has_interval
    for answer in answers:
        low, high = answer.interval()
        covers = answer.covers(contrast.of(result.truth()))
        yield (
            covers[answer.defined].mean(),
            np.median((high - low)[compared]),
            answer.defined.mean(),
        )


def ever_wrong(arms, design, replications, seed, method):
    """The share of runs in which the method excludes any arm's mean at any round."""
    rounds = range(len(arms), design.horizon + 1)
    result = rf.simulate(arms, design, replications=replications, seed=seed, checkpoints=rounds)
    # Each round of each run becomes a row of its own.
    rows = {name: result.arrays[name].reshape(1, -1, len(arms)) for name in STATISTICS}
    answers = method.answer(replace(result, arrays=rows), rf.Analysis().question(arms))
    covers = [answers[Target(k)].covers(mean) for k, mean in enumerate(arms.means)]
    return 1 - np.reshape(covers, (-1, replications)).all(axis=0).mean()


def main(replications=4000):
    print(
        "| arms | design | `welch` | width | `replay` | width | `sequence` | width | ever wrong |"
    )
    print("|---" * 9 + "|")
    for seed, (name, policy, randomizer) in enumerate(
        itertools.product(ARMS, POLICIES, RANDOMIZERS)
    ):
        if name.startswith("sds") and randomizer == "plain":
            continue
        design = rf.Design(POLICIES[policy], RANDOMIZERS[randomizer], horizon=500)
        cells = [name, f"{policy}, {randomizer}"]
        for coverage, width, share in measure(ARMS[name], design, replications, seed):
            cells += [f"{coverage:.3f}" + f" ({share:.0%})" * bool(share < 0.99), f"{width:.2f}"]
        wrong = ever_wrong(ARMS[name], design, replications, seed, rf.Sequence())
        cells.append(f"{wrong:.3f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
