"""Reward models fitted to one experiment, and its design run again on them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from rmab_fast.engine.job import plan
from rmab_fast.engine.run import allocate, outputs, run
from rmab_fast.errors import InputError
from rmab_fast.inference import likelihood
from rmab_fast.inference.method import Evidence, Flags, Method, Target, Vector
from rmab_fast.inference.needs import why_incomplete
from rmab_fast.inference.t_tests import scatter
from rmab_fast.model.arms import Arms, Bernoulli, Exponential, Gaussian, Poisson
from rmab_fast.model.spec import Count, PerArm, per_arm

_TINY = 1e-12
_CHUNK_ENTRIES = 1 << 20
Replays = Annotated[Count, Field(le=10**7)]


class Sample(NamedTuple):
    """Each arm's statistics, as experiments × K."""

    n: Any
    mean: Vector
    variance: Vector

    @classmethod
    def of(cls, data: Evidence) -> "Sample":
        return cls(data.pulls, data.means, data.variances)

    def row(self, r: int) -> "Sample":
        return Sample(*(column[r : r + 1] for column in self))

    def pooled_variance(self) -> Vector:
        total = scatter(self.n, self.variance).sum(axis=1, keepdims=True)
        return total / np.maximum((self.n - 1).sum(axis=1, keepdims=True), 1)


class Model:
    """A reward family, with what is assumed of its spread."""

    description: str
    support = (-np.inf, np.inf)

    def variances(self, sample: Sample) -> Vector:
        """Of one reward of each arm; NaN where the sample does not tell."""
        raise NotImplementedError

    def error(self, sample: Sample, target: Target) -> Vector:
        """The standard error that the target's estimate would have without adaptivity."""
        return np.sqrt((self.variances(sample) / sample.n)[:, target.arms].sum(axis=1))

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

    def limits(self, target: Target) -> tuple[float, float]:
        """The values that the target can take."""
        low, high = self.support
        return (low, high) if target.versus is None else (low - high, high - low)


class _Normal(Model):
    def __init__(self, sd: Any, arms: int) -> None:
        self.equal = sd == "equal"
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
        shares = (self.variances(sample) / sample.n)[0, columns]
        means[columns] -= (target.of(means) - null) * shares / shares.sum() * (1, -1)[: len(shares)]
        return means

    def can_run(self, sample: Sample) -> Flags:
        return (sample.pooled_variance()[:, 0] > 0) | (self.given is not None)

    def arms(self, sample: Sample, means: Vector) -> Arms:
        own = self.variances(sample)[0]
        filled = np.where(own > 0, own, sample.pooled_variance()[0])
        return Gaussian(means.tolist(), tuple(np.sqrt(filled).tolist()))


class _OneParameter(Model):
    def __init__(self, family: int, make: Any, support: tuple[float, float]) -> None:
        self.family, self.make, self.support = family, make, support
        self.description = f"{make.__name__} rewards"

    def _smoothed(self, sample: Sample) -> Vector:
        """Means kept off the edge of the support, where a replayed arm would never vary."""
        if self.family == likelihood.EXPONENTIAL:
            return sample.mean
        return (sample.n * sample.mean + 0.5) / (sample.n + (self.family == likelihood.BERNOULLI))

    def variances(self, sample: Sample) -> Vector:
        return likelihood.variance(self.family, self._smoothed(sample))

    def _test(self, sample: Sample, target: Target, null: float) -> tuple[Vector, Vector]:
        n, mean = sample.n[:, target.arms], sample.mean[:, target.arms]
        return likelihood.likelihood_ratio(self.family, null, n, mean)

    def statistic(self, sample: Sample, target: Target, null: float) -> Vector:
        return self._test(sample, target, null)[0]

    def null_means(self, sample: Sample, target: Target, null: float) -> Vector:
        means = self._smoothed(sample)[0].copy()
        means[target.arms] = self._test(sample, target, null)[1][0]
        return means

    def arms(self, sample: Sample, means: Vector) -> Arms:
        return self.make(np.maximum(means, _TINY).tolist())


_ONE_PARAMETER = {
    "bernoulli": _OneParameter(likelihood.BERNOULLI, Bernoulli, (0.0, 1.0)),
    "poisson": _OneParameter(likelihood.POISSON, Poisson, (0.0, np.inf)),
    "exponential": _OneParameter(likelihood.EXPONENTIAL, Exponential, (0.0, np.inf)),
}


def rerun(data: Evidence, r: int, arms: Arms, replays: range) -> Iterator[Sample]:
    """Replays of row `r`'s design on `arms`. Their noise is the same whatever the arms."""
    assert data.design
    entropy = np.random.SeedSequence(data.seed, spawn_key=(data.start + r,))
    seed = int(entropy.generate_state(1, np.uint64)[0]) >> 1
    job, size = plan(arms, data.design), max(_CHUNK_ENTRIES // len(arms), 1)
    job.settings["last_round"] = int(data.checkpoints[-1])
    for first in replays[::size]:
        shapes = outputs(job, min(size, replays.stop - first), 1, traces=False)
        arrays = allocate(shapes, "use fewer arms") | {
            "checkpoints": np.array(data.checkpoints[-1:])
        }
        run(job, arrays, seed=seed, start=first)
        yield Sample(arrays["pulls"][0], arrays["means"][0], arrays["variances"][0])


class Rerunning(Method, abstract=True):
    """A method that runs the design again, `replays` times, on arms fitted to the data.

    `sd` concerns Gaussian rewards: a number or one an arm if known, "equal" for one unknown sd,
    and by default each arm's own.
    """

    replays: Replays = 999
    sd: PerArm | Literal["equal"] | None = None

    def model(self, data: Evidence) -> Model:
        if data.design is None:
            raise InputError(f"{self.kind} runs the design again, so it needs the design")
        if not data.pulls.all():
            label = data.arms.labels[int(data.pulls.min(axis=0).argmin())]
            raise InputError(f"{self.kind} needs an outcome from every arm, and {label!r} has none")
        model = _ONE_PARAMETER.get(data.arms.family) or _Normal(self.sd, len(data.arms))
        low, high = data.design.policy.support
        if model.support[0] < low or model.support[1] > high:
            raise InputError(
                f"{self.kind} would draw {model.description}, which {data.design.policy!r} "
                "cannot take"
            )
        return model

    def objection(self, data: Evidence) -> str | None:
        return why_incomplete(data)

    def assumptions(self, data: Evidence) -> str:
        assert data.design
        rounds = int(data.checkpoints[-1])
        early = f", and that ending at round {rounds:,} had nothing to do with the outcomes"
        return (
            f"independent {self.model(data).description} and constant means, collected by the "
            f"given design{early if rounds < data.design.horizon else ''}"
        )
