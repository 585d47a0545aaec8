"""`check`: whether a user's policy, randomizer, rule, method or metric is sound."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rmab_fast.engine.follow import follow
from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference.method import Method
from rmab_fast.inference.own import Metric
from rmab_fast.inference.summary import Analysis
from rmab_fast.model.allocation import Allocation, Batches
from rmab_fast.model.annotations import part_type
from rmab_fast.model.arms import Arms, Bernoulli, Gaussian
from rmab_fast.model.design import Design
from rmab_fast.model.policies import UCB1, Thompson
from rmab_fast.model.spec import validated

_ARMS = Bernoulli((0.7, 0.5, 0.4)), Gaussian((1.0, 0.5, 0.25))
_HORIZON, _LONG_HORIZON, _REPLICATIONS, _FEW = 90, 1500, 4000, 40
_STANDARD_ERRORS = 5  # a sound part fails a comparison less than once in 100,000 checks
_ENDING = ("pulls", "means", "stopping_time", "chosen", "decision")

Checks = Iterator[tuple[str, bool]]
Play = Callable[..., Replications]


class Passed(tuple[str, ...]):
    """The checks that a part passed."""

    def __repr__(self) -> str:
        return "\n".join(f"passed: {text}" for text in self)


def _equal(first: Any, second: Any) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def _same_ending(first: Replications, second: Replications) -> bool:
    return all(_equal(getattr(first, name), getattr(second, name)) for name in _ENDING)


def _same_law(first: Replications, second: Replications) -> bool:
    """By each arm's mean pulls and their logarithms, which show a change in a starved arm."""
    one, other = (np.hstack([data.pulls, np.log1p(data.pulls)]) for data in (first, second))
    error = np.sqrt(one.var(axis=0) / len(one) + other.var(axis=0) / len(other))
    return bool(
        (abs(one.mean(axis=0) - other.mean(axis=0)) <= _STANDARD_ERRORS * error + 1e-9).all()
    )


def _probability_checks(play: Play, design: Design, usual: Replications) -> Checks:
    explicit = design.replace(allocation=design.allocation or Allocation())
    traced = play(explicit, _FEW, 1, traces=True)
    chances = traced.arrays["propensities"][traced.arrays["arm_trace"] >= 0]
    yield "probabilities sum to one", np.allclose(chances.sum(axis=1), 1) and chances.min() >= 0
    drawn = play(explicit, _REPLICATIONS, 2)
    yield "drawing from the probabilities has the same law", _same_law(usual, drawn)
    if not design.batches:
        batched = play(design.replace(batches=Batches(size=1)), _REPLICATIONS, 3)
        yield "batches of one have the same law", _same_law(usual, batched)
    log = traced.log(0)
    followed = follow(traced.design, log, log.arms, seed=1).propensities
    same = followed is not None and np.allclose(followed, np.asarray(log.propensities))
    yield "following a log gives the probabilities that made it", same


def _design_checks(arms: Arms, design: Design) -> Checks:
    def play(changed: Design, *arguments: Any, **options: Any) -> Replications:
        return Replications.play(arms, changed.resolve(arms.known), *arguments, **options)

    usual = play(design, _REPLICATIONS, 1)
    again = play(design, _REPLICATIONS, 1, threads=1)
    yield "the seed fixes the result", _same_ending(usual, again)
    lone = (_same_ending(usual.part(range(r, r + 1)), play(design, 1, 1, r)) for r in range(_FEW))
    yield "a replication is the same on its own", all(lone)
    traced = play(design, _FEW, 1, traces=True, checkpoints=(design.horizon // 2,))
    yield "traces and checkpoints change nothing", _same_ending(usual.part(range(_FEW)), traced)
    if not usual.design.why_no_probabilities():
        yield from _probability_checks(play, design, usual)
    if design.policy.bonus or design.policy.steadies:
        long = partial(
            play, design.replace(horizon=max(design.horizon, _LONG_HORIZON)), _REPLICATIONS
        )
        yield "skipping ahead has the same law", _same_law(long(4), long(5, skip=False))


def _analysis_checks(arms: Arms, design: Design, analysis: Analysis) -> Checks:
    data = Replications.play(arms, design.resolve(arms.known), _FEW, 1)

    def values(rows: Replications) -> np.ndarray:
        found = [measure.values for measure in analysis.measures(rows)]
        return np.concatenate([table.reshape(-1, len(rows)) for table in found])

    whole = values(data)
    yield "the seed fixes the result", _equal(whole, values(data))
    apart = np.hstack([values(data.part(range(r, r + 1))) for r in range(_FEW)])
    yield "a replication is the same on its own", np.allclose(whole, apart, equal_nan=True)


def _setting(part: Any) -> str:
    """The setting of a design or an analysis that the part can be given as."""
    kinds = {name: part_type(kind) for name, (_, kind) in Design.settings().items()}
    for name, kind in (kinds | {"methods": Method, "metrics": Metric}).items():
        if kind and isinstance(part, kind):
            return name
    raise InputError(
        f"part = {part!r}: should be a policy, a randomizer, a stopping or choosing rule, a method "
        "or a metric"
    )


def _first_that_fits(design: Design) -> Arms:
    for arms in _ARMS[:-1]:
        try:
            design.resolve(arms.known)
            return arms
        except InputError:
            continue
    return _ARMS[-1]


def check(part: Any, arms: Arms | None = None, design: Design | None = None) -> Passed:
    """Raise `InputError` unless a policy, randomizer, rule, method or metric is sound.

    Probabilities must sum to one, the seed must fix the result, and every way of playing the part
    must follow one law. It is tried in `design` on `arms`, by default a small trial of three arms.
    """
    setting = _setting(part)
    if setting in ("methods", "metrics"):
        usual = Design(Thompson(), horizon=_HORIZON, allocation=Allocation(floor=0.1))
    else:
        usual = Design(UCB1(), horizon=_HORIZON)
    design = validated("design", design or usual, Design)
    design = design.replace(**{setting: part}) if setting in design.settings() else design
    arms = validated("arms", arms or _first_that_fits(design), Arms)
    if setting in design.settings():
        found = dict(_design_checks(arms, design))
    else:
        found = dict(
            _analysis_checks(arms, design, Analysis.from_dict({"methods": (), setting: part}))
        )
    if failed := [text for text, held in found.items() if not held]:
        raise InputError(f"{part!r} is not sound. These do not hold: {'; '.join(failed)}")
    return Passed(found)
