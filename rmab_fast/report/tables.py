"""Estimates with their errors, laid out as tables of text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rmab_fast.model.arms import Arms
    from rmab_fast.model.design import Design
    from rmab_fast.simulation import Result

Row = Mapping[str, Any]
"""A row of a summary or of curves, as `pyarrow.Table.to_pylist` gives it."""

MISSING = "-"
_MOST_ROWS = 60
_FIRST_METRICS = ("bias", "covariance_bias", "rmse", "type1_error", "power", "coverage", "width")


class Estimate(NamedTuple):
    """A value and its standard error. As text, both end at the error's second digit."""

    value: float | None
    error: float | None = None

    def __str__(self) -> str:
        value, error = self
        if value is None or not math.isfinite(value) or not error:
            return text_of(value)
        if not math.isfinite(error):
            return f"{text_of(value)} ± ?"
        decimals = 1 - math.floor(math.log10(float(f"{error:.2g}")))
        if decimals > 9 or abs(value) >= 1e15:
            return f"{value:.4g} ± {error:.2g}"
        return f"{value:z,.{max(decimals, 0)}f} ± {error:,.{max(decimals, 0)}f}"


def text_of(value: Any) -> str:
    """One entry of a table. Control characters are spelled out, so a terminal obeys none."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    if isinstance(value, float):
        return f"{value:z,.4g}" if not 1e4 <= abs(value) < 1e15 else f"{value:,.0f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


class Table(NamedTuple):
    """Rows of text, numbers, `Estimate`s or None. `str` aligns them, numbers to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""

    def __str__(self) -> str:
        columns = []
        for name, *values in zip(self.header, *self.rows, strict=True):
            texts = list(map(text_of, (name, *values)))
            width = max(map(len, texts))
            pad = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
            columns.append([pad(texts[0], width), "-" * width, *(pad(t, width) for t in texts[1:])])
        lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return "\n".join([text_of(self.title), *lines] if self.title else lines)

    def shortened(self, most: int = _MOST_ROWS) -> "Table":
        """Its first rows, under a title that says so if any are left out."""
        if len(self.rows) <= most:
            return self
        title = f"{self.title} (the first {most} of {len(self.rows):,} rows)"
        return Table(self.header, self.rows[:most], title)


def estimate_of(row: Row) -> Estimate:
    return Estimate(row["estimate"], row["mcse"])


def target_of(row: Row, labels: Sequence[str]) -> str:
    """The arm or the contrast that a row is about, by name."""
    return " - ".join(labels[row[part]] for part in ("arm", "versus") if row.get(part) is not None)


def by_metric(title: str, header: Sequence[str], rows: Iterable[tuple[tuple, Row]]) -> Table:
    """A line for each key, whose parts are named in `header`, and a column for each metric."""
    lines: dict[tuple, dict[str, Estimate]] = {}
    for key, row in rows:
        if row["metric"] != "undefined" or row["estimate"]:
            lines.setdefault(key, {})[row["metric"]] = estimate_of(row)
    found = dict.fromkeys(metric for line in lines.values() for metric in line)
    metrics = list(dict.fromkeys(m for m in (*_FIRST_METRICS, *found) if m in found))
    body = [[*key, *map(line.get, metrics)] for key, line in lines.items()]
    return Table([*header, *metrics], body, title)


def summary_tables(summary: Iterable[Row], arms: "Arms") -> list[Table]:
    """One cell's summary: the whole experiment, the arms, then each method."""
    labels, means = arms.labels, arms.means
    whole: list[tuple[str, Estimate]] = []
    methods: dict[str | None, list[tuple[tuple, Row]]] = {None: []}
    for row in summary:
        if row["arm"] is None:
            name = row["metric"] + f" ({row['method']})" * bool(row["method"])
            whole.append((name, estimate_of(row)))
        else:
            truth = () if row["method"] else (means[row["arm"]],)
            methods.setdefault(row["method"], []).append(((target_of(row, labels), *truth), row))
    tables = [
        Table(["metric", "estimate"], whole, "Experiment"),
        by_metric("Arms", ["arm", "mean at round 1" if arms.drift else "mean"], methods.pop(None)),
        *(by_metric(f"Method {name}", ["target"], rows) for name, rows in methods.items()),
    ]
    return [table for table in tables if table.rows]


def curve_tables(curves: Sequence[Row], labels: Sequence[str]) -> list[Table]:
    """One cell's curves: the whole run at each checkpoint, then each arm."""
    whole = (((row["round"],), row) for row in curves if row["arm"] is None)
    arms = (((target_of(r, labels), r["round"]), r) for r in curves if r["arm"] is not None)
    return [
        by_metric("Experiment by round", ["round"], whole),
        by_metric("Arms by round", ["arm", "round"], arms),
    ]


def describe(
    arms: "Arms", design: "Design", replications: int, seed: int, tables: Iterable[Table]
) -> str:
    """What was simulated, and its tables."""
    heading = (
        f"{arms!r}\n{design!r}\n{replications:,} replications, seed {seed}. "
        "Estimates are ± one Monte Carlo standard error."
    )
    return "\n\n".join([heading, *map(str, tables)])


def describe_result(result: "Result") -> str:
    """What `print(result)` shows."""
    tables = map(Table.shortened, summary_tables(result.summary().to_pylist(), result.arms))
    return describe(result.arms, result.design, len(result), result.seed, tables)
