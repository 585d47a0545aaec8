"""What `allocate` answers: the next arms, and the look that they follow from."""

import re
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rmab_fast.logs.interim import InterimReport
from rmab_fast.model.stopping import Decision
from rmab_fast.tabular import Table, Tabular, text_of

_MOST_PRINTED = 1000


@dataclass(frozen=True, eq=False)
class Assignment(Tabular):
    """The `arm` (an index into `names`) for each of the next rounds, from round `first` on.

    `probabilities` is rounds × K, or None for a design that has none. `look` is the latest one.
    Once the experiment is over there are no rounds, `decision` says why, and `chosen` is the arm
    that the design names. At the horizon both may still be `waiting` for so many outcomes.
    """

    arm: NDArray[np.int64]
    probabilities: NDArray[np.float64] | None
    names: tuple[str, ...]
    first: int
    batch: NDArray[np.int64] | None = None
    decision: Decision | None = None
    chosen: int | None = None
    look: InterimReport | None = None
    waiting: int = 0
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> pa.Table:
        """Rows to add to the log, with their rewards blank."""
        count = len(self.arm)
        columns = {"round": self.first + np.arange(count)}
        columns |= {} if self.batch is None else {"batch": self.batch}
        columns["arm"] = pa.array(self.names).take(self.arm)
        columns["reward"] = pa.nulls(count, pa.float64())
        if self.probabilities is not None:
            for name, chances in zip(self.names, self.probabilities.T, strict=True):
                columns[f"propensity_{name}"] = chances
        return pa.table(columns)

    def to_arrow(self) -> pa.Table:
        """Its `table`."""
        return self.table

    def tables(self) -> list[Table]:
        """The look, and the new rows."""
        columns = self.table.drop_columns("reward").to_pydict()
        header = [re.sub(r"(?s)^propensity_(.*)", r"P(\1)", title) for title in columns]
        rows = Table(header, list(zip(*columns.values(), strict=True)), "The next arms")
        return (self.look.tables() if self.look else []) + [rows] * bool(rows.rows)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table as CSV or JSON, as the path's suffix says. JSON holds the look too."""
        from rmab_fast.report.saving import save_assignment

        save_assignment(self, path)

    def _ending(self) -> list[str]:
        if self.decision is None or self.chosen is None:
            return []
        last, chosen = f"after round {self.first - 1:,}", self.names[self.chosen]
        if self.waiting:
            return [
                f"The design reached its horizon {last}. Its last look waits for {self.waiting:,} "
                f"outcome{'s' * (self.waiting > 1)}: ask again when they are in, or with --final "
                f"(final=True) if they are lost. So far it would choose {chosen}."
            ]
        reason = "its stopping rule" if self.decision else "its horizon"
        return [f"The design ended {last}, by {reason}. It chooses {chosen}."]

    def _heading(self) -> str:
        return "\n".join([*self.notes, *(self.look.lines if self.look else ()), *self._ending()])

    def __repr__(self) -> str:
        rows = self.tables()[-1].shortened(_MOST_PRINTED) if len(self.arm) else None
        notes, ending = ("\n".join(map(text_of, lines)) for lines in (self.notes, self._ending()))
        return "\n\n".join(str(part) for part in (notes, self.look, rows, ending) if part)
