"""The score that own_policy.toml sweeps."""

import math


def moss(mean, n, sd, arms, horizon, c):
    """After Audibert and Bubeck's MOSS: no bonus once an arm has had an equal share of rounds."""
    return mean + sd * math.sqrt(c * max(math.log(horizon / (arms * n)), 0.0) / n)
