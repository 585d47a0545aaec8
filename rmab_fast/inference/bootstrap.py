"""Bias correction by running the design again at the sample means."""

import numpy as np

from rmab_fast.inference.fitted import Replays, Rerunning, Sample, rerun
from rmab_fast.inference.method import Answer, Evidence, Question, Target, Vector


class _Corrected(Answer):
    why_undefined = "no arm's outcomes vary, so the rewards' sd has to be given"

    def __init__(self, estimate: Vector) -> None:
        self.estimate, self.defined = estimate, ~np.isnan(estimate)


class Bootstrap(Rerunning):
    """Twice the sample mean, less its average over replays. It gives no interval or test.

    A Gaussian arm with no sd of its own is replayed at the pooled one.
    """

    replays: Replays = 199

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        model, sample = self.model(data), Sample.of(data)
        replayed = np.full(data.means.shape, np.nan)
        for r in np.flatnonzero(model.can_run(sample)).tolist():
            arms = model.arms(sample.row(r), data.means[r])
            chunks = rerun(data, r, arms, range(self.replays))
            replayed[r] = sum(chunk.mean.sum(axis=0) for chunk in chunks) / self.replays
        means = np.clip(2 * data.means - replayed, *model.support)
        return {t: _Corrected(t.of(means)) for t in question.targets(len(data.arms))}
