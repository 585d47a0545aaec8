"""One experiment's data, round by round."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rmab_fast.errors import InputError
from rmab_fast.model.spec import MAX_ARMS
from rmab_fast.tabular import MOST_ROWS, Table, Tabular

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Log(Tabular):
    """The `arm` pulled (an index from 0) and its `reward` (NaN if pending), in time order.

    `batch` labels each round's batch. `propensities` holds every arm's probability in each round
    (rounds × K), or only the pulled arm's. Simulated logs under `GumbelNoise` also tell which
    rounds the policy `explored`, and its `scores` before that noise (rounds × K).

    With `count`, a row stands for that many subjects: `reward` is their mean and `sd` their sample
    sd. Without an `sd` their outcomes are 0 or 1. `feedback` is the outcome that the design
    allocated on, if that is not the reward. `subject` numbers the subjects, so that repeats show.
    """

    arm: NDArray[np.int64]
    reward: NDArray[np.float64]
    _: KW_ONLY
    names: tuple[str, ...] | None = None
    batch: NDArray[Any] | None = None
    propensities: NDArray[np.float64] | None = None
    explored: NDArray[np.bool_] | None = None
    scores: NDArray[np.float64] | None = None
    count: NDArray[np.int64] | None = None
    sd: NDArray[np.float64] | None = None
    feedback: NDArray[np.float64] | None = None
    subject: NDArray[np.int64] | None = None

    def __post_init__(self) -> None:
        kinds = {"arm": None, "reward": float, "batch": None, "propensities": float}
        kinds |= {"explored": bool, "scores": float, "sd": float, "feedback": float}
        for name, kind in (kinds | {"count": None, "subject": None}).items():
            if (given := getattr(self, name)) is None:
                continue
            try:
                column = np.asarray(given, kind)
            except (TypeError, ValueError) as error:
                raise InputError(f"Log.{name} should hold numbers: {error}") from None
            wide = name in ("propensities", "scores")
            if not 1 <= column.ndim <= 1 + wide or len(column) != len(self.arm):
                raise InputError(
                    f"Log.{name} has shape {column.shape}: should have one entry for each round"
                )
            object.__setattr__(self, name, column)
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
        self._check_arm()
        self._refuse("reward", np.isinf(self.reward), "finite, or NaN if pending")
        if self.propensities is not None:
            valid = (self.propensities >= 0) & (self.propensities <= 1 + 1e-9)
            self._refuse("propensities", ~valid, "from 0 to 1")
        for name in "propensities", "scores":
            table = getattr(self, name)
            if np.ndim(table) == 2 and table.shape[1] != self.arms:
                raise InputError(
                    f"Log.{name} has {table.shape[1]} columns: should have one for each of the "
                    f"{self.arms} arms"
                )
        if self.feedback is not None:
            self._refuse("feedback", np.isinf(self.feedback), "finite, or NaN if pending")
        self._whole("subject", 0)
        self._whole("count", 1)
        self._check_counts()

    def _check_arm(self) -> None:
        if self.arm.dtype.kind not in "iufb":
            raise InputError("Log.arm should hold indices from 0; give the arms' names as `names`")
        told = self.names or getattr(self.propensities, "ndim", 0) == 2
        self._whole("arm", 0, (self.arms if told else MAX_ARMS) - 1, "an index")

    def _whole(self, name: str, low: int, high: int = 2**53, what: str = "a whole number") -> None:
        """Check that a column holds whole numbers in a range, and store them as integers."""
        if (column := getattr(self, name)) is None:
            return
        if column.dtype.kind not in "iufb":
            raise InputError(f"Log.{name} should hold whole numbers, not {column.dtype}")
        wrong = ~((column >= low) & (column <= high))
        if column.dtype.kind == "f":
            wrong |= column != np.floor(column)
        self._refuse(name, wrong, f"{what} from {low} to {high:,}")
        object.__setattr__(self, name, column.astype(np.int64, copy=False))

    def _check_counts(self) -> None:
        if self.count is None:
            if self.sd is not None:
                raise InputError("Log.sd is the sd of a row's subjects, so it needs their count")
        elif self.sd is None:
            successes = self.reward * self.count
            wrong = np.abs(successes - successes.round()) > 1e-9 * self.count
            wrong |= (self.reward < 0) | (self.reward > 1)
            self._refuse("reward", wrong, "a share of the row's count, or be given with an sd")
        else:
            needed = (self.count > 1) & ~np.isnan(self.reward)
            wrong = (self.sd < 0) | np.isinf(self.sd) | (needed & np.isnan(self.sd))
            self._refuse("sd", wrong, "finite and at least 0")

    def _refuse(self, name: str, wrong: NDArray[np.bool_], valid: str) -> None:
        if wrong.any():
            place = np.argwhere(wrong)[0]
            value = getattr(self, name)[tuple(place)]
            raise InputError(f"Log.{name}{place.tolist()} = {value}: should be {valid}")

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def rounds(self) -> int:
        """The number of subjects, which is the number of rows unless there are counts."""
        return len(self) if self.count is None else int(self.count.sum())

    @property
    def seen(self) -> NDArray[np.float64]:
        """The outcome that the design allocates on: the `feedback`, or else the reward."""
        return self.reward if self.feedback is None else self.feedback

    @property
    def pending(self) -> int:
        """The number of subjects for whom that outcome has not arrived."""
        blank = np.isnan(self.seen)
        return int(blank.sum() if self.count is None else self.count[blank].sum())

    @property
    def arms(self) -> int:
        """The number of arms."""
        if self.names:
            return len(self.names)
        if self.propensities is not None and self.propensities.ndim == 2:
            return self.propensities.shape[1]
        return int(self.arm.max(initial=-1)) + 1

    def to_arrow(self, rows: int | None = None) -> "pa.Table":
        """Its columns, or their first `rows`, with arms by name and pending outcomes as nulls.

        Rows of 0/1 counts have their `successes` in place of a reward, as `read_log` takes them.
        """
        import pyarrow as pa

        names = self.names or tuple(map(str, range(self.arms)))
        own = ("batch", "subject", "arm", "count", "reward", "sd", "feedback", "explored")
        columns = {n: v[:rows] for n in own if (v := getattr(self, n)) is not None}
        columns["arm"] = np.array(names, object)[columns["arm"]]
        if self.count is not None and self.sd is None:
            columns["successes"] = (columns.pop("reward") * columns["count"]).round()
            if self.feedback is not None:
                columns["feedback"] = (columns["feedback"] * columns["count"]).round()
        for title, table in ("propensity", self.propensities), ("score", self.scores):
            if table is not None and table.ndim == 2:
                columns |= {f"{title}_{name}": table[:rows, k] for k, name in enumerate(names)}
            elif table is not None:
                columns[title] = table[:rows]
        return pa.table({name: pa.array(v, from_pandas=True) for name, v in columns.items()})

    def _preview(self) -> list[Table]:
        title = f"The first {MOST_ROWS} rows" if len(self) > MOST_ROWS else ""
        return [table._replace(title=title) for table in self.tables(MOST_ROWS)]

    def _heading(self) -> str:
        return f"A log of {self.rounds:,} rounds on {self.arms:,} arms, {self.pending:,} pending."
