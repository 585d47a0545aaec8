"""Designs that a study defines from each cell's own: baselines, and matches of regret."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from rmab_fast.errors import InputError, at
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.spec import Count, Spec
from rmab_fast.study.axes import expand, respelled
from rmab_fast.study.matching import match_regret


def changes_of(table: Any) -> dict[str, Any]:
    """The settings of a design that a table, or a whole design, gives."""
    if isinstance(table, Design):
        return dict(vars(table))
    if not isinstance(table, Mapping) or not table:
        raise InputError("should be a table of design settings, such as {randomizer = 'none'}")
    changes = {}
    for name, value in respelled(table, Design.settings(), "design setting").items():
        changes[name], *others = expand(name, value, Design.settings()[name][1])
        if others:
            raise InputError(f"{name} should have one value here, not a list")
    return changes


class Tuning(Spec):
    """The options of `match_regret`."""

    parameter: str | None = None
    replications: Count = 2000


class Match(NamedTuple):
    """Tune each design to the regret of that design with the `reference` settings."""

    reference: dict[str, Any]
    tuning: Tuning

    @classmethod
    def of(cls, table: Any) -> "Match":
        if not isinstance(table, Mapping):
            raise InputError("should be a table with a reference")
        table = respelled(table, ["reference", *Tuning.settings()], "setting")
        with at("reference"):
            return cls(changes_of(table.pop("reference", None)), Tuning(**table))

    def tuned(self, arms: Arms, design: Design, seed: int) -> Design:
        reference = design.replace(**self.reference)
        if design == reference:
            return design
        return _matched(arms, design.frozen(), reference.frozen(), self.tuning, seed)


@lru_cache(maxsize=1024)
def _matched(arms: Arms, design: Design, reference: Design, tuning: Tuning, seed: int) -> Design:
    match = match_regret(arms, design, reference, **vars(tuning), seed=seed)
    if match.design is None:
        raise InputError(str(match))
    return match.design
