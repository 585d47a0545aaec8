"""`sweep`: compute what a folder lacks of a study."""

from collections.abc import Mapping
from contextlib import closing
from os import PathLike
from typing import Any

from rmab_fast.engine.replications import Replications
from rmab_fast.engine.run import Progress
from rmab_fast.errors import InputError
from rmab_fast.model.spec import Count, validated
from rmab_fast.study.cell import Cell, shared_digest
from rmab_fast.study.derived import TABLES, Derived
from rmab_fast.study.grid import Study
from rmab_fast.study.precision import next_look
from rmab_fast.study.run import Run
from rmab_fast.study.runners import Runner, runner
from rmab_fast.study.schedule import Held, batches, missing
from rmab_fast.study.store import Store, encoded, provenance
from rmab_fast.study.tallies import Totals, finished

StudyLike = Study | Mapping[str, Any] | str | PathLike[str]


def as_study(study: StudyLike) -> Study:
    if isinstance(study, str | PathLike):
        return Study.from_file(study)
    if not isinstance(study, Study | Mapping):
        raise InputError(f"study = {study!r}: should be a Study, its settings, or a file's path")
    return study if isinstance(study, Study) else Study.from_dict(study)


def sweep(
    study: StudyLike,
    out: str | PathLike[str],
    *,
    client: Any = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Run whatever the folder `out` lacks of a study, or of the study file at a path.

    `client` is a `dask.distributed` client or a scheduler's address. Without one the work runs
    here, on at most `threads` threads. `progress` is called with the share that is done.
    """
    study, store = as_study(study), Store(out)
    threads = validated("threads", threads, Count | None)
    fingerprint, manifest = study.fingerprint(), store.manifest()
    if manifest and manifest["latest"] == fingerprint and _intact(store, manifest):
        return Run(store, manifest)
    cells = study.cells()
    with runner(client, threads) as workers, store.writing() as manifest:
        held, totals = store.held(), Totals(store)
        _enter(manifest, study.name, cells, held)
        store.save(manifest)
        imprecise = _compute(cells, store, held, totals, workers, progress or (lambda share: None))
        derived = Derived(manifest, totals)
        for name in TABLES:
            table = derived.table(name)
            store.replace(f"{name}.parquet", encoded([table], table.schema))
        manifest["studies"][study.name] |= {"finished": True, "imprecise": imprecise}
        manifest |= {"latest": fingerprint, "parts": store.part_names()}
        store.save(manifest)
    return Run(store, manifest)


def _intact(store: Store, manifest: dict[str, Any]) -> bool:
    tables = all((store.path / f"{name}.parquet").exists() for name in TABLES)
    return tables and manifest["parts"] == store.part_names()


def _enter(manifest: dict[str, Any], name: str, cells: list[Cell], held: Held) -> None:
    """List a study's cells last, and forget those that nobody wants and that have no results."""
    records = {cell.id: cell.record() for cell in cells}
    manifest["studies"][name] = {"finished": False, "imprecise": [], "cells": list(records)}
    kept = {cell for _, cell, _ in held}.union(*(s["cells"] for s in manifest["studies"].values()))
    others = {k: v for k, v in manifest["cells"].items() if k in kept and k not in records}
    parts = {id(part): part for cell in cells for part in (cell.arms, cell.analysis)}
    manifest["shared"] |= {shared_digest(part): part.to_dict() for part in parts.values()}
    manifest |= provenance() | {"cells": others | records, "latest": None, "parts": []}


def first_goal(cell: Cell, held: Held) -> int:
    """The replications to reach before any precision target is next checked."""
    if not cell.precision:
        return cell.replications
    cap = max(target.max_replications for target in cell.precision)
    spans = held.get(("summary", cell.id, cell.views["summary"]), [])
    reached = max((span.stop - cell.start for span in spans), default=0)
    return min(cell.replications if reached <= cell.replications else next_look(reached), cap)


def _compute(
    cells: list[Cell], store: Store, held: Held, totals: Totals, workers: Runner, progress: Progress
) -> list[str]:
    """Fill the store, in rounds if there are precision targets. Gives the cells that missed one."""
    by_id, imprecise = {cell.id: cell for cell in cells}, set()
    goals = {cell.id: first_goal(cell, held) for cell in cells}
    while goals:
        tasks = [task for name, goal in goals.items() for task in missing(by_id[name], goal, held)]
        total = sum(task.work for task in tasks)
        with closing(workers.results(batches(tasks, workers.workers()))) as results:
            for done, parts in results:
                if parts:
                    store.add(parts)
                progress(min(done / total, 1.0))
        for cell, rows, tables, _ in tasks if any(cell.precision for cell in cells) else ():
            for table in tables:
                held[table, cell.id, cell.views[table]].append(rows)
        views = {name: by_id[name].views["summary"] for name in goals if by_id[name].precision}
        raised = {}
        for sheet in finished(totals.of("summary", views)):
            for name, *metrics in zip(sheet.cells, *sheet[2:], strict=True):
                unmet = [t for t in by_id[name].precision if not t.met(sheet.keys, *metrics)]
                cap = max((target.max_replications for target in unmet), default=0)
                if cap > goals[name]:
                    raised[name] = min(next_look(goals[name] + 1), cap)
                elif unmet:
                    imprecise.add(name)
        goals = {name: raised[name] for name in goals if name in raised}
    return [name for name in by_id if name in imprecise]


def save_result(result: Replications, path: str | PathLike[str], **analysis: Any) -> Run:
    """Store a result as a one-cell run. It is simulated again, a chunk at a time."""
    study = Study(
        arms=result.arms,
        design=result.design,
        seed=result.seed,
        start=result.start,
        replications=len(result),
        checkpoints=result.checkpoints.tolist() if len(result.checkpoints) > 1 else None,
        traces=result.arm_trace is not None,
        **analysis,
    )
    return sweep(study, path)
