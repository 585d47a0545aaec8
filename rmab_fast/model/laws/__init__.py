"""Laws of random scores. Each is drawn from two terms that a policy gives for an arm."""

from rmab_fast.model.laws.base import ScoreLaw, Terms
from rmab_fast.model.laws.beta import BETA
from rmab_fast.model.laws.gamma import GAMMA, INVERSE_GAMMA
from rmab_fast.model.laws.normal import NORMAL

__all__ = ["BETA", "GAMMA", "INVERSE_GAMMA", "NORMAL", "ScoreLaw", "Terms"]
