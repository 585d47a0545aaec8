"""The plots of a run. Each takes a `Run` or its folder, and parameters that pick some cells.

`ax` is matplotlib axes to draw in: one for each panel, or one whose place the panels share.
"""

from collections.abc import Sequence
from typing import Any

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.spec import validated
from rmab_fast.report.charts import Chart
from rmab_fast.report.curve_charts import curve_chart
from rmab_fast.report.drawing import draw
from rmab_fast.report.estimates import Results
from rmab_fast.report.metric_charts import (
    default_parameter,
    frontier_chart,
    metric_layout,
    metric_panels,
    numeric_parameters,
)
from rmab_fast.report.selection import Selection, Source
from rmab_fast.report.style import Figure


def plot_bias(run: Source, /, *, ax: Any = None, **where: Any) -> Figure:
    """Each arm's bias by round, with 95% Monte Carlo bands."""
    return draw(curve_chart(Results(Selection(run, **where)), "bias"), ax)


def plot_regret(run: Source, /, *, ax: Any = None, **where: Any) -> Figure:
    """Pseudo-regret by round, under the bound of Theorem 3.1 or 3.2 where one applies."""
    return draw(curve_chart(Results(Selection(run, **where)), "pseudo_regret"), ax)


def plot_metric(
    run: Source,
    metric: str | Sequence[str],
    /,
    *,
    x: str | None = None,
    method: str | None = None,
    paired: bool = False,
    ax: Any = None,
    **where: Any,
) -> Figure:
    """One or more metrics of every cell, with 95% Monte Carlo intervals and any nominal level.

    `x` is a numeric parameter to plot against, by default the one with the most values. `paired`
    plots each cell's difference from its baseline.
    """
    results = Results(Selection(run, **where))
    metrics = validated("metric", [metric] if isinstance(metric, str) else metric, tuple[str, ...])
    table = results.comparisons if paired else results.summary
    if not table.keys:
        raise InputError("these cells have no paired differences: give the study a baseline")
    methods = {key[0] for key in table.keys if key[0]}
    if method is not None and method not in methods:
        raise unknown("method", method, methods)
    for name in metrics or [""]:
        if name not in table.metrics(method):
            raise unknown("metric", name, table.metrics(method))
    if x is not None and x not in (numeric := numeric_parameters(results.labels)):
        raise unknown("numeric parameter that varies", x, numeric)
    layout = metric_layout(results, x or default_parameter(results.labels, True), overlay=True)
    title, panels = metric_panels(results, metrics, method, paired)
    return draw(Chart(title, layout, panels), ax)


def plot_frontier(run: Source, /, *, ax: Any = None, **where: Any) -> Figure:
    """Each design's largest absolute bias against its regret, and the designs that none beats."""
    return draw(frontier_chart(Results(Selection(run, **where))), ax)
