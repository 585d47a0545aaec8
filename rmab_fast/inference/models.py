"""Families of rewards: their pooled test statistics, and their means under a null."""

from typing import Any, NamedTuple

import numpy as np

from rmab_fast.inference import likelihood
from rmab_fast.inference.method import Flags, Target, Vector
from rmab_fast.inference.periods import Periods
from rmab_fast.inference.t_tests import scatter
from rmab_fast.model.arms import Arms, Bernoulli, Exponential, Family, Gaussian, Poisson
from rmab_fast.model.spec import per_arm

_TINY = 1e-12


class Sample(NamedTuple):
    """Each arm's statistics, as experiments × K. They are NaN where it has too few outcomes."""

    n: Any
    mean: Vector
    variance: Vector

    @classmethod
    def of(cls, periods: Periods) -> "Sample":
        n, mean, squares = (column[0] for column in periods.pooled())
        return cls(n, np.where(n > 0, mean, np.nan), squares / np.where(n > 1, n - 1, np.nan))

    def filled(self) -> "Sample":
        """One experiment, in which an arm with no outcome has the mean of the others."""
        return self._replace(mean=np.where(self.n > 0, self.mean, np.nanmean(self.mean)))

    def pooled_variance(self) -> Vector:
        total = scatter(self.n, self.variance).sum(axis=1, keepdims=True)
        return total / np.maximum((self.n - 1).sum(axis=1, keepdims=True), 1)


class Model:
    """A reward family, with what is assumed of its spread."""

    description: str
    support = (-np.inf, np.inf)
    is_family = False
    """Whether the rewards' law is known from their mean."""
    needs_own_sds = False
    drifts = True
    """Whether its arms can be given a drift."""

    def variances(self, sample: Sample) -> Vector:
        """Of one reward of each arm; NaN where the sample does not tell."""
        raise NotImplementedError

    def error(self, sample: Sample, target: Target) -> Vector:
        """The standard error that the target's estimate would have without adaptivity."""
        return np.sqrt(
            (self.variances(sample) / np.maximum(sample.n, 1))[:, target.arms].sum(axis=1)
        )

    def statistic(self, sample: Sample, target: Target, null: float) -> Vector:
        """It has the sign of the estimate's excess over the null, and is NaN if undefined."""
        raise NotImplementedError

    def null_means(self, sample: Sample, target: Target, null: float) -> Vector:
        """The means that fit a sample of one row best, among those that obey the null."""
        raise NotImplementedError

    def can_run(self, sample: Sample) -> Flags:
        """Whether `arms` can be made for each row."""
        return np.ones(len(sample.n), bool)

    def arms(self, sample: Sample, means: Vector) -> Arms:
        raise NotImplementedError

    def inside(self, means: Vector) -> Vector:
        """The nearest means that `arms` takes."""
        return means

    def smoothed(self, sample: Sample) -> Vector:
        """Means kept off the edge of the support, where a replayed arm would never vary."""
        return sample.mean

    def sds(self, sample: Sample) -> Vector:
        """Of one experiment. An arm with none of its own takes the pooled one."""
        own = self.variances(sample)[0]
        return np.sqrt(np.where(own > 0, own, sample.pooled_variance()[0]))


class _Normal(Model):
    def __init__(self, sd: Any, arms: int) -> None:
        self.equal, self.needs_own_sds = sd == "equal", sd is None
        self.given = None if sd is None or self.equal else np.square(per_arm("sd", sd, arms))
        spread = "each arm's own sd" if sd is None else "equal sds" if self.equal else f"sd {sd}"
        self.description = f"Gaussian rewards with {spread}"

    def variances(self, sample: Sample) -> Vector:
        if self.given is not None:
            return np.broadcast_to(self.given, sample.n.shape)
        found = sample.pooled_variance() if self.equal else sample.variance
        return np.broadcast_to(np.where(found > 0, found, np.nan), sample.n.shape)

    def statistic(self, sample: Sample, target: Target, null: float) -> Vector:
        return (target.of(sample.mean) - null) / self.error(sample, target)

    def null_means(self, sample: Sample, target: Target, null: float) -> Vector:
        means, columns = sample.mean[0].copy(), target.arms
        shares = self.sds(sample)[columns] ** 2 / sample.n[0, columns]
        means[columns] -= (target.of(means) - null) * shares / shares.sum() * (1, -1)[: len(shares)]
        return means

    def can_run(self, sample: Sample) -> Flags:
        return (sample.pooled_variance()[:, 0] > 0) | (self.given is not None)

    def arms(self, sample: Sample, means: Vector) -> Arms:
        return Gaussian(means.tolist(), tuple(self.sds(sample).tolist()))


class _OneParameter(Model):
    is_family = True

    def __init__(self, family: int, make: Any, support: tuple[float, float]) -> None:
        self.family, self.make, self.support = family, make, support
        self.description, self.drifts = f"{make.__name__} rewards", "drift" in make.settings()

    def inside(self, means: Vector) -> Vector:
        return np.clip(means, _TINY, self.support[1])

    def smoothed(self, sample: Sample) -> Vector:
        if self.family == likelihood.EXPONENTIAL:
            return sample.mean
        n = np.maximum(sample.n, 1)
        return (n * sample.mean + 0.5) / (n + (self.family == likelihood.BERNOULLI))

    def variances(self, sample: Sample) -> Vector:
        return likelihood.variance(self.family, self.smoothed(sample))

    def _test(self, sample: Sample, target: Target, null: float) -> tuple[Vector, Vector]:
        n, mean = sample.n[:, target.arms], sample.mean[:, target.arms]
        return likelihood.likelihood_ratio(self.family, null, n, mean)

    def statistic(self, sample: Sample, target: Target, null: float) -> Vector:
        return self._test(sample, target, null)[0]

    def null_means(self, sample: Sample, target: Target, null: float) -> Vector:
        means = self.smoothed(sample)[0].copy()
        means[target.arms] = self._test(sample, target, null)[1][0]
        return means

    def arms(self, sample: Sample, means: Vector) -> Arms:
        return self.make(self.inside(means).tolist())


_ONE_PARAMETER = {
    "bernoulli": _OneParameter(likelihood.BERNOULLI, Bernoulli, (0.0, 1.0)),
    "poisson": _OneParameter(likelihood.POISSON, Poisson, (0.0, np.inf)),
    "exponential": _OneParameter(likelihood.EXPONENTIAL, Exponential, (0.0, np.inf)),
}


def model_of(family: Family, sd: Any, arms: int) -> Model:
    return _ONE_PARAMETER.get(family) or _Normal(sd, arms)
