"""What a method of analysis is given, and what it answers."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.run import Arrays
from rmab_fast.errors import InputError
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.spec import Spec

Alternative = Literal["two-sided", "greater", "less"]
Vector = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Evidence(Protocol):
    """Experiments to analyse, one to a row: simulated `Replications`, or a single log.

    A method reads the `labels` and `family` of `arms`, never their true means. Any noise that it
    needs for row r comes from `seed` and `start` + r.
    """

    @property
    def arms(self) -> Arms: ...
    @property
    def design(self) -> Design | None: ...
    @property
    def seed(self) -> int: ...
    @property
    def start(self) -> int: ...
    @property
    def pulls(self) -> NDArray[np.int64]: ...
    @property
    def means(self) -> Vector: ...
    @property
    def variances(self) -> Vector: ...
    @property
    def checkpoints(self) -> NDArray[np.int64]:
        """The last is the round at which the experiment ends, unless its design stops it sooner."""

    @property
    def arrays(self) -> Arrays:
        """Once `traced`: `arm_trace`, `reward_trace`, and any `propensities` or `batch`."""

    def traced(self) -> Iterator[Self]: ...
    def log(self, r: int) -> Log: ...
    def __len__(self) -> int: ...


class Target(NamedTuple):
    """One arm's mean, or its mean minus that of `versus`."""

    arm: int
    versus: int | None = None

    @property
    def arms(self) -> list[int]:
        return [arm for arm in self if arm is not None]

    def of(self, means: NDArray[Any]) -> Vector:
        """The target's value, from an array whose last axis is the arms."""
        own = means[..., self.arm]
        return own if self.versus is None else own - means[..., self.versus]


class Question(NamedTuple):
    """Tests take the `alternative`; intervals are always two-sided.

    `each_arm` asks for every arm's mean even from a method for which that is costly.
    """

    contrasts: tuple[Target, ...]
    alpha: float
    alternative: Alternative
    each_arm: bool = False

    def targets(self, arms: int) -> list[Target]:
        """Every arm, then the contrasts."""
        return [*map(Target, range(arms)), *self.contrasts]

    def directed(self, excess: Any) -> Any:
        """How far a signed `excess` over the null goes in the alternative's direction."""
        if self.alternative == "two-sided":
            return np.abs(excess)
        return excess if self.alternative == "greater" else -excess


class Answer:
    """A method's answer about one target, with an entry for each replication.

    A subclass gives what it can; what it cannot give is None.
    """

    defined: Flags
    estimate: Vector | None = None
    why_undefined: str = "the data are too few"

    @property
    def has_interval(self) -> Flags:
        """Where `interval` is worked out. Elsewhere its bounds are NaN."""
        bounds = self.interval()
        return self.defined & (bounds is not None and ~np.isnan(bounds[0]))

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

    def answer(self, data: Evidence, question: Question) -> Mapping[Target, Answer]:
        raise NotImplementedError

    def assumptions(self, data: Evidence) -> str:
        """What must be true for the answer about this log to hold."""
        return "what the method's documentation states"

    def objection(self, data: Evidence) -> str | None:
        """Why the answer would mislead on this log. A simulation measures it all the same."""
        return None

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
