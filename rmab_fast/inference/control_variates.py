"""Take from bias and regret their regression on martingales, which leaves their means alone.

A replication's coefficients are fitted on other replications, which its index alone decides. So
its adjusted values are unbiased, their spread gives an honest error, and they are tallied, merged
and paired like any others.
"""

import threading
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numba
import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.inference.martingales import Martingales, Sample, has_martingales
from rmab_fast.inference.metrics import SAMPLE_MEAN
from rmab_fast.inference.sums import Array
from rmab_fast.inference.tally import Measure
from rmab_fast.model.spec import MAX_REPLICATIONS
from rmab_fast.native.intrinsics import multiply_add
from rmab_fast.native.routine import jit
from rmab_fast.random.streams import LANES

_FITTED_ON = {
    range(256): range(256, 512),
    range(256, 512): range(256),
    range(512, 1024): range(512),
    range(1024, 4096): range(1024),
    range(4096, MAX_REPLICATIONS): range(4096),
}
_REGRETS = ("pseudo_regret", "realized_regret_per_round")
_MOST_TOGETHER = 6  # more arms are fitted one by one, so that the work grows as K
_RIDGE = 1 / 8  # replications for each coefficient; it tames ranges that few replications reach
_MOST_RIDGE = 256
_CHUNK_NUMBERS = 1 << 18
_KEPT_BYTES, _KEPT_FITS = 1 << 26, 2048

_fits: dict[tuple[Any, ...], Array] = {}  # oldest first
_lock = threading.Lock()


def _predict(martingales: Array, sizes: Any, coefficients: Array, first: int, out: Array) -> None:
    """Add to `out`, from replication `first` on. No lane's sum depends on the others."""
    groups, checkpoints, arms = martingales.shape[:3]
    together = coefficients.shape[3] - len(_REGRETS)
    for group in range(groups):
        start = first + group * LANES
        for c in range(checkpoints):
            for k in range(arms):
                for y in range(coefficients.shape[3]):
                    target = k - k % together + y if y < together else arms + y - together
                    row = out[target, c, start : start + LANES]
                    for i in range(sizes[c]):
                        x, slope = martingales[group, c, k, i], coefficients[c, k, i, y]
                        for lane in range(LANES):
                            row[lane] = multiply_add(slope, x[lane], row[lane])


@cache
def _predictor() -> Any:
    real, integer = numba.float64, numba.int64
    arguments = real[:, :, :, :, ::1], integer[::1], real[:, :, :, ::1], integer, real[:, :, ::1]
    return jit(_predict, numba.void(*arguments))


def _solved(products: Array, size: int, ridge: float) -> Array:
    """Ridge slopes, from sums of products of `size` martingales, then the targets, then 1."""
    count, sums = products[0, -1, -1], products[:, -1:, :-1]
    scatter = products[:, :-1, :-1] - sums.mT * sums / count
    shared, spread = scatter[:, :size, size:], scatter.diagonal(0, 1, 2)[:, size:]
    slopes = np.linalg.solve(
        scatter[:, :size, :size] + (_RIDGE * size + ridge) * np.eye(size), shared
    )
    # Shrink by the share of the fit that chance would give, as James and Stein do. A regret adds
    # up all the sets' fits, so it allows for the luckiest (Laurent and Massart's chi-square bound).
    explained, luck = (slopes * shared).sum(axis=1), np.zeros(spread.shape[1])
    luck[-len(_REGRETS) :] = np.log(len(products))
    degrees = size + 2 * np.sqrt(size * luck) + 2 * luck
    chance = degrees * np.maximum(spread - explained, 0) / (count - size)
    real = np.maximum(explained - chance, 0)
    return slopes * np.divide(real, explained, out=real, where=real > 0)[:, None]


class _Regression:
    """Of one cell's errors and regrets, at some checkpoints of `data`."""

    def __init__(self, data: Replications, checkpoints: slice) -> None:
        self.data, self.sample = data, Sample.of(data, checkpoints)
        self.rounds, self.arms = tuple(data.checkpoints[checkpoints].tolist()), len(data.arms)
        self.martingales = Martingales(data, self.rounds)
        self.together = self.arms if self.arms <= _MOST_TOGETHER else 1
        each = len(self.rounds) * self.arms * self.martingales.sizes[-1]
        self.chunk = max(_CHUNK_NUMBERS // (each * LANES), 1) * LANES

    def _parts(self, rows: range, sample: Sample) -> Iterator[Sample]:
        return (sample.part(rows[i : i + self.chunk]) for i in range(0, len(rows), self.chunk))

    def _targets(self, sample: Sample) -> Array:
        """Checkpoints × sets of arms × (the set's errors, the regrets, 1) × replications."""
        sign, arrays = self.data.design.sign, (sample.pulls, sample.means, sample.truth)
        pulls, means, truth = (np.ascontiguousarray(array.mT, float) for array in arrays)
        errors = np.where(pulls > 0, means - truth, 0.0)
        pseudo = (pulls * ((sign * truth).max(axis=1, keepdims=True) - sign * truth)).sum(axis=1)
        realized = (pseudo - sign * (pulls * errors).sum(axis=1)) / pulls.sum(axis=1)
        out = np.ones((len(pulls), self.arms // self.together, self.together + 3, len(sample.rows)))
        out[:, :, :-3] = errors.reshape(out[:, :, :-3].shape)
        out[:, :, -3], out[:, :, -2] = pseudo[:, None], realized[:, None]
        return out

    def _fit(self, rows: range) -> Array:
        """Slopes as checkpoints × K × martingales × the targets of that arm's set."""
        data, sample, sizes = self.data, self.sample, self.martingales.sizes
        if rows[0] not in sample.rows or rows[-1] not in sample.rows:
            cell = data.arms, data.design, len(rows), data.seed, rows.start
            sample = Sample.of(Replications.play(*cell, checkpoints=self.rounds), slice(None))
        products: list[Any] = [0.0] * len(sizes)
        for part in self._parts(rows, sample):
            values, targets = self.martingales(part), self._targets(part)
            for c, size in enumerate(sizes):
                x = values[:, c, :, :size].transpose(1, 2, 0, 3)
                x = x.reshape(self.arms // self.together, -1, len(part.rows))
                both = np.concatenate([x, targets[c]], axis=1)
                products[c] += both @ both.mT
        # It takes about as many draws as the kurtosis to see how much a reward varies.
        ridge = min(max(data.arms.kurtoses), _MOST_RIDGE)
        slopes = np.zeros((len(sizes), self.arms, sizes[-1], self.together + len(_REGRETS)))
        for c, size in enumerate(sizes):
            solved = _solved(products[c], size * self.together, ridge)
            slopes[c, :, :size] = solved.reshape(self.arms, size, -1)
        # The last bits depend on how the linear algebra was threaded, and tables should not.
        fraction, exponent = np.frexp(slopes)
        return np.ldexp(fraction.astype(np.float32).astype(float), exponent)

    def _slopes(self, rows: range) -> Array:
        """Fits are kept, since a sweep comes back to a cell with each batch."""
        key = self.data.arms, self.data.design, self.data.seed, self.rounds, rows
        if (slopes := _fits.get(key)) is None:
            slopes = self._fit(rows)
            with _lock:
                _fits[key] = slopes
                excess = sum(kept.nbytes for kept in _fits.values()) - _KEPT_BYTES
                while len(_fits) > (1 if excess > 0 else _KEPT_FITS):
                    excess -= _fits.pop(next(iter(_fits))).nbytes
        return slopes

    def predictions(self) -> Array:
        """Each arm's error, then the regrets, by checkpoint and replication."""
        own, sizes = self.sample.rows, np.array(self.martingales.sizes)
        out = np.zeros((self.arms + len(_REGRETS), len(sizes), len(own) + LANES))
        for users, others in _FITTED_ON.items():
            rows = range(max(own.start, users.start), min(own.stop, users.stop))
            for part in self._parts(rows, self.sample):
                first = part.start - own.start
                _predictor()(self.martingales(part), sizes, self._slopes(others), first, out)
                out[..., first + len(part.rows) :][..., :LANES] = 0.0  # lanes that held nothing
        return out[..., : len(own)]


def reduced(
    measures: Iterable[Measure], data: Replications, checkpoints: slice
) -> Iterator[Measure]:
    """The `measures` at these checkpoints, with less variance in those of bias and regret."""
    predicted: dict[tuple[str | None, str], Array] = {}
    if has_martingales(data.arms):
        values = _Regression(data, checkpoints).predictions()
        predicted[SAMPLE_MEAN, "bias"] = values[: -len(_REGRETS)]
        predicted |= {(None, name): values[i] for i, name in enumerate(_REGRETS, -len(_REGRETS))}
    for keys, form, values in measures:
        if keys[0][:2] in predicted:
            values = values - predicted[keys[0][:2]].reshape(values.shape)
        yield Measure(keys, form, values)
