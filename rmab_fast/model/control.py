"""Which arm is the control."""

from collections.abc import Sequence

# Where a trial has more than one of these, the first listed is its control.
_NAMES = ("control", "placebo", "baseline")


def control_among(names: Sequence[str]) -> int:
    """The index of the arm named control, placebo or baseline, in any letter case; otherwise 0."""
    folded = [name.strip().casefold() for name in names]
    return next((folded.index(name) for name in _NAMES if name in folded), 0)
