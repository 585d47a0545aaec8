"""Charts that compare cells by their final metrics."""

from collections.abc import Sequence

import numpy as np

from rmab_fast.inference.glossary import metric_name
from rmab_fast.report.charts import Chart, Layout, Panel, most_in_a_group, ranked
from rmab_fast.report.estimates import Array, Results, Values
from rmab_fast.report.selection import grouped
from rmab_fast.study.labels import PARTS, Labels, column_name, in_design
from rmab_fast.words import rounded

_MOST_PANELS, _MOST_SERIES, _MOST_ROWS = 12, 14, 40
_LOG_RATIO = 15  # values that span this factor get a log scale


def kinds(labels: Labels) -> list[str]:
    """Each design without its parts' settings. A sample keeps at least one cell of each."""
    return labels.names(PARTS)


def numeric_parameters(labels: Labels) -> list[str]:
    return [name for name in labels.varying if name != "seed" and labels.numbers(name)]


def _spans_widely(values: Array, settings: Sequence[str]) -> bool:
    if np.isnan(values).all() or np.nanmin(values) <= 0:
        return False
    groups = grouped(np.flatnonzero(~np.isnan(values)).tolist(), settings.__getitem__).values()
    return any(values[rows].max() > _LOG_RATIO * values[rows].min() for rows in groups)


def _settings_and_series(labels: Labels, x: str | None, overlay: bool) -> tuple[list[str], ...]:
    """With `overlay`, all settings share a panel, and a series is a design in a setting."""
    if not overlay:
        return labels.settings(x), labels.designs(x)
    varying = {name for name in labels.varying if not in_design(name)} - {x}
    common = [name for name in labels.columns if not in_design(name) and name not in {x, *varying}]
    parts = zip(labels.designs(x), labels.names(varying), strict=True)
    return labels.names(common), [", ".join(filter(None, both)) for both in parts]


def default_parameter(labels: Labels, overlay: bool = False) -> str | None:
    """The parameter that gives the longest lines, if they are few and have three points or more."""
    lengths = {}
    for name in numeric_parameters(labels):
        settings, series = _settings_and_series(labels, name, overlay)
        if most_in_a_group(series, settings) <= _MOST_SERIES:
            lengths[name] = most_in_a_group(labels.texts(name), settings, series)
    return max(
        (name for name in lengths if lengths[name] > 2), key=lengths.__getitem__, default=None
    )


def metric_layout(results: Results, x: str | None, overlay: bool = False) -> Layout:
    """Lines over the parameter `x`, or with none, a row for each design."""
    labels = results.labels
    settings, series = _settings_and_series(labels, x, overlay)
    ranks, facets = ranked(series, settings, kinds(labels)), [""] * len(series)
    rows = Layout("rows", settings, facets, series, labels.designs(), ranks, _MOST_ROWS)
    if x is None:
        return rows
    values, name = np.array(labels.numbers(x), float), column_name(x)
    if x == "arms_means" and labels.moving_arm is not None:
        name = f"mean of arm {results.arm_name(labels.moving_arm)}"
        means = [*labels.rows[0]["arms_means"]]
        means[labels.moving_arm] = "varying"
        rows = rows._replace(settings=[f"{each}, means {rounded(means)}" for each in settings])
    log_x = _spans_widely(values, settings)
    return rows._replace(
        form="lines", most=_MOST_SERIES, x_label=name, x=values[:, None], log_x=log_x
    )


def _level(metric: str, alpha: Array, paired: bool) -> Array | None:
    if paired or "bias" in metric:
        return np.zeros_like(alpha)
    return {"coverage": 1 - alpha, "type1_error": alpha, "familywise_error": alpha}.get(metric)


def metric_panels(
    results: Results, metrics: Sequence[str], method: str | None = None, paired: bool = False
) -> tuple[str, list[Panel]]:
    """A title, and a panel for each metric, method and target."""
    table = results.comparisons if paired else results.summary
    alpha = np.array([row["alpha"] for row in results.cells.rows], float)
    sets = [k for m in metrics for by, k in table.by_method(m).items() if method in (None, by)]
    # Where panels run out, each metric and method keeps its first targets.
    count = sum(map(len, sets))
    each = count if count <= _MOST_PANELS else max(_MOST_PANELS // len(sets), 1)
    suffix = " minus the baseline's" * paired
    panels = [
        Panel(
            results.subject(key),
            metric_name(key[1]) + suffix,
            table[key],
            key[1],
            key[0],
            _level(key[1], alpha, paired),
        )
        for keys in sets
        for key in keys[:each]
    ]
    title = ", ".join(map(metric_name, metrics)) + suffix
    title += f" ({len(panels)} of {count:,} panels)" * (len(panels) < count)
    return title[0].upper() + title[1:], panels


def frontier_chart(results: Results) -> Chart:
    """Each design's largest absolute bias against its regret."""
    labels, regret = results.labels, results.summary[None, "pseudo_regret", None, None]
    settings, designs = labels.settings(), labels.designs()
    # Dots are coloured by the finest names that a legend has room for.
    choices = designs, kinds(labels), labels.names(["policy"])
    series = next((c for c in choices if len(set(c)) <= _MOST_SERIES), choices[-1])
    layout = Layout(
        "frontier",
        settings,
        [""] * len(series),
        series,
        designs,
        [0] * len(series),
        _MOST_SERIES,
        metric_name("pseudo_regret"),
        *regret,
        log_x=_spans_widely(regret.estimate[:, 0], settings),
    )
    bias = Values(abs(results.largest_bias.estimate), results.largest_bias.mcse)
    panel = Panel("", "largest absolute bias", bias, "largest_bias")
    return Chart("Bias against regret", layout, [panel])
