"""The analysis that a user asks for, and the Arrow tables that answer it."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator

from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference.control_variates import reduced
from rmab_fast.inference.method import Alternative, Method, Question, Target
from rmab_fast.inference.metrics import curve_measures, design_measures, method_measures
from rmab_fast.inference.multiplicity import Contrasts, Correction
from rmab_fast.inference.own import Metric
from rmab_fast.inference.quantiles import Counter, Quantiles
from rmab_fast.inference.t_tests import Welch
from rmab_fast.inference.tally import Key, Measure, Tally, tally_chunks
from rmab_fast.model.arms import Arms
from rmab_fast.model.control import control_among
from rmab_fast.model.spec import Many, OpenProbability, Spec

_ESTIMATE = [("estimate", pa.float64()), ("mcse", pa.float64()), ("n", pa.int64())]
_NAME = [("method", pa.string()), ("metric", pa.string()), ("arm", pa.int32())]
SUMMARY = pa.schema([*_NAME, ("versus", pa.int32()), *_ESTIMATE])
CURVES = pa.schema([("round", pa.int64()), *_NAME[1:], *_ESTIMATE])


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | Method | Metric) else value


class Analysis(Spec):
    """Which `methods` to judge on which `contrasts`: pairs of arms, by index or name.

    The default contrasts are each arm minus the control. Tests take the `alternative`; intervals
    are two-sided. `correction` treats the contrasts' tests as one family. `metrics` are a user's
    own, to be measured beside the usual ones. `variance_reduction` applies control variates to
    the sample means' bias and to regret.
    """

    methods: Annotated[Many[Method], BeforeValidator(_listed)] = (Welch(),)
    alpha: OpenProbability = 0.05
    alternative: Alternative = "two-sided"
    contrasts: Contrasts | None = None
    correction: Correction = "none"
    metrics: Annotated[Many[Metric], BeforeValidator(_listed)] = ()
    variance_reduction: bool = False

    def _check(self) -> None:
        for name in "methods", "metrics":
            # Users' code is held as it is now, so that a later edit cannot pass for this one.
            vars(self)[name] = parts = tuple(part.frozen() for part in getattr(self, name))
            labels = [part.label for part in dict.fromkeys(parts)]
            if twice := [label for label in labels if labels.count(label) > 1]:
                raise InputError(f"two different {name} are named {twice[0]}: rename one")

    def question(self, arms: Arms) -> Question:
        """What each method is asked about these arms."""
        if self.contrasts is None:
            control = control_among(arms.labels)
            contrasts = [Target(k, control) for k in range(len(arms)) if k != control]
        else:
            contrasts = [Target(*map(arms.index, pair)) for pair in self.contrasts]
        for pair, (arm, versus) in zip(self.contrasts or (), contrasts, strict=False):
            if arm == versus:
                raise InputError(f"contrast {pair}: should name two different arms")
        return Question(tuple(dict.fromkeys(contrasts)), self.alpha, self.alternative)

    def measures(self, data: Replications) -> Iterator[Measure]:
        question = self.question(data.arms)
        usual = design_measures(data)
        yield from reduced(usual, data, slice(-1, None)) if self.variance_reduction else usual
        for method in dict.fromkeys(self.methods):
            yield from method_measures(data, method, question, self.correction)
        for metric in dict.fromkeys(self.metrics):
            yield from metric.measures(data)

    def curve_measures(self, data: Replications) -> Iterator[Measure]:
        usual = curve_measures(data)
        return reduced(usual, data, slice(None)) if self.variance_reduction else usual

    def numbers(self, arms: int) -> int:
        """Roughly how many numbers one replication's measures hold in memory."""
        return (8 + 2 * len(self.metrics)) * arms + 4 * len(self.methods) * (
            arms + len(self.contrasts or range(arms))
        )

    def summary(self, data: Replications, quantiles: Any = ()) -> pa.Table:
        """The table of metrics. It takes bounded memory, however many replications there are."""
        parts = data.chunks(self.numbers(len(data.arms)))
        count = Counter(quantiles)
        tallies = tally_chunks(map(self.measures, map(count, parts)))
        return tabulate([*tallies, *count.rows(curves=False)], SUMMARY)


def tabulate(tallies: Iterable[Tally | Quantiles], schema: pa.Schema) -> pa.Table:
    """A row for each key, with the columns of `SUMMARY` or `CURVES`."""
    keys: list[Key] = []
    finished = []
    for tally in tallies:
        keys += tally.keys
        finished.append(tally.finished())
    columns: dict[str, Any] = dict(zip(keys[0]._fields, zip(*keys, strict=True), strict=True))
    for (name, _), parts in zip(_ESTIMATE, zip(*finished, strict=True), strict=True):
        columns[name] = np.concatenate(parts)
    return pa.Table.from_pydict(columns, schema)
