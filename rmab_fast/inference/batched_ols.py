"""Batched least squares (Zhang, Janson and Murphy 2020)."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference.logged import Logged, tabulated
from rmab_fast.inference.method import Answer, Answers, Evidence, Method, Question, Vector, limits
from rmab_fast.inference.needs import support_of, why_not_fixed
from rmab_fast.inference.periods import Periods, simulated_periods
from rmab_fast.inference.t_sum import TSum
from rmab_fast.inference.t_tests import Normal
from rmab_fast.model.spec import Positive

_WHY = "no batch holds both arms, or the outcomes do not vary and no sd was given"
_MOST_NAMED = 8


def _batches(data: Evidence) -> Iterable[Periods]:
    if isinstance(data, Logged) and data.batch is not None:
        return [tabulated(data.whole, data.batch)]
    if isinstance(data, Replications) and data.design.batches:
        return simulated_periods(data, (*data.design.looks(len(data.arms)), data.design.horizon))
    raise InputError("batched_ols needs batches: a log's batch column, or a design's Batches")


class _SumOfT(Normal):
    """Each batch's sd is estimated, so its term follows Student's t."""

    df_by_batch: Vector

    @cached_property
    def _law(self) -> TSum:
        return TSum(self.df_by_batch)

    def critical(self, tail: float) -> Vector:
        return self._law.critical(tail)

    def tail(self, statistic: Vector) -> Vector:
        return self._law.tail(statistic)


class BatchedOls(Method):
    """Standardise a contrast within each batch that holds both arms, and weigh those equally.

    Each batch has its own sd, pooled over the two arms, unless `sd` is given.
    """

    sd: Positive | None = None

    def _fit(self, batches: Periods, pairs: Any) -> Vector:
        """The estimate, its error, then each batch's degrees of freedom."""
        (n0, m0, s0), (n1, m1, s1) = ([a[..., k] for a in batches] for k in pairs)
        used, squares = n0 * n1 > 0, s0 + s1
        df = np.where(used, n0 + n1 - 2, 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            # A batch whose outcomes show no spread takes that of all the batches.
            total, total_df = squares.sum(axis=0, where=used), df.sum(axis=0)
            own = used & (squares > 1e-9 * total)
            df = np.where(own, df, used * total_df)
            sd = self.sd or np.sqrt(np.where(own, squares, total) / df)
            weight = np.where(used, np.sqrt(n0 * n1 / (n0 + n1)) / sd, 0.0)
            fit = (weight * (m0 - m1)).sum(axis=0), np.sqrt(used.sum(axis=0))
            return np.concatenate([fit / weight.sum(axis=0), df])

    def answer(self, data: Evidence, question: Question) -> Answers:
        fits = np.concatenate([self._fit(part, question.pairs) for part in _batches(data)], axis=1)
        ends = limits(support_of(data), contrast=True)

        def contrast(place: Any) -> Answer:
            fit = fits[..., place]
            if self.sd:
                return Normal(fit[0], fit[1], question, _WHY, ends)
            answer = _SumOfT(fit[0], fit[1], question, _WHY, ends)
            answer.df_by_batch = fit[2:]
            return answer

        return Answers(question, len(data.arms), contrast)

    def notes(self, data: Evidence, question: Question) -> Iterator[str]:
        assert isinstance(data, Logged)
        assert data.batch is not None
        (batches,), names = _batches(data), data.arms.labels
        first = np.unique(data.batch, return_index=True)[1]
        labels = data.batch + 1 if data.whole.batch is None else data.whole.batch
        lacking = batches.n[data.batch[first], 0] == 0
        arms = (k for k in np.unique(question.pairs) if lacking[:, k].any())
        for k in islice(arms, _MOST_NAMED):
            skipped = labels[first[lacking[:, k]]].tolist()
            named = ", ".join(map(str, skipped[:_MOST_NAMED])) + ", ..." * (
                len(skipped) > _MOST_NAMED
            )
            yield (
                f"{names[k]} has no outcome in batch{'es' * (len(skipped) > 1)} {named}, which "
                "batched_ols leaves out of that arm's contrasts."
            )

    def objection(self, data: Evidence) -> str | None:
        return why_not_fixed(data)

    def assumptions(self, data: Evidence) -> str:
        return (
            "that allocation changed only between batches, that their number was fixed in advance, "
            "and that both arms have one sd within a batch; the baseline may drift"
        )
