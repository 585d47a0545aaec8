"""One analysis for each group of a table's rows, such as each experiment in a file of many."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from rmab_fast.errors import InputError
from rmab_fast.logs.header import FILTER
from rmab_fast.logs.naming import ArmsGiven, arranged
from rmab_fast.logs.reading import as_log, check_arguments, log_of
from rmab_fast.logs.rows import Rows, read_rows, reading_from
from rmab_fast.logs.setting import Setting
from rmab_fast.model.log import Log
from rmab_fast.model.spec import validated
from rmab_fast.tabular import Tabular, text_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rmab_fast.logs.analysis import Findings

Key = str | tuple[str, ...]
"""A group's label as text, or its labels if the rows are grouped by several columns."""


@dataclass(frozen=True, eq=False)
class FindingsByGroup(Mapping[Key, "Findings"], Tabular):
    """Each group's `Findings`, under its labels in the columns `by`.

    `refused` holds the reason for each group that could not be analysed.
    """

    by: tuple[str, ...]
    groups: Mapping[Key, "Findings"]
    refused: Mapping[Key, str]

    def __getitem__(self, key: Any) -> "Findings":
        return self.groups[tuple(map(str, key)) if isinstance(key, tuple) else str(key)]

    def __iter__(self) -> Iterator[Key]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def labels(self, key: Key) -> dict[str, str]:
        """A group's label under each title in `by`."""
        return dict(zip(self.by, [key] if isinstance(key, str) else key, strict=True))

    @property
    def table(self) -> pa.Table:
        """All the groups' rows after their labels, and a row for each group that was refused."""
        tables = {key: findings.table for key, findings in self.items()}
        schema = next(iter(tables.values())).schema
        for key, reason in self.refused.items():
            tables[key] = pa.Table.from_pylist([{"refused": reason}], schema)
        whole = pa.concat_tables(tables.values()).combine_chunks()
        sizes = list(map(len, tables.values()))
        for i, title in enumerate(self.by):
            labels = np.repeat([self.labels(key)[title] for key in tables], sizes)
            whole = whole.add_column(i, f"by_{title}" if title in schema.names else title, [labels])
        return whole

    def to_arrow(self) -> pa.Table:
        """Its `table`."""
        return self.table

    def _heading(self) -> str:
        return f"Findings by {', '.join(self.by)}. Print them to see what each method assumes."

    def plot(self, ax: Any = None) -> "Figure":
        """One forest plot of all the groups."""
        tables = []
        for key, findings in self.items():
            group, table = ", ".join(self.labels(key).values()), findings.table
            arms = [f"{group}: {arm}" for arm in table["arm"].to_pylist()]
            tables.append(table.set_column(table.column_names.index("arm"), "arm", [arms]))
        methods = {m: text for found in self.values() for m, text in found.assumptions.items()}
        return replace(findings, table=pa.concat_tables(tables), assumptions=methods).plot(ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write CSV, JSON or the forest plot (PNG, SVG, PDF), as the path's suffix says."""
        from rmab_fast.report.saving import save_findings

        save_findings(self, path)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        def heading(key: Key) -> str:
            text = text_of(", ".join(f"{t} = {label}" for t, label in self.labels(key).items()))
            return f"{text}\n{'=' * len(text)}"

        parts = [f"{heading(key)}\n{findings}" for key, findings in self.items()]
        parts += [f"{heading(k)}\nNot analysed: {text_of(why)}" for k, why in self.refused.items()]
        if len(self) > 1:
            parts.append(f"Nothing is corrected for looking at {len(self):,} groups.")
        return "\n\n".join(parts)


def _split(rows: Rows, by: tuple[str, ...]) -> dict[Key, np.ndarray]:
    """Each group's places among the rows, with the groups in order of appearance."""
    labels: dict[str, pa.Array] = {}
    for title in by:
        codes, spellings = rows.columns[FILTER + title].labels()
        labels[str(len(labels))] = pa.array(spellings).take(codes)
    table = pa.table(labels | {"place": np.arange(len(rows))})
    found = table.group_by(list(labels), use_threads=False).aggregate([("place", "list")])
    keys = zip(*(found[name].to_pylist() for name in labels), strict=True)
    groups = zip(keys, (cell.values.to_numpy() for cell in found["place_list"]), strict=True)
    ordered = sorted(groups, key=lambda group: group[1][0])
    return {key if len(by) > 1 else key[0]: places for key, places in ordered}


def analyze_groups(
    analyze: Callable[..., Any],
    log: Any,
    design: Any,
    by: Any,
    reading: dict[str, Any],
    **arguments: Any,
) -> FindingsByGroup:
    """`analyze` each group of rows, with the file read once. One refusal does not stop the rest."""
    by = validated("by", [by] if isinstance(by, str) else by, tuple[str, ...])
    if isinstance(log, Log) or not by:
        raise InputError("by: should name columns of a file or a data frame")
    check_arguments(reading, analyze)
    own = {name: arguments[name] for name in ("arms", "family", "sd", "seed")}
    arms = validated("arms", Setting.of(design, **own).arms, ArmsGiven | None)
    logs, refused = {}, {}
    with reading_from(log):
        rows = read_rows(log, by, **reading)
        if not len(rows):
            raise InputError("the log has no outcomes to analyse")
        # Taking rows from a column in many chunks would join the chunks again for every group.
        rows = rows.take(np.arange(len(rows)))
        for key, places in _split(rows, by).items():
            try:
                logs[key] = log_of(rows.take(places), arms)
            except InputError as error:
                refused[key] = str(error)

    # The arms keep one order throughout, so that a contrast has the same sign in every group.
    rank = {n: i for i, n in enumerate({n: 0 for part in logs.values() for n in part.names or ()})}
    groups, progress = {}, arguments.pop("progress")
    for i, (key, part) in enumerate(logs.items()):
        order = arms or arranged(sorted(part.names or (), key=rank.__getitem__))
        try:
            groups[key] = analyze(as_log(part, order, {}, analyze), design, **arguments)
        except InputError as error:
            refused[key] = str(error)
        if progress:
            progress((i + 1) / len(logs))
    if not groups:
        key, reason = next(iter(refused.items()))
        raise InputError(f"no group could be analysed. For {key!r}: {reason}")
    titles = tuple(rows.columns[FILTER + title].title for title in by)
    return FindingsByGroup(titles, groups, refused)
