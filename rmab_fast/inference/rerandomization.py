"""The re-randomisation test: the same outcomes in the same order, allocated afresh."""

import numpy as np

from rmab_fast.inference.comparison import compare
from rmab_fast.inference.fitted import World
from rmab_fast.inference.method import Answer, Evidence, Flags, Question, Target, Vector
from rmab_fast.inference.needs import ends_of, periods_of, spread_of
from rmab_fast.inference.periods import Periods
from rmab_fast.inference.rerunning import TIE, Rerunning, rerun
from rmab_fast.model.arms import Bernoulli, Gaussian
from rmab_fast.model.drift import Steps
from rmab_fast.model.spec import MAX_SIZE

_MOST_ENTRIES = 2_000_000  # rounds × arms


def _scripted(rewards: Vector, arms: int) -> World:
    """Arms that all give the log's own outcome in each round, as means that carry no noise."""
    first, *later = ((reward,) * arms for reward in rewards.tolist())
    drift = Steps(tuple(range(1, len(rewards))), tuple(later))
    if np.isin(rewards, (0, 1)).all():
        return World(Bernoulli(first, drift=drift))
    return World(Gaussian(first, 1 / MAX_SIZE, drift=drift))


class _Ranked(Answer):
    why_undefined = "no period holds both arms, or the outcomes do not vary"

    def __init__(self, estimate: Vector, p: Vector, alpha: float) -> None:
        self.estimate, self.defined, self.p, self.alpha = estimate, ~np.isnan(estimate), p, alpha

    def p_value(self, null: Vector | float) -> Vector:
        return np.where(self.defined & (np.asarray(null) == 0), self.p, np.nan)

    def rejects(self, null: Vector | float) -> Flags:
        return self.p_value(null) <= self.alpha


class Rerandomization(Rerunning):
    """Rank the concurrent statistic among runs of the design on the log's own outcomes.

    It is exact for the null that no arm differs from any other, under any drift and any rewards.
    It tests no other null and gives no interval, and it has power only if the design is random.
    """

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        self.model(data)  # which needs the design
        self.check_replays(question.alpha)
        spread, ends, found = spread_of(data, self.sd), ends_of(data), []

        def statistic(periods: Periods) -> tuple[Vector, Vector]:
            compared = compare(periods, question.pairs, spread)
            z = compared.estimate / np.where(compared.error > 0, compared.error, np.nan)
            return compared.estimate, np.nan_to_num(question.directed(z), nan=-np.inf)

        rows = (part.row(r) for part in periods_of(data) for r in range(part.n.shape[1]))
        for r, periods in enumerate(rows):
            estimate, observed = statistic(periods)
            world = _scripted(data.log(r).reward, len(data.arms))
            chunks = rerun(data, r, world, range(self.replays), ends)
            extreme = sum((statistic(chunk)[1] >= observed - TIE).sum(axis=0) for chunk in chunks)
            found.append([estimate[0], (1 + extreme) / (1 + self.replays)])
        columns = np.array(found).T
        return {
            contrast: _Ranked(estimate, p, question.alpha)
            for contrast, (estimate, p) in zip(question.contrasts, columns, strict=True)
        }

    def objection(self, data: Evidence) -> str | None:
        log = data.log(0)
        if log.count is not None or log.feedback is not None or np.isnan(log.reward).any():
            return "it needs a row for each subject, with the outcome that steered allocation"
        if data.design and data.design.stop:
            return "another run may stop later than the log did, where no outcomes are known"
        if len(log) * log.arms > _MOST_ENTRIES:
            return f"it takes at most {_MOST_ENTRIES:,} rounds × arms"
        return None

    def assumptions(self, data: Evidence) -> str:
        return f"only {self.collected(data)}; it tests that no arm differs from any other"
