"""Users' own methods and metrics, from plain NumPy functions."""

import inspect
import linecache
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference import tally
from rmab_fast.inference.glossary import METRICS
from rmab_fast.inference.method import (
    Answer,
    Evidence,
    Method,
    PointEstimate,
    Question,
    Target,
    Vector,
)
from rmab_fast.inference.needs import propensities_of
from rmab_fast.inference.t_tests import Normal
from rmab_fast.inference.tally import Key, Measure
from rmab_fast.model.extensible import Extensible, class_for


def _read_only(array: Any) -> Any:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


class Data:
    """Some experiments, one to a row. Traces are simulated when they are first read."""

    def __init__(self, rows: Evidence) -> None:
        self._rows, self.design = rows, rows.design
        self.pulls, self.means = _read_only(rows.pulls), _read_only(rows.means)
        self.variances = _read_only(rows.variances)

    @cached_property
    def _traced(self) -> Evidence:
        if getattr(getattr(self._rows, "whole", None), "count", None) is not None:
            raise InputError("it reads traces, which a log of counts does not have")
        (traced,) = [self._rows] if "arm_trace" in self._rows.arrays else self._rows.traced()
        return traced

    @property
    def arm_trace(self) -> Any:
        """Rows × rounds, with -1 after a stop."""
        return _read_only(self._traced.arrays["arm_trace"])

    @property
    def reward_trace(self) -> Any:
        """Rows × rounds, with NaN after a stop and for an outcome that never arrived."""
        return _read_only(self._traced.arrays["reward_trace"])

    @cached_property
    def propensities(self) -> Any:
        """Rows × rounds × K, with NaN after a stop."""
        rows = self._traced
        whole = np.full((*self.arm_trace.shape, len(rows.arms)), np.nan)
        for r, table in enumerate(whole):
            chances = propensities_of(rows, r, "it")
            if chances.ndim == 1:
                raise InputError("it needs every arm's propensity: give a column for each arm")
            table[: len(chances)] = chances
        return whole


class _WithTruth(Data):
    """What a metric gets: all that a `Result` has."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._rows, name)
        return _read_only(value) if isinstance(value, np.ndarray) else value


def _in_chunks(data: Evidence) -> Iterable[Evidence]:
    return data.chunks(data.trace_numbers) if isinstance(data, Replications) else [data]


def _called(owner: Extensible, what: str, function: Callable[[Data], Any], data: Data) -> Any:
    try:
        return function(data)
    except Exception as error:
        files = {own.__code__.co_filename for own in owner._functions}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
        place = ""
        for frame in frames[-1:]:
            source = linecache.getline(frame.filename, frame.lineno or 0).strip()
            place = f", at {frame.filename}, line {frame.lineno}{source and f': {source}'}"
        reason = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"the {what} {owner.kind!r} failed: {reason}{place}") from error


def _numbers(owner: Extensible, what: str, value: Any, *shapes: tuple[int, ...]) -> Vector:
    array = np.asarray(value)
    if array.shape not in shapes or array.dtype.kind not in "biuf":
        raise InputError(
            f"{owner.kind} gave {what} of shape {array.shape} and type {array.dtype}: should be "
            f"numbers of shape {' or '.join(map(str, shapes))}"
        )
    return array.astype(float)


class Estimator(Method, abstract=True):
    """A method that estimates each arm's mean. Subclass it, or decorate a function with `method`.

    `estimate(data)` returns the estimates, as rows × K. For intervals and tests, which take the
    error to be normal, it returns a pair: the estimates and their standard errors, or if they are
    correlated their covariances, as rows × K × K. NaN means that there is no answer.
    """

    def estimate(self, data: Data) -> Any:
        raise NotImplementedError

    def _fit(self, rows: Evidence, targets: list[Target]) -> Vector:
        """The targets' estimates and variances, as 2 × targets × rows."""
        found, shape = _called(self, "method", self.estimate, Data(rows)), rows.means.shape
        means, spread = found if isinstance(found, tuple) else (found, None)
        means, variances = _numbers(self, "estimates", means, shape), []
        if spread is not None:
            spread = _numbers(self, "errors", spread, shape, (*shape, shape[1]))
            own = spread**2 if spread.ndim == 2 else np.diagonal(spread, axis1=1, axis2=2)
            for arm, versus in targets:
                shared = 0.0 if versus is None or spread.ndim == 2 else spread[:, arm, versus]
                variances.append(own[:, Target(arm, versus).arms].sum(axis=1) - 2 * shared)
        return np.array([[target.of(means) for target in targets], *[variances] * bool(variances)])

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        targets, frozen = question.targets(len(data.arms)), self.frozen()
        means, *spread = np.concatenate([frozen._fit(c, targets) for c in _in_chunks(data)], axis=2)
        why = f"{self.kind} gave no estimate, or no positive standard error"
        if not spread:
            return {t: PointEstimate(mean, why) for t, mean in zip(targets, means, strict=True)}
        errors = np.sqrt(np.maximum(spread[0], 0.0))
        return {
            t: Normal(m, e, question, why) for t, m, e in zip(targets, means, errors, strict=True)
        }


class Metric(Extensible, abstract=True):
    """A number for each replication. Subclass it, or decorate a function with `metric`.

    `measure(result)` returns one for each row of the result, or rows × K. A summary gives their
    mean and its Monte Carlo error, and leaves out any NaN.
    """

    def measure(self, result: Any) -> Any:
        raise NotImplementedError

    def _check(self) -> None:
        if self.label in METRICS:
            raise InputError(f"a built-in metric is named {self.label!r}: give yours another name")

    def measures(self, data: Replications) -> Iterator[Measure]:
        frozen, parts = self.frozen(), []
        for rows in _in_chunks(data):
            found = _called(frozen, "metric", frozen.measure, _WithTruth(rows))
            parts.append(_numbers(self, "values", found, (len(rows),), rows.means.shape))
        values = np.concatenate(parts).T
        arms = [None] if values.ndim == 1 else range(len(values))
        counts = ~np.isnan(values)
        table = np.array([np.where(counts, values, 0.0), counts]).reshape(2, len(arms), -1)
        yield Measure([Key(None, self.label, k) for k in arms], tally.conditional_mean, table)


def _from_function(function: Any, base: type, name: str) -> Any:
    _, *parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        if parameter.default is parameter.empty:
            raise InputError(
                f"{function.__name__}: {parameter.name} should have a default, since every "
                "argument after the first is a setting"
            )

    def call(self: Any, data: Data) -> Any:
        return function(data, **self._values())

    call.__module__ = "user_code"  # so that a snapshot looks inside it
    return class_for(function, base, {name: call}, {p.name: p.default for p in parameters})()


def method(function: Callable[..., Any]) -> Estimator:
    """Decorator that turns `function(data, **settings)` into a method; see `Estimator`."""
    return _from_function(function, Estimator, "estimate")


def metric(function: Callable[..., Any]) -> Metric:
    """Decorator that turns `function(result, **settings)` into a metric; see `Metric`."""
    return _from_function(function, Metric, "measure")
