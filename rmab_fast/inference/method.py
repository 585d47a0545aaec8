"""What a method of analysis is given, and what it answers."""

import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.model.spec import Spec

Alternative = Literal["two-sided", "greater", "less"]
Vector = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Target(NamedTuple):
    """One arm's mean, or its mean minus that of `versus`."""

    arm: int
    versus: int | None = None

    def of(self, means: NDArray[Any]) -> Vector:
        """The target's value, from an array whose last axis is the arms."""
        own = means[..., self.arm]
        return own if self.versus is None else own - means[..., self.versus]


class Question(NamedTuple):
    """Tests take the `alternative`; intervals are always two-sided."""

    contrasts: tuple[Target, ...]
    alpha: float
    alternative: Alternative


class Answer:
    """A method's answer about one target, with an entry for each replication.

    A subclass gives what it can; what it cannot give is None.
    """

    defined: Flags
    estimate: Vector | None = None

    def interval(self) -> tuple[Vector, Vector] | None:
        return None

    def p_value(self, null: Vector | float) -> Vector | None:
        """NaN where the test is undefined."""
        return None

    def rejects(self, null: Vector | float) -> Flags | None:
        """False where the test is undefined."""
        return None

    def covers(self, value: Vector | float) -> Flags | None:
        bounds = self.interval()
        return None if bounds is None else (bounds[0] <= value) & (value <= bounds[1])


class Method(Spec, abstract=True):
    """A way to analyse an experiment. Its kind, as a string, stands for its default settings."""

    def answer(self, data: Replications, question: Question) -> Mapping[Target, Answer]:
        raise NotImplementedError

    @classmethod
    def of_kind(cls, kind: str) -> type[Self]:
        """A method is known once its file is imported; the others load only when one is missed."""
        with suppress(InputError):
            return super().of_kind(kind)
        for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
            import_module(f"{__package__}.{module.name}")
        return super().of_kind(kind)

    @property
    def label(self) -> str:
        """Its name in tables: the kind, with any settings that are not the defaults."""
        settings = repr(self).partition("(")[2]
        return self.kind if settings == ")" else f"{self.kind}({settings}"
