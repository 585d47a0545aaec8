"""Needs that several methods share, and why a log fails to meet them."""

from collections.abc import Iterable

import numpy as np

from rmab_fast.inference.method import Evidence
from rmab_fast.model.design import Design
from rmab_fast.model.randomizers import GumbelNoise


def traces(data: Evidence) -> Iterable[Evidence]:
    """The rows with their traces, simulated again only if they were not kept."""
    return [data] if "arm_trace" in data.arrays else data.traced()


def hides_noise(design: Design) -> bool:
    """Whether its allocation probabilities depend on noise that a log does not hold."""
    randomizer = design.randomizer
    return bool(randomizer and randomizer.adds_noise and not isinstance(randomizer, GumbelNoise))


def why_incomplete(data: Evidence) -> str | None:
    """The objection to a log in which an outcome is missing before its last one."""
    missing = np.isnan(data.log(0).reward)
    if not missing.any():
        return None
    return f"it needs every outcome up to the last, and round {missing.argmax() + 1:,} has none"


def why_not_fixed(data: Evidence) -> str | None:
    """The objection to a log that is incomplete, or whose length its outcomes decided."""
    if data.design and data.design.stop:
        return "it needs a length fixed in advance, and the design has a stopping rule"
    return why_incomplete(data)
