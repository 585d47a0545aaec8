"""Each metric in words, for plots and reports. One that is not listed goes by its own name."""

import re
from typing import NamedTuple

from rmab_fast.words import words


class Term(NamedTuple):
    name: str
    meaning: str


METRICS = {
    "bias": Term(
        "bias", "The average of the estimate minus the truth. Below zero, the estimate is too low."
    ),
    "rmse": Term("RMSE", "The root of the average squared error of the estimate."),
    "covariance_bias": Term(
        "bias by covariance",
        "The sample mean's bias, found from how an arm's mean and its pulls vary together: "
        "-Cov(mean, pulls) / E[pulls].",
    ),
    "bias_given_chosen": Term(
        "bias when chosen", "An arm's bias over the experiments that chose it at the end."
    ),
    "chosen_bias": Term(
        "bias of the chosen arm", "The bias of the sample mean of whichever arm was chosen."
    ),
    "largest_bias": Term(
        "largest bias",
        "The sample mean's bias in the arm where it is furthest from zero. When every arm's bias "
        "is near zero, noise makes this a little too large.",
    ),
    "pulls": Term("pulls", "The average number of rounds, or subjects, given to an arm."),
    "never_pulled": Term(
        "share never pulled",
        "The share of experiments that never pulled this arm. They are left out of its bias.",
    ),
    "chosen": Term("share chosen", "The share of experiments that chose this arm at the end."),
    "dropped": Term("share dropped", "The share of experiments that dropped this arm early."),
    "best_chosen": Term("best arm chosen", "The share of experiments that chose a truly best arm."),
    "pseudo_regret": Term(
        "pseudo-regret",
        "The expected reward that was lost by not always pulling the best arm. Lower is better.",
    ),
    "simple_regret": Term(
        "simple regret", "How far the chosen arm's true mean falls short of the best, on average."
    ),
    "realized_regret_per_round": Term(
        "realized regret per round", "The best arm's mean minus the average reward received."
    ),
    "stopping_time": Term("sample size", "The average number of rounds played before stopping."),
    "stopped": Term("share stopped", "The share of experiments that had stopped by this round."),
    "hit_cap": Term(
        "reached the horizon", "The share of experiments in which the stopping rule never fired."
    ),
    "superiority": Term(
        "stopped for superiority", "The share of experiments that stopped and declared a winner."
    ),
    "futility": Term(
        "stopped for futility", "The share of experiments that stopped with no hope of a winner."
    ),
    "equivalence": Term(
        "stopped for equivalence",
        "The share of experiments that stopped because the arms left differ too little to matter.",
    ),
    "inferiority": Term(
        "stopped for inferiority",
        "The share of experiments that stopped because the last treatment was worse than control.",
    ),
    "declared_superior": Term(
        "declared superior",
        "The share of experiments whose stopping rule declared this arm better.",
    ),
    "type1_error": Term(
        "type I error",
        "The share of experiments in which the test rejects the true value. It should be at most "
        "alpha. An undefined test does not reject.",
    ),
    "power": Term(
        "power",
        "The share of experiments in which the test rejects a difference of zero. It means little "
        "where the type I error is too high.",
    ),
    "coverage": Term(
        "coverage",
        "The share of confidence intervals that hold the true value. It should be at least "
        "1 - alpha. Undefined intervals are left out.",
    ),
    "width": Term("interval width", "The average width of the confidence interval."),
    "undefined": Term(
        "share undefined",
        "The share of experiments in which the method has no answer, as when an arm has one pull.",
    ),
    "familywise_error": Term(
        "familywise error",
        "The share of experiments that reject a zero difference for any contrast where it is "
        "truly zero. It should be at most alpha.",
    ),
    "any_power": Term(
        "power for any contrast",
        "The share of experiments that reject a zero difference for any contrast where it is not.",
    ),
}


_QUANTILE = re.compile(r"(\w+)_q(\d+(?:\.\d+)?(?:e-\d+)?)")


def level_of(metric: str) -> list[float]:
    """The level of a metric that is a quantile, or else none."""
    return [float(parts[2]) / 100] if (parts := _QUANTILE.fullmatch(metric)) else []


def term_of(metric: str) -> Term | None:
    """A built-in metric's term. `pulls_q90` is the 0.9 quantile of `pulls`."""
    if (parts := _QUANTILE.fullmatch(metric)) and parts[1] in METRICS:
        name, percent = METRICS[parts[1]].name, parts[2]
        meaning = f"The {name} that {percent}% of experiments do not exceed, to three digits."
        return Term(f"{name}, {percent}% quantile", meaning)
    return METRICS.get(metric)


def metric_name(metric: str) -> str:
    return term.name if (term := term_of(metric)) else words(metric)
