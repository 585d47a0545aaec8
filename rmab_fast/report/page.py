"""A run as one HTML page that needs no other file."""

import base64
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from rmab_fast.engine.run import Progress
from rmab_fast.errors import InputError
from rmab_fast.model.design import Design
from rmab_fast.report.metric_plots import (
    draw_frontier,
    draw_metrics,
    frontier,
    target_name,
    tracks,
    worst_bias,
)
from rmab_fast.report.plots import draw_bias, draw_regret
from rmab_fast.report.run_plots import MOST_GROUPS, Source, curve_groups
from rmab_fast.report.selection import Entry, Key, Names, Selection, grouped, scenarios, spread
from rmab_fast.report.style import Figure
from rmab_fast.report.tables import Table, estimate_of, summary_tables, text_of
from rmab_fast.study.paths import output_file

MOST_CELLS = 10_000
_MOST_SCENARIOS, _MOST_CURVE_GROUPS = 12, 48
_TESTS = ("coverage", "type1_error", "power", "familywise_error")
_ENDINGS = ("stopping_time", "hit_cap", "superiority", "futility", "best_chosen", "chosen_bias")
_HEADLINES = ("pseudo_regret", *_TESTS, "undefined", *_ENDINGS)
_PAIRED = "Paired differences from the baseline"
Drawing = tuple[str, Callable[[], Figure]]


class Section(NamedTuple):
    title: str
    drawings: list[Drawing]
    tables: list[Table]


def _metric_drawings(entries: Sequence[Entry], sets: dict[str, Sequence[str]]) -> Iterator[Drawing]:
    for title, metrics in sets.items():
        paired = title == _PAIRED
        if found := [metric for metric in metrics if tracks(entries, metric, paired)]:
            yield title, partial(draw_metrics, entries, found, title, paired=paired)


def _scenario(selection: Selection, entries: list[Entry], title: str, most: int) -> Section:
    groups, note = curve_groups(selection, entries, most)
    ends = any(entry.cell.design.stop or entry.cell.design.choose for entry in entries)
    estimators = {key[0] for key in tracks(entries, "bias")}
    sets: dict[str, Sequence[str]] = {
        "Tests and intervals": _TESTS,
        "Bias of each method": ("bias",) * (len(estimators) > 1),
        "Stopping and choosing": _ENDINGS * ends,
        _PAIRED: ("pseudo_regret", "bias", "coverage"),
    }
    drawings = list(_metric_drawings(entries, sets))
    for name, draw in (("Bias of the sample mean", draw_bias), ("Regret", draw_regret)):
        if groups:
            drawings.append((name, partial(draw, groups, name + note)))
    if len(entries) == 1:
        return Section(title, drawings, [])
    best = _overview(frontier(entries), Names(entries), ("pseudo_regret",), "On the frontier")
    frontier_plot = "Bias-regret frontier", partial(draw_frontier, entries)
    return Section(title, [frontier_plot, *drawings], [best.shortened()])


def _sections(selection: Selection, names: Names) -> list[Section]:
    every, outer = scenarios(selection), names.of_scenarios()
    shown, sections = spread(every, _MOST_SCENARIOS), []
    if len(every) > 1:
        whole = ("realized_regret_per_round", "best_chosen", "stopping_time")
        sets: dict[str, Sequence[str]] = {"Tests and intervals": _TESTS, "Experiments": whole}
        sections.append(Section("Every cell", list(_metric_drawings(names.entries, sets)), []))
    most = min(_MOST_CURVE_GROUPS // len(shown), MOST_GROUPS)
    for entries in shown:
        title = outer(entries[0]) if outer.parts else "Every cell"
        sections.append(_scenario(selection, entries, title, most))
    return sections


def _overview(entries: Sequence[Entry], names: Names, metrics: Sequence[str], title: str) -> Table:
    """A line for each cell, with each method's first target."""
    columns: dict[str, Key] = {}
    for metric in metrics:
        for method, (key, *_) in grouped(tracks(entries, metric), lambda key: key[0]).items():
            rows = {entry: entry.summary[key] for entry in entries if key in entry.summary}
            if metric != "undefined" or any(row["estimate"] for row in rows.values()):
                target = target_name(list(rows), key)
                columns[" ".join(filter(None, (metric, method, target and f"[{target}]")))] = key
    lines = [
        [
            entry,
            *(names.part(entry, part) for part in names.parts),
            worst_bias(entry),
            *(
                estimate_of(row) if row else None
                for row in map(entry.summary.get, columns.values())
            ),
        ]
        for entry in entries
    ]
    return Table(["cell", *names.parts, "largest bias", *columns], lines, title)


def _common(entries: Sequence[Entry]) -> dict[str, Any]:
    """The settings that every cell has, but for the parts of a design that are left out."""
    cells = [entry.cell for entry in entries]
    found: dict[str, Any] = {"arms": {id(cell.arms): cell.arms for cell in cells}.values()}
    for name, (default, _) in Design.settings().items():
        found[name] = {getattr(cell.design, name) for cell in cells}
        if found[name] == {default}:
            del found[name]
    for name in ("alpha", "alternative", "seed"):
        found[name] = {entry.parameters[name] for entry in entries}
    return {name: next(iter(values)) for name, values in found.items() if len(values) == 1}


def _details(entry: Entry) -> dict[str, list[Table]]:
    arms = entry.cell.arms
    parts = {"summary": entry.summary, "comparisons": entry.comparisons}
    return {
        name: [table.shortened() for table in summary_tables(rows.values(), arms)]
        for name, rows in parts.items()
    }


def _image(draw: Callable[[], Figure]) -> str:
    return f"data:image/png;base64,{base64.b64encode(draw()._repr_png_()).decode()}"


def write_report(run: Source, path: str | PathLike[str] | None = None, /, **where: Any) -> Path:
    """Write a run's page to `path`, by default report.html in its folder, and give the path.

    `where` keeps only the cells with these parameters, such as `policy="greedy"`.
    """
    return write_page(Selection(run, **where), path)


def write_page(
    selection: Selection, path: str | PathLike[str] | None, progress: Progress | None = None
) -> Path:
    path = output_file(path or selection.run.path / "report.html", ".html", ".htm")
    if len(selection) > MOST_CELLS:
        raise InputError(
            f"a page holds {MOST_CELLS:,} cells, not {len(selection):,}: pick some by their "
            "parameters, as in --where horizon=500"
        )
    names = Names(selection.entries)
    sections = _sections(selection, names)
    drawings, images = [draw for section in sections for _, draw in section.drawings], {}
    for done, draw in enumerate(drawings, 1):
        images[draw] = _image(draw)
        if progress:
            progress(done / len(drawings))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["text"] = text_of
    environment.tests["entry"] = lambda value: isinstance(value, Entry)
    page = environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(
        run=selection.run,
        where=selection.where,
        names=names,
        common=_common(names.entries),
        overview=_overview(names.entries, names, _HEADLINES, ""),
        sections=sections,
        images=images,
        scenarios=len(scenarios(selection)),
        most_scenarios=_MOST_SCENARIOS,
        details=_details,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
    return path
