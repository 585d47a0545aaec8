"""`analyze`: estimates, intervals and p-values from one log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from rmab_fast.engine.run import Progress
from rmab_fast.errors import InputError
from rmab_fast.inference.fitted import Rerunning
from rmab_fast.inference.logged import Logged, Outcomes
from rmab_fast.inference.method import Answer, Method, Question, Target
from rmab_fast.inference.multiplicity import Contrasts, Correction, holm
from rmab_fast.inference.replay import Replay
from rmab_fast.inference.summary import Analysis
from rmab_fast.inference.t_tests import Naive
from rmab_fast.logs.conformity import conform, rounds_of
from rmab_fast.logs.groups import FindingsByGroup, analyze_groups
from rmab_fast.logs.reading import as_log
from rmab_fast.logs.setting import Setting, check_rewards
from rmab_fast.model.log import Log
from rmab_fast.model.spec import Real, validated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FINDINGS = pa.schema(
    [
        *((name, pa.string()) for name in ("method", "arm", "versus")),
        ("n", pa.int64()),
        *((name, pa.float64()) for name in ("estimate", "lower", "upper", "p_value")),
        ("refused", pa.string()),
    ]
)


@dataclass(frozen=True, eq=False)
class Findings:
    """`table` has a row for each method and target: an `arm`'s mean, less that of any `versus`.

    `assumptions` holds what each method takes for granted. `notes` tell what became of the rows.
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

    def plot(self) -> "Figure":
        """A forest plot."""
        from rmab_fast.report.analysis import forest

        return forest(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write CSV, JSON or the forest plot (PNG, SVG, PDF), as the path's suffix says."""
        from rmab_fast.report.saving import save_findings

        save_findings(self, path)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        from rmab_fast.report.analysis import describe_findings

        return describe_findings(self)


def evidence(log: Log, setting: Setting) -> tuple[Logged, list[str]]:
    """The log as methods read it, checked against any design, and notes on its rows."""
    notes = list(getattr(log, "notes", ()))
    outcomes = Outcomes.of(log)
    if not outcomes.n.any():
        raise InputError("the log has no outcomes to analyse")
    if pending := len(log) - int(outcomes.n.sum()):
        log = rounds_of(log, slice(len(log) - int(np.isnan(log.reward)[::-1].argmin())))
        notes.append(
            f"Left out {pending:,} row{'s' * (pending > 1)} with a pending outcome, which is safe "
            "only if being pending has nothing to do with the outcome."
        )
    counted = setting.policy_family if setting.policy_family in ("poisson", "exponential") else None
    family = setting.family or counted or ("bernoulli" if outcomes.binary else "gaussian")
    if not (family == "bernoulli" and outcomes.binary):
        check_rewards(log, family)
    arms, design, end = setting.logged_arms(log, family), setting.design, len(log)
    if design:
        check_rewards(log, setting.policy_family)
        design = design.resolve(arms.known)
        log, end = conform(log, design)
        if design.batches and log.batch is not None:
            log = replace(log, batch=None)  # the design's own batches decide
    return Logged(log, outcomes, arms, design, end, setting.seed or 0), notes


def _with_sd(method: Method, sd: Any) -> Method:
    """The method, told of the rewards' sd if it has a use for that and none of its own."""
    if sd is None or getattr(method, "sd", 0) is not None:
        return method
    return method if sd == "equal" and not isinstance(method, Rerunning) else method.replace(sd=sd)


def _row(data: Logged, target: Target, answer: Answer, null: float | None) -> dict[str, Any]:
    row: dict[str, Any] = dict(
        zip(("arm", "versus"), (data.arms.labels[k] for k in target.arms), strict=False)
    )
    row["n"] = int(data.pulls[0, target.arms].sum())
    if not answer.defined[0]:
        return row | {"refused": answer.why_undefined}
    row["estimate"] = (target.of(data.means) if answer.estimate is None else answer.estimate)[0]
    if (bounds := answer.interval()) is not None:
        row["lower"], row["upper"] = bounds[0][0], bounds[1][0]
    if null is not None and (p := answer.p_value(null)) is not None:
        row["p_value"] = p[0]
    return row


def _adjust(rows: list[dict[str, Any]]) -> None:
    """Put Holm's p-values in place of those of each method's contrasts."""
    for _, own in groupby(rows, itemgetter("method")):
        family = [row for row in own if "versus" in row]
        adjusted = holm(np.array([row.get("p_value", np.nan) for row in family]))
        for row, p in zip(family, adjusted, strict=True):
            row |= {"p_value": p} if "p_value" in row else {}


def _answers(
    method: Method, data: Logged, question: Question, named: bool
) -> Mapping[Target, Answer]:
    """Refuse a method that cannot answer a contrast that was `named`, or any contrast at all."""
    if reason := method.objection(data):
        raise InputError(f"{method.kind} cannot analyse this log: {reason}. sequence can")
    if isinstance(method, Replay):
        method = method.replace(intervals=1)
    answers = method.answer(data, question)
    asked = [target for target in question.contrasts if target in answers] or list(answers)
    refused = [target for target in asked if not answers[target].defined[0]]
    if refused and (named or refused == asked):
        name = " - ".join(data.arms.labels[k] for k in refused[0].arms)
        raise InputError(
            f"{method.kind} cannot analyse {name}: {answers[refused[0]].why_undefined}"
        )
    return answers


def analyze(
    log: Any,
    design: Any = None,
    *,
    methods: Any = None,
    alpha: float = 0.05,
    alternative: Any = "two-sided",
    contrasts: Any = None,
    correction: Any = "none",
    null: float = 0.0,
    arm_null: float | None = None,
    sd: Any = None,
    family: Any = None,
    arms: Any = None,
    seed: int | None = None,
    by: Any = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Findings | FindingsByGroup:
    """Analyse a `Log`, or whatever `read_log` reads, with the naive result beside it.

    The default method is `replay` if there is a `design` (a `Design`, or the path of its TOML
    file), and otherwise `sequence`. `contrasts` are pairs of arms, by default each arm minus the
    first. They are tested against `null`, and arms against `arm_null` if that is given.
    `correction="holm"` adjusts each method's p-values of contrasts as one family. `sd` is the
    rewards' known sd, or "equal". Unless a `family` is given, rewards that are all 0 or 1 are
    Bernoulli and others Gaussian. `arms` and any other arguments are as in `read_log`.
    """
    if by is not None:  # the titles of columns, with one analysis for each group of their rows
        return analyze_groups(analyze, **locals())
    setting = Setting.of(design, arms=arms, family=family, sd=sd, seed=seed)
    null, arm_null = validated("null", null, Real), validated("arm_null", arm_null, Real | None)
    contrasts = validated("contrasts", contrasts, Contrasts | None)
    correction = validated("correction", correction, Correction)
    data, notes = evidence(as_log(log, setting.arms, reading, analyze), setting)
    first, *others = data.arms.labels
    pairs: Any = [(label, first) for label in others] if contrasts is None else contrasts
    methods = methods or ("replay" if data.design else "sequence")
    analysis = Analysis(methods, alpha, alternative, pairs)
    question = analysis.question(data.arms)._replace(each_arm=True)
    chosen = [_with_sd(method, setting.sd) for method in analysis.methods if method != Naive()]
    answers = {m: _answers(m, data, question, contrasts is not None) for m in chosen}
    answers[Naive()] = Naive().answer(data, question)
    cells = [(m, target, answer) for m in answers for target, answer in answers[m].items()]
    rows = []
    for method, target, answer in cells:
        tested = arm_null if target.versus is None else null
        rows.append({"method": method.label} | _row(data, target, answer, tested))
        if progress:
            progress(min(len(rows) / max(len(cells) - len(answers[Naive()]), 1), 1.0))
    if correction == "holm":
        _adjust(rows)
    return Findings(
        pa.Table.from_pylist(rows, FINDINGS),
        {method.label: method.assumptions(data) for method in answers},
        tuple(notes),
        int(data.pulls.sum()),
        question.alpha,
        question.alternative,
        correction,
        null,
        arm_null,
        data.seed,
    )
