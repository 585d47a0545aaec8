"""The base of every frozen, validated settings object, and its spelling as a plain table."""

import dataclasses
import importlib
import re
import reprlib
from collections.abc import Mapping
from functools import cache
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Self,
    TypeVar,
    dataclass_transform,
    get_type_hints,
)

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_core import core_schema

from rmab_fast.errors import InputError, unknown

MAX_ARMS = 10_000
MAX_HORIZON = 10**9
MAX_REPLICATIONS = 2**32  # a replication's index is one word of the random counter
MAX_SIZE = 1e100  # keeps sums of squares finite


def _number(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError("should be a number")
    return value


def _whole_number(value: Any) -> Any:
    return float(value) if isinstance(value, str) and "e" in value.lower() else _number(value)


Real = Annotated[
    float, Field(allow_inf_nan=False, ge=-MAX_SIZE, le=MAX_SIZE), BeforeValidator(_number)
]
Positive = Annotated[Real, Field(ge=1 / MAX_SIZE)]
NonNegative = Annotated[Real, Field(ge=0)]
Probability = Annotated[Real, Field(ge=0, le=1)]
OpenProbability = Annotated[Real, Field(gt=0, lt=1)]
Whole = Annotated[int, BeforeValidator(_whole_number)]
Index = Annotated[Whole, Field(ge=0)]
Count = Annotated[Whole, Field(ge=1)]
ReplicationCount = Annotated[Count, Field(le=MAX_REPLICATIONS)]
Round = Annotated[Whole, Field(ge=1, le=MAX_HORIZON)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]

_Item = TypeVar("_Item")
if TYPE_CHECKING:
    Many = tuple[_Item, ...] | Any  # a list or an array is accepted, and kept as a tuple
else:
    Many = tuple[_Item, ...]
PerArm = Positive | Many[Positive]


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _explain(error: ValidationError, name: str) -> InputError:
    # A list with a bad entry is also reported as too short, which is not the cause.
    errors = [e for e in error.errors() if e["type"] != "too_short"] or error.errors()
    # A union fails once for each branch; the failure that got past the type is the informative one.
    worst = max(errors, key=lambda e: (not e["type"].endswith("_type"), len(e["loc"])))
    place = "".join(f"[{part}]" for part in worst["loc"] if isinstance(part, int))
    reason = re.sub(r"^(Input|Value error,|Tuple) ", "", worst["msg"])
    reason = re.sub(r" after validation", "", reason).replace("tuple", "list")
    reason = re.sub(r"or equal to 0\.0{50,}1", "0", re.sub(r"10{50,}", "1e100", reason))
    return InputError(f"{name}{place} = {reprlib.repr(worst['input'])}: {reason}")


def validated(name: str, value: Any, annotation: Any) -> Any:
    """`value` converted to the annotated type, or an `InputError` that names it."""
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        raise _explain(error, name) from None


def canonical(name: str) -> str:
    """A name as people type it (`Water-Filling`, `lilUCB`), with case and separators removed."""
    return re.sub(r"[\s_'-]", "", str(name)).lower()


def imported(name: str, place: str) -> Any:
    """The object that a setting names as "module:object"."""
    module, _, member = place.partition(":")
    try:
        return getattr(importlib.import_module(module), member)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} = {place!r}: should be an importable 'module:name' ({error})"
        ) from None


def per_arm(name: str, value: float | tuple[float, ...], count: int) -> tuple[float, ...]:
    """One value for each arm, from one for all or one each."""
    if not isinstance(value, tuple):
        return (value,) * count
    if len(value) != count:
        raise InputError(f"{name} = {value}: should be one number, or one for each of {count} arms")
    return value


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Spec:
    """Subclasses are frozen dataclasses whose annotations are checked when one is made.

    `kind` is the class name in snake case. A class declared with `abstract=True` has no kind of
    its own, and `from_dict` picks among its subclasses.
    """

    kind: ClassVar[str]
    abstract: ClassVar[bool] = True
    built_in: ClassVar[bool] = True
    _settings: ClassVar[dict[str, tuple[Any, Any]]]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, abstract: bool = False, copy_of: Any = None) -> None:
        cls.built_in = cls.__module__.partition(".")[0] == "rmab_fast"
        cls.kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        cls.abstract = abstract or copy_of is not None
        if copy_of:
            cls._settings = copy_of.settings()
        else:
            dataclasses.dataclass(frozen=True, repr=False, eq=not hasattr(cls, "fingerprint"))(cls)
            # `help` would show the annotations' validators, which run to thousands of characters.
            cls.__init__.__annotations__ = {}

    def __post_init__(self) -> None:
        self._set(vars(self))

    def _set(self, values: dict[str, Any]) -> None:
        settings, owner = self.settings(), type(self).__name__
        for name, value in values.items():
            if name not in settings:
                raise unknown(f"{self.kind} setting", name, settings)
            if isinstance(value, set | frozenset):
                raise InputError(f"{owner}.{name} = {value}: should be a list, as order matters")
            default, annotation = settings[name]
            checked = value if value is default else validated(f"{owner}.{name}", value, annotation)
            vars(self)[name] = checked
        self._check()

    def _check(self) -> None:
        """Raise `InputError` where fields that are each valid do not fit together."""

    @classmethod
    def settings(cls) -> dict[str, tuple[Any, Any]]:
        """Each field's default (`dataclasses.MISSING` if it has none) and annotation."""
        if "_settings" not in vars(cls):
            hints = get_type_hints(cls, include_extras=True)
            fields = sorted(dataclasses.fields(cls), key=lambda field: field.kw_only is True)
            cls._settings = {field.name: (field.default, hints[field.name]) for field in fields}
        return cls._settings

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """The built-in classes under this one that can be made, by kind."""
        found = {cls.kind: cls} if cls.built_in and not cls.abstract else {}
        for subclass in cls.__subclasses__():
            found |= subclass.kinds()
        return found

    @classmethod
    def of_kind(cls, kind: Any) -> type[Self]:
        """The subclass that `kind` names, in any letter case and with any separator."""
        if isinstance(kind, type) and issubclass(kind, cls):
            return kind
        for name, subclass in cls.kinds().items():
            if canonical(name) == canonical(kind):
                return subclass
        raise unknown(cls.kind.replace("_", " "), kind, cls.kinds())

    @classmethod
    def take_kind(cls, table: dict[str, Any]) -> type[Self]:
        """The class that a table names. The entries that name it are removed from the table.

        The kind may also be a user's class or object, or the name of one as "module:name".
        """
        if "kind" in table:
            kind = table.pop("kind")
            kind = imported("kind", kind) if isinstance(kind, str) and ":" in kind else kind
            if isinstance(kind, cls):  # an object, such as a decorator makes, gives the defaults
                for name, (default, _) in kind.settings().items():
                    if getattr(kind, name) != default:
                        table.setdefault(name, getattr(kind, name))
                kind = type(kind)
            return cls.of_kind(kind).take_kind(table)
        if cls.abstract:
            raise InputError(f"{cls.kind} needs a kind. Valid choices: {', '.join(cls.kinds())}")
        return cls

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Nested parts may be tables or kind names."""
        values = dict(table)
        chosen = cls.take_kind(values)
        for name in values:
            if name not in chosen.settings():
                raise unknown(f"{chosen.kind} setting", name, chosen.settings())
        for name, (default, _) in chosen.settings().items():
            if default is dataclasses.MISSING and name not in values:
                raise InputError(f"{chosen.kind} needs a value for {name!r}")
        return chosen(**values)

    def to_dict(self) -> dict[str, Any]:
        """The kind and every field, as values that JSON can hold."""
        values = {name: getattr(self, name) for name in self.settings()}
        nested = {name: v.to_dict() for name, v in values.items() if hasattr(v, "to_dict")}
        return {"kind": self.kind, **values, **nested}

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        copy = object.__new__(type(self))
        vars(copy).update({name: getattr(self, name) for name in self.settings()})
        copy._set(changes)
        return copy

    def __repr__(self) -> str:
        shown = [
            f"{name}={_SHORT.repr(getattr(self, name))}"
            for name, (default, _) in self.settings().items()
            if getattr(self, name) != default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    @classmethod
    def _coerce(cls, value: Any) -> Self | None:
        if isinstance(value, cls):
            return value
        if isinstance(value, str):
            return cls.from_dict({"kind": value})
        if isinstance(value, Mapping):
            return cls.from_dict(value)
        if isinstance(value, type) and issubclass(value, cls):
            raise ValueError(f"should be an object, as in {value.__name__}()")
        if not cls.abstract:
            raise ValueError(
                f"should be {cls.__name__}(...), or a table of {', '.join(cls.settings())}"
            )
        names = ", ".join(f"{kind.__name__}(...)" for _, kind in sorted(cls.kinds().items()))
        raise ValueError(f"should be one of {names}")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls._coerce)


_SHORT = reprlib.Repr()
_SHORT.maxtuple, _SHORT.maxother, _SHORT.maxstring = 12, 400, 80
