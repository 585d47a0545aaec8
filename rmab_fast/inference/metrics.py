"""What is measured on each replication. docs/metrics.md defines every metric."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.inference import tally
from rmab_fast.inference.method import Answer, Method, Question, Target
from rmab_fast.inference.multiplicity import Correction, corrected, family_measures
from rmab_fast.inference.tally import Array, Form, Key, Measure
from rmab_fast.model.stopping import Decision, PosteriorStop

SAMPLE_MEAN = "sample_mean"


def _measure(keys: list[Key], form: Form, *variables: Any) -> Measure:
    return Measure(keys, form, np.array(variables, float).reshape(len(variables), len(keys), -1))


def _single(key: Key, values: Any) -> Measure:
    return _measure([key], tally.mean, values)


def _where(
    keys: list[Key], values: Any, counts: Any, form: Form = tally.conditional_mean
) -> Measure:
    return _measure(keys, form, np.where(counts, values, 0.0), counts)


def _regrets(data: Replications, checkpoint: Any) -> tuple[Array, Array]:
    """Pseudo-regret, and realised regret per round, at one checkpoint or a slice of them."""
    pulls, means = data.arrays["pulls"][checkpoint], data.arrays["means"][checkpoint]
    arms, sign, rounds = data.arms, data.design.sign, pulls.sum(axis=-1)
    if arms.drift:
        pseudo = data.arrays["regret"][checkpoint]
        best = arms.drift.average_best(arms.means, data.design.horizon, rounds, sign)[..., None]
    else:
        best = np.max(sign * np.array(arms.means))
        pseudo = sum(pulls[..., k] * (best - sign * mean) for k, mean in enumerate(arms.means))
    return pseudo, np.where(pulls > 0, pulls * (best - sign * means), 0.0).sum(axis=-1) / rounds


def design_measures(data: Replications) -> Iterator[Measure]:
    """The metrics that need no method of analysis."""
    truth, rows = data.truth(), np.arange(len(data))
    error, pulls = (data.means - truth).T, data.pulls.T
    chosen = data.chosen == np.arange(len(error))[:, None]

    def each_arm(method: str | None, metric: str) -> list[Key]:
        return [Key(method, metric, arm) for arm in range(len(error))]

    yield _measure(each_arm(SAMPLE_MEAN, "bias"), tally.mean, error)
    yield _measure(each_arm(SAMPLE_MEAN, "rmse"), tally.root_mean, error**2)
    keys = each_arm(SAMPLE_MEAN, "covariance_bias")
    yield _measure(keys, tally.covariance_ratio, error, error * pulls, pulls)
    yield _where(each_arm(SAMPLE_MEAN, "bias_given_chosen"), error, chosen)
    yield _single(Key(SAMPLE_MEAN, "chosen_bias"), error[data.chosen, rows])
    yield _measure(each_arm(None, "pulls"), tally.mean, pulls)
    yield _measure(each_arm(None, "chosen"), tally.mean, chosen)
    merit = data.design.sign * truth
    yield _single(Key(None, "best_chosen"), merit[rows, data.chosen] == merit.max(axis=1))
    pseudo, realized = _regrets(data, -1)
    yield _single(Key(None, "pseudo_regret"), pseudo)
    yield _single(Key(None, "realized_regret_per_round"), realized)
    if data.design.stop:
        yield _single(Key(None, "stopping_time"), data.stopping_time)
        yield _single(Key(None, "hit_cap"), data.decision == Decision.CAP)
    if isinstance(data.design.stop, PosteriorStop):
        yield _single(Key(None, "superiority"), data.decision == Decision.SUCCESS)
        yield _single(Key(None, "futility"), data.decision == Decision.FUTILITY)
    if data.dropped is not None:
        yield _measure(each_arm(None, "dropped"), tally.mean, data.dropped.T > 0)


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
    every, rounds = slice(None), data.checkpoints.tolist()

    def keys(method: str | None, metric: str, arms: Any = (None,)) -> list[Key]:
        return [Key(method, metric, arm, round=t) for arm in arms for t in rounds]

    arms, error = range(len(data.arms)), data.arrays["means"] - data.truth(every)
    yield _measure(keys(SAMPLE_MEAN, "bias", arms), tally.mean, error.transpose(2, 0, 1))
    yield _measure(keys(None, "pulls", arms), tally.mean, data.arrays["pulls"].transpose(2, 0, 1))
    pseudo, realized = _regrets(data, every)
    yield _measure(keys(None, "pseudo_regret"), tally.mean, pseudo)
    yield _measure(keys(None, "realized_regret_per_round"), tally.mean, realized)
    if data.design.stop:
        ended = (data.stopping_time <= data.checkpoints[:, None]) & (data.decision != Decision.CAP)
        yield _measure(keys(None, "stopped"), tally.mean, ended)
