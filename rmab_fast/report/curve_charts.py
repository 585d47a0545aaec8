"""Charts of curves by round: of a run's cells, or of one result's arms."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from rmab_fast.errors import InputError, unknown
from rmab_fast.inference.glossary import level_of, metric_name
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.planning.bounds import applicable_theorem
from rmab_fast.report.charts import COLOURS, Chart, Layout, Panel, most_in_a_group, ranked
from rmab_fast.report.estimates import Array, Estimates, Results, Values
from rmab_fast.report.metric_charts import kinds
from rmab_fast.report.tables import design_name, part_name
from rmab_fast.study.labels import in_design
from rmab_fast.words import rounded

if TYPE_CHECKING:
    from rmab_fast.simulation import Result

_MOST_ARMS_IN_A_PANEL, _MOST_ARM_PANELS = 12, 5
_REGRET = "pseudo_regret"


def _round_label(curves: Estimates) -> str:
    return "round" + " (a stopped run keeps its final values)" * (("stopped", None) in curves.keys)


def _bounds(cells: Sequence[tuple[Arms, Design] | None], rounds: Array) -> dict[str, Any]:
    """A regret panel's `bound` and `bound_names`, from the theorem that applies to each cell."""
    bound, names = np.full_like(rounds, np.nan), [""] * len(cells)
    for row, cell in enumerate(cells):
        if cell and (theorem := applicable_theorem(*cell)):
            known = ~np.isnan(rounds[row])
            if (values := theorem.bound(rounds[row, known])).any():
                bound[row, known], names[row] = values, f"bound: {theorem.label}"
    return {"bound": bound, "bound_names": names} if any(names) else {}


def curve_layout(results: Results) -> Layout:
    """A curve for each design. If they are many, each policy has its own panels."""
    labels = results.labels
    settings, designs, policies = labels.settings(), labels.designs(), labels.names(["policy"])
    facets, series, count = [""] * len(designs), designs, most_in_a_group(designs, settings)
    if count > len(COLOURS) and 1 < most_in_a_group(policies, settings) <= count / 2:
        rest = [name for name in labels.varying if in_design(name) and name != "policy"]
        facets, series = policies, labels.names(rest)
    ranks = ranked(series, settings, facets, kinds(labels))
    rounds = results.curves.spread_out((_REGRET, None), "round")
    x = _round_label(results.curves), rounds
    return Layout("curves", settings, facets, series, designs, ranks, len(COLOURS), *x, log_x=True)


def curve_chart(results: Results, metric: str, layout: Layout | None = None) -> Chart:
    """One metric by round, with a panel for each of the first arms if it has one for each."""
    curves, layout = results.curves, layout or curve_layout(results)
    if not (arms := [arm for name, arm in curves.keys if name == metric]):
        raise InputError("these cells have no curves yet: run their sweep again")
    name, panels = metric_name(metric), []
    level = np.zeros(len(results.cells)) if metric == "bias" else None
    means = {row.get("arms_means") or () for row in results.cells.rows}
    for arm in arms[:_MOST_ARM_PANELS]:
        title = ""
        if arm is not None:
            own = {each[arm] for each in means if arm < len(each)}
            title = f"arm {results.arm_name(arm)}"
            title += f", mean {rounded(own.pop())}" if len(own) == 1 else ""
        panels.append(Panel(title, name, curves[metric, arm], metric, level=level))
    if metric == _REGRET and layout.x is not None:
        with suppress(InputError):  # a run with a user's own classes may be read without them
            every = results.cells.run.cells
            cells = [(every[place].arms, every[place].design) for place in results.cells.places]
            panels[0] = panels[0]._replace(**_bounds(cells, layout.x))
    title = ("bias of the sample mean" if metric == "bias" else name) + " by round"
    title += f" (first {len(panels)} of {len(arms):,} arms)" * (len(panels) < len(arms))
    return Chart(title[0].upper() + title[1:], layout, panels)


def result_chart(result: "Result", metric: str | None) -> Chart:
    """A panel for each metric. Each arm takes a row, and the whole experiment a last one."""
    table, labels = result.curves(level_of(metric or "")), result.arms.labels
    table = table.append_column("cell", pa.repeat("", len(table)))
    curves = Estimates(table, pa.array([""]), ("metric", "arm"))
    known = list(dict.fromkeys(name for name, _ in curves.keys))
    if metric is not None and metric not in known:
        raise unknown("metric", metric, known)
    arms = [*range(min(len(labels), _MOST_ARMS_IN_A_PANEL)), None]
    rounds = curves.spread_out((_REGRET, None), "round").repeat(len(arms), axis=0)
    panels = []
    for name in [metric] if metric else [m for m in known if m != "realized_regret_per_round"]:
        values = Values(*np.full((2, *rounds.shape), np.nan))
        for row, arm in enumerate(arms):
            values.estimate[row], values.mcse[row] = curves[name, arm]
        level = np.zeros(len(arms)) if name == "bias" else None
        whole = [None if arm is not None else (result.arms, result.design) for arm in arms]
        bounds = _bounds(whole, rounds) if name == _REGRET else {}
        log_y = name == "pulls"
        panels.append(
            Panel("", metric_name(name), values, name, None, level, log_y=log_y, **bounds)
        )
    series, count = ["" if arm is None else f"arm {labels[arm]}" for arm in arms], len(arms)
    settings, x = [part_name(result.arms)] * count, (_round_label(curves), rounds)
    layout = Layout("curves", settings, [""] * count, series, series, [0] * count, count, *x)
    some = f" (first {count - 1} of {len(labels):,} arms)" * (count - 1 < len(labels))
    return Chart(design_name(result.design) + some, layout._replace(log_x=True), panels)
