"""Bias correction by running the design again at the sample means."""

import numpy as np

from rmab_fast.inference.method import Answer, Evidence, PointEstimate, Question, Target
from rmab_fast.inference.rerunning import Replays, Rerunning, rerun

_WHY = "no arm's outcomes vary, so the rewards' sd has to be given"


class Bootstrap(Rerunning):
    """Twice the sample mean, less its average over replays. It gives no interval or test.

    An arm with no sd of its own is replayed at the pooled one.
    """

    replays: Replays = 199

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        means, ends = np.full(data.means.shape, np.nan), (int(data.checkpoints[-1]),)
        for r, fit in enumerate(self.fits(data)):
            if fit.can_run:
                world = fit.world(fit.sample.filled().mean[0], drifts=False)
                total = pulled = 0.0
                for n, mean, _ in rerun(data, r, world, range(self.replays), ends):
                    total += mean.sum(axis=(0, 1), where=n > 0)
                    pulled += np.count_nonzero(n, axis=(0, 1))
                replayed = total / np.where(pulled, pulled, np.nan)
                means[r] = np.clip(2 * data.means[r] - replayed, *fit.support)
        return {t: PointEstimate(t.of(means), _WHY) for t in question.targets(len(data.arms))}

    def assumptions(self, data: Evidence) -> str:
        return f"independent subjects, means that never change, and {self.collected(data)}"
