import gc
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rmab_fast.errors import InputError


def _option(panel: str, metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def _design(metavar: str, text: str) -> Any:
    return _option("Design", metavar, text)


def command(
    arms: Annotated[str, _design("PART", "gaussian:1,0.5,sd=2 or bernoulli:0.8,0.2, for example.")],
    policy: Annotated[str, _design("PART", "thompson or lil_ucb:delta=0.01, for example.")],
    horizon: Annotated[str, _design("N", "Rounds, or their cap under a stopping rule.")],
    randomizer: Annotated[str, _design("PART", "water_filling:scale=4, for example.")] = "none",
    ties: Annotated[str, _design("WORD", "random or first.")] = "random",
    opening: Annotated[str, _design("WORD", "shuffled, turns, random or none.")] = "shuffled",
    stop: Annotated[str, _design("PART", "gap_stop:0.5 or posterior_stop, for example.")] = "none",
    choose: Annotated[str, _design("PART", "largest_mean, most_pulled or fixed_arm.")] = "none",
    batches: Annotated[str, _design("PART", "size=50 or looks=100,200, for example.")] = "none",
    delay: Annotated[str, _design("N", "Rounds before an outcome is seen.")] = "0",
    allocation: Annotated[str, _design("PART", "floor=0.1,temper=0.5, for example.")] = "none",
    lower_is_better: Annotated[
        bool, _option("Design", "", "Rewards are losses.", "--lower-is-better")
    ] = False,
    method: Annotated[
        list[str], _option("Analysis", "PART", "replay:replays=199, for example. Repeatable.")
    ] = ["welch"],  # noqa: B006
    metric: Annotated[
        list[str] | None, _option("Analysis", "PART", "Your own, as file.py:name. Repeatable.")
    ] = None,
    contrast: Annotated[
        list[str] | None,
        _option("Analysis", "A,B", "Arm A minus B. Repeatable. Default: each minus the control."),
    ] = None,
    alpha: Annotated[str, _option("Analysis", "X", "Level of tests and intervals.")] = "0.05",
    alternative: Annotated[
        str, _option("Analysis", "WORD", "two-sided, greater or less.")
    ] = "two-sided",
    correction: Annotated[
        str, _option("Analysis", "WORD", "For the contrasts as a family: none or holm.")
    ] = "none",
    variance_reduction: Annotated[
        bool,
        _option("Analysis", "", "Control variates for bias and regret.", "--variance-reduction"),
    ] = False,
    replications: Annotated[str, _option("Run", "N", "Experiments to simulate.")] = "1000",
    seed: Annotated[str, _option("Run", "N", "The same seed gives the same results.")] = "0",
    start: Annotated[str, _option("Run", "N", "Index of the first replication.")] = "0",
    checkpoints: Annotated[
        str | None, _option("Run", "T,T,...", "Also print bias and regret after these rounds.")
    ] = None,
    quantiles: Annotated[
        str | None, _option("Run", "P,P,...", "Also print these quantiles of regret and pulls.")
    ] = None,
    out: Annotated[
        Path | None, _option("Run", "DIR", "Keep the results as Parquet in a run folder.")
    ] = None,
    traces: Annotated[bool, _option("Run", "", "Keep every round in --out.", "--traces")] = False,
    threads: Annotated[str | None, _option("Run", "N", "At most this many.")] = None,
) -> None:
    """Simulate one design and print its metrics.

    A PART is kind:name=value,name=value. A value with commas is a list.
    The first setting may go unnamed, and a dot reaches into a nested part:
    gaussian:1,0,drift=trend,drift.end=0,1
    """
    flags = dict(locals())
    if traces and out is None:
        raise InputError("--traces needs a folder to keep them in: add --out DIR")
    # Imports make no garbage, and looking for some, now and at exit, is a fifth of a small run.
    gc.disable()
    from rmab_fast.cli.progress import progress
    from rmab_fast.cli.spelling import spelled
    from rmab_fast.inference.method import Method
    from rmab_fast.inference.own import Metric
    from rmab_fast.inference.summary import Analysis
    from rmab_fast.model.arms import Arms
    from rmab_fast.model.design import Design
    from rmab_fast.model.spec import Count, Index, Probability, Round, Seed
    from rmab_fast.report.single import describe_cell

    gc.freeze()
    gc.enable()

    def given(annotations: dict[str, Any]) -> dict[str, Any]:
        texts = {name: flags[name] for name in annotations if isinstance(flags.get(name), str)}
        return {name: spelled(f"--{name}", text, annotations[name]) for name, text in texts.items()}

    def settings(kind: Any) -> dict[str, Any]:
        return given({name: annotation for name, (_, annotation) in kind.settings().items()})

    counts = {"replications": Count, "seed": Seed, "start": Index, "threads": Count}
    lists = {"checkpoints": tuple[Round, ...], "quantiles": tuple[Probability, ...]}
    run = given({"arms": Arms, **lists, **counts})
    design = Design(**settings(Design), lower_is_better=lower_is_better)
    pairs = [spelled("--contrast", text, tuple[str, str]) for text in contrast or ()]
    analysis = Analysis(
        tuple(dict.fromkeys(spelled("--method", text, Method) for text in method)),
        contrasts=tuple(pairs) or None,
        metrics=tuple(spelled("--metric", text, Metric) for text in metric or ()),
        variance_reduction=variance_reduction,
        **settings(Analysis),
    )
    with progress("simulate") as update:
        text = describe_cell(
            design=design, analysis=analysis, out=out, traces=traces, progress=update, **run
        )
    print(text)
    gc.freeze()
