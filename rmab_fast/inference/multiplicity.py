"""The contrasts as one family of tests: family-wise error, and Holm's correction."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from rmab_fast.errors import InputError
from rmab_fast.inference import tally
from rmab_fast.inference.method import Answer, Flags, Question, Target, Vector
from rmab_fast.inference.tally import Key, Measure
from rmab_fast.model.spec import Index


def _pairs(value: Any) -> Any:
    lone = isinstance(value, list | tuple) and len(value) == 2 and all(map(np.isscalar, value))
    return (value,) if lone else value


Contrasts = Annotated[tuple[tuple[Index | str, Index | str], ...], BeforeValidator(_pairs)]
"""Pairs of arms by index or name, each the first minus the second. One pair may stand alone."""
Correction = Literal["none", "holm"]


def holm(p: Vector) -> Vector:
    """Holm's (1979) adjusted p-values. Tests are rows; a NaN stays NaN, and counts as a test."""
    order = np.argsort(p, axis=0)  # NaN sorts last
    remaining = np.arange(len(p), 0, -1).reshape(-1, *[1] * (p.ndim - 1))
    stepped = np.maximum.accumulate(remaining * np.take_along_axis(p, order, axis=0), axis=0)
    adjusted = np.empty_like(stepped)
    np.put_along_axis(adjusted, order, np.minimum(stepped, 1.0), axis=0)
    return adjusted


class _Stepped(Answer):
    """One contrast's answer, tested in a family whose other members are tested against zero.

    The estimate and the interval stay the method's own.
    """

    def __init__(self, own: Answer, family: Vector, row: int, alpha: float) -> None:
        self.own, self.family, self.row, self.alpha = own, family, row, alpha
        self.defined, self.estimate = own.defined, own.estimate

    def interval(self) -> tuple[Vector, Vector] | None:
        return self.own.interval()

    def covers(self, value: Vector | float) -> Flags | None:
        return self.own.covers(value)

    def p_value(self, null: Vector | float) -> Vector:
        family = self.family.copy()
        if np.any(null):
            family[self.row] = self.own.p_value(null)
        return holm(family)[self.row]

    def rejects(self, null: Vector | float) -> Flags:
        return self.p_value(null) <= self.alpha


def corrected(
    answers: Mapping[Target, Answer], question: Question, correction: Correction
) -> Mapping[Target, Answer]:
    """The same answers, with the tests of the question's contrasts corrected as one family."""
    family = [contrast for contrast in dict.fromkeys(question.contrasts) if contrast in answers]
    if correction == "none" or len(family) < 2:
        return answers
    p = [answers[contrast].p_value(0.0) for contrast in family]
    if any(values is None for values in p):
        if answers[family[0]].rejects(0.0) is None:
            return answers  # a method that only estimates has no test to correct
        raise InputError("correction = 'holm' needs p-values, which one of the methods lacks")
    table = np.array(p, float)
    stepped = {c: _Stepped(answers[c], table, row, question.alpha) for row, c in enumerate(family)}
    return {**answers, **stepped}


def true_nulls(question: Question, truth: Vector) -> Flags:
    """Whether each contrast's null hypothesis holds, from means whose last axis is the arms."""
    differences = np.array([contrast.of(truth) for contrast in question.contrasts])
    if question.alternative == "two-sided":
        return differences == 0
    return differences <= 0 if question.alternative == "greater" else differences >= 0


def family_measures(
    label: str, answers: Mapping[Target, Answer], question: Question, truth: Vector
) -> Iterator[Measure]:
    """How often two or more contrasts' tests against zero reject any true null, or any false one.

    These are `familywise_error` and `any_power`. Each is NaN where there is no such null.
    """
    if len(question.contrasts) < 2 or not all(c in answers for c in question.contrasts):
        return
    rejections = [answers[contrast].rejects(0.0) for contrast in question.contrasts]
    if any(flags is None for flags in rejections):
        return
    holds = true_nulls(question, truth)
    for metric, nulls in ("familywise_error", holds), ("any_power", ~holds):
        values = [[(np.array(rejections) & nulls).any(axis=0)], [nulls.any(axis=0)]]
        yield Measure([Key(label, metric)], tally.conditional_mean, np.array(values, float))
