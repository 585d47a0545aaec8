"""A fast, exact simulator of adaptive experiments, with inference that stays valid."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `rmab --help` imports neither Numba nor SciPy.
_MODULES = {
    "errors": "InputError",
    "model.arms": "Gaussian Bernoulli Poisson Exponential StudentT Resample RewardTable "
    "NormalMeans BetaMeans",
    "model.drift": "Trend Steps",
    "model.policies": "Greedy EpsilonGreedy DecayingEpsilonGreedy UCB1 UCB LilUCB Thompson "
    "TopTwoThompson ExplorationSampling KLUCB UCBV SlidingWindowUCB Exp3 Gittins PlayTheWinner "
    "SuccessiveElimination SequentialHalving DoublyAdaptiveCoin PermutedBlocks "
    "NarrowThompson RoundRobin RandomAllocation Custom policy Policy",
    "model.part": "State",
    "model.coin": "Rate",
    "model.randomizers": "Randomizer UniformSampling WaterFilling LaplaceNoise GumbelNoise "
    "PrivateCounter",
    "model.stopping": "Stop GapStop LilStop MeanStop SequentialTest Decision Dial Comparison",
    "model.posterior_stops": "PosteriorStop ControlStop",
    "model.thresholds": "Spending",
    "model.choosing": "Choose LargestMean MostPulled FixedArm",
    "model.allocation": "Batches Allocation",
    "model.design": "Design",
    "model.log": "Log",
    "simulation": "simulate Result",
    "inference.t_tests": "Welch PooledT PublishedT",
    "inference.summary": "Analysis",
    "inference.own": "method metric Estimator Metric",
    "checking": "check",
    "inference.replay": "Replay",
    "inference.concurrent": "Concurrent",
    "inference.rerandomization": "Rerandomization",
    "inference.sequence": "Sequence",
    "inference.aw_aipw": "AwAipw",
    "inference.batched_ols": "BatchedOls",
    "inference.bootstrap": "Bootstrap",
    "inference.cmle": "cmle Cmle",
    "logs": "read_log analyze allocate",
    "study": "Study sweep dry_run load",
    "report.run_plots": "plot_bias plot_regret plot_metric plot_frontier",
    "report.page": "write_report",
    "planning.matching": "match_regret",
    "planning.bounds": "regret_bound",
    "planning.calibration": "calibrate",
    "planning.sample_size": "sample_size",
    "planning.plan": "plan",
    "planning.monotonicity": "check_monotonicity",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
