"""The chance of the coin that takes a round from the policy, to explore or to randomize."""

from typing import NamedTuple


class Rate(NamedTuple):
    """The chance min(1, scale / (t - lag)^decay) in round t. It never rises."""

    scale: float
    decay: float = 0.0
    lag: float = 0.0


NO_COIN = Rate(0.0)
