"""Arms: the reward distributions."""

from rmab_fast.model.arms.base import Arms, Family, Known, Sampler, Traits
from rmab_fast.model.arms.data import Resample, RewardTable, lay_out
from rmab_fast.model.arms.families import Bernoulli, Exponential, Gaussian, Poisson, StudentT
from rmab_fast.model.arms.means import BetaMeans, NormalMeans

__all__ = [
    "Arms",
    "Bernoulli",
    "BetaMeans",
    "Exponential",
    "Family",
    "Gaussian",
    "Known",
    "NormalMeans",
    "Poisson",
    "Resample",
    "RewardTable",
    "Sampler",
    "StudentT",
    "Traits",
    "lay_out",
]
