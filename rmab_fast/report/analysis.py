"""A log's findings, as text and a forest plot."""

import math
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from rmab_fast.logs import Findings
from rmab_fast.report.tables import Row
from rmab_fast.tabular import Table, text_of

if TYPE_CHECKING:
    from rmab_fast.report.style import Figure

_NAIVE = "naive"
_MOST_PLOTTED = 100


def _target(row: Row) -> str:
    return row["arm"] if row["versus"] is None else f"{row['arm']} - {row['versus']}"


def _by_target(findings: Findings) -> list[dict[tuple, list[Row]]]:
    """The arms' rows and the contrasts', each target with its methods side by side."""
    groups: list[dict[tuple, list[Row]]] = [{}, {}]
    for row in findings.table.to_pylist():
        groups[row["versus"] is not None].setdefault((row["arm"], row["versus"]), []).append(row)
    return groups


def _decimals(rows: list[Row]) -> int:
    """Enough for three digits of the narrowest interval's width."""
    widths = [row["upper"] - row["lower"] for row in rows if row["lower"] is not None]
    least = min((width for width in widths if 0 < width < math.inf), default=0.1)
    return max(2 - math.floor(math.log10(least)), 0)


def _findings_table(
    title: str, group: dict[tuple, list[Row]], null: float | None, level: str
) -> Table:
    lines, places = [], _decimals([row for rows in group.values() for row in rows])
    spec = f"z,.{places}f" if places < 12 else ".4g"
    for rows in group.values():
        for row in rows:
            named = [_target(row), row["n"]] if row is rows[0] else ["", _Shown()]
            numbers = [row[name] for name in ("estimate", "lower", "upper")]
            shown = [None if x is None else _Shown(format(x, spec)) for x in numbers]
            p = [] if null is None else [row["p_value"] and _Shown(f"{row['p_value']:.3g}")]
            lines.append([*named, row["method"], *shown, *p])
    header = [title, "n", "method", "estimate", f"{level} from", "to"]
    return Table(header if null is None else [*header, f"p vs {null:g}"], lines)


class _Shown:
    """A number that is already text, and that a `Table` still aligns to the right."""

    def __init__(self, text: str = "") -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def _ratio_tables(group: dict[tuple, list[Row]], level: str) -> list[Table]:
    """The contrasts in relative terms, by the methods that give them so."""

    def shown(row: Row, name: str, spec: str) -> _Shown:
        parts = [row[name + part] for part in ("", "_lower", "_upper")]
        texts = [text_of(x) if x in (None, math.inf) else format(x, spec) for x in parts]
        return _Shown("{} ({} to {})".format(*texts))

    rows = [row for rows in group.values() for row in rows if row["ratio"] is not None]
    measures = {"lift": ("lift", "+z.1%")}
    if any(row["odds_ratio"] is not None for row in rows):
        measures |= {"risk ratio": ("ratio", ".3f"), "odds ratio": ("odds_ratio", ".3f")}
    lines = [
        [
            f"{row['arm']} / {row['versus']}",
            row["method"],
            *(shown(row, *m) for m in measures.values()),
        ]
        for row in rows
    ]
    return [Table(["ratio", "method", *(f"{m} ({level})" for m in measures)], lines)] * bool(lines)


def _level(findings: Findings) -> str:
    return f"{100 * (1 - findings.alpha):.6g}%"


def _shortfalls(findings: Findings) -> Iterable[str]:
    if math.inf in findings.table["upper"].to_pylist():
        yield "An unbounded interval needs more outcomes, or the rewards' sd (--sd, or sd=)."
    refused: dict[tuple[str, str], list[str]] = {}
    for row in findings.table.to_pylist():
        if row["refused"]:
            refused.setdefault((row["method"], row["refused"]), []).append(_target(row))
    for (method, reason), targets in refused.items():
        yield f"{method} has no answer for {textwrap.shorten(', '.join(targets), 200)}: {reason}."


def findings_lines(findings: Findings) -> tuple[list[str], list[str]]:
    """What is said before the tables, and after them."""
    sided = (
        ""
        if findings.alternative == "two-sided"
        else f" Tests are one-sided: {findings.alternative}."
    )
    top = [f"{findings.rounds:,} outcomes.{sided}", *findings.notes]
    if findings.correction == "holm":
        top.append("The contrasts' p-values have Holm's correction; the intervals do not.")
    bottom = [f"{method} assumes {text}." for method, text in findings.assumptions.items()]
    bottom[-1] += " If so, this is your answer (Welch's test); if not, it is for comparison only."
    return top, [*bottom, *_shortfalls(findings)]


def findings_tables(findings: Findings) -> list[Table]:
    groups, level = _by_target(findings), _level(findings)
    parts = zip(("arm", "contrast"), groups, (findings.arm_null, findings.null), strict=True)
    tables = [_findings_table(*part, level) for part in parts if part[1]]
    return tables + _ratio_tables(groups[1], level)


def describe_findings(findings: Findings) -> str:
    """What `print(findings)` shows."""
    top, bottom = ("\n".join(map(text_of, lines)) for lines in findings_lines(findings))
    return "\n\n".join([top, *map(str, findings_tables(findings)), bottom])


def forest(findings: Findings, ax: Any = None) -> "Figure":
    """Each estimate on its interval. An arrow marks a side that is unbounded."""
    from rmab_fast.report import style

    groups = zip(
        ("Arms", "Contrasts"), _by_target(findings), ("mean", "difference in means"), strict=True
    )
    panels = [(title, list(group.values()), x) for title, group, x in groups if group]
    methods = list(findings.assumptions)
    lines = min(max(len(targets) for _, targets, _ in panels), _MOST_PLOTTED)
    longest = min(max(len(_target(rows[0])) for rows in panels[-1][1]), 48)
    size = 4.2 + 0.05 * longest, 1.3 + lines * (0.1 + 0.12 * len(methods))
    if ax is None:
        figure, grid = style.new_figure(1, len(panels), panel=size)
        places = list(grid.flat)
    else:
        places = style.given_panels(ax, len(panels), len(panels))
        figure = cast("Figure", places[0].get_figure(root=True))
    for axes, (title, targets, x) in zip(places, panels, strict=True):
        if len(targets) > lines:
            title, targets = f"{title} (the first {lines})", targets[:lines]
        drawn = [(y, row) for y, rows in enumerate(targets) for row in rows if not row["refused"]]
        ends = [row[name] for _, row in drawn for name in ("estimate", "lower", "upper")]
        if title.startswith("Contrasts"):
            axes.axvline(findings.null, **style.REFERENCE)
            ends.append(findings.null)
        finite = [end for end in ends if end is not None and math.isfinite(end)] or [0.0]
        margin = 0.06 * (max(finite) - min(finite)) or 1.0
        left, right = min(finite) - margin, max(finite) + margin
        for y, row in drawn:
            i = methods.index(row["method"])
            look = style.point_style(i) | ({"color": "0.55"} if row["method"] == _NAIVE else {})
            place = y + 0.6 * (i - (len(methods) - 1) / 2) / len(methods)
            axes.plot(
                row["estimate"], place, ls="", ms=4.5, label=style.literal(row["method"]), **look
            )
            if row["lower"] is not None:
                low, high = max(row["lower"], left), min(row["upper"], right)
                axes.hlines(place, low, high, color=look["color"], linewidth=1.4)
                for end, edge, arrow in (low, left, "<"), (high, right, ">"):
                    if end == edge:
                        axes.plot(end, place, arrow, ms=5, color=look["color"], clip_on=False)
        names = [_target(rows[0]) for rows in targets]
        names = [style.literal(name if len(name) <= 48 else f"{name[:47]}…") for name in names]
        axes.set(xlim=(left, right), ylim=(len(targets) - 0.5, -0.5))
        axes.set_yticks(range(len(targets)), names)
        style.label(axes, title, f"{x}, with {_level(findings)} interval")
    style.legend(figure if ax is None else places[-1], places)
    return figure
