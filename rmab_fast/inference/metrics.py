"""What is measured on each replication. docs/metrics.md defines every metric."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.inference import tally
from rmab_fast.inference.method import Answer, Method, Question, Target
from rmab_fast.inference.multiplicity import Correction, corrected, family_measures
from rmab_fast.inference.tally import Array, Form, Key, Measure
from rmab_fast.model.stopping import Decision
from rmab_fast.native.routine import jit

METRICS_VERSION = 3
"""Raised by any change to what a metric or a method gives, so that stored tallies are redone."""

SAMPLE_MEAN = "sample_mean"


@lru_cache(maxsize=1024)
def _keys(
    method: str | None, metric: str, arms: int = 0, rounds: tuple[int | None, ...] = (None,)
) -> tuple[Key, ...]:
    """A key for each of `arms` arms, or for no arm, at each round."""
    return tuple(Key(method, metric, k, round=t) for k in range(arms) or [None] for t in rounds)


def _measure(keys: Sequence[Key], form: Form, *variables: Any) -> Measure:
    values = np.asarray(variables if len(variables) > 1 else variables[0], float)
    return Measure(keys, form, values.reshape(len(variables), len(keys), -1))


def _single(key: Key, values: Any) -> Measure:
    return _measure([key], tally.mean, values)


def _where(
    keys: Sequence[Key], values: Any, counts: Any, form: Form = tally.conditional_mean
) -> Measure:
    return _measure(keys, form, np.where(counts, values, 0.0), counts)


def _by_arm(pulls: Any, means: Array, origins: Array, gaps: Array, out: Array) -> None:
    """Transposing and summing over arms in one pass, which NumPy does slowly."""
    checkpoints, replications, arms = pulls.shape
    for c in range(checkpoints):
        pseudo, excess, rounds = out[2 * arms, c], out[2 * arms + 1, c], out[2 * arms + 2, c]
        for r in range(replications):
            loss = luck = total = 0.0
            own = min(r, len(origins) - 1)  # fixed means have one row
            for k in range(arms):
                n, error = np.float64(pulls[c, r, k]), means[c, r, k] - origins[own, k]
                out[k, c, r], out[arms + k, c, r] = error, n
                loss += n * gaps[own, k]
                luck += n * error if n else 0.0
                total += n
            pseudo[r], excess[r], rounds[r] = loss, luck, total


@cache
def _compiled() -> Any:
    reals, table = numba.float64[:, :, ::1], numba.float64[:, ::1]
    return jit(_by_arm, numba.void(numba.int64[:, :, ::1], reals, table, table, reals))


def _outcomes(data: Replications, checkpoints: slice) -> tuple[Array, Array, Array, Array]:
    """Each arm's error and pulls, pseudo-regret, and realised regret per round.

    The last two axes are checkpoints and replications.
    """
    arms, sign = data.arms, data.design.sign
    counts, means = (np.ascontiguousarray(data.arrays[n][checkpoints]) for n in ("pulls", "means"))
    origins = np.array(data.true_means if arms.random_means else [arms.means], order="C")
    out = np.empty((2 * len(arms) + 3, *counts.shape[:2]))
    best = (sign * origins).max(axis=1, keepdims=True)
    _compiled()(counts, means, origins, best - sign * origins, out)
    error, pulls, (pseudo, excess, rounds) = out[: len(arms)], out[len(arms) : -3], out[-3:]
    realized = (pseudo - sign * excess) / rounds
    if arms.drift:
        realized += (
            arms.drift.average_best(arms.means, data.design.horizon, rounds, sign) - best.item()
        )
        error = (means - data.truth(checkpoints)).transpose(2, 0, 1)
        pseudo = data.arrays["regret"][checkpoints]
    return error, pulls, pseudo, realized


def _may_miss_arms(data: Replications) -> bool:
    """Whether an arm may end with no pulls, and so with no estimate."""
    return data.design.opening in ("none", "random")


_IF_PULLED: dict[Form, Form] = {
    tally.mean: tally.conditional_mean,
    tally.root_mean: tally.root_conditional_mean,
    tally.covariance_ratio: tally.conditional_covariance_ratio,
}


def _of_error(data: Replications, keys: Sequence[Key], form: Form, *variables: Any) -> Measure:
    """A measure of sample means, over the replications in which the first variable has a value."""
    if not _may_miss_arms(data):
        return _measure(keys, form, *variables)
    pulled = ~np.isnan(variables[0])
    return _measure(keys, _IF_PULLED[form], *np.where(pulled, variables, 0.0), pulled)


def design_measures(data: Replications) -> Iterator[Measure]:
    """The metrics that need no method of analysis."""
    error, pulls, pseudo, realized = (a[..., 0, :] for a in _outcomes(data, slice(-1, None)))
    arms, rows = len(error), np.arange(len(data))
    chosen = data.chosen == np.arange(arms)[:, None]
    yield _of_error(data, _keys(SAMPLE_MEAN, "bias", arms), tally.mean, error)
    yield _of_error(data, _keys(SAMPLE_MEAN, "rmse", arms), tally.root_mean, error**2)
    keys = _keys(SAMPLE_MEAN, "covariance_bias", arms)
    yield _of_error(data, keys, tally.covariance_ratio, error, error * pulls, pulls)
    yield _where(_keys(SAMPLE_MEAN, "bias_given_chosen", arms), error, chosen & (pulls > 0))
    yield _of_error(data, [Key(SAMPLE_MEAN, "chosen_bias")], tally.mean, error[data.chosen, rows])
    yield _measure(_keys(None, "pulls", arms), tally.mean, pulls)
    yield _measure(_keys(None, "chosen", arms), tally.mean, chosen)
    if _may_miss_arms(data):
        yield _measure(_keys(None, "never_pulled", arms), tally.mean, pulls == 0)
    shortfall = data.simple_regret
    yield _single(Key(None, "best_chosen"), shortfall == 0)
    yield _single(Key(None, "simple_regret"), shortfall)
    yield _single(Key(None, "pseudo_regret"), pseudo)
    yield _single(Key(None, "realized_regret_per_round"), realized)
    if data.design.stop:
        yield _single(Key(None, "stopping_time"), data.stopping_time)
        yield _single(Key(None, "hit_cap"), data.decision == Decision.CAP)
        if len(decisions := data.design.stop.decisions) > 1:
            yield from (_single(Key(None, each.word), data.decision == each) for each in decisions)
            declared = data.design.stop.declared(data).T
            yield _measure(_keys(None, "declared_superior", arms), tally.mean, declared)
    if data.dropped is not None:
        yield _measure(_keys(None, "dropped", arms), tally.mean, data.dropped.T > 0)


def _answer_measures(label: str, target: Target, answer: Answer, truth: Array) -> Iterator[Measure]:
    def key(metric: str) -> Key:
        return Key(label, metric, *target)

    if answer.estimate is not None:
        error = answer.estimate - truth
        yield _where([key("bias")], error, answer.defined)
        yield _where([key("rmse")], error**2, answer.defined, tally.root_conditional_mean)
    if (wrongly := answer.rejects(truth)) is not None:
        yield _single(key("type1_error"), wrongly)
        if target.versus is not None:
            yield _single(key("power"), answer.rejects(0.0))
    if (covers := answer.covers(truth)) is not None:
        yield _where([key("coverage")], covers, answer.defined)
    if (bounds := answer.interval()) is not None:
        yield _where([key("width")], bounds[1] - bounds[0], answer.has_interval)
    yield _single(key("undefined"), ~answer.defined)


def method_measures(
    data: Replications, method: Method, question: Question, correction: Correction = "none"
) -> Iterator[Measure]:
    """How one method's estimates, tests and intervals fare against the truth."""
    truth = data.truth()
    answers, label = corrected(method.answer(data, question), question, correction), method.label
    for target, answer in answers.items():
        yield from _answer_measures(label, target, answer, target.of(truth))
    yield from family_measures(label, answers, question, truth)


def curve_measures(data: Replications) -> Iterator[Measure]:
    """Bias, pulls and regret at each checkpoint. A stopped run keeps its final values."""
    error, pulls, pseudo, realized = _outcomes(data, slice(None))
    arms, rounds = len(error), tuple(data.checkpoints.tolist())
    yield _of_error(data, _keys(SAMPLE_MEAN, "bias", arms, rounds), tally.mean, error)
    yield _measure(_keys(None, "pulls", arms, rounds), tally.mean, pulls)
    yield _measure(_keys(None, "pseudo_regret", 0, rounds), tally.mean, pseudo)
    yield _measure(_keys(None, "realized_regret_per_round", 0, rounds), tally.mean, realized)
    if data.design.stop:
        ended = (data.stopping_time <= data.checkpoints[:, None]) & (data.decision != Decision.CAP)
        yield _measure(_keys(None, "stopped", 0, rounds), tally.mean, ended)


def pseudo_regrets(data: Replications) -> np.ndarray:
    """Each replication's, as a summary defines it."""
    return next(
        m.values[0, 0] for m in design_measures(data) if m.keys[0].metric == "pseudo_regret"
    )
