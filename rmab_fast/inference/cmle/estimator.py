"""`cmle` for one log, and the method `Cmle` for many replications."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Annotated

import numpy as np
from pydantic import Field

from rmab_fast.engine.replications import Replications
from rmab_fast.engine.threads import available_threads
from rmab_fast.errors import InputError
from rmab_fast.inference.cmle.fit import Effort, Fit, fit
from rmab_fast.inference.cmle.history import history_of
from rmab_fast.inference.cmle.sampling import PAIRS
from rmab_fast.inference.cmle.scope import check_design, check_log
from rmab_fast.inference.method import Evidence, Method, Question, Target, Vector
from rmab_fast.inference.t_tests import Normal
from rmab_fast.model.arms import Gaussian, Known
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.spec import Count, PerArm, Positive, Seed, per_arm, validated

_LOG_TOLERANCE = 0.02
_STUDY_TOLERANCE = 0.05  # adds at most 0.25% to a large variance, and averages out of a bias
_MOST_SAMPLES = 1 << 22
_MOST_WORK = 1 << 32  # samples × rounds × arms: a few seconds
_SPARE_WORK = 1 << 24  # samples × rounds: a few hundredths of a second
_UNCONVERGED = "its Monte Carlo error is not within the tolerance: raise max_samples or tolerance"


class Cmle(Method):
    """The conditional maximum likelihood estimate (Nie et al. 2018), with Wald intervals.

    `sd` is the rewards' known sd; in a simulation it defaults to the arms' own. A fit draws up to
    `max_samples`, until each mean's Monte Carlo error is at most `tolerance` times the larger of
    its arm's sd and its standard error. One that does not get there is undefined.
    """

    sd: PerArm | None = None
    tolerance: Positive | None = None
    max_samples: Annotated[Count, Field(ge=2 * PAIRS, le=2 * _MOST_SAMPLES)] | None = None

    def _effort(self, tolerance: float, entries: int, seed: int, replication: int) -> Effort:
        affordable = min(max(_MOST_WORK // entries, 16 * PAIRS), _MOST_SAMPLES)
        stream = seed, replication
        return Effort(self.tolerance or tolerance, self.max_samples or affordable, stream)

    def fit(self, log: Log, design: Design | None, seed: int = 0) -> Fit:
        """The estimate from one log."""
        if design is None or self.sd is None:
            missing = "the design" if design is None else "the rewards' known sd"
            raise InputError(f"cmle needs {missing}")
        sds = per_arm("sd", self.sd, log.arms)
        design, sd = design.resolve(Known(log.arms, "gaussian", sds)), np.array(sds)
        check_design(design, sd, len(log))
        check_log(log, design)
        means = np.bincount(log.arm, log.reward) / np.bincount(log.arm)
        history = history_of(design, sd, means, log.arm, log.reward, log.explored, log.scores)
        effort = self._effort(_LOG_TOLERANCE, history.level.size, seed, 0)
        if self.tolerance is None:  # a short log is cheap to sample, so it gets more digits
            aim = math.sqrt(len(log)) / 4000
            effort = effort._replace(aim=aim, spare_samples=_SPARE_WORK // len(log))
        return replace(fit(history, means, sd, effort), names=log.names)

    def _fit_row(self, chunk: Replications, sd: Vector, r: int) -> Fit:
        rounds, means = chunk.stopping_time[r], chunk.means[r]
        names = "arm_trace", "reward_trace", "explored", "scores"
        history = history_of(chunk.design, sd, means, *(chunk.arrays[n][r, :rounds] for n in names))
        effort = self._effort(_STUDY_TOLERANCE, history.level.size, chunk.seed, chunk.start + r)
        return fit(history, means, sd, effort)

    def fits(self, data: Replications) -> Iterator[Fit]:
        """The estimate from each simulated replication, in order."""
        if not isinstance(data.arms, Gaussian) or data.arms.drift:
            raise InputError(f"cmle needs Gaussian arms without drift, and these are {data.arms!r}")
        sd = np.array(per_arm("Cmle.sd", self.sd or data.arms.sds, len(data.arms)))
        check_design(data.design, sd, data.design.horizon)
        with ThreadPoolExecutor(available_threads()) as pool:
            mapped = pool.map if available_threads() > 1 else map
            for chunk in data.traced():
                yield from mapped(partial(self._fit_row, chunk, sd), range(len(chunk)))

    def answer(self, data: Evidence, question: Question) -> dict[Target, Normal]:
        if isinstance(data, Replications):
            fits = self.fits(data)
        else:
            fits = iter([self.fit(data.log(0), data.design, data.seed)])
        targets, identity = question.targets(len(data.arms)), np.eye(len(data.arms))
        weights = np.array([target.of(identity) for target in targets])
        estimates, variances = np.full((2, len(targets), len(data)), np.nan)
        for r, found in enumerate(fits):
            if found.converged:
                estimates[:, r] = weights @ found.means
                variances[:, r] = np.vecdot(weights @ found.covariance, weights)
        return {
            target: Normal(estimate, np.sqrt(variance), question, _UNCONVERGED)
            for target, estimate, variance in zip(targets, estimates, variances, strict=True)
        }

    def assumptions(self, data: Evidence) -> str:
        return (
            f"independent Gaussian rewards with sd {self.sd} and constant means, collected by the "
            "given design; intervals and tests use a normal approximation"
        )


def cmle(
    log: Log,
    design: Design,
    *,
    sd: PerArm,
    seed: int = 0,
    tolerance: float | None = None,
    max_samples: int | None = None,
) -> Fit:
    """The means that make the log's rewards likeliest, given the arms that were pulled.

    The rewards are Gaussian with a known `sd`, and `design` has `GumbelNoise`. See `Cmle` for
    `tolerance` and `max_samples`. A fit that runs out of samples warns, and is not `converged`.
    """
    if not isinstance(log, Log):
        raise InputError(
            f"log should be a Log, not {type(log).__name__}: read_log makes one from a file or a "
            "data frame"
        )
    if isinstance(design, str | PathLike):
        raise InputError(
            f"design = {design!r}: should be a Design. For a design file, use "
            "analyze(log, design, methods='cmle')"
        )
    design, seed = validated("design", design, Design), validated("seed", seed, Seed)
    found = Cmle(sd, tolerance, max_samples).fit(log, design, seed)
    if not found.converged:
        warnings.warn(f"cmle drew {found.samples:,} samples, and {_UNCONVERGED}", stacklevel=2)
    return found
