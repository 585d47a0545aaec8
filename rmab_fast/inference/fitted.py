"""Arms fitted to one experiment, on which its design can be run again."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rmab_fast.engine.rerun import Observed
from rmab_fast.errors import InputError
from rmab_fast.inference import likelihood
from rmab_fast.inference.baseline import Baseline
from rmab_fast.inference.comparison import Spread
from rmab_fast.inference.logged import Logged
from rmab_fast.inference.method import Evidence, Target, Vector, limits
from rmab_fast.inference.models import Model, Sample
from rmab_fast.inference.needs import ends_of
from rmab_fast.inference.periods import Periods
from rmab_fast.model.arms import Arms
from rmab_fast.model.drift import Steps
from rmab_fast.model.log import Log

_DRIFT_LEVEL = 0.05  # a baseline is replayed as moving if its p-value is below this
_SKEWED = 0.8  # the coefficient of variation from which non-negative rewards are taken as skewed
_MOST_DILUTED = 4
_FEWEST_RESIDUALS = 30  # fewer have thinner tails than the law that they came from
_RATE_ROWS = 1 << 14  # a rate is replayed from at least this many 0s and 1s, where it needs rows
_BORROWED = 20  # rows from all the arms, times the squared coefficient of variation, in each arm
_NORMAL_FROM = 1000  # with this many outcomes an arm, times 1 + skewness², their shape is lost


class World(NamedTuple):
    """The `arms` that a design allocates on, and any other outcome that is `measured` with them."""

    arms: Arms
    measured: Observed | None = None


def _moved(values: Vector, mean: float, support: tuple[float, float]) -> Vector:
    """The sorted values, changed so as to have this mean.

    Where some are 0, as when few visitors buy, their share changes first. What is left is done by
    scaling about one end of the support.
    """
    low, high = support
    if values[0] == 0 < min(mean, values[-1]):
        positive = values[values > 0]
        count = np.clip(positive.sum() / mean, len(positive), _MOST_DILUTED * len(values))
        values = np.concatenate([np.zeros(round(count) - len(positive)), positive])
    end = high if mean > values.mean() and np.isfinite(high) else low
    if values.mean() == end:
        return np.full_like(values, mean)
    return np.clip(end + (values - end) * (mean - end) / (values.mean() - end), low, high)


class Fit:
    """Row `r` of the data, with the worlds that resemble it at any given means.

    A family's rewards come from that family. Other rewards are drawn from the log's own: scaled
    to each mean if they are skewed and cannot be negative, and otherwise as residuals.
    """

    def __init__(
        self, data: Evidence, r: int, periods: Periods, model: Model, spread: Spread
    ) -> None:
        assert data.design
        self.data, self.r, self.periods, self.model, self.spread = data, r, periods, model, spread
        self.counted = isinstance(data, Logged) and data.whole.count is not None
        self.paired = isinstance(data, Logged) and data.whole.feedback is not None
        self.allowed = (-np.inf, np.inf) if self.paired else data.design.policy.support

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.periods)

    @cached_property
    def _log(self) -> Log:
        return self.data.log(self.r)

    @cached_property
    def _bounded(self) -> bool:
        """Whether the policy could not take every reward of the model."""
        return self.model.support[0] < self.allowed[0] or self.model.support[1] > self.allowed[1]

    @cached_property
    def scaled(self) -> bool:
        """Whether its rewards are replayed by scaling the log's own."""
        if self.model.is_family or self.counted or self.spread.bounds[0] < 0:
            return False
        level = np.average(self.sample.filled().mean, weights=self.sample.n)
        return self._bounded or self.sample.pooled_variance()[0, 0] > (_SKEWED * level) ** 2

    @property
    def can_run(self) -> bool:
        return bool(self.model.can_run(self.sample)[0])

    @cached_property
    def support(self) -> tuple[float, float]:
        return (0.0, self.allowed[1]) if self.scaled else self.model.support

    def limits(self, target: Target) -> tuple[float, float]:
        return limits(self.support, target.versus is not None)

    @cached_property
    def _baseline(self) -> Vector | None:
        """Each period's level, if it moves and the arms can follow it."""
        if self.scaled or self.paired or not self.model.drifts:
            return None
        level, p_value = Baseline.of(self.periods, self.spread)
        return level if p_value < _DRIFT_LEVEL else None

    def hidden_drift(self, target: Target) -> float:
        """The variance that the baseline's moves within periods may add to a concurrent estimate.

        Replays move it only between periods. Where one arm was pulled earlier in a window than the
        other, the move across the neighbouring windows counts in proportion to that lead.
        """
        assert self.data.design
        batched = self.data.design.batches or self.counted
        if self._baseline is None or batched or self._log.batch is not None:
            return 0.0
        ends, arm = np.array(ends_of(self.data)), self._log.arm
        period = np.searchsorted(ends, np.arange(len(arm)), side="right")
        place = (ends[period] - np.arange(len(arm))) / np.diff(ends, prepend=0)[period]
        (n0, early0), (n1, early1) = (
            [np.bincount(period, (arm == k) * x, len(self._baseline)) for x in (1.0, place)]
            for k in target.arms
        )
        total, level = np.maximum(n0 + n1, 1), np.pad(self._baseline, 1, "edge")
        shifts = (n1 * early0 - n0 * early1) / total * (level[2:] - level[:-2])
        return float((shifts**2).sum() / max((n0 * n1 / total).sum(), 1e-9) ** 2)

    @cached_property
    def _levelled(self) -> Sample:
        """The sample, less the baseline's moves."""
        if self._baseline is None:
            return self.sample.filled()
        mean = self.periods.mean - self._baseline[:, None, None]
        sample = Sample.of(self.periods._replace(mean=mean)).filled()
        return sample._replace(mean=np.clip(sample.mean, *self.support))

    def means(self, target: Target | None = None, null: float = 0.0, *, drifts: bool) -> Vector:
        """The means that fit best, among those that give any `target` the value `null`."""
        sample = self._levelled if drifts else self.sample.filled()
        if not self.scaled:
            if target is None:
                return self.model.smoothed(sample)[0]
            return self.model.null_means(sample, target, null)
        # An arm that happened to earn nothing gets half of a typical reward that is not 0.
        level, top = np.average(sample.mean, weights=sample.n), self.support[1]
        weight = 0.5 * sample.pooled_variance()[0] / level**2
        means = ((sample.n * sample.mean + weight * level) / (sample.n + weight))[0]
        if target is not None:
            family = likelihood.BERNOULLI if np.isfinite(top) else likelihood.POISSON
            n, own = sample.n[:, target.arms], means[None, target.arms]
            means[target.arms] = likelihood.likelihood_ratio(family, null, n, own)[1][0]
        return means

    @cached_property
    def _shape(self) -> Vector | None:
        """All the arms' rewards, or their standard residuals; None if the model's own will do."""
        if self.model.is_family or self.counted:
            return None
        arrived = ~np.isnan(self._log.reward)
        arm, values = self._log.arm[arrived], self._log.reward[arrived]
        if not self.scaled:
            sds = np.sqrt(self.model.variances(self.sample)[0])
            own = ((self.sample.n[0] > 1) & (sds > 0))[arm]
            values = ((values - self.sample.mean[0, arm]) / sds[arm])[own]
            if len(values) < _FEWEST_RESIDUALS or not values.std():
                return None
        standard = (values - values.mean()) / (values.std() or 1.0)
        enough = _NORMAL_FROM * (1 + np.mean(standard**3) ** 2)
        if self.sample.n.min() > enough and not self._bounded:
            return None
        return np.sort(values if self.scaled else standard)

    @cached_property
    def _missing(self) -> float:
        """How many outcomes never arrived, for each one that did."""
        if not isinstance(self.data, Logged) or self.counted:
            return 0.0
        return len(self._log) / self.sample.n.sum() - 1

    def _paired_rows(self, arm: int, mean: float) -> tuple[Vector, Vector]:
        """An arm's feedback, and its rewards moved to this mean, in matching rows.

        Some rows of all the arms join its own, so that a rarely pulled arm has rare rewards too.
        """
        log, sample = self._log, self.sample.filled()
        assert log.feedback is not None
        room = np.average(sample.mean, weights=sample.n) - self.spread.bounds[0]
        borrowed = _BORROWED * np.fmax(sample.pooled_variance()[0, 0] / (room**2 or np.inf), 1)
        order = np.argsort(log.reward)
        count = min(int(borrowed), len(log))
        shared = order[((np.arange(count) + 0.5) * len(log) / count).astype(int)]
        rows = np.concatenate([np.flatnonzero(log.arm == arm), shared])
        binary = self.data.arms.family == "bernoulli"
        rows = np.tile(rows, -(-_RATE_ROWS // len(rows)) if binary else 1)
        rewards = log.reward[rows]
        own = rewards[arrived := ~np.isnan(rewards)]
        if binary:
            surplus = round(own.sum() - mean * len(own))
            alike = np.flatnonzero(own == (surplus > 0))
            own[alike[np.linspace(0, len(alike) - 1, abs(surplus)).astype(int)]] = surplus < 0
        elif self.support[0] == 0 and own.any():
            own *= mean / own.mean()
        elif len(own):
            own += mean - own.mean()
        rewards[arrived] = own
        return log.feedback[rows], rewards

    def world(self, means: Vector, target: Target | None = None, *, drifts: bool) -> World:
        """Arms with these means. If they follow the baseline, the `target` keeps its value."""
        if self._bounded and not self.scaled:
            raise InputError(
                f"replays would draw {self.model.description}, which the policy cannot take"
            )
        sample = self._levelled if drifts else self.sample.filled()
        if self.paired:
            feedback, rewards = zip(*map(self._paired_rows, range(len(means)), means), strict=True)
            return World(Observed(feedback), Observed(rewards))
        if drifts and self._baseline is not None:
            (low, high), kept = self.support, means[target.arms] if target else means.mean()
            level = np.clip(self._baseline, low - kept.min(), high - kept.max())
            ends = ends_of(self.data)
            level = level[: np.flatnonzero(self.periods.n[:, 0].any(axis=1))[-1] + 1]
            first, *later = self.model.inside(means + level[:, None])
            steps = Steps(ends[: len(later)], tuple(tuple(row.tolist()) for row in later))
            return World(self.model.arms(sample, first).replace(drift=steps))
        if self._shape is not None and self.scaled:
            columns = [_moved(self._shape, mean, self.support) for mean in means]
        elif self._shape is not None:
            columns = list(means[:, None] + self.model.sds(sample)[:, None] * self._shape)
        elif self._missing and self.data.arms.family == "bernoulli":
            size = max(_RATE_ROWS, 4 * len(self._log))
            columns = [1.0 * (np.arange(size) + 0.5 < mean * size) for mean in means]
        else:
            return World(self.model.arms(sample, means))
        gaps = (np.full(round(self._missing * len(column)), np.nan) for column in columns)
        return World(Observed(list(map(np.append, columns, gaps))))
