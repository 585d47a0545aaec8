"""Numbers of each replication whose mean is zero under any design.

Let M(n) be the sum of an arm's first n rewards, less n·μ and divided by σ. Whether the arm is
pulled again depends only on the past, so M and M² - n have mean zero when stopped at its pulls N
(Wald's identities), and so have their steps over ranges of the pull index. Another arm's column of
the reward table is independent of this one's, so a step may also be multiplied by a function of it.

Early pulls decide what a design does, so their ranges are short. They are read again from the
reward table. The last range is what they leave of the arm's total.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import from_dtype, types

from rmab_fast.engine.replications import Replications
from rmab_fast.engine.totals.choice import segments_of
from rmab_fast.inference.sums import Array
from rmab_fast.model.arms import Arms, Sampler, Traits
from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.intrinsics import where
from rmab_fast.native.records import aligned, entries, fields
from rmab_fast.native.routine import inline, jit, routine
from rmab_fast.random.streams import LANES, REWARD, SECOND_REWARD, STREAMS, column_words, padded

_ENDS = np.array([0, 1, 2, 4, 16, 64, 256])
_OF_LAST, _OF_RANGE = 2, 3  # how many martingales a range has
_HEAVIEST = 12  # past this kurtosis, a square is mostly outliers that a fit has not seen
_CLIP = 2.5

_BLOCK = np.dtype(
    [
        ("streams", STREAMS),
        ("words", "u4", (2, 4, LANES)),
        ("sums", "f8", (_ENDS[-1] + 1, LANES)),  # M(n), for the arm in hand
        ("best", "f8", (len(_ENDS), LANES)),  # the best arm's M(n)/√n at the ends of the ranges
        *fields("f8", "level pulls total n sum reached", LANES),
        ("traits", "f8", (len(Traits._fields),)),
        *fields("f8", "shape scale squares"),
    ]
)
_BLOCK_TYPE = from_dtype(_BLOCK)
_VECTOR, _COUNT = types.float64[::1], types.int64


class Sample(NamedTuple):
    """Replications from `start` on. The arrays are checkpoints × replications × K."""

    start: int
    pulls: Any
    means: Array
    truth: Array

    @classmethod
    def of(cls, data: Replications, checkpoints: slice) -> "Sample":
        pulls, means = (data.arrays[name][checkpoints] for name in ("pulls", "means"))
        return cls(data.start, pulls, means, data.truth(checkpoints))

    @property
    def rows(self) -> range:
        return range(self.start, self.start + self.pulls.shape[1])

    def part(self, rows: range) -> "Sample":
        kept = slice(rows.start - self.start, rows.stop - self.start)
        return Sample(rows.start, self.pulls[:, kept], self.means[:, kept], self.truth[:, kept])


@inline
def _steps(block: Any, lane: int, n: float, total: float, size: float) -> tuple[float, float]:
    """Move on to M(n) = `total`. Both steps have a variance of about 1 over a whole range."""
    step = total - block.sum[lane]
    squared = step * (total + block.sum[lane]) - (n - block.n[lane])
    block.n[lane], block.sum[lane] = n, total
    return step * size, block.squares * squared


@routine(types.void(_BLOCK_TYPE, _COUNT, _COUNT, *[types.float64] * 3, types.float64[:, ::1]))
def _write(
    block: Any, count: int, ranges: int, last: float, rounds: float, cross: float, out: Any
) -> None:
    """One arm's martingales at one checkpoint. `last` is 0 if its total is of no use."""
    for lane in lanes(count):
        block.n[lane] = block.sum[lane] = 0.0
    for j in range(ranges):
        row, end = np.uint64(_OF_LAST + _OF_RANGE * j), np.float64(_ENDS[j + 1])
        size, best = 1 / np.sqrt(end - _ENDS[j]), block.best[j + 1]
        first, second, third = out[row], out[row + np.uint64(1)], out[row + np.uint64(2)]
        for lane in range(np.uint64(count)):
            block.reached[lane] = block.sums[np.uint64(min(block.pulls[lane], end)), lane]
        for lane in lanes(count):
            n = where(block.pulls[lane] < end, block.pulls[lane], end)
            step, squared = _steps(block, lane, n, block.reached[lane], size)
            first[lane], second[lane], third[lane] = (
                step,
                squared * (1 / end),
                cross * step * best[lane],
            )
    size = last / np.sqrt(rounds)
    for lane in lanes(count):
        step, squared = _steps(block, lane, block.pulls[lane], block.total[lane], size)
        out[0, lane], out[1, lane] = step, squared * size * size


@cache
def _kernel(sampler: Sampler) -> Any:
    variate, place, two_words, in_pairs = sampler

    @routine(types.void(_BLOCK_TYPE, _COUNT, _COUNT, _COUNT, _VECTOR), "interleaved")
    def read(block: Any, count: int, k: int, depth: int, table: Array) -> None:
        """Sum the first `depth` entries of arm k's column, whose mean is at each lane's `level`."""
        streams, shape, unit = block.streams, block.shape, block.scale
        origin, _, scale, start, size = entries(5, block.traits, (0,))
        for pull in range(depth):
            if pull % 4 == 0:
                column_words(streams, count, REWARD, k, pull, block.words[0])
                if two_words:
                    column_words(streams, count, SECOND_REWARD, k, pull, block.words[1])
            word, second_word = block.words[0, pull % 4], block.words[1, pull % 4]
            if not in_pairs:
                for lane in interleaved_lanes(padded(count)):
                    streams.variate[lane] = variate(word[lane], second_word[lane], shape)
            elif pull % 2 == 0:
                following = block.words[0, pull % 4 + 1]
                for lane in interleaved_lanes(padded(count)):
                    pair = variate(word[lane], following[lane], shape)
                    streams.variate[lane], streams.second_variate[lane] = pair
            else:
                for lane in lanes(count):
                    streams.variate[lane] = streams.second_variate[lane]
            before, after = block.sums[pull], block.sums[pull + 1]
            for lane in lanes(count):
                arm = Traits(origin, block.level[lane], scale, start, size)
                reward = place(arm, table, word[lane], streams.variate[lane], pull)
                after[lane] = before[lane] + (reward - arm.level) * unit

    def fill(
        blocks: Any,
        start: int,
        pulls: Any,
        means: Array,
        levels: Array,
        traits: Array,
        table: Array,
        scales: Array,
        checkpoints: Array,
        best: int,
        out: Array,
    ) -> None:
        """`scales` has each arm's 1/σ, and whether it has squares. `checkpoints` has each one's
        number of ranges, whether it has a last range, and its round."""
        block, (count, arms) = blocks[0], levels.shape
        ranges = int(checkpoints[-1, 0])
        for group in range(len(out)):
            first = group * LANES
            used = min(count - first, LANES)
            for lane in range(used):
                block.streams.replication[lane] = start + first + lane
            for turn in range(arms):
                k = (best + turn) % arms  # the best goes first, as the others need its column
                block.traits[:], most = traits[k], 0
                block.scale, block.squares = scales[k]
                for lane in range(used):
                    block.level[lane] = levels[first + lane, k] - traits[k, 0]
                    most = max(most, pulls[-1, first + lane, k])
                depth = _ENDS[ranges] if k == best else min(most, _ENDS[ranges])
                read(block, used, k, depth, table)
                for j in range(1, ranges + 1 if k == best else 0):
                    for lane in range(used):
                        z = block.sums[_ENDS[j], lane] / np.sqrt(_ENDS[j])
                        block.best[j, lane] = min(max(z, -_CLIP), _CLIP)
                for c in range(len(checkpoints)):
                    for lane in range(used):
                        n = pulls[c, first + lane, k]
                        error = means[c, first + lane, k] - levels[first + lane, k]
                        block.pulls[lane] = n
                        block.total[lane] = n * error * block.scale if n else 0.0
                    own, last, rounds = checkpoints[c]
                    _write(block, used, int(own), last, rounds, 1.0 * (k != best), out[group, c, k])

    def given(kind: Any, dimensions: int) -> Any:
        return types.Array(kind, dimensions, "A", readonly=True)

    real, matrix = types.float64, types.float64[:, ::1]
    sample = _COUNT, given(_COUNT, 3), given(real, 3), given(real, 2)
    arms = matrix, _VECTOR, matrix, matrix, _COUNT
    return jit(fill, numba.void(_BLOCK_TYPE[::1], *sample, *arms, real[:, :, :, :, ::1]))


def has_martingales(arms: Arms) -> bool:
    """Whether every pull gives an independent draw of finite variance."""
    return not (arms.may_run_out or arms.may_be_missing) and bool(np.isfinite(arms.sds).all())


class Martingales:
    """Those of one cell at some `rounds`. `sizes` says how many each arm has at each round."""

    def __init__(self, data: Replications, rounds: Any) -> None:
        self._arms = arms = data.arms
        count, sds = len(arms), np.array(arms.sds)
        # A job that draws its batches' totals does not read the table.
        depth = 0 if segments_of(arms, data.design) else np.asarray(rounds) / count
        ranges = np.searchsorted(_ENDS[1:], depth, "right")
        # Under drift, an arm's total does not tell what its rewards' means were.
        self._checkpoints = np.stack(np.broadcast_arrays(ranges, not arms.drift, rounds), 1) * 1.0
        self.sizes = (_OF_LAST + _OF_RANGE * self._checkpoints[:, 0]).astype(int).tolist()
        traits, self._table = arms.layout()
        self._traits = traits.view(float).reshape(count, -1)
        # M² - n needs the true σ, which may move with a mean that is drawn.
        squares = (sds > 0) & (np.array(arms.kurtoses) <= _HEAVIEST) & (not arms.random_means)
        self._scales = np.c_[np.divide(1, sds, out=np.zeros(count), where=sds > 0), squares]
        self._best = int(np.argmax(data.design.sign * np.array(arms.centres)))
        self._block = aligned((1,), _BLOCK)
        self._block.view(np.uint8)[:] = 0
        self._block["streams"]["seed"], self._block["shape"] = data.seed, arms.shape

    def __call__(self, sample: Sample) -> Array:
        """As groups of `LANES` replications × rounds × K × the largest of `sizes` × `LANES`."""
        arms, (checkpoints, count, _) = self._arms, sample.pulls.shape
        levels = np.broadcast_to(arms.means, (count, len(arms))) if arms.drift else sample.truth[-1]
        out = np.empty((-(-count // LANES), checkpoints, len(arms), self.sizes[-1], LANES))
        constants = self._traits, self._table, self._scales, self._checkpoints, self._best
        _kernel(arms.sampler)(self._block, *sample[:3], levels, *constants, out)
        return out
