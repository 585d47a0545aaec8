"""Stopping rules that decide on posterior probabilities, and keep a decision for each arm."""

from rmab_fast.model.posterior_stops.best import PosteriorStop
from rmab_fast.model.posterior_stops.control import ControlStop

__all__ = ["ControlStop", "PosteriorStop"]
