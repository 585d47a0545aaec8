"""Estimates with their errors, laid out as tables of text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rmab_fast.model.spec import Spec
from rmab_fast.tabular import Estimate, Table, text_of
from rmab_fast.words import rounded, words

if TYPE_CHECKING:
    from rmab_fast.model.arms import Arms
    from rmab_fast.model.design import Design
    from rmab_fast.simulation import Result

Row = Mapping[str, Any]
"""A row of a summary or of curves, as `pyarrow.Table.to_pylist` gives it."""

_FIRST_METRICS = ("bias", "covariance_bias", "rmse", "type1_error", "power", "coverage", "width")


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
    labels, means = arms.labels, arms.centres
    mean = "mean at round 1" if arms.drift else "expected mean" if arms.random_means else "mean"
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
        by_metric("Arms", ["arm", mean], methods.pop(None)),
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


def _changed(part: Spec) -> Iterator[str]:
    """The settings that are not the defaults."""
    for name, (default, _) in part.settings().items():
        if (value := getattr(part, name)) != default:
            yield part_name(value) if isinstance(value, Spec) else f"{words(name)} {rounded(value)}"


def part_name(part: Spec) -> str:
    """A part in words, such as "water filling (scale 2)"."""
    settings = "; ".join(_changed(part))
    return words(part.kind) + f" ({settings})" * bool(settings)


def design_name(design: "Design") -> str:
    return ", ".join(_changed(design))


def describe(
    arms: "Arms", design: "Design", replications: int, seed: int, tables: Iterable[Table]
) -> str:
    """What was simulated, and its tables."""
    heading = (
        f"{text_of(arms)}\n{text_of(design)}\n{replications:,} replications, seed {seed}. "
        "Estimates are ± one Monte Carlo standard error."
    )
    return "\n\n".join([heading, *map(str, tables)])


def describe_result(result: "Result") -> str:
    """What `print(result)` shows."""
    tables = map(Table.shortened, result.tables())
    return describe(result.arms, result.design, len(result), result.seed, tables)
