"""Bind a part to a group's memory: what its hooks get as `self`, `arm` and `arms`.

`self` and `arm` are tuples of values, and `arms` is a tuple of arrays. They are put together for
every call, and LLVM removes whatever a hook does not read.
"""

import hashlib
from collections import namedtuple
from functools import cache, cached_property
from types import MethodType
from typing import Any, NamedTuple

import numba
import numpy as np

from rmab_fast.engine.group import (
    DROPPED,
    ORIGIN,
    PRESENTED,
    PULLS,
    RESERVED,
    ROLES,
    SHIFT,
    TERMS,
    Group,
    rows_of,
    traits_of,
    view,
)
from rmab_fast.engine.hooks import compiled_hook
from rmab_fast.errors import InputError
from rmab_fast.model.laws import ScoreLaw
from rmab_fast.model.part import Context, Part
from rmab_fast.native.compiler import lanes
from rmab_fast.native.records import Word, allow_method, entries, lines, unpack
from rmab_fast.native.routine import inline

ARM = ("index", "pulls", "n", "total", "mean", "var", "shift", "z", "terms")
_PRESENTED = ("n", "total", "mean", "var", "best")
ARMS = (*_PRESENTED, "pulls", "dropped", "control", "reserved", "memory")
# A hook that loops over the arms vectorises across lanes only if their number is a constant. Past
# this many, the unrolled loops take seconds to compile, so one kernel serves every number.
_MOST_UNROLLED = 12
_OF_ONE_ARM = {"terms", "score", "final_score", "perturb_score", "perturb_total"}
_memory = view("memory")


class Frame(NamedTuple):
    """What a stage reads from the group once, before its loop over lanes."""

    settings: Any
    rows: Any
    traits: Any
    first_row: int
    first_trait: int
    seen: int
    sign: float


@inline
def as_seen(sign: float, origin: float, prior: Any, n: float, total: float) -> tuple[float, float]:
    """An arm's count and sum as a part sees them: with its prior, and so that larger is better."""
    return n + prior[0], sign * (origin * n + total) + prior[1]


@inline
def variance(n: float, total: float, squares: float) -> float:
    return max(squares - total * (total / n), 0.0) / (n - 1) if n > 1 else np.nan


def _plain(value: Any) -> Any:
    """A value as compiled code can hold it, or else NotImplemented."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) in (tuple, list, np.ndarray):
        array = np.ascontiguousarray(value)
        return array if array.dtype.kind in "biuf" and array.ndim <= 3 else NotImplemented
    return value if isinstance(value, int | float | str | None) else NotImplemented


def settings_of(part: Part, context: Context) -> dict[str, Any]:
    """What `self` holds in a part's hooks."""
    known = {"arms": context.arms, "horizon": context.horizon, "sign": float(context.design.sign)}
    known = {n: v for n, v in known.items() if not hasattr(part, n)} | part.constants(context)
    # A built-in part's `arm.sd` should not make its kernel depend on the type of `self.sd`.
    names = part.mentions() - (set(part.arm_constants(context)) if part.built_in else set())
    found = {n: known[n] if n in known else getattr(part, n, NotImplemented) for n in sorted(names)}
    found["untried"] = float(part.untried or 0.0)
    return {name: v for name, value in found.items() if (v := _plain(value)) is not NotImplemented}


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return numba.types.Array(numba.from_dtype(value.dtype), value.ndim, "C", readonly=True)
    return Word(value) if isinstance(value, str) else numba.typeof(value)


class Shape(NamedTuple):
    """All that a part's compiled code depends on. Parts of one shape share their kernels."""

    role: str
    fingerprint: str
    hooks: tuple[tuple[str, Any], ...]
    methods: tuple[tuple[str, Any], ...]
    settings: tuple[tuple[str, Any], ...]
    state: tuple[str, ...]
    constants: tuple[str, ...]
    mentions: frozenset[str]
    law: ScoreLaw | None
    noise: str
    guards_untried: bool
    shifted: bool
    unrolled: int


def bind(role: str, part: Part, context: Context, settings: dict[str, Any]) -> "Binding":
    hooks = {name: hook for name in part.hooks if (hook := part.hook(name))}
    # A hook that mentions one of these names means the setting, or the arms' attribute.
    callable_names = sorted(part.mentions() - {*settings, *ARM, *ARMS})
    members = {name: getattr(part, name, None) for name in callable_names}
    methods = {
        n: m.__func__ for n, m in members.items() if isinstance(m, MethodType) and n not in hooks
    }
    own, randomizer = (*part.state, *part.arm_constants(context)), context.design.randomizer
    for name in own:
        if name in (*ARM, *ARMS) or own.count(name) > 1 or name.startswith("_"):
            raise InputError(
                f"{type(part).__name__}: {name!r} cannot name a state or an arm constant, as it "
                f"starts with _ or is among {', '.join(sorted({*ARM, *ARMS}))}"
            )
    unrolls = set(hooks) - _OF_ONE_ARM and context.arms <= _MOST_UNROLLED
    return _binding(
        Shape(
            role,
            part.fingerprint,
            tuple(hooks.items()),
            tuple(methods.items()),
            tuple((name, _type_of(value)) for name, value in settings.items()),
            tuple(part.state),
            tuple(part.arm_constants(context)),
            part.mentions(),
            part.law,
            getattr(part, "noise", ""),
            part.untried is not None,
            role == "policy" and bool(randomizer and randomizer.hook("perturb_total")),
            context.arms if unrolls else 0,
        )
    )


@inline
def _first_term(self: Any, arm: Any, t: int) -> float:
    return arm.terms[0]


class Binding:
    """A part's hooks, and the `inline` functions that give them their arguments."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.hooks = {name: compiled_hook(hook, shape.fingerprint) for name, hook in shape.hooks}
        methods = {name: compiled_hook(hook, shape.fingerprint) for name, hook in shape.methods}
        for name in methods:
            allow_method(name)
        # Classes' names are part of a kernel's identity, so they stand for all that is in them.
        fields = [name for name, _ in shape.settings], shape.state, shape.constants
        described = repr((fields, [method.identity for method in methods.values()]))
        tag = hashlib.sha256(described.encode()).hexdigest()[:12]
        settings = type(f"Self_{tag}", (tuple,), {"_fields": tuple(fields[0]), "methods": methods})
        self.settings_type = numba.types.NamedTuple([kind for _, kind in shape.settings], settings)
        self.arm_class: Any = namedtuple(f"Arm_{tag}", [*ARM, *shape.state, *shape.constants])  # type: ignore[misc]
        self.arms_class = namedtuple(f"Arms_{tag}", [*ARMS, *shape.state, *shape.constants])  # type: ignore[misc]
        self.law = None if {"score", "probabilities"} & set(self.hooks) else shape.law
        self.checked = bool(shape.fingerprint)

    @cached_property
    def open(self) -> Any:
        role, kind = ROLES.index(self.shape.role), self.settings_type

        @inline
        def open_frame(group: Group) -> Frame:
            settings, firsts = unpack(group.settings[role], kind), group.first_row[role]
            rows, traits, first_trait = rows_of(group), traits_of(group), group.first_trait[role]
            return Frame(settings, rows, traits, firsts, first_trait, group.seen, group.sign)

        return open_frame

    @cached_property
    def make_arm(self) -> Any:
        """`arm`, for a hook that reads no state and no noise. `own` holds its arm constants."""
        arm_class = self.arm_class

        @inline
        def make_arm(k: int, n: float, total: float, var: float, terms: Any, own: Any) -> Any:
            common = np.int64(k), np.nan, n, total, total / n, var, 0.0, 0.0, terms
            return arm_class(*(common + own))

        return make_arm

    @cached_property
    def describe(self) -> Any:
        """`arm`, from a count and a sum as the part sees them, and the rest as they stand."""
        arm_class, states, constants = (
            self.arm_class,
            len(self.shape.state),
            len(self.shape.constants),
        )
        shifted = self.shape.shifted

        @inline
        def describe(frame: Frame, k: int, lane: int, seen: Any, var: float, z: float) -> Any:
            rows = frame.rows
            shift = rows[SHIFT, k, lane] if shifted else 0.0
            n, total = seen[0], seen[1] + shift if shifted else seen[1]
            own = entries(states, rows, (frame.first_row, k, lane))
            more = entries(constants, frame.traits, (frame.first_trait + 2, k))
            terms = entries(2, rows, (TERMS, k, lane))
            pulls = rows[PULLS, k, lane]
            common = np.int64(k), pulls, n, total, total / n, var, shift, z, terms
            return arm_class(*(common + own + more))

        return describe

    @cached_property
    def arm_at(self) -> Any:
        describe = self.describe

        @inline
        def arm_at(frame: Frame, k: int, lane: int, z: float) -> Any:
            n, total, squares = entries(3, frame.rows, (frame.seen, k, lane))
            prior = entries(2, frame.traits, (frame.first_trait, k))
            seen = as_seen(frame.sign, frame.traits[ORIGIN, k], prior, n, total)
            return describe(frame, k, lane, seen, variance(n, total, squares), z)

        return arm_at

    @cached_property
    def terms(self) -> Any:
        """`terms(settings, arm)`, with an untried arm's score as its first."""
        hook, guarded = self.hooks["terms"], self.shape.guards_untried

        @inline
        def terms(settings: Any, arm: Any) -> tuple[float, float]:
            if guarded and not arm.n > 0:
                return settings.untried, 0.0
            a, b = hook(settings, arm)
            return np.float64(a), np.float64(b)

        return terms

    @cached_property
    def score(self) -> Any:
        """`score(settings, arm, t)`, for a score that is not drawn from a law."""
        if "score" not in self.hooks:
            return _first_term
        hook, guarded = self.hooks["score"], self.shape.guards_untried

        @inline
        def score(settings: Any, arm: Any, t: int) -> float:
            return (
                settings.untried
                if guarded and not arm.n > 0
                else np.float64(hook(settings, arm, t))
            )

        return score

    @cached_property
    def arm_count(self) -> Any:
        unrolled = self.shape.unrolled

        @inline
        def arm_count(frame: Frame) -> int:
            return unrolled if unrolled else frame.rows.shape[1]

        return arm_count

    @cached_property
    def present(self) -> Any:
        """Fills the rows that `arms_at` needs, of those that the part's code mentions."""
        arm_at = self.arm_at
        n, total, mean, var = (name in self.shape.mentions for name in _PRESENTED[:4])

        @inline
        def present(frame: Frame, count: int) -> None:
            rows = frame.rows
            for k in range(rows.shape[1] if n | total | mean | var else 0):
                for lane in lanes(count):
                    arm = arm_at(frame, k, lane, 0.0)
                    if n:
                        rows[PRESENTED, k, lane] = arm.n
                    if total:
                        rows[PRESENTED + 1, k, lane] = arm.total
                    if mean:
                        rows[PRESENTED + 2, k, lane] = arm.mean
                    if var:
                        rows[PRESENTED + 3, k, lane] = arm.var

        return present

    @cached_property
    def arms_at(self) -> Any:
        arms_class, states, constants = (
            self.arms_class,
            len(self.shape.state),
            len(self.shape.constants),
        )
        arm_count, role = self.arm_count, ROLES.index(self.shape.role)
        decides = self.shape.role == "stop"  # only a stopping rule drops arms or names the control
        shown = len(_PRESENTED)

        @inline
        def arms_at(group: Group, frame: Frame, lane: int) -> Any:
            rows, count = frame.rows, arm_count(frame)
            slot = np.uint64(group.slot[lane])
            place = slot, group.memory_start[role]
            return arms_class(
                *lines(shown, False, rows, (PRESENTED, 0, lane), count)
                + lines(1, False, rows, (PULLS, 0, lane), count)
                + lines(2, decides, rows, (DROPPED, 0, lane), count)  # and `CONTROL`
                + lines(1, False, rows, (RESERVED, 0, lane), count)
                + lines(1, True, _memory(group), place, group.memory_size[role])
                + lines(states, True, rows, (frame.first_row, 0, lane), count)
                + lines(constants, False, frame.traits, (frame.first_trait + 2, 0), count)
            )

        return arms_at

    @cached_property
    def line(self) -> Any:
        """One lane of a row, as an array over the arms."""
        arm_count = self.arm_count

        @inline
        def line(frame: Frame, row: int, lane: int) -> Any:
            return lines(1, True, frame.rows, (row, 0, lane), arm_count(frame))[0]

        return line


_binding = cache(Binding)
