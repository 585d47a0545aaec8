"""One cell of a study, and what makes it the same cell as a stored one."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from rmab_fast.inference.method import Method
from rmab_fast.inference.metrics import METRICS_VERSION
from rmab_fast.inference.summary import Analysis
from rmab_fast.inference.t_tests import TTest
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.random import STREAM_VERSION
from rmab_fast.study.precision import Precision

MEASURING = ("methods", "contrasts", "metrics", "variance_reduction")
"""The settings of an `Analysis` that say how a cell is measured. The others tell cells apart."""
HISTOGRAMS = "histograms"
"""The tallies from which quantiles are read."""

Record = dict[str, Any]
to_json = json.JSONEncoder(separators=(",", ":"), default=lambda spec: spec.to_dict()).encode


def digest(value: Any) -> str:
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:16]


shared_digest = lru_cache(maxsize=256)(digest)
"""For the parts that many cells have in common."""


@lru_cache(maxsize=256)
def ending_at(rounds: tuple[int, ...], horizon: int) -> tuple[int, ...]:
    """A cell's checkpoints: the rounds within its horizon, and the horizon."""
    return tuple(sorted({*(t for t in rounds if t < horizon), horizon}))


@dataclass(frozen=True)
class Cell:
    """A resolved design on some arms, with what the study asks about it.

    `baseline` is the design that it is compared with. Replications are numbered from `start`.
    """

    arms: Arms
    design: Design
    analysis: Analysis
    seed: int
    replications: int
    checkpoints: tuple[int, ...]
    traces: bool = False
    baseline: Design | None = None
    precision: tuple[Precision, ...] = ()
    start: int = 0
    stream_version: int = STREAM_VERSION
    quantiles: tuple[float, ...] = ()

    @cached_property
    def _identity(self) -> Record:
        test = {k: v for k, v in vars(self.analysis).items() if k not in MEASURING}
        origin = {"seed": self.seed, "start": self.start, "stream_version": self.stream_version}
        design = self.design.to_dict()
        return {"arms": shared_digest(self.arms), "design": design, "settings": test | origin}

    @cached_property
    def id(self) -> str:
        """The `cell` column of every table."""
        return digest(self._identity)

    @cached_property
    def baseline_cell(self) -> "Cell | None":
        if self.baseline is None:
            return None
        rounds = ending_at(self.checkpoints, self.baseline.horizon)
        return replace(self, design=self.baseline, checkpoints=rounds, baseline=None)

    @cached_property
    def views(self) -> dict[str, str]:
        """The tables that the cell is wanted in, each with a digest of what its rows depend on."""
        analysis = f"{METRICS_VERSION}-{shared_digest(self.analysis)}"
        curves = f"{METRICS_VERSION}-{shared_digest(self.checkpoints)}"
        views = {"replications": "", "summary": analysis, "curves": curves}
        if self.quantiles:
            views[HISTOGRAMS] = curves
        if self.analysis.variance_reduction:
            views["curves"] += "-reduced"
        if self.traces:
            views["traces"] = ""
        if self.baseline_cell:
            views["comparisons"] = f"{analysis}-{self.baseline_cell.id}"
        return views

    @property
    def most_replications(self) -> int:
        """What precision targets may raise `replications` to."""
        return max([self.replications, *(target.max_replications for target in self.precision)])

    @cached_property
    def slow_methods(self) -> list[Method]:
        """Those that may cost more than simulating does."""
        return [method for method in self.analysis.methods if not isinstance(method, TTest)]

    def record(self) -> Record:
        """The cell as a run folder lists it. Arms and analysis are named by their digests."""
        return self._identity | {
            "analysis": shared_digest(self.analysis),
            "checkpoints": self.checkpoints,
            "baseline": self.baseline_cell and self.baseline_cell.id,
            "quantiles": self.quantiles,
            "views": self.views,
        }

    def __str__(self) -> str:
        return f"{self.design!r} on {self.arms!r}"
