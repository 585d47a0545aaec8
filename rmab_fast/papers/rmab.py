"""Zhao, Wang and Ji's study of randomized bandits: Table 1, section 2, and every figure."""

from pathlib import Path

from rmab_fast.engine.run import Progress
from rmab_fast.inference.metrics import SAMPLE_MEAN
from rmab_fast.papers import rmab_printed as printed
from rmab_fast.papers.compare import (
    FAMILY_ERROR,
    Comparison,
    compared,
    shipped_study,
    swept,
    threshold,
)
from rmab_fast.papers.rmab_figures import REGRET, Setting, figure_jobs, row_of, settings_of
from rmab_fast.papers.saving import save_figures, workers
from rmab_fast.report.selection import Key, Selection


def table_1(cells: Setting) -> list[Comparison]:
    keys: dict[str, Key] = {f"bias of arm {k}": (SAMPLE_MEAN, "bias", k, None) for k in range(5)}
    keys["regret"] = None, REGRET, None, None
    return [
        Comparison((*cell, name), cells[cell].summary[key], value, printed.REPLICATIONS)
        for cell, values in printed.TABLE_1.items()
        for (name, key), value in zip(keys.items(), values, strict=True)
    ]


def section_2(cells: Setting) -> list[Comparison]:
    return [
        Comparison((metric, name), row_of(cells[name, "MAB"], metric), value, printed.REPLICATIONS)
        for metric, values in printed.SECTION_2.items()
        for name, value in values.items()
    ]


def _describe(selection: Selection) -> str:
    settings = settings_of(selection)
    table, section = table_1(settings["gaussian", 5, 100]), section_2(settings["gaussian", 2, 500])
    limit = threshold(len(table + section))
    beyond = [
        ", ".join(each.names) + " (a misprint: it repeats TS's)" * (each.names == printed.MISPRINT)
        for each in table + section
        if abs(each.z or 0) > limit
    ]
    parts = [
        compared("Table 1: five Gaussian arms, T = 100", ["policy", "column", "quantity"], table),
        compared("Section 2: two Gaussian arms, T = 500", ["metric", "policy"], section),
        "Ours is ± one Monte Carlo standard error. z is ours minus the printed value, in standard\n"
        "errors of that difference. The cMLE column is sample means under GumbelNoise.\n"
        f"Of {len(table + section)} values, beyond |z| = {limit:.1f} "
        f"(family-wise {FAMILY_ERROR:.1%}): {'; '.join(beyond) or 'none'}.",
    ]
    return "\n\n".join(map(str, parts))


def reproduce(
    out: Path, *, replications: int | None = None, progress: Progress | None = None
) -> str:
    report = progress or (lambda share: None)
    study = shipped_study("rmab", replications)
    with workers(study.cells()) as pool:
        selection = swept(study, out, lambda share: report(0.75 * share))
        jobs = figure_jobs(selection)
        save_figures(jobs, out / "figures", lambda share: report(0.75 + 0.25 * share), pool)
    written = f"{len(selection)} cells are in {out}, and {len(jobs)} figures in {out / 'figures'}."
    return f"{_describe(selection)}\n{written}"
