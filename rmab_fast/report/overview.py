"""The main metrics of many cells side by side, for the page and for a run's own tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rmab_fast.inference.glossary import metric_name, term_of
from rmab_fast.report.estimates import Results, Values
from rmab_fast.report.selection import Selection, grouped
from rmab_fast.tabular import Estimate, Table

TESTS = ("coverage", "type1_error", "power", "familywise_error")
_ENDINGS = ("stopping_time", "hit_cap", "superiority", "futility", "best_chosen", "chosen_bias")
_MAIN = ("pseudo_regret", *TESTS, "undefined", *_ENDINGS)


class Column(NamedTuple):
    """`subject` is the method and the arm or contrast, in words."""

    metric: str
    method: str | None
    subject: str
    values: Values

    @property
    def heading(self) -> str:
        return metric_name(self.metric) + f" ({self.subject})" * bool(self.subject)


def overview_columns(results: Results, metrics: Sequence[str] = ()) -> list[Column]:
    """Every target of these metrics, or by default each method's first of the main ones.

    A metric that the glossary lacks is a user's own, and so counts as a main one.
    """
    summary, known = results.summary, results.summary.metrics()
    main = [name for name in _MAIN if name in known] + [m for m in known if not term_of(m)]
    columns = [] if metrics else [Column("largest_bias", None, "", results.largest_bias)]
    for metric in metrics or main:
        for method, keys in summary.by_method(metric).items():
            for key in keys if metrics else keys[:1]:
                if metrics or metric != "undefined" or np.nansum(summary[key].estimate):
                    columns.append(Column(metric, method, results.subject(key), summary[key]))
    return columns


def overview_tables(cells: Selection, metrics: Sequence[str]) -> list[Table]:
    """A table for each setting, with a row for each design."""
    columns = overview_columns(Results(cells), metrics)
    designs, settings, tables = cells.labels.designs(), cells.labels.settings(), []
    for setting, rows in grouped(range(len(cells)), settings.__getitem__).items():
        kept = [c for c in columns if not np.isnan(c.values.estimate[rows]).all()]
        body = [
            [designs[row], *(Estimate(*(float(a[row, 0]) for a in c.values)) for c in kept)]
            for row in rows
        ]
        tables.append(Table(["design", *(column.heading for column in kept)], body, setting))
    return tables
