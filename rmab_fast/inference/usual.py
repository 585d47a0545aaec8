"""The usual tests, for a design whose allocation and length do not depend on the outcomes."""

from typing import Any

import numpy as np

from rmab_fast.inference.method import Answer, Answers, Evidence, Flags, Question, Vector, limits
from rmab_fast.inference.needs import spread_of, support_of
from rmab_fast.inference.t_tests import Studentised, TwoSample, Welch, scatter


class _Binomial(Answer):
    """Clopper and Pearson's exact test and interval for one rate."""

    why_undefined = "the arm has no outcome"

    def __init__(self, n: Vector, mean: Vector, question: Question) -> None:
        self.defined, self.estimate, self.question = n > 0, mean, question
        self.wins = np.rint(n * mean)
        self.losses = n - self.wins

    def interval(self) -> tuple[Vector, Vector]:
        from scipy.special import betaincinv

        wins, losses, tail = self.wins, self.losses, self.question.alpha / 2
        low = np.where(wins == 0, 0.0, betaincinv(wins, losses + 1, tail))
        return low, np.where(losses == 0, 1.0, betaincinv(wins + 1, losses, 1 - tail))

    def p_value(self, null: Vector | float) -> Vector:
        from scipy.special import betainc

        wins, losses, rate = self.wins, self.losses, np.clip(null, 0, 1)
        greater = np.where(wins == 0, 1.0, betainc(wins, losses + 1, rate))
        less = np.where(losses == 0, 1.0, betainc(losses, wins + 1, 1 - rate))
        both = np.minimum(2 * np.minimum(greater, less), 1.0)
        return {"greater": greater, "less": less, "two-sided": both}[self.question.alternative]

    def rejects(self, null: Vector | float) -> Flags:
        return self.p_value(null) <= self.question.alpha


def usual_answers(data: Evidence, question: Question, sd: Any, each_arm: bool) -> Answers:
    """Welch's test, Student's if the sds are equal, or the z-test if they are known."""
    n, spread, pairs = data.pulls.astype(float), spread_of(data, sd), question.pairs
    variance, df, binary = data.variances, n - 1, data.arms.family == "bernoulli"
    if spread.variances is not None:
        variance, df = np.broadcast_to(spread.variances, n.shape), np.full(n.shape, np.inf)
    elif spread.equal:
        df = np.broadcast_to(np.maximum(df, 0).sum(axis=1, keepdims=True), n.shape)
        variance = scatter(n, variance).sum(axis=1, keepdims=True) / np.where(df > 0, df, np.nan)
    elif binary:  # an arm whose outcomes are all alike gets half an event each way
        variance = np.where(variance > 0, variance, (n + 0.5) / (n + 1) ** 2 / 2)

    def contrast(place: Any) -> Answer:
        counts, means, variances = (
            np.array([a[:, k] for k in pairs[:, place]]) for a in (n, data.means, variance)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            squared, own_df, _ = Welch().spread(counts, variances)
        used = own_df if sd is None else df[:, pairs[0, place]]
        defined = (squared > 0) & np.isfinite(squared) & (used > 0)
        answer = TwoSample(counts, means, variances, (squared, used, defined), question)
        answer.estimate, answer.ends = answer.difference, limits(support_of(data), contrast=True)
        return answer

    def arm(k: Any) -> Answer:
        if binary:
            return _Binomial(n[:, k], data.means[:, k], question)
        error = np.sqrt(variance[:, k] / np.where(n[:, k] > 0, n[:, k], np.nan))
        return Studentised(data.means[:, k], error, df[:, k], error > 0, question)

    return Answers(question, len(data.arms), contrast, arm if each_arm else None)
