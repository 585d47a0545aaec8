"""The simulation report of a plan: each design in words, and its figures in every scenario."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from rmab_fast import __version__
from rmab_fast.model.part import Context
from rmab_fast.planning.characteristics import shown_looks
from rmab_fast.report.planning import cautions, footer, size_table
from rmab_fast.report.tables import part_name
from rmab_fast.tabular import Table, markdown_text

if TYPE_CHECKING:
    from rmab_fast.planning.calibration import Calibration, Rates
    from rmab_fast.planning.plan import Planned

_OPENINGS = {
    "shuffled": "in equal turns, in random order",
    "turns": "in strict rotation",
    "random": "at random",
}
_NAMES = {
    "successes": "expected successes",
    "total_reward": "expected total outcome",
    "imbalance": "chance of imbalance towards a worse arm",
}
_DEFINITIONS = (
    "A false positive is declaring an arm better when it is not, and the type I error is the "
    "chance of any in a trial. Power is the chance of declaring an arm that is better. For a "
    'two-sided test, read "different". Imbalance is a worse arm getting more subjects than the '
    "best arm, by over a tenth of the sample size."
)


def _design_in_words(rule: "Calibration", labels: Sequence[str]) -> Iterator[str]:
    design, looks = rule.design, rule.design.looks(len(labels))
    most, better = "at most " * bool(design.stop), "Lower" if design.lower_is_better else "Higher"
    yield f"The trial has {most}{design.horizon:,} subjects, in the arms {', '.join(labels)}."
    yield f"{better} outcomes are better."
    if design.delay:
        yield f"Each outcome arrives after {design.delay:,} more subjects have been assigned."
    if rule.claim.dropout:
        yield f"Each outcome is lost with probability {rule.claim.dropout:g}, whatever its value."
    if opening := design.opening_rounds(len(labels)):
        yield f"The first {opening:,} subjects are assigned {_OPENINGS[design.opening]}."
    if looks and design.batches:
        listed = [f"{t:,}" for t in (looks if len(looks) <= 20 else [*looks[:3], looks[-1]])]
        listed[3:3] = ["..."] * (len(looks) > 20)
        yield f"The data are looked at after {', '.join(listed)} subjects, and at the end."
    elif looks:
        yield "The data are looked at after each later subject."
    yield f"Arms are then assigned by {part_name(design.policy)}."
    if design.randomizer:
        yield f"That is randomized by {part_name(design.randomizer)}."
    yield from design.allocation.in_words() if design.allocation else ()
    yield from design.stop.in_words() if design.stop else ("The trial never stops early.",)


def _thresholds(design: Any, arms: int) -> Iterator[Table]:
    context = Context(arms, design)
    limits = {t: design.stop.thresholds(context, t) for t in shown_looks(design, arms)}
    rows = [[t, *(f"{value:.10g}" for value in each.values())] for t, each in limits.items()]
    rows = [next(same) for _, same in groupby(rows, key=lambda row: row[1:])]
    if limits[design.horizon]:
        yield Table(["from the look at", *limits[design.horizon]], rows, "Thresholds")


def _name(metric: str) -> str:
    level = metric.removeprefix("stopping_time_p")
    return f"sample size, {level}th percentile" if level != metric else _NAMES[metric]


def scenario_tables(rates: "Rates", labels: Sequence[str]) -> list[Table]:
    """The whole trial, each arm, and the chance of each decision by each look."""
    main = {"type I error": rates.type1_error, "power": rates.power}
    main["expected sample size"] = rates.stopping_time
    arms, looks = dict[int, Any](), dict[int, Any]()
    for metric, value, arm, t in rates.figures:
        if arm is not None:  # a decision's last entry is that of the horizon
            arms.setdefault(arm, {})["subjects" if t is None else metric] = value
        if t is not None:
            looks.setdefault(t, {})[metric, arm] = value
        elif arm is None:
            main[_name(metric)] = value
    rows = [[labels[k], rates.arms.means[k], *each.values()] for k, each in arms.items()]
    tables = [
        Table(["figure", "estimate"], [[n, m] for n, m in main.items() if m], "Trial"),
        Table(["arm", "true mean", *arms[0]], rows, "Arms: subjects, and each decision's chance"),
    ]
    for word in dict.fromkeys(metric for metric, _ in looks.get(max(looks, default=0), ())):
        found = [key for key, last in looks[max(looks)].items() if key[0] == word and last.estimate]
        header = ["subjects", *("trial stops" if k is None else labels[k] for _, k in found)]
        rows = [[t, *(each[key] for key in found)] for t, each in looks.items()]
        tables += [Table(header, rows, f"Chance of {word} by each look")] * bool(found)
    return tables


def _trial(rule: "Calibration", scenarios: dict[str, "Rates"]) -> Iterator[str]:
    labels = scenarios["Planned effect"].arms.labels
    yield "\n".join(f"- {markdown_text(line)}" for line in _design_in_words(rule, labels))
    if rule.design.stop:
        yield from (table.to_markdown() for table in _thresholds(rule.design, len(labels)))
    state = "is not calibrated" if rule.threshold is None else f"is calibrated to {rule.alpha}"
    yield f"**{rule.decider}**, and its type I error {state}. {markdown_text(rule.rule)}."
    yield from map(markdown_text, cautions(rule))
    scenarios |= {f"Null scenario {i}": rates for i, rates in enumerate(rule.nulls, 1)}
    for name, rates in scenarios.items():
        yield f"#### {name}: {markdown_text(repr(rates.arms.replace(names=None)))}"
        yield from (table.to_markdown() for table in scenario_tables(rates, labels))
    yield footer(rule)


def simulation_report(planned: Sequence["Planned"]) -> str:
    """In Markdown."""
    blocks = ["# Simulation report", f"By rmab_fast {__version__}. {_DEFINITIONS}"]
    for number, (size, named, sensitivity, _) in enumerate(planned, 1):
        blocks += [f"## Design {number} of {len(planned)}", size_table(size, named).to_markdown()]
        if size.horizon:
            checks = {f"Sensitivity {i}": rates for i, rates in enumerate(sensitivity, 1)}
            blocks.append(f"### With {size.horizon:,} subjects, for power {size.target}")
            blocks += _trial(size.calibration, {"Planned effect": size.rates} | checks)
        for rule, rates in named:
            blocks.append(f"### With the study's own {rule.design.horizon:,} subjects")
            blocks += _trial(rule, {"Planned effect": rates})
    return "\n\n".join([*blocks, "![Power against horizon](power.png)\n"])
