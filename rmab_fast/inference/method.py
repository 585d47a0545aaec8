"""What a method of analysis is given, and what it answers."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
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
from rmab_fast.model.extensible import Extensible
from rmab_fast.model.log import Log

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
        """Once `traced`: `arm_trace`, `reward_trace`, and any `propensities`."""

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


def limits(support: tuple[float, float], contrast: bool) -> tuple[float, float]:
    """The values that a mean of rewards in `support`, or a difference of two, can take."""
    low, high = support
    return (low - high, high - low) if contrast else (low, high)


class Question(NamedTuple):
    """Tests take the `alternative`; intervals are always two-sided.

    `each_arm` asks for every arm's mean even from a method for which that is costly. `null` is
    the difference that contrasts will be tested against.
    """

    contrasts: tuple[Target, ...]
    alpha: float
    alternative: Alternative
    each_arm: bool = False
    null: float = 0.0

    def targets(self, arms: int) -> list[Target]:
        """Every arm, then the contrasts."""
        return [*map(Target, range(arms)), *self.contrasts]

    @property
    def pairs(self) -> NDArray[np.intp]:
        """The contrasts' arms in one row, and the arms that they are compared with in another."""
        return np.array(self.contrasts, np.intp).reshape(-1, 2).T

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

    def ratio(self, odds: bool = False) -> tuple[Vector, Vector, Vector] | None:
        """A contrast as the ratio of its arms' means or odds, with that ratio's interval."""
        return None

    def covers(self, value: Vector | float) -> Flags | None:
        bounds = self.interval()
        return None if bounds is None else (bounds[0] <= value) & (value <= bounds[1])


class PointEstimate(Answer):
    """An estimate with no interval or test. It is undefined where it is NaN."""

    def __init__(self, estimate: Vector, why_undefined: str) -> None:
        self.estimate, self.defined, self.why_undefined = (
            estimate,
            ~np.isnan(estimate),
            why_undefined,
        )


class Answers(Mapping[Target, Answer]):
    """Answers that can also be worked out for many targets at once.

    `contrast` and `arm` answer about the target at one place among the question's contrasts, or
    among the arms. Given a slice, they answer with the targets as a last axis.
    """

    def __init__(
        self,
        question: Question,
        arms: int,
        contrast: Callable[[Any], Answer],
        arm: Callable[[Any], Answer] | None = None,
    ) -> None:
        groups = ([*map(Target, range(arms))], arm), ([*question.contrasts], contrast)
        self.groups = [(targets, make) for targets, make in groups if targets and make]
        self._places = {t: (make, i) for ts, make in self.groups for i, t in enumerate(ts)}
        self._made: dict[Target, Answer] = {}

    def __getitem__(self, target: Target) -> Answer:
        if target not in self._made:
            make, place = self._places[target]
            self._made[target] = make(place)
        return self._made[target]

    def __contains__(self, target: object) -> bool:
        return target in self._places

    def __iter__(self) -> Iterator[Target]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class Method(Extensible, abstract=True):
    """A way to analyse an experiment. Its kind, as a string, stands for its default settings."""

    def answer(self, data: Evidence, question: Question) -> Mapping[Target, Answer]:
        raise NotImplementedError

    def assumptions(self, data: Evidence) -> str:
        """What must be true for the answer about this log to hold."""
        return "what the method's documentation states"

    def objection(self, data: Evidence) -> str | None:
        """Why the answer would mislead on this log. A simulation measures it all the same."""
        return None

    def notes(self, data: Evidence, question: Question) -> Iterable[str]:
        """What a reader should know of how it treated this log."""
        return ()

    @classmethod
    def of_kind(cls, kind: str) -> type[Self]:
        """A method is known once its file is imported; the others load only when one is missed."""
        with suppress(InputError):
            return super().of_kind(kind)
        for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
            import_module(f"{__package__}.{module.name}")
        return super().of_kind(kind)
