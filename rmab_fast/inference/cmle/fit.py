"""One fit: find the mode, then draw samples around it until the estimate is precise enough."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rmab_fast.inference.cmle.history import History
from rmab_fast.inference.cmle.mode import Mode, find_mode
from rmab_fast.inference.cmle.moments import solver
from rmab_fast.inference.cmle.sampling import PAIRS, sampler
from rmab_fast.inference.method import Vector

_LEAST_EFFECTIVE_PAIRS = 64  # under this the Monte Carlo error cannot be trusted


@dataclass(frozen=True, eq=False)
class Fit:
    """The estimated `means`, with the Monte Carlo error `mcse` that sampling leaves in each.

    `covariance` is the inverse of the conditional information. `converged` is False if the
    `samples` allowed did not bring every `mcse` within the tolerance. `names` are a log's arms.
    """

    means: Vector
    mcse: Vector
    covariance: Vector
    samples: int
    converged: bool
    names: tuple[str, ...] | None = None

    @property
    def standard_errors(self) -> Vector:
        """How far the means would vary between experiments that pulled the same arms."""
        return np.sqrt(self.covariance.diagonal())

    def __str__(self) -> str:
        from rmab_fast.tabular import Table

        columns = (values.tolist() for values in (self.means, self.standard_errors, self.mcse))
        rows = list(zip(self.names or range(len(self.means)), *columns, strict=True))
        title = f"cMLE from {self.samples:,} samples" + ", not converged" * (not self.converged)
        return str(Table(["arm", "mean", "standard_error", "mcse"], rows, title))


class Effort(NamedTuple):
    """When sampling stops, and the (seed, replication) that it draws from.

    Within `tolerance`, it goes on towards a tighter `aim` while it has `spare_samples`.
    """

    tolerance: float
    max_samples: int
    stream: tuple[int, int]
    aim: float = math.inf
    spare_samples: int = 0


def _free_directions(mode: Mode, sd: Vector) -> Vector:
    """K - 1 directions of the final sums, each one sd of the Gaussian long.

    Adding a constant to every reward changes no choice, so along that one direction the law is
    exactly normal. It is left out of the sampling, which makes Σ n·μ/σ² = Σ x/σ² exact.
    """
    finest = int(sd.argmin())
    basis = np.eye(len(sd))
    basis[finest] = -sd[finest] / sd
    basis = basis[:, np.arange(len(sd)) != finest]
    factor = np.linalg.cholesky(basis.T @ mode.precision @ basis)
    return basis @ np.linalg.inv(factor).T


def _sampled(history: History, mode: Mode, means: Vector, sd: Vector, effort: Effort) -> Fit:
    root = _free_directions(mode, sd)
    free, most = len(sd) - 1, max(effort.max_samples // (2 * PAIRS), 1) * PAIRS
    to_means, tilt = sd[:, None] * (mode.precision @ root), mode.tilt @ root
    shared_variance = 1 / (np.bincount(history.arm) @ sd**-2)
    inverse, noise = np.full((2, free, free), np.nan)
    points, weights, done, pairs = np.empty((free, 0), np.float32), np.empty((2, 0)), 0, PAIRS
    while True:
        points = np.concatenate([points, np.empty((free, pairs - done), np.float32)], axis=1)
        weights = np.concatenate([weights, np.empty((2, pairs - done))], axis=1)
        sampler()(history, mode, root, effort.stream, (done, pairs), points, weights)
        solution = tilt.copy()
        effective = solver()(points, weights, solution, inverse, noise)
        response = to_means @ inverse
        covariance = response @ to_means.T + shared_variance
        # By what factor the samples must grow, to converge and to reach the aim.
        needed, wanted, variance = math.inf, 0.0, np.full(len(sd), np.nan)
        if effective:
            variance = np.abs(np.vecdot(response @ noise, response))
            worst = (variance / np.maximum(sd**2, covariance.diagonal())).max()
            needed = max(worst / effort.tolerance**2, _LEAST_EFFECTIVE_PAIRS / effective)
            wanted = min((variance / sd**2).max() / effort.aim**2, effort.spare_samples / pairs / 2)
            tilt = solution
        if (growth := max(needed, wanted)) <= 1 or pairs == most:
            estimate = means + to_means @ tilt
            return Fit(estimate, np.sqrt(variance), covariance, 2 * pairs, bool(needed <= 1))
        # Overshoot: stopping on the edge would favour errors that look too small.
        done, pairs = pairs, min(math.ceil(pairs * min(1.3 * growth, 16) / PAIRS) * PAIRS, most)


def fit(history: History, means: Vector, sd: Vector, effort: Effort) -> Fit:
    """The estimate for one experiment with these sample `means`."""
    mode = find_mode(history)
    if history.draws or not history.informative.any():  # the law is the Gaussian itself
        covariance = mode.precision * np.outer(sd, sd)
        return Fit(means + sd * mode.tilt, np.zeros(len(sd)), covariance, 0, True)
    return _sampled(history, mode, means, sd, effort)
