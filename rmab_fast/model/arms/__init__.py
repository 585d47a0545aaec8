"""Arms: the reward distributions."""

from rmab_fast.model.arms.base import Arms, Family, Known, Law, Sampler
from rmab_fast.model.arms.data import Resample, RewardTable, lay_out
from rmab_fast.model.arms.families import Bernoulli, Exponential, Gaussian, Poisson, StudentT

__all__ = [
    "Arms",
    "Bernoulli",
    "Exponential",
    "Family",
    "Gaussian",
    "Known",
    "Law",
    "Poisson",
    "Resample",
    "RewardTable",
    "Sampler",
    "StudentT",
    "lay_out",
]
