"""The rMAB paper's figures, under its own names for the designs."""

from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np

from rmab_fast.inference.glossary import metric_name
from rmab_fast.papers.rmab_printed import COLUMNS, EPSILONS, POLICIES
from rmab_fast.papers.saving import Jobs
from rmab_fast.report.curve_charts import curve_chart, curve_layout
from rmab_fast.report.drawing import draw
from rmab_fast.report.estimates import Results
from rmab_fast.report.selection import Entry, Selection
from rmab_fast.report.style import COLOURS, REFERENCE, Z_95, Figure, label, legend, new_panels
from rmab_fast.report.tables import Row

REGRET = "realized_regret_per_round"
_HORIZONS = (500, 10_000)
_NOMINAL = {"type1_error": 0.05, "coverage": 0.95}
_POLICIES = tuple(dict.fromkeys(POLICIES.values()))
_COLUMNS = tuple(name for name in COLUMNS.values() if name != "cMLE")
Setting = dict[tuple[str, str], Entry]
"""The cells of one set of arms and one horizon, by policy and column."""


def settings_of(selection: Selection) -> dict[tuple[str, int, int], Setting]:
    """The cells that the paper shows, by reward family, number of arms and horizon."""
    settings: dict[tuple[str, int, int], Setting] = defaultdict(dict)
    for entry in selection:
        values, cell = entry.parameters, entry.cell
        if values["randomizer_epsilon"] in (None, *EPSILONS):
            names = POLICIES[values["policy"]], COLUMNS[values["randomizer"]]
            settings[cell.arms.kind, len(cell.arms), cell.design.horizon][names] = entry
    return settings


def row_of(entry: Entry, metric: str) -> Row:
    """A metric of the paper's test of arm 0 against arm 1."""
    return entry.summary["published_t", metric, 0, 1]


def draw_tests(rows: dict[tuple[str, str, str], Row], title: str) -> Figure:
    """Bars for each metric, policy and column."""
    figure, panels = new_panels(2, title=title, panel=(5, 3.4))
    places, width = np.arange(len(_POLICIES)), 0.8 / len(_COLUMNS)
    for axes, (metric, nominal) in zip(panels, _NOMINAL.items(), strict=True):
        for index, column in enumerate(_COLUMNS):
            own = [rows[metric, policy, column] for policy in _POLICIES]
            axes.bar(
                places - 0.4 + (index + 0.5) * width,
                [row["estimate"] for row in own],
                width,
                yerr=[Z_95 * row["mcse"] for row in own],
                error_kw={"lw": 0.8},
                color=COLOURS[index],
                label=column,
            )
        axes.axhline(nominal, **REFERENCE)
        axes.set_xticks(places, _POLICIES)
        label(axes, f"{metric_name(metric)}, nominal {nominal}")
    legend(figure, panels)
    return figure


def figure_jobs(selection: Selection) -> Jobs:
    """Bias, regret and inference for each set of arms at T = 500 and 10,000, by file name."""

    jobs = {}
    for (family, arms, horizon), cells in settings_of(selection).items():
        if horizon in _HORIZONS:
            name = f"{family}-{arms}-arms-T{horizon}"
            title = f"{arms} {family.title()} arms, T = {horizon:,}"
            names = list(product(_POLICIES, _COLUMNS))
            results = Results(selection.keeping(cells[key].number - 1 for key in names))
            policies, columns = zip(*names, strict=True)
            layout = curve_layout(results)._replace(
                settings=[title] * len(names), facets=policies, series=columns
            )
            rows = {(m, *key): row_of(entry, m) for key, entry in cells.items() for m in _NOMINAL}
            jobs[f"bias-{name}"] = partial(draw, curve_chart(results, "bias", layout))
            jobs[f"regret-{name}"] = partial(draw, curve_chart(results, REGRET, layout))
            jobs[f"inference-{name}"] = partial(draw_tests, rows, f"Arm 0 minus arm 1: {title}")
    return jobs
