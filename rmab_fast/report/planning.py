"""Calibrations, sample sizes and monotonicity checks as text, and power curves as plots."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from rmab_fast.model.spec import Spec
from rmab_fast.tabular import Table, text_of

if TYPE_CHECKING:
    from rmab_fast.planning.calibration import Calibration, Rates
    from rmab_fast.planning.monotonicity import Monotonicity
    from rmab_fast.planning.plan import Planned
    from rmab_fast.planning.sample_size import SampleSize
    from rmab_fast.report.style import Figure

_EQUAL = "equal allocation"
_COLUMNS = 2


def scenario_table(title: str, scenarios: Sequence["Rates"]) -> Table:
    """Only the rates that some scenario has get a column."""
    names = [n for n in ("type1_error", "power") if any(getattr(s, n) for s in scenarios)]
    rows = [
        [*(getattr(rates, name) for name in names), repr(rates.arms.replace(names=None))]
        for rates in scenarios
    ]
    return Table([*names, "arms"], rows, title)


def cautions(rule: "Calibration") -> list[str]:
    lines = []
    if (drift := rule.drift) and drift.type1_error:
        lines.append(
            f"Under a drifting baseline the type I error is {drift.type1_error}: "
            f"{text_of(repr(drift.arms.replace(names=None)))}"
        )
    if not rule.confirmed:
        cause = "the rule is not calibrated" if rule.threshold is None else "use more replications"
        lines.append(f"The type I error is above alpha = {rule.alpha}: {cause}.")
    return lines


def footer(rule: "Calibration") -> str:
    rates = (
        f"Rates are from {rule.replications:,} fresh replications (seed {rule.seed}), "
        "± one Monte Carlo standard error."
    )
    if rule.threshold is None:
        return rates
    return (
        f"{rates}\nThe threshold is simulated too, which moves its true type I error by about "
        f"± {rule.mcse:.2g}; more replications narrow that."
    )


def describe_calibration(rule: "Calibration") -> str:
    heading = f"{rule.design!r}\nCalibrated to alpha = {rule.alpha}: {text_of(rule.rule)}"
    nulls = scenario_table("Null scenarios", rule.nulls)
    return "\n\n".join([heading, str(nulls), *cautions(rule), footer(rule)])


def _horizon(size: "SampleSize") -> str:
    if size.interval is None:
        return "not reached"
    return "{:,} ({:,} to {:,})".format(size.horizon, *size.interval)


def _quantities(rule: "Calibration", rates: "Rates") -> dict[str, Any]:
    shown: dict[str, Any] = {} if rule.threshold is None else {rule.setting: str(rule.threshold)}
    shown |= {"power": rates.power, "type1_error": rule.type1_error}
    if rule.design.stop:
        shown["stopping_time"] = rates.stopping_time
    return shown | {"pseudo_regret": rates.pseudo_regret}


def size_table(size: "SampleSize", named: Sequence[tuple["Calibration", "Rates"]] = ()) -> Table:
    horizon = "horizon (95% interval)"
    sizes = {"this design": size, _EQUAL: size.equal} if size.equal is not size else {_EQUAL: size}
    columns = {
        name: {horizon: _horizon(each)}
        | (_quantities(each.calibration, each.rates) if each.horizon else {})
        for name, each in sizes.items()
    }
    for other, rates in named:
        rounds = f"{other.design.horizon:,}"
        columns[f"at {rounds}"] = {horizon: rounds} | _quantities(other, rates)
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[name, *(column.get(name) for column in columns.values())] for name in names]
    return Table(["", *columns], rows, f"Sample size for power {size.target}")


def _blocks(size: "SampleSize", named: Sequence[tuple["Calibration", "Rates"]] = ()) -> list[str]:
    rule = size.calibration
    state = "as given" if rule.threshold is None else f"calibrated to alpha = {rule.alpha}"
    blocks = [
        f"{size.rates.arms!r}\n{size.design!r}\n{rule.decider}, {state}: {text_of(rule.rule)}",
        str(size_table(size, named)),
    ]
    if size.horizon is None:
        blocks.append(
            f"No horizon up to {size.design.horizon:,} reached power {size.target}; there it is "
            f"{size.power}, from {rule.replications:,} replications. "
            "Try a design that explores more, or a larger max_horizon."
        )
    return [*blocks, str(scenario_table("Null scenarios", rule.nulls)), *cautions(rule)]


def describe_size(size: "SampleSize") -> str:
    return "\n\n".join([*_blocks(size), footer(size.calibration)])


def _told_apart(value: Any, peers: Sequence[Any]) -> str:
    """A part's class, with only the settings in which others of that class differ."""
    twins = [vars(peer) for peer in peers if type(peer) is type(value)]
    settings = [f"{k}={v!r}" for k, v in vars(value).items() if any(t[k] != v for t in twins)]
    return type(value).__name__ + (f"({', '.join(settings)})" if settings else "")


def _settings(size: "SampleSize") -> dict[str, Any]:
    """Those that bear on this answer."""
    design, criterion = size.question.design, size.question.criterion
    test = {"alpha": criterion.alpha} if criterion.changes_trial else vars(criterion.claim)
    timeless = size.equal is size and not design.stop
    idle = ("horizon", "batches", "delay") if timeless else ("horizon",)
    settings = {name: value for name, value in vars(design).items() if name not in idle}
    return settings | test | {"seed": size.calibration.seed}


def design_names(sizes: Sequence["SampleSize"]) -> list[str]:
    """Each design's policy, and whatever else tells it from the rest."""
    everyone, names = list(map(_settings, sizes)), []
    for own in everyone:
        words = []
        for name, value in own.items():
            peers = [other[name] for other in everyone if name in other]
            if value is not None and (name == "policy" or len(set(peers)) > 1):
                part = isinstance(value, Spec)
                words.append(_told_apart(value, peers) if part else f"{name}={value}")
        names.append(", ".join(words))
    return names


def plan_tables(planned: Sequence["Planned"]) -> list[Table]:
    tables, names = [], design_names([each.size for each in planned])
    for name, (size, named, sensitivity, _) in zip(names, planned, strict=True):
        own = [size_table(size, named), scenario_table("Null scenarios", size.calibration.nulls)]
        own += [scenario_table("Sensitivity", sensitivity)] if sensitivity else []
        tables += [table._replace(title=f"{table.title}: {name}") for table in own]
    return tables


def describe_plan(planned: Sequence["Planned"]) -> str:
    """Each design in full, and then all of them in one table."""
    blocks, sizes = [], [each.size for each in planned]
    for number, (size, named, sensitivity, _) in enumerate(planned, 1):
        blocks += [f"== Design {number} of {len(planned)} ==", *_blocks(size, named)]
        if sensitivity:
            blocks.append(str(scenario_table("Sensitivity of the planned trial", sensitivity)))
    if len(planned) > 1:
        worlds = {size.rates.arms for size in sizes}
        header = ["design", "horizon", "stopping_time", "pseudo_regret", "what differs"]
        rows = [
            [number, _horizon(size)]
            + [size.horizon and m for m in (size.rates.stopping_time, size.pseudo_regret)]
            + [name if len(worlds) == 1 else f"{name} on {size.rates.arms!r}"]
            for number, (size, name) in enumerate(zip(sizes, design_names(sizes), strict=True), 1)
        ]
        blocks.append(str(Table(header, rows, "== All designs ==")))
    return "\n\n".join([*blocks, footer(max(sizes, key=lambda s: bool(s.horizon)).calibration)])


def plot_power(
    sizes: Sequence["SampleSize"],
    progress: Callable[[float], None] = lambda share: None,
    ax: Any = None,
) -> "Figure":
    """A panel for each set of arms. A dot and its bar mark a sample size and its interval."""
    from rmab_fast.report.style import (
        REFERENCE,
        band,
        given_panels,
        label,
        legend,
        line_style,
        new_panels,
    )

    series = dict(zip(sizes, design_names(sizes), strict=True))
    for size in sizes:
        series.setdefault(size.equal, "")
    equals = [size for size, name in series.items() if not name]
    for size, name in zip(equals, design_names(equals), strict=True):
        series[size] = name.replace("RoundRobin", _EQUAL, 1)
    worlds = list(dict.fromkeys(size.rates.arms for size in sizes))
    columns, styles = min(len(worlds), _COLUMNS), list(dict.fromkeys(series.values()))
    if ax is None:
        figure, panels = new_panels(len(worlds), columns, panel=(8.0, 4.4))
    else:
        panels = given_panels(ax, len(worlds), columns)
        figure = cast("Figure", panels[0].get_figure(root=True))
    for done, (size, name) in enumerate(series.items(), 1):
        axes, curve = panels[worlds.index(size.rates.arms)], size.curve().to_pydict()
        style = line_style(styles.index(name))
        band(axes, curve["horizon"], curve["power"], curve["mcse"], name, **style)
        if size.interval:
            axes.hlines(size.target, *size.interval, color=style["color"], linewidth=2.5)
            axes.scatter(size.design.horizon, size.target, color=style["color"], s=22, zorder=3)
        progress(done / len(series))
    for axes, arms in zip(panels, worlds, strict=True):
        axes.axhline(sizes[0].target, **REFERENCE)
        low, high = axes.dataLim.intervalx
        axes.set(ylim=(0, 1), xscale="log" if high > 30 * low else "linear")
        label(
            axes, repr(arms.replace(names=None)), "horizon", "power, with its 95% Monte Carlo band"
        )
    legend(figure if ax is None else panels[0], panels)
    return figure


def describe_monotonicity(check: "Monotonicity") -> str:
    """The properties probed, the signs that follow, and a counterexample to each that failed."""
    properties = Table(
        ["property", "raising one reward of arm k never", "violations", "per probe", "at the cap"],
        [
            [name, found.forbids, found.violations, found.rate, found.at_cap]
            for name, found in check.properties.items()
        ],
    )
    if not check.design.stop:
        properties = Table(properties.header[:-1], [row[:-1] for row in properties.rows])
    words = {"negative": "≤ 0", "positive": "≥ 0", "zero": "0", None: "no prediction"}
    predictions = zip(check.arms.labels, check.bias, check.bias_given_chosen, strict=True)
    signs = Table(
        ["arm", "bias", "bias_given_chosen"],
        [[arm, words[bias], words[given]] for arm, bias, given in predictions],
        f"Predicted signs (chosen_bias: {words[check.chosen_bias]})",
    )
    examples: dict[Any, list[str]] = {}
    for name, found in check.properties.items():
        if found.counterexample:
            examples.setdefault(found.counterexample, []).append(name)
    lines = [f"Not {', '.join(names)}: {text_of(case)}" for case, names in examples.items()]
    heading = f"{check.arms!r}\n{check.design!r}\n{check.probes:,} probes, seed {check.seed}"
    blocks = [heading, str(properties), str(signs.shortened()), "\n".join(lines)]
    return "\n\n".join([*filter(None, blocks), "Finding no violation is evidence, not proof."])
