"""`simulate` and its `Result`."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from rmab_fast.engine.group import ARRAYS
from rmab_fast.engine.replications import Replications
from rmab_fast.engine.run import Arrays, Progress
from rmab_fast.errors import InputError
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.spec import (
    MAX_REPLICATIONS,
    Count,
    Index,
    ReplicationCount,
    Round,
    Seed,
    validated,
)
from rmab_fast.tabular import Table, Tabular

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

_CURVE_POINTS = 24
_Checkpoints = Annotated[tuple[Round, ...], BeforeValidator(lambda v: v if np.iterable(v) else [v])]


def default_checkpoints(arms: int, horizon: int) -> tuple[int, ...]:
    """Rounds from K to the horizon, evenly spaced on a log scale."""
    return tuple(np.unique(np.geomspace(arms, horizon, _CURVE_POINTS).round().astype(int)).tolist())


class Result(Replications, Tabular):
    """Simulated replications, with the tables and plots that describe them.

    `design` is the design as it ran, with everything that it left open filled in.
    """

    # Tables and plots load their libraries on first use, so that simulating does not pay for them.

    def summary(
        self,
        methods: Any = ("welch",),
        alpha: float = 0.05,
        alternative: Any = "two-sided",
        contrasts: Any = None,
        *,
        quantiles: Any = (),
        **options: Any,
    ) -> "pa.Table":
        """Each metric with its Monte Carlo standard error; see `Analysis` for the arguments.

        `quantiles`, such as [0.5, 0.9], adds those of the regrets, the pulls and the stopping time.
        """
        from rmab_fast.inference.summary import Analysis

        asked = {
            "methods": methods,
            "alpha": alpha,
            "alternative": alternative,
            "contrasts": contrasts,
        }
        return Analysis.from_dict(asked | options).summary(self, quantiles)

    def curves(self, quantiles: Any = (), *, variance_reduction: bool = False) -> "pa.Table":
        """Bias, pulls and regret at the checkpoints, with any `quantiles` of the last two.

        If none were asked for, the same replications are simulated again with about two dozen.
        """
        from rmab_fast.inference.quantiles import Counter
        from rmab_fast.inference.summary import CURVES, Analysis, tabulate
        from rmab_fast.inference.tally import tally_chunks

        measures = Analysis(variance_reduction=variance_reduction).curve_measures
        parts: Iterable[Replications] = [self]
        if len(self.checkpoints) == 1:
            rounds = default_checkpoints(len(self.arms), self.design.horizon)
            some = self.chunks(2 * len(rounds) * len(self.arms))
            parts = (part.again(range(len(part)), checkpoints=rounds) for part in some)
        count = Counter(quantiles)
        tallies = tally_chunks(map(measures, map(count, parts)))
        return tabulate([*tallies, *count.rows(curves=True)], CURVES)

    def to_arrow(self, *args: Any, **options: Any) -> "pa.Table":
        """The `summary`, with a `design` column that tells stacked results apart."""
        import pyarrow as pa

        from rmab_fast.report.tables import design_name

        table = self.summary(*args, **options)
        return table.add_column(0, "design", pa.repeat(design_name(self.design), len(table)))

    def tables(self, *args: Any, **options: Any) -> list[Table]:
        """The `summary`, laid out for reading."""
        from rmab_fast.report.tables import summary_tables

        return summary_tables(self.summary(*args, **options).to_pylist(), self.arms)

    def plot(self, metric: str | None = None, *, ax: Any = None) -> "Figure":
        """The curves, or the one of a `metric`, with 95% Monte Carlo bands.

        `ax` is matplotlib axes to draw in: one for each panel, or one whose place they share.
        """
        from rmab_fast.report.curve_charts import result_chart
        from rmab_fast.report.drawing import draw

        return draw(result_chart(self, metric), ax)

    def to_parquet(self, path: str | PathLike[str], **analysis: Any) -> None:
        """Write a run folder that `load` reads. Other arguments are those of `summary`."""
        from rmab_fast.study import save_result

        save_result(self, path, **analysis)

    def __repr__(self) -> str:
        return f"<Result: {len(self):,} replications of {self.design!r} on {self.arms!r}>"

    def _heading(self) -> str:
        from rmab_fast.report.tables import describe

        return describe(self.arms, self.design, len(self), self.seed, [])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # what IPython shows in a terminal

    def __str__(self) -> str:
        from rmab_fast.report.tables import describe_result

        return describe_result(self)


def _own_traces(out: Any, shape: tuple[int, int]) -> Arrays:
    names = ("arm_trace", "reward_trace")
    if not isinstance(out, tuple | list) or len(out) != len(names):
        raise InputError("out should be a pair of arrays, (arm_trace, reward_trace)")
    for name, array in zip(names, out, strict=True):
        kind = np.dtype(ARRAYS[name][0])
        fits = isinstance(array, np.ndarray) and (array.shape, array.dtype) == (shape, kind)
        if not (fits and array.flags.carray):
            raise InputError(
                f"out's {name} should be a writable C-ordered {kind} array of shape {shape}"
            )
    return dict(zip(names, out, strict=True))


def simulate(
    arms: Arms,
    design: Design,
    *,
    replications: int,
    seed: int,
    start: int = 0,
    checkpoints: Iterable[int] | None = None,
    traces: bool = False,
    out: tuple[np.ndarray, np.ndarray] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Run `design` on `arms`, for replications `start` to `start` + `replications` - 1.

    A replication depends only on the arms, the design, the seed and its own index. Statistics
    are kept at the rounds in `checkpoints` and at the end. `traces` keeps every round's arm and
    reward; `out`, an int16 and a float64 array of replications × horizon, receives them in place
    of new arrays. `threads` is an upper limit. `progress` is called with the share that is done.
    """
    arms = validated("arms", arms, Arms)
    design = validated("design", design, Design).resolve(arms.known)
    replications = validated("replications", replications, ReplicationCount)
    seed, start = validated("seed", seed, Seed), validated("start", start, Index)
    if start + replications > MAX_REPLICATIONS:
        raise InputError(f"start + replications = {start + replications}: should be at most 2^32")
    rounds = () if checkpoints is None else validated("checkpoints", checkpoints, _Checkpoints)
    if max(rounds, default=0) > design.horizon:
        raise InputError(f"checkpoint {max(rounds)}: should not pass the horizon, {design.horizon}")
    return Result.play(
        arms,
        design,
        replications,
        seed,
        start,
        checkpoints=rounds,
        traces=validated("traces", traces, bool) or out is not None,
        given=None if out is None else _own_traces(out, (replications, design.horizon)),
        threads=None if threads is None else validated("threads", threads, Count),
        progress=progress,
    )
