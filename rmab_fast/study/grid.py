"""`Study`: settings whose axes cross into cells."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from os import PathLike
from typing import Any, Self

from rmab_fast.errors import InputError, at
from rmab_fast.inference.method import Method
from rmab_fast.inference.metrics import METRICS_VERSION
from rmab_fast.inference.own import Metric
from rmab_fast.inference.quantiles import Levels
from rmab_fast.inference.summary import Analysis
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.spec import MAX_REPLICATIONS, Index, ReplicationCount, Round, Seed, validated
from rmab_fast.random import STREAM_VERSION
from rmab_fast.simulation import default_checkpoints
from rmab_fast.study.axes import check_size, crossed, expand, listed, respelled
from rmab_fast.study.cell import MEASURING, Cell, digest, ending_at
from rmab_fast.study.paths import as_path
from rmab_fast.study.precision import Precision
from rmab_fast.study.reading import read_table
from rmab_fast.study.relative import Match, changes_of

_DESIGN = {name: annotation for name, (_, annotation) in Design.settings().items()}
_OPTIONAL = {name for name, (default, _) in Design.settings().items() if default is None}
_TEST = {name: kind for name, (_, kind) in Analysis.settings().items() if name not in MEASURING}
_AXES = {"seed": Seed, **_TEST, "arms": Arms, "design": Design, **_DESIGN}
_SINGLE = {
    "replications": ReplicationCount,
    "start": Index,
    "checkpoints": tuple[Round, ...],
    "traces": bool,
    "variance_reduction": bool,
    "quantiles": Levels,
    "shared_noise": bool,
    "contrasts": Analysis.settings()["contrasts"][1],
}
_GRID_KEYS = (*_AXES, *_SINGLE, "methods", "metrics", "precision", "baseline", "match_regret")
_KEYS = (*_GRID_KEYS, "grid", "name", "plan")
_DEFAULTS = {"seed": [0], "start": 0, "traces": False, "precision": (), "quantiles": ()}
_REPLICATIONS = 1000
_STRIDE = 10_000  # leaves room to add replications later

Grid = dict[str, Any]
"""Valid settings by name. Those that can be axes are lists of values."""


def _parsed(name: str, value: Any) -> Any:
    if name in _AXES:
        return expand(name, value, _AXES[name])
    if name in _SINGLE:
        return validated(name, listed(value) if name == "checkpoints" else value, _SINGLE[name])
    if kind := {"methods": Method, "metrics": Metric, "precision": Precision}.get(name):
        return tuple(dict.fromkeys(expand(name, value, kind))) if len(listed(value)) else ()
    with at(name):
        return changes_of(value) if name == "baseline" else Match.of(value)


def _grid(table: Mapping[str, Any]) -> Grid:
    try:
        given = (item for item in table.items() if item[1] is not None or item[0] in _OPTIONAL)
        return {name: _parsed(name, value) for name, value in given}
    except InputError as error:
        # In TOML, a line belongs to the last table header above it.
        for key in _KEYS:
            if f" setting {key!r}." in str(error):
                hint = f"{key} is a setting of the study: in a file, put it above the first [table]"
                raise InputError(f"{error}. But {hint}") from None
        raise


class Study:
    """Cells to simulate, from the settings of a study file.

    Arms, policies and the other parts may be objects, tables or kind names. A list where one
    value is expected is an axis, and axes are crossed. Each table in `grid` makes its own cells,
    with the settings around it as defaults. `plan` is kept for `rmab plan`.

    What to run: `arms`, and a `design` or its settings: `policy`, `randomizer`, `horizon`, `ties`,
    `stop`, `choose`, `batches`, `delay`, `allocation`, `lower_is_better` and `opening`.
    How often: `replications`, `precision`, `seed`, `start` and `shared_noise`.
    What to measure: `methods`, `metrics`, `alpha`, `alternative`, `contrasts`, `correction`,
    `quantiles`, `variance_reduction`, `checkpoints` and `traces`.
    What to compare with: `baseline` and `match_regret`. `name` titles the report.
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = respelled(settings, _KEYS, "study setting")
        shared = dict(self.settings)
        self.name: str = validated("name", shared.pop("name", ""), str)
        self.plan: Any = shared.pop("plan", None)
        tables, around = listed(shared.pop("grid", None) or {}), _grid(shared)
        self._grids: list[Grid] = []
        for number, table in enumerate(tables, 1):
            with at(f"grid {number}"):
                table = respelled(validated("grid", table, dict), _GRID_KEYS, "grid setting")
                inherited = {name: value for name, value in around.items() if name not in table}
                self._grids.append(_DEFAULTS | inherited | _grid(table))
        sizes = ([len(grid[name]) for name in _AXES if name in grid] for grid in self._grids)
        check_size(sum(map(math.prod, sizes)))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        return cls(**table)

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML study file. The study's `name` defaults to the file's."""
        path = as_path(path, "a study file")
        with at(path):
            table = respelled(read_table(path), _KEYS, "study setting")
            return cls(**{"name": path.stem} | table)

    def replace(self, **changes: Any) -> Self:
        """A copy with some top-level settings changed. None leaves one out."""
        return type(self)(**self.settings | respelled(changes, _KEYS, "study setting"))

    def cells(self) -> list[Cell]:
        """Every cell, once, with its design resolved. Raises if any is impossible."""
        found: dict[str, Cell] = {}
        problems = dict.fromkeys(arms for grid in self._grids for arms in grid.get("arms", ()))
        places = {arms: place for place, arms in enumerate(problems)}
        for grid in self._grids:
            for cell in _cells(grid, places):
                if (other := found.setdefault(cell.id, cell)) is not cell and other != cell:
                    differs = next(k for k, v in vars(cell).items() if v != getattr(other, k))
                    raise InputError(f"two grids give different {differs} to the cell {cell}")
        for cell in list(found.values()):
            if cell.baseline_cell:
                found.setdefault(cell.baseline_cell.id, cell.baseline_cell)
        return list(found.values())

    def fingerprint(self) -> str:
        """The same for two studies only if their cells are. It costs far less than `cells`."""
        return digest([self._grids, self.name, STREAM_VERSION, METRICS_VERSION])

    def __repr__(self) -> str:
        return f"Study({', '.join(f'{name}={value!r}' for name, value in self.settings.items())})"


def _designs(grid: Grid) -> list[Design]:
    axes = {name: grid[name] for name in _DESIGN if name in grid}
    if "design" in grid:
        return [design.replace(**changes) for design in grid["design"] for changes in crossed(axes)]
    for name in ("policy", "horizon"):
        if name not in grid:
            raise InputError(f"the study needs a {name}")
    return [Design(**settings) for settings in crossed(axes)]


@cache
def _checkpoints(given: tuple[int, ...] | None, arms: int, horizon: int) -> tuple[int, ...]:
    if given is None:
        # A short horizon gets fewer, or recording them would cost more than playing the rounds.
        step = 3 if horizon < 400 else 2 if horizon < 1000 else 1
        given = default_checkpoints(arms, horizon)[::-step]
    return ending_at(given, horizon)


def _replications(grid: Grid) -> int:
    cap = max((target.max_replications for target in grid["precision"]), default=None)
    count = grid.get("replications", min(_REPLICATIONS, cap or _REPLICATIONS))
    if cap and count > cap:
        raise InputError(f"replications = {count}: should be at most max_replications, {cap}")
    if (end := grid["start"] + (cap or count)) > MAX_REPLICATIONS:
        raise InputError(f"start + replications = {end}: should be at most 2^32")
    return count


def _stride(grid: Grid, problems: int) -> int:
    """How far apart different arms' replications start, which is 0 if they share their noise.

    Shared noise smooths a curve across a few arms. More arms than replications are a sample of
    problems, whose average needs independent noise for its error to be right.
    """
    count = _replications(grid)
    if grid.get("shared_noise", problems <= count):
        return 0
    stride = max(_STRIDE, count, *(target.max_replications for target in grid["precision"]))
    if grid["start"] + problems * stride > MAX_REPLICATIONS:
        raise InputError(
            f"{problems:,} arms with their own noise need {stride:,} replication numbers each, "
            "more than the 2^32 that there are: use fewer, or set shared_noise = true"
        )
    return stride


def _cells(grid: Grid, places: Mapping[Arms, int]) -> Iterator[Cell]:
    if "arms" not in grid:
        raise InputError("the study needs arms")
    designs, rounds = _designs(grid), grid.get("checkpoints")
    if rounds and max(rounds) > (horizon := max(design.horizon for design in designs)):
        raise InputError(f"checkpoint {max(rounds)}: should not pass the horizon, {horizon}")
    measuring = {name: grid[name] for name in MEASURING if name in grid}
    tests = crossed({name: grid[name] for name in _TEST if name in grid})
    analyses = [Analysis(**measuring, **test) for test in tests]
    common = {name: grid[name] for name in ("quantiles", "traces", "precision")}
    common["replications"], stride = _replications(grid), _stride(grid, len(places))
    for outer in crossed({"seed": grid["seed"], "analysis": analyses, "arms": grid["arms"]}):
        arms, known = outer["arms"], outer["arms"].known
        common["start"] = grid["start"] + stride * places[arms]
        with at(repr(arms)):
            outer["analysis"].question(arms)
        for design in designs:
            try:
                baseline = None
                if "baseline" in grid:
                    baseline = design.replace(**grid["baseline"]).resolve(known)
                if "match_regret" in grid:
                    design = grid["match_regret"].tuned(arms, design, outer["seed"])
                design = design.resolve(known)
            except InputError as error:
                raise InputError(f"{design!r} on {arms!r}: {error}") from None
            yield Cell(
                design=design,
                baseline=None if baseline == design else baseline,
                checkpoints=_checkpoints(rounds, known.arms, design.horizon),
                **outer,
                **common,
            )
