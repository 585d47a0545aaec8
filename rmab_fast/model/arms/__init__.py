"""Arms: the reward distributions."""

from rmab_fast.model.arms.base import Arms, Family, Known, Sampler, Traits
from rmab_fast.model.arms.data import Resample, RewardTable, lay_out
from rmab_fast.model.arms.families import Bernoulli, Exponential, Gaussian, Poisson, StudentT

__all__ = [
    "Arms",
    "Bernoulli",
    "Exponential",
    "Family",
    "Gaussian",
    "Known",
    "Poisson",
    "Resample",
    "RewardTable",
    "Sampler",
    "StudentT",
    "Traits",
    "lay_out",
]
