"""Everything that the page shows, as data for its scripts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rmab_fast.inference.glossary import METRICS, metric_name, term_of
from rmab_fast.inference.metrics import SAMPLE_MEAN
from rmab_fast.report.charts import COLOURS, LEAST_LOG_RATIO, MOST_BARS, Z_95, Chart
from rmab_fast.report.curve_charts import curve_chart, curve_layout
from rmab_fast.report.estimates import Estimates, Results, Values, method_name
from rmab_fast.report.metric_charts import (
    default_parameter,
    frontier_chart,
    metric_layout,
    metric_panels,
    numeric_parameters,
)
from rmab_fast.report.overview import TESTS, overview_columns
from rmab_fast.report.selection import Selection, grouped
from rmab_fast.study.labels import column_name, kind_of, owner
from rmab_fast.tabular import MOST_ROWS
from rmab_fast.words import told_apart, words

_SAMPLE_MEAN = "The plain average of an arm's rewards, with no correction for how it was sampled."
_FIVE_DIGITS = np.uint64(0xFFFF_FFF0_0000_0000)  # of a double's bits


def _terms(results: Results) -> dict[str, dict[str, tuple[str, str]]]:
    """The name and the meaning of each part and metric. A user's metric is also a part."""
    described = {SAMPLE_MEAN: _SAMPLE_MEAN} | results.cells.run.descriptions
    parts = {kind: (words(kind), text) for kind, text in described.items()}
    measured = {name: term for name in results.summary.metrics() if (term := term_of(name))}
    return {"parts": parts, "metrics": parts | METRICS | measured}


def _parameter(results: Results, column: str) -> dict[str, Any]:
    """A column's different values, as data and in words, and which of them each cell has."""
    rows, is_part = results.cells.rows, owner(column) == column
    values = [kind_of(row, column) if is_part else row[column] for row in rows]
    distinct = list(dict.fromkeys(values))
    numeric = all(value is None or type(value) in (int, float) for value in distinct)
    if numeric:
        distinct.sort(key=lambda value: (value is not None, value))
    texts = told_apart(distinct) | {None: "none"}
    places = {value: place for place, value in enumerate(distinct)}
    return {
        "column": column,
        "name": column_name(column),
        "varies": column in results.labels.varying,
        "numeric": numeric,
        "values": distinct,
        "texts": [words(texts[value]) if is_part else texts[value] for value in distinct],
        "of": [places[value] for value in values],
    }


def _estimates(results: Results, table: Estimates) -> Iterator[dict[str, Any]]:
    """The first arms and contrasts of each method and metric."""
    for keys in grouped(table.keys, lambda key: (*key[:2], key[3] is None)).values():
        for key in keys[:MOST_ROWS]:
            yield {
                "method": key[0],
                "method_name": method_name(key[0]),
                "metric": key[1],
                "metric_name": metric_name(key[1]),
                "target": results.target(key),
                "values": table[key],
                "n": table.spread_out(key, "n"),
                "left_out": len(keys[MOST_ROWS:]),
            }


def _metric_plots(results: Results) -> dict[str, Any]:
    """Any set of panels can be drawn in any of the layouts. The first of each is the default."""
    known = results.summary.defined_metrics()
    tests = [metric for metric in TESTS if metric in known]
    choices = [metric_panels(results, tests)] if len(tests) > 1 else []
    choices += [metric_panels(results, [metric]) for metric in known]
    choices += [
        metric_panels(results, [m], paired=True) for m in results.comparisons.defined_metrics()
    ]
    against = [default_parameter(results.labels), None, *numeric_parameters(results.labels)]
    layouts = [metric_layout(results, x) for x in dict.fromkeys(against)]
    return {"layouts": layouts, "choices": choices}


def _plots_of(*charts: Chart) -> dict[str, Any]:
    return {"layouts": [charts[0].layout], "choices": [(c.title, c.panels) for c in charts]}


def _lightened(chart: Chart) -> Chart:
    """Curves are most of the page. With only the digits that a plot can show, they compress."""
    short = [
        Values(*((a.view(np.uint64) & _FIVE_DIGITS).view(float) for a in p.values))
        for p in chart.panels
    ]
    panels = [p._replace(values=values) for p, values in zip(chart.panels, short, strict=True)]
    return chart._replace(panels=panels)


def page_data(cells: Selection) -> dict[str, Any]:
    results = Results(cells)
    plots = {"frontier": _plots_of(frontier_chart(results)), "metrics": _metric_plots(results)}
    if metrics := list(dict.fromkeys(metric for metric, _ in results.curves.keys)):
        layout = curve_layout(results)
        metrics.sort(key=lambda metric: metric != "pseudo_regret")
        curves = {metric: _lightened(curve_chart(results, metric, layout)) for metric in metrics}
        plots["bias"] = _plots_of(curves.pop("bias"))
        plots["curves"] = _plots_of(*curves.values())
    return {
        "name": cells.run.path.name,
        "colours": COLOURS,
        "z": Z_95,
        "most_bars": MOST_BARS,
        "least_log_ratio": LEAST_LOG_RATIO,
        "terms": _terms(results),
        "numbers": [place + 1 for place in cells.places],
        "ids": cells.ids.to_pylist(),
        "designs": results.labels.designs(),
        "settings": results.labels.settings(),
        "replications": [row["replications"] for row in cells.rows],
        "imprecise": cells.run.imprecise,
        "parameters": [_parameter(results, column) for column in results.labels.columns],
        "overview": [c._asdict() | {"heading": c.heading} for c in overview_columns(results)],
        "summary": list(_estimates(results, results.summary)),
        "comparisons": list(_estimates(results, results.comparisons)),
        "baselines": _baselines(cells),
        "plots": plots,
    }


def _baselines(cells: Selection) -> dict[str, str]:
    """The design that each cell is compared with, by the cell's id."""
    run = cells.run
    designs = dict(
        zip(*run.parameters.select(["cell", "design"]).to_pydict().values(), strict=True)
    )
    pairs = zip(*run.comparisons.select(["cell", "baseline"]).to_pydict().values(), strict=True)
    return {cell: designs.get(baseline, baseline) for cell, baseline in pairs}
