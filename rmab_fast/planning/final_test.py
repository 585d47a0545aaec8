"""Trials that are decided by a test of their final data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference.concurrent import Concurrent
from rmab_fast.inference.method import Evidence, Flags, Method, Question, Vector
from rmab_fast.inference.multiplicity import Correction, corrected
from rmab_fast.inference.needs import is_fixed
from rmab_fast.inference.periods import design_ends
from rmab_fast.inference.summary import Analysis
from rmab_fast.inference.t_tests import PublishedT, TTest, Welch
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.stopping import Comparison
from rmab_fast.planning.criterion import Claim, Criterion, Threshold
from rmab_fast.planning.trials import Trials

_TIE = 1e-9  # statistics this close differ by rounding alone


def default_test(design: Design) -> Method:
    """Where allocation can move, only a comparison within periods withstands drift."""
    return Welch() if is_fixed(design) else Concurrent()


class FinalTest(Criterion):
    """One critical value serves all the contrasts, so that calibration holds family-wise error."""

    def __init__(self, claim: Claim, arms: Arms, design: Design) -> None:
        self.claim, self.alpha = claim, claim.alpha
        self.method = claim.method or default_test(design)
        asked = Analysis((), claim.alpha, claim.alternative, claim.contrasts)
        self.question: Question = asked.question(arms)._replace(null=claim.null)
        if isinstance(self.method, PublishedT) and claim.alternative == "two-sided":
            self.question = self.question._replace(alternative="greater")  # as that test does
        if not self.question.contrasts:
            raise InputError("a test needs two arms, and at least one contrast of them")
        pairs: Any = self.question.contrasts
        side = {"two-sided": design.sign, "greater": 1, "less": -1}[self.question.alternative]
        self.sought = [Comparison(arm, versus, side, side * claim.null) for arm, versus in pairs]
        self.reads_statistics = isinstance(self.method, TTest | Concurrent)
        self.setting = "critical_value" if self.reads_statistics else "level"
        self._sign = 1 if self.reads_statistics else -1  # a smaller level is stricter
        if claim.dropout and not self.reads_statistics:
            raise InputError(f"dropout needs a t-test or 'concurrent', not {self.method.label}")
        if claim.null and claim.correction != "none":
            raise InputError(f"correction = {claim.correction!r} needs null = 0: calibrate instead")

    def rounds_read(self, design: Design, arms: int) -> tuple[int, ...]:
        if isinstance(self.method, Concurrent):
            return design_ends(design, arms, design.horizon)
        return (design.horizon,)

    def _holds(self, means: Vector) -> Flags:
        """Whether each contrast's null hypothesis is true."""
        excesses = np.array([each.excess(means) for each in self.sought])
        return excesses == 0 if self.question.alternative == "two-sided" else excesses <= 0

    def is_null(self, means: Vector) -> bool:
        return bool(self._holds(means).any())

    def effects(self, means: Vector) -> list[Comparison]:
        return [
            each for each, null in zip(self.sought, self._holds(means), strict=True) if not null
        ]

    def _each(self, data: Evidence, ask: str, correction: Correction = "none") -> Any:
        """Contrasts × replications of one of the answers' methods, at the null difference."""
        if isinstance(data, Replications) and "outcomes" in data.arrays:  # some were lost
            data = replace(data, arrays=data.arrays | {"pulls": data.arrays["outcomes"]})
        answers: Any = corrected(self.method.answer(data, self.question), self.question, correction)
        rows = [
            getattr(answers[pair], ask)(self.claim.null) if pair in answers else None
            for pair in self.question.contrasts
        ]
        if any(row is None for row in rows):
            raise InputError(
                f"method = {self.method.label}: gives no {ask.replace('_', '-')} for a "
                "difference, so it cannot decide a trial"
            )
        return np.array(rows)

    def _evidence(self, data: Evidence) -> Vector:
        """Larger speaks against the null; NaN where the test is undefined."""
        return self._sign * self._each(data, "statistic" if self.reads_statistics else "p_value")

    def _rejected(self, data: Evidence, threshold: float | None) -> Any:
        if threshold is None:
            return self._each(data, "rejects", self.claim.correction)
        return self._evidence(data) > self._sign * threshold

    def decide(self, data: Evidence, threshold: float | None) -> pa.Table:
        """Each contrast of one trial, with the number that the rule reads and its decision."""
        if reason := self.method.objection(data):
            raise InputError(f"{self.method.kind} cannot analyse this log: {reason}")
        read = "statistic" if self.reads_statistics and threshold is not None else "p_value"
        labels, pairs = np.array(data.arms.labels), np.array(self.question.contrasts)
        return pa.table(
            {
                "arm": labels[pairs[:, 0]],
                "versus": labels[pairs[:, 1]],
                read: self._each(data, read, self.claim.correction)[:, 0],
                "rejected": self._rejected(data, threshold)[:, 0],
            }
        )

    def positives(self, data: Replications, threshold: float | None) -> tuple[Flags, Flags]:
        rejected = self._rejected(data, threshold)
        holds = self._holds(data.truth())
        found = (rejected & ~holds).any(axis=0)
        if self.claim.require == "all":
            found &= (rejected | holds).all(axis=0)
        return (rejected & holds).any(axis=0), found

    def threshold(self, trials: Trials, nulls: Sequence[Arms], design: Design) -> Threshold:
        least, strongest = min(self._sign, 0), []
        for null in nulls:
            data = self.play(trials, null, design)
            evidence = np.where(self._holds(data.truth()), self._evidence(data), least)
            strongest.append(np.fmax.reduce(evidence, axis=0, initial=least))
        place = trials.replications - 1 - int(self.alpha * trials.replications + _TIE)
        table = np.array(strongest)
        passed = float(np.partition(table, place)[:, place].max())
        # Between two values that occurred, so that neither ties nor rounding decide a rejection.
        tied = passed + _TIE * abs(passed)
        above = float(table[table > tied].min(initial=math.inf))
        if math.isinf(above):
            return Threshold(self._sign * tied)
        middle = (tied + above) / 2
        rounded = (float(f"{middle:.{digits}g}") for digits in range(4, 18))
        value = next(short for short in rounded if abs(short - middle) <= (above - tied) / 4)
        return Threshold(self._sign * value)

    def describe(self, labels: Sequence[str], threshold: float | None) -> str:
        pairs: Any = self.question.contrasts
        contrasts = ", ".join(f"{labels[arm]} - {labels[versus]}" for arm, versus in pairs)
        side = self.question.alternative
        if threshold is None:
            holm = ", with Holm's correction" if self.claim.correction == "holm" else ""
            rule = f"p ≤ {self.alpha} ({side}){holm}"
        elif self.reads_statistics:
            statistic = {"two-sided": "|t|", "greater": "t", "less": "-t"}[side]
            statistic = statistic.replace("t", "t" if isinstance(self.method, TTest) else "z")
            rule = f"{statistic} > {threshold}"
        else:
            rule = f"p < {threshold} ({side})"
        against = f", against {self.claim.null:g}" * bool(self.claim.null)
        return f"{self.method.label} on {contrasts}{against}: reject if {rule}"
