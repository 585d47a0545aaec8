"""`analyze`: estimates, intervals and p-values from one log."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyarrow as pa

from rmab_fast.engine.run import Progress
from rmab_fast.errors import InputError
from rmab_fast.inference.baseline import Baseline
from rmab_fast.inference.batched_ols import BatchedOls
from rmab_fast.inference.concurrent import Concurrent
from rmab_fast.inference.logged import Logged
from rmab_fast.inference.method import Answer, Answers, Method, Question, Target
from rmab_fast.inference.multiplicity import Contrasts, Correction, holm
from rmab_fast.inference.needs import bounds_of, spread_of
from rmab_fast.inference.replay import Replay
from rmab_fast.inference.rerunning import Rerunning
from rmab_fast.inference.sequence import Sequence
from rmab_fast.inference.summary import Analysis
from rmab_fast.inference.t_tests import Naive
from rmab_fast.logs.design_check import Unlikely
from rmab_fast.logs.evidence import evidence
from rmab_fast.logs.groups import FindingsByGroup, analyze_groups
from rmab_fast.logs.keeping import keeps_none, read_record
from rmab_fast.logs.reading import as_log
from rmab_fast.logs.seeds import is_guessable
from rmab_fast.logs.setting import Setting
from rmab_fast.model.spec import Real, validated
from rmab_fast.tabular import Table, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PARTS = ("", "_lower", "_upper")
_NUMBERS = ("estimate", "lower", "upper", "p_value")
_RATIOS = tuple(name + part for name in ("lift", "ratio", "odds_ratio") for part in _PARTS)
FINDINGS = pa.schema(
    [
        *((name, pa.string()) for name in ("method", "arm", "versus")),
        ("n", pa.int64()),
        *((name, pa.float64()) for name in _NUMBERS),
        ("refused", pa.string()),
        *((name, pa.float64()) for name in _RATIOS),
    ]
)
_DRIFT_LEVEL = 0.001
_LONG_SECONDS = 60
_MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class Findings(Tabular):
    """`table` has a row for each method and target: an `arm`'s mean, less that of any `versus`.

    `assumptions` holds what each method takes for granted. `notes` tell what became of the rows,
    and what the checks of the log found.
    """

    table: pa.Table
    assumptions: Mapping[str, str]
    notes: tuple[str, ...]
    rounds: int
    alpha: float
    alternative: str
    correction: str
    null: float
    arm_null: float | None
    seed: int

    def to_arrow(self) -> pa.Table:
        """Its `table`."""
        return self.table

    def tables(self) -> list[Table]:
        """The arms, the contrasts and any ratios, as they are printed."""
        from rmab_fast.report.analysis import findings_tables

        return findings_tables(self)

    def _heading(self) -> str:
        from rmab_fast.report.analysis import findings_lines

        return "\n".join(line for lines in findings_lines(self) for line in lines)

    def plot(self, ax: Any = None) -> "Figure":
        """A forest plot, with a panel for the arms and one for the contrasts. `ax` is where."""
        from rmab_fast.report.analysis import forest

        return forest(self, ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write CSV, JSON or the forest plot (PNG, SVG, PDF), as the path's suffix says."""
        from rmab_fast.report.saving import save_findings

        save_findings(self, path)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        from rmab_fast.report.analysis import describe_findings

        return describe_findings(self)


def _checks(data: Logged) -> Iterator[str]:
    """A line for arms with no outcome, and one for a baseline that drifts."""
    if empty := np.array(data.arms.labels)[data.pulls[0] == 0].tolist():
        names = ", ".join(empty[:_MOST_NAMED]) + ", ..." * (len(empty) > _MOST_NAMED)
        yield f"{names} {'have' if len(empty) > 1 else 'has'} no outcomes."
    if (p := Baseline.of(data.periods, spread_of(data, None)).p_value) < _DRIFT_LEVEL:
        yield (
            f"The baseline drifts over time (p = {p:.1g}). Trust only methods that allow for that, "
            "and do not compare the arms' own means."
        )


def _default_methods(data: Logged, notes: list[str]) -> list[Method]:
    """The one that assumes least, then any that are sharper where more can be assumed."""
    if design := data.design:
        unfinished = data.end < design.horizon and (
            f"the design has not ended, at round {data.end:,} of {design.horizon:,}"
        )
        if not (reason := unfinished or Replay().objection(data)):
            return [Replay()]
        notes.append(f"replay is not used: {reason}.")
    batched = not design and data.batch is not None and 0 < data.batch.max() == data.period.max()
    return [Concurrent(), *[BatchedOls()] * bool(batched), Sequence()]


def _with_sd(method: Method, sd: Any) -> Method:
    """The method, told of the rewards' sd if it has a use for that and none of its own."""
    if sd is None or getattr(method, "sd", 0) is not None:
        return method
    if sd == "equal" and not isinstance(method, Rerunning | Concurrent):
        return method
    if isinstance(sd, tuple) and isinstance(method, BatchedOls):
        return method
    return method.replace(sd=sd)


def _groups(answers: Mapping[Target, Answer]) -> Iterable[tuple[list[Target], Answer]]:
    """Targets with one answer about them all, for as many at once as the method can."""
    if isinstance(answers, Answers):
        return [(targets, make(slice(None))) for targets, make in answers.groups]
    return [([target], answer) for target, answer in answers.items()]


def _columns(
    data: Logged, targets: list[Target], answer: Answer, null: float | None
) -> dict[str, Any]:
    """The table's columns for some arms, or for some contrasts. NaN stands for no value."""
    arm, *versus = np.array([target.arms for target in targets]).T
    labels, means, defined = data.arms.labels, data.means[0], answer.defined.ravel()
    numbers = dict.fromkeys(_NUMBERS + _RATIOS, np.array(np.nan))
    plain = means[arm] - (means[versus[0]] if versus else 0.0)
    if defined.any():
        numbers["estimate"] = plain if answer.estimate is None else answer.estimate
        numbers |= zip(("lower", "upper"), answer.interval() or (), strict=False)
        if null is not None and (p := answer.p_value(null)) is not None:
            numbers["p_value"] = p
        low, high = bounds_of(data)
        if versus and low == 0 and (ratios := answer.ratio()):
            odds = (high == 1 and answer.ratio(odds=True)) or ()
            numbers |= zip(_RATIOS, (*(r - 1 for r in ratios), *ratios, *odds), strict=False)
    return {name: np.where(defined, x.ravel(), np.nan) for name, x in numbers.items()} | {
        "arm": [labels[k] for k in arm],
        "versus": [labels[k] for k in versus[0]] if versus else [None] * len(arm),
        "n": data.pulls[0, [arm, *versus]].sum(axis=0),
        "refused": [None if ok else answer.why_undefined for ok in defined],
    }


def _table(method: Method, parts: list[dict[str, Any]], correction: Correction) -> pa.Table:
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if correction == "holm":
        family = columns["versus"] != None  # noqa: E711
        columns["p_value"][family] = holm(columns["p_value"][family])
    columns["method"] = np.full(len(columns["arm"]), method.label, object)
    arrays = [_arrow(columns[field.name], field.type) for field in FINDINGS]
    return pa.Table.from_arrays(arrays, schema=FINDINGS)


def _arrow(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    return pa.array([None if value != value else value for value in values.tolist()], kind)


def _answers(method: Method, data: Logged, question: Question) -> Mapping[Target, Answer]:
    if reason := method.objection(data):
        raise InputError(f"{method.kind} cannot analyse this log: {reason}. concurrent can")
    if isinstance(method, Replay):
        method = method.replace(intervals=1)
    if isinstance(method, Rerunning) and (time := method.seconds(data, question)) > _LONG_SECONDS:
        logging.getLogger("rmab_fast").warning(
            f"{method.kind} will take about {time / 60:,.0f} min. Fewer replays are quicker, and "
            "the method concurrent answers at once."
        )
    return method.answer(data, question)


def _check_answered(method: Method, table: pa.Table, named: bool) -> None:
    """Refuse a method that was asked for, if it answers nothing or not a `named` contrast."""
    if refused := [row for row in table.to_pylist() if row["refused"]]:
        row = next((row for row in refused if row["versus"] is not None), refused[0])
        if len(refused) == len(table) or (named and row["versus"] is not None):
            name = " - ".join(filter(None, (row["arm"], row["versus"])))
            raise InputError(f"{method.kind} cannot analyse {name}: {row['refused']}")


@overload
def analyze(
    log: Any,
    design: Any = None,
    *,
    methods: Any = None,
    alpha: float | None = None,
    alternative: Any = None,
    contrasts: Any = None,
    correction: Any = None,
    null: float | None = None,
    arm_null: float | None = None,
    sd: Any = None,
    family: Any = None,
    arms: Any = None,
    seed: int | None = None,
    record: Any = None,
    by: None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Findings: ...
@overload
def analyze(log: Any, design: Any = None, *, by: Any, **options: Any) -> FindingsByGroup: ...
def analyze(
    log: Any,
    design: Any = None,
    *,
    methods: Any = None,
    alpha: float | None = None,
    alternative: Any = None,
    contrasts: Any = None,
    correction: Any = None,
    null: float | None = None,
    arm_null: float | None = None,
    sd: Any = None,
    family: Any = None,
    arms: Any = None,
    seed: int | None = None,
    record: Any = None,
    by: Any = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Findings | FindingsByGroup:
    """Analyse a `Log`, or whatever `read_log` reads, with the naive result beside it.

    The default method is `replay` if a `design` (a `Design`, or the path of its TOML file) has
    ended, and otherwise `concurrent`. `contrasts` are pairs of arms, by default each arm minus the
    control. They are tested against `null`, and arms against `arm_null` if that is given.
    `correction="holm"` adjusts each method's p-values of contrasts as one family. `sd` is the
    rewards' known sd, or "equal". Unless a `family` is given, rewards that are all 0 or 1 are
    Bernoulli. `alpha` is 0.05, `null` 0 and the `alternative` "two-sided", unless they are given
    here or in the design's file. `record` is as in `allocate`, and `arms` and the rest as in
    `read_log`.
    """
    if by is not None:  # the titles of columns, with one analysis for each group of their rows
        return analyze_groups(analyze, **locals())
    setting = Setting.of(design, arms=arms, family=family, sd=sd, seed=seed)
    arm_null = validated("arm_null", arm_null, Real | None)
    setting = setting.with_record(read_record(log, record, reading))
    if seed is None and not is_guessable(setting.seed or 0):  # findings show their seed
        setting = setting._replace(seed=None)
    setting = setting._replace(recalls=not keeps_none(record))
    given = {"methods": methods or None, "alpha": alpha, "alternative": alternative}
    given["null"] = null
    given["contrasts"] = validated("contrasts", contrasts, Contrasts | None)
    given["correction"] = validated("correction", correction, Correction | None)
    asked: Any = {
        **setting.analysis,
        **{n: value for n, value in given.items() if value is not None},
    }
    methods, null = asked.get("methods"), float(validated("null", asked.pop("null", 0), Real))
    whole = as_log(log, setting.arms, reading, analyze)
    try:
        data, notes = evidence(whole, setting)
    except Unlikely as reason:
        if methods:
            raise
        data, notes = evidence(whole, setting._replace(design=None))
        notes.append(f"Warning: {reason}. The answers below do not use the design.")
    notes += _checks(data)
    analysis = Analysis(**asked | {"methods": methods or _default_methods(data, notes)})
    contrasts, correction = analysis.contrasts, analysis.correction
    question = analysis.question(data.arms)._replace(each_arm=True, null=null)
    chosen = [_with_sd(method, setting.sd) for method in analysis.methods if method != Naive()]
    groups = {m: list(_groups(_answers(m, data, question))) for m in [*chosen, Naive()]}
    tables, done, total = [], 0, sum(map(len, groups.values()))
    for method, answers in groups.items():
        parts = []
        for targets, answer in answers:
            tested = arm_null if targets[0].versus is None else null
            parts.append(_columns(data, targets, answer, tested))
            if progress:
                progress((done := done + 1) / total)
        if parts:
            tables.append(_table(method, parts, correction))
            if methods and method in chosen:
                _check_answered(method, tables[-1], contrasts is not None)
        notes += method.notes(data, question)
    return Findings(
        pa.concat_tables(tables).combine_chunks(),
        {method.label: method.assumptions(data) for method in groups},
        tuple(notes),
        int(data.pulls.sum()),
        question.alpha,
        question.alternative,
        correction,
        null,
        arm_null,
        data.seed,
    )
