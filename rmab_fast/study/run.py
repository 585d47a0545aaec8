"""`load`, and the `Run` that it returns."""

import warnings
from contextlib import suppress
from functools import cache, cached_property
from os import PathLike
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rmab_fast.errors import InputError, unknown
from rmab_fast.inference.summary import Analysis
from rmab_fast.machine import memory_limit
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.spreadsheet import write_csv
from rmab_fast.study.cell import Cell
from rmab_fast.study.derived import Derived
from rmab_fast.study.descriptions import descriptions
from rmab_fast.study.labels import labelled
from rmab_fast.study.parquet import DamagedFileError, opened, pieces_of
from rmab_fast.study.paths import output_file
from rmab_fast.study.rows import SCHEMAS, empty_table
from rmab_fast.study.store import PARTS, Store
from rmab_fast.study.tallies import Totals
from rmab_fast.tabular import MOST_ROWS, Table, Tabular

_TABLES = ("parameters", "summary", "curves", "comparisons", "replications", "traces")
_ROW_BYTES = {"replications": 110, "traces": 48}  # in memory, at least


class IncompleteRunWarning(UserWarning):
    """A run was loaded before its sweep had finished."""


class Run(Tabular):
    """A run folder's tables, as Arrow tables that are read on first use.

    `complete` is False until every study that was started in the folder has finished; the
    tables then hold what is done. `imprecise` names the cells that reached their cap on
    replications before their precision target.
    """

    def __init__(self, store: Store, manifest: dict[str, Any]) -> None:
        self.path, self._manifest, studies = store.path, manifest, manifest["studies"].values()
        # The folder may grow later. Parts never change, so listing them now fixes what is read.
        self._parts = {folder: store.parts(folder) for folder in PARTS}
        written = manifest.get("tables", {}).items() & store.table_sizes().items()
        self._stamps = {table: self._stamp(table) for table, _ in written}
        whole = set(manifest["parts"]) <= set(store.part_names())
        self.complete: bool = whole and all(study["finished"] for study in studies)
        self.imprecise: list[str] = [cell for study in studies for cell in study["imprecise"]]
        self.versions: dict[str, str] = manifest["versions"]
        self.format_version: int = manifest["format_version"]

    def _stamp(self, table: str) -> tuple[int, ...] | None:
        with suppress(FileNotFoundError):
            status = (self.path / f"{table}.parquet").stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    @cached_property
    def _derived(self) -> Derived:
        return Derived(self._manifest, Totals().update(self._parts["tallies"]))

    def _table(self, table: str) -> pa.Table:
        """The stored table if it is current and undamaged, or else one made from the tallies."""
        if self.complete and (stamp := self._stamps.get(table)) and stamp == self._stamp(table):
            with suppress(DamagedFileError), opened(self.path / f"{table}.parquet") as file:
                return file.read().replace_schema_metadata()
        return pa.concat_tables(self._derived.chunks(table))

    @cached_property
    def parameters(self) -> pa.Table:
        """A row for each cell: its id, its parameters and its count of replications."""
        cells = self._table("cells")
        return cells if "design" in cells.column_names else labelled(cells)

    @cached_property
    def summary(self) -> pa.Table:
        """Each cell's parameters and metrics."""
        return self._table("summary")

    @cached_property
    def curves(self) -> pa.Table:
        """Bias, pulls and regret at each cell's checkpoints."""
        return self._table("curves")

    @cached_property
    def comparisons(self) -> pa.Table:
        """Each metric minus its value in the cell's baseline, with the paired standard error."""
        return self._table("comparisons")

    @cached_property
    def replications(self) -> pa.Table:
        """A row for each replication of every cell; `read` takes one cell's."""
        return self.read("replications")

    @cached_property
    def traces(self) -> pa.Table:
        """A row for each round of the cells that kept traces; `read` takes one cell's."""
        return self.read("traces")

    def read(self, table: str, cell: Cell | str | None = None) -> pa.Table:
        """The "replications" or "traces" of one cell, or of all, in order."""
        order = {name: place for place, name in enumerate(self._manifest["cells"])}
        if table not in SCHEMAS:
            raise unknown("table", table, SCHEMAS)
        if cell is not None:
            name = cell.id if isinstance(cell, Cell) else cell
            if name not in order:
                raise InputError(f"{self.path} has no cell {name!r}")
            order = {name: 0}
        wanted = {}
        for path in self._parts[table]:
            with opened(path, footer_only=True) as file:
                pieces = pieces_of(file)
                if any(piece.cell in order for piece in pieces):
                    wanted[path] = pieces, file.metadata.num_rows * _ROW_BYTES[table]
        if (size := sum(size for _, size in wanted.values())) > memory_limit():
            raise InputError(
                f"these {table} need over {size / 1e9:,.0f} GB, more than fits in memory: read one "
                f"cell's, or query the files in {self.path / table} with DuckDB or polars"
            )
        slices = {}
        for path, (pieces, _) in wanted.items():
            with opened(path) as file:
                rows, first = file.read(), 0
            for piece in pieces:
                if piece.cell in order:
                    slices[order[piece.cell], piece.start] = rows.slice(first, piece.rows)
                first += piece.rows
        tables = [slices[key] for key in sorted(slices)] or [empty_table(table)]
        return pa.concat_tables(tables, promote_options="default").replace_schema_metadata()

    @cached_property
    def cells(self) -> list[Cell]:
        """Every cell in the folder, with the count of replications that its summary has."""
        records, counts = self._manifest["cells"], self.parameters["replications"].to_pylist()
        shared = cache(lambda kind, key: kind.from_dict(self._manifest["shared"][key]))
        designs = {name: Design.from_dict(record["design"]) for name, record in records.items()}
        cells = []
        for (name, record), count in zip(records.items(), counts, strict=True):
            cell = Cell(
                shared(Arms, record["arms"]),
                designs[name],
                shared(Analysis, record["analysis"]),
                replications=count,
                checkpoints=tuple(record["checkpoints"]),
                quantiles=tuple(record.get("quantiles", ())),
                traces="traces" in record["views"],
                baseline=designs.get(record["baseline"]),
                **{key: record["settings"][key] for key in ("seed", "start", "stream_version")},
            )
            vars(cell)["id"] = name  # as stored, even if designs have gained settings since
            cells.append(cell)
        return cells

    @cached_property
    def descriptions(self) -> dict[str, str]:
        """The docstring of each kind of part in the run."""
        known = {}
        with suppress(InputError):  # a user's own classes may not be here
            known = descriptions(p for c in self.cells for p in (c.arms, c.design, c.analysis))
        return known | self._manifest.get("descriptions", {})

    def to_arrow(self, table: str = "summary") -> pa.Table:
        """One of the run's tables, with each row's `design` and `setting`."""
        if table not in _TABLES:
            raise unknown("table", table, _TABLES)
        rows, cells = getattr(self, table), self.parameters
        places = pc.index_in(rows["cell"], cells["cell"])
        for name in ("design", "setting"):
            if name not in rows.column_names:
                rows = rows.append_column(name, cells[name].take(places))
        return rows

    def tables(self, *metrics: str, **where: Any) -> list[Table]:
        """A table for each setting, with a row for each design and a column for each metric.

        By default the `metrics` are the main ones. `where` picks cells by their parameters.
        """
        from rmab_fast.report.overview import overview_tables
        from rmab_fast.report.selection import Selection

        return overview_tables(Selection(self, **where), metrics)

    def _preview(self) -> list[Table]:
        from rmab_fast.report.overview import overview_tables
        from rmab_fast.report.selection import Selection

        if not any(self.parameters["replications"].to_pylist()):
            return []
        cells = Selection(self)
        return overview_tables(cells.keeping(cells.places[:MOST_ROWS]), ())

    def _heading(self) -> str:
        cut = len(self.parameters) > MOST_ROWS
        return str(self) + f". The first {MOST_ROWS} cells follow." * cut

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the summary as CSV. Lists become JSON, and an undefined number is left empty."""
        path = output_file(path, ".csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(path, self.summary)

    def _remedy(self) -> str:
        studies = self._manifest["studies"]
        names = [repr(name) for name, study in studies.items() if name and not study["finished"]]
        return "run its sweep again to finish it" + f" (unfinished: {', '.join(names)})" * bool(
            names
        )

    def __str__(self) -> str:
        counts = self.parameters["replications"].to_pylist()
        lines = [f"{self.path}: {_cells(len(counts))}, {sum(counts):,} replications"]
        if not self.complete:
            lines.append(f"incomplete: {self._remedy()}")
        if self.imprecise:
            shown = ", ".join(self.imprecise[:5]) + ", ..." * (len(self.imprecise) > 5)
            count = len(self.imprecise)
            lines.append(f"{count:,} reached max_replications before the precision target: {shown}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        state = "" if self.complete else ", incomplete"
        return f"<Run: {_cells(len(self._manifest['cells']))} in {self.path}{state}>"


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * (count != 1)}"


def load(out: str | PathLike[str]) -> Run:
    """Read the run folder that `sweep` or `Result.to_parquet` wrote. It warns if unfinished."""
    store = Store(out)
    if (manifest := store.manifest()) is None:
        raise InputError(f"there is no run in {out}")
    run = Run(store, manifest)
    if not run.complete:
        message = f"the run in {out} is incomplete: {run._remedy()}"
        warnings.warn(message, IncompleteRunWarning, stacklevel=2)
    return run
