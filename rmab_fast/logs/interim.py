"""One look of a running experiment, as a monitoring board reads it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rmab_fast.model.stopping import Look
from rmab_fast.tabular import Table, Tabular, text_of


@dataclass(frozen=True, eq=False)
class InterimReport(Tabular):
    """After one `round` each arm had so many `subjects`, and the design saw so many `outcomes`.

    `means` are their plain averages. `ruling` holds what a stopping rule made of them: each arm's
    probabilities, the thresholds, and each decision with its reason.
    """

    round: int
    names: tuple[str, ...]
    subjects: NDArray[np.float64]
    outcomes: NDArray[np.float64]
    means: NDArray[np.float64]
    ruling: Look | None

    def to_arrow(self) -> pa.Table:
        """A row for each arm."""
        columns: dict[str, Any] = {"arm": self.names}
        columns["subjects"], columns["outcomes"] = np.rint([self.subjects, self.outcomes]).astype(
            int
        )
        columns["mean"] = self.means
        if self.ruling:
            arms = self.ruling.arms
            columns |= {n: [arm.probabilities[n] for arm in arms] for n in arms[0].probabilities}
            # An arm with no decision of its own does not continue once the trial has ended.
            open_word = None if self.ruling.decision else self.ruling.decision.word
            columns["decision"] = [arm.decision.word if arm.decision else open_word for arm in arms]
            columns["at round"] = pa.array([arm.round or None for arm in arms], pa.int64())
            columns["reason"] = [arm.reason for arm in arms]
        return pa.table({name: pa.array(v, from_pandas=True) for name, v in columns.items()})

    def tables(self) -> list[Table]:
        title = f"The look after round {self.round:,}"
        return [table._replace(title=title) for table in super().tables()]

    @property
    def lines(self) -> list[str]:
        """The thresholds that were in force, and the decision for the whole trial."""
        if not self.ruling:
            return []
        limits = [f"{name} {value:.6g}" for name, value in self.ruling.thresholds.items()]
        return [f"Thresholds: {', '.join(limits)}."] * bool(limits) + [self.ruling.reason]

    def _heading(self) -> str:
        return "\n".join(self.lines)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.tables()), *map(text_of, self.lines)])
