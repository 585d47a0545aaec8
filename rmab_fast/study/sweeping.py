"""`sweep`: compute what a folder lacks of a study."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any

from rmab_fast.engine.replications import Replications
from rmab_fast.engine.run import Progress
from rmab_fast.errors import InputError
from rmab_fast.model.spec import Count, validated
from rmab_fast.simulation import default_checkpoints
from rmab_fast.study.cell import Cell, shared_digest
from rmab_fast.study.computing import compute_missing
from rmab_fast.study.derived import Derived
from rmab_fast.study.descriptions import descriptions
from rmab_fast.study.forecast import Forecast, check_room, try_out
from rmab_fast.study.grid import Study
from rmab_fast.study.parquet import provenance, write_parquet
from rmab_fast.study.run import Run
from rmab_fast.study.runners import runner
from rmab_fast.study.schedule import Held
from rmab_fast.study.store import TABLES, Store
from rmab_fast.study.tallies import Totals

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
    progress = progress or (lambda share: None)
    fingerprint, manifest = study.fingerprint(), store.manifest()
    damaged = store.damaged(store.part_names())
    if damaged or not (manifest and manifest["latest"] == fingerprint and _intact(store, manifest)):
        cells = study.cells()
        try_out(cells)
        check_room(cells, store, store.held(damaged))
        with runner(client, threads) as workers, store.writing() as manifest:
            _drop_lost_parts(store, manifest, damaged)
            held, totals = store.held(), Totals()
            _enter(manifest, study.name, cells, held)
            store.save(manifest)
            imprecise = compute_missing(store, cells, held, totals, workers, progress)
            derived = Derived(manifest, totals.update(store.parts("tallies")))
            for table in TABLES:
                with store.replacing(f"{table}.parquet") as file:
                    write_parquet(file, derived.chunks(table))
            manifest["studies"][study.name] |= {"finished": True, "imprecise": imprecise}
            manifest |= {"latest": fingerprint, "parts": store.part_names()}
            manifest["tables"] = store.table_sizes()
            store.save(manifest)
    progress(1.0)
    return Run(store, manifest)


def dry_run(study: StudyLike, out: str | PathLike[str] | None = None) -> Forecast:
    """Check a study, and say what `sweep` would compute and store. Nothing is written."""
    cells, store = as_study(study).cells(), None if out is None else Store(out)
    try_out(cells)
    held = store.held(store.damaged(store.part_names())) if store and store.manifest() else {}
    return Forecast.of(cells, held)


def _intact(store: Store, manifest: dict[str, Any]) -> bool:
    sizes = store.table_sizes()
    listed = manifest.get("tables") == sizes and manifest["parts"] == store.part_names()
    return listed and not store.damaged(f"{table}.parquet" for table in sizes)


def _drop_lost_parts(store: Store, manifest: dict[str, Any], damaged: list[str]) -> None:
    """Set damaged parts aside. A lost part may have been any study's, so none stays finished."""
    present = set(store.part_names())
    if damaged or not present.issuperset(manifest.get("parts", ())):
        for study in manifest["studies"].values():
            study["finished"] = False
    # They are checked again, since another sweep may have replaced them before we had the lock.
    for name in store.damaged(present.intersection(damaged)):
        warnings.warn(
            f"{name} was damaged, and is now {store.set_aside(name)}. What this study needs of it "
            "will be computed again",
            stacklevel=3,
        )


def _enter(manifest: dict[str, Any], name: str, cells: list[Cell], held: Held) -> None:
    """List a study's cells last, and forget those that nobody wants and that have no results."""
    records = {cell.id: cell.record() for cell in cells}
    manifest["studies"][name] = {"finished": False, "imprecise": [], "cells": list(records)}
    kept = {cell for _, cell, _ in held}.union(*(s["cells"] for s in manifest["studies"].values()))
    others = {k: v for k, v in manifest["cells"].items() if k in kept and k not in records}
    parts = {id(part): part for cell in cells for part in (cell.arms, cell.analysis)}
    manifest["shared"] |= {shared_digest(part): part.to_dict() for part in parts.values()}
    described = descriptions([*parts.values(), *(cell.design for cell in cells)])
    manifest["descriptions"] = manifest.get("descriptions", {}) | described
    manifest |= provenance() | {"cells": others | records, "latest": None, "parts": []}


def save_result(result: Replications, path: str | PathLike[str], **analysis: Any) -> Run:
    """Store a result as a one-cell run. It is simulated again, a chunk at a time."""
    rounds = tuple(result.checkpoints.tolist())
    usual = default_checkpoints(len(result.arms), result.design.horizon)
    study = Study(
        arms=result.arms,
        design=result.design,
        seed=result.seed,
        start=result.start,
        replications=len(result),
        checkpoints=rounds if len(rounds) > 1 else usual,
        traces=result.arm_trace is not None,
        **analysis,
    )
    return sweep(study, path)
