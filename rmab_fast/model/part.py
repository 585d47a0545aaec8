"""What policies, randomizers, stopping rules and choosing rules have in common.

A part owns its settings, its state and a few *hooks*: plain methods that Numba compiles into the
kernel. docs/extending.md describes them. The engine asks which hooks a part has, never its class.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, ClassVar, NamedTuple, Self

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.extensible import Extensible
from rmab_fast.model.laws import ScoreLaw
from rmab_fast.model.snapshot import names_in
from rmab_fast.model.spec import PerArm, Real, per_arm, validated

ARGUMENTS = {
    "terms": "arm",
    "score": "arm t",
    "final_score": "arm t",
    "probabilities": "arms t out",
    "update": "arms arm reward probability",
    "chance": "arms t",
    "perturb_score": "score z t",
    "perturb_total": "z t",
    "perturb_outcome": "arms arm reward z",
    "check": "arms t",
    "reserve": "arms t out",
    "power": "arms t",
    "limit": "arms t reserved p",
}
"""What each hook takes after `self`. `update` may leave out `probability`."""


class State(dict[str, Any]):
    """Numbers that a part keeps for each arm, in each replication, with their first values."""

    def __init__(self, **first: Any) -> None:
        kind: Any = Real | tuple[Real, ...]
        super().__init__({n: validated(f"State.{n}", value, kind) for n, value in first.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Context(NamedTuple):
    """What a part's constants may depend on."""

    arms: int
    design: Any

    @property
    def horizon(self) -> int:
        return self.design.horizon


class Part(Extensible, abstract=True):
    """In a hook, `self` holds the settings, properties and `constants` that the code mentions."""

    compiled = True
    hooks: ClassVar[tuple[str, ...]] = ()
    """The hooks that this kind of part may have."""
    promises: ClassVar[dict[str, Any]] = {}
    """Attributes that vouch for the hooks, with the values that promise nothing."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.built_in and any(name in vars(cls) for name in cls.hooks):
            for name, nothing in cls.promises.items():  # they were made for other code
                if name not in vars(cls):
                    setattr(cls, name, nothing)

    @property
    def state(self) -> State:
        return State()

    @property
    def reports(self) -> tuple[str, ...]:
        """The names in `state` whose last values a result keeps."""
        return ()

    @property
    def law(self) -> ScoreLaw | None:
        """The law of a random score, whose parameters are the two `terms`."""
        return None

    @property
    def untried(self) -> float | None:
        """The score of an arm with no outcome and no prior, or None to ask the hooks."""
        return math.inf

    def constants(self, context: Context) -> dict[str, Any]:
        """More numbers or arrays for `self`. Changing a number compiles nothing."""
        return {}

    def arm_constants(self, context: Context) -> dict[str, Any]:
        """More attributes for `arm` and `arms`: one number for all the arms, or one for each."""
        return {}

    def prior(self) -> tuple[Any, Any]:
        """The count and the sum of pseudo-rewards that this part adds to each arm's outcomes."""
        return 0.0, 0.0

    def memory(self, context: Context) -> int:
        """The length of `arms.memory`, an array for each replication that starts as zeros."""
        return 0

    def resolve(self, known: Known) -> Self:
        """This part, checked against the arms, with what it leaves open filled in."""
        return self

    def check_design(self, design: Any) -> None:
        """Raise `InputError` if this part cannot go with the others of a resolved design."""

    def hook(self, name: str) -> Callable[..., Any] | None:
        """A hook as a plain function, or None if the part lacks it."""
        found = getattr(self, name, None) if name in self.hooks else None
        return getattr(found, "__func__", found)

    def mentions(self, *hooks: str) -> frozenset[str]:
        """Every name in the code of these hooks, or of all, and of the helpers that they call."""
        found = tuple(filter(None, map(self.hook, hooks or self.hooks)))
        kind: Any = type(self)
        return _mentions(kind, found)

    @property
    def draws(self) -> ScoreLaw | None:
        """The law that its scores are drawn from, unless a hook takes its place."""
        return None if self.hook("score") or self.hook("probabilities") else self.law

    @property
    def scores_at_random(self) -> bool:
        return bool(self.draws) or (
            not self.hook("probabilities") and "z" in self.mentions("score")
        )

    @property
    def needs_probabilities(self) -> bool:
        update = self.hook("update")
        return bool(self.hook("probabilities") or (update and update.__code__.co_argcount == 5))

    def _check(self) -> None:
        if not self.built_in:
            for name in self.hooks:
                _check_hook(self, name)


def _check_hook(part: Part, name: str) -> None:
    hook, wanted = part.hook(name), ARGUMENTS[name].split()
    counts = {len(wanted) + 1, len(wanted) + (name != "update")}
    if hook is not None and not (
        isinstance(hook, FunctionType) and len(inspect.signature(hook).parameters) in counts
    ):
        raise InputError(
            f"{type(part).__name__}.{name}: should be a method {name}(self, {', '.join(wanted)})"
        )


def _reachable(owner: type, value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """The names in a function, or in those of a module that `names` pick, and in their helpers."""
    if not isinstance(value, FunctionType | ModuleType) or (value, names) in seen:
        return
    seen.add((value, names))
    if isinstance(value, FunctionType):
        names = names_in(value.__code__)
        yield from names
        read = [
            scope.get(n) for scope in (value.__globals__, *map(vars, owner.__mro__)) for n in names
        ]
        read += [cell.cell_contents for cell in value.__closure__ or ()]
    else:
        installed = value.__name__.partition(".")[0] in ("numpy", "scipy", "numba", "rmab_fast")
        read = [] if installed else list(map(vars(value).get, names))
    for item in read:
        yield from _reachable(owner, getattr(item, "py_func", item), names, seen)


@cache
def _mentions(owner: Any, hooks: tuple[Any, ...]) -> frozenset[str]:
    seen: set[Any] = set()
    return frozenset(name for hook in hooks for name in _reachable(owner, hook, (), seen))


def resolve_sd(owner: Part, sd: PerArm | None, known: Known, bernoulli: float = 1.0) -> PerArm:
    """An `sd` setting if given, or else the arms' own."""
    name = f"{type(owner).__name__}.sd"
    if sd is not None:
        per_arm(name, sd, known.arms)
        return sd
    if known.family == "bernoulli":
        return bernoulli
    if known.sds is None or not all(0 < value < math.inf for value in known.sds):
        found = "is not known" if known.sds is None else f"is {known.sds}"
        raise InputError(f"{name} needs a positive value, since the rewards' sd {found}")
    return known.sds[0] if len(set(known.sds)) == 1 else known.sds


def check_arm(name: str, arm: int, known: Known) -> None:
    if arm >= known.arms:
        raise InputError(f"{name} = {arm}: should be an arm from 0 to {known.arms - 1}")
