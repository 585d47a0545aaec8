"""The base of everything that users may subclass: parts of a design, methods and metrics."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self

from rmab_fast.errors import InputError
from rmab_fast.model.snapshot import Snapshot, in_file
from rmab_fast.model.spec import Real, Spec

_MADE_BY_PYTHON = ("__dict__", "__weakref__", "__doc__", "__annotations__", "__match_args__")
_MADE_BY_SPEC = (
    "__init__",
    "__setattr__",
    "__delattr__",
    "abstract",
    "kind",
    "built_in",
    "_settings",
)
_frozen_classes: dict[str, type] = {}


class Extensible(Spec, abstract=True):
    """A user's subclass is identified by its code, and by every value that the code reads."""

    compiled: ClassVar[bool] = False
    """Whether Numba compiles its code."""
    fingerprint: ClassVar[str] = ""
    """The digest of a user's class, once it is `frozen`."""
    _functions: ClassVar[tuple[Any, ...]] = ()

    @classmethod
    def copy_class(cls, snapshot: Snapshot) -> type[Self]:
        """A copy whose code is in the snapshot. No module holds it, so it is pickled by value."""
        if cls not in snapshot.copies:
            bases = tuple(snapshot.copy(base) for base in cls.__bases__)
            own = {"__module__": "user_code", "__doc__": cls.__doc__}
            copy = snapshot.copies[cls] = type(cls.__name__, bases, own, copy_of=cls)
            snapshot.note(cls.kind, list(cls.settings()))
            for name, member in vars(cls).items():
                made = name in (*own, *_MADE_BY_PYTHON, *_MADE_BY_SPEC, *cls.settings())
                if not (made or name.startswith(("__dataclass", "__firstline", "__static_"))):
                    snapshot.note(name)
                    setattr(copy, name, snapshot.copy(member))
        return snapshot.copies[cls]

    def frozen(self) -> Self:
        """This object, with its code and the values that the code reads as they are now."""
        if self.built_in or self.fingerprint:
            return self
        snapshot = Snapshot(self.compiled)
        try:
            copy = type(self).copy_class(snapshot)
        except InputError as error:
            raise InputError(f"{self.kind}: {error}") from None
        copy.fingerprint = snapshot.digest
        copy._functions = tuple(f for f in snapshot.copies.values() if hasattr(f, "__code__"))
        return _instance(copy, self._values())

    @property
    def label(self) -> str:
        """Its name in tables: the kind, with any settings that are not the defaults."""
        settings = repr(self).partition("(")[2]
        return self.kind if settings == ")" else f"{self.kind}({settings}"

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.settings()}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({} if self.built_in else {"code": self.frozen().fingerprint})

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        """A user's object whose code is not in this process gets a stand-in, which cannot run."""
        if "code" not in table:
            return super().from_dict(table)
        values = {name: _hashable(v) for name, v in table.items() if name not in ("kind", "code")}
        base: Any = cls
        found = _frozen_classes.get(table["code"])
        return _instance(found or _stand_in(base, table["kind"], table["code"], *values), values)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Extensible) or self.kind != other.kind:
            return False
        same = self.frozen().fingerprint == other.frozen().fingerprint
        return same and self._values() == other._values()

    def __hash__(self) -> int:
        return hash((self.kind, *self._values().values()))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By value, since a worker may have an older copy of the user's module, or none."""
        if self.built_in:
            return super().__reduce_ex__(protocol)
        kind: Any = type(self.frozen())
        return _unpickle, (_pickled_class(kind), self._values())


def class_for(function: Any, base: type, hooks: dict[str, Any], settings: dict[str, Any]) -> Any:
    """A subclass of `base` that is named after a user's function, with these settings' defaults."""
    kinds = {name: Real if type(value) is float else Any for name, value in settings.items()}
    members = {"__module__": "user_code", "__annotations__": kinds, "__doc__": function.__doc__}
    return type(function.__name__.strip("<>"), (base,), members | hooks | settings)


def _instance(kind: Any, values: dict[str, Any]) -> Any:
    """One class serves each fingerprint, so that it is compiled once. An edit that only moves
    lines keeps the fingerprint, but gets a new class, whose errors name the right lines."""
    known = _frozen_classes.get(kind.fingerprint)
    if kind._functions and (known is None or _lines(known) != _lines(kind)):
        known = _frozen_classes[kind.fingerprint] = kind
    made = object.__new__(known or kind)
    vars(made).update(values)
    return made


def _lines(kind: Any) -> list[Any]:
    codes = [function.__code__ for function in kind._functions]
    return [(code.co_filename, code.co_firstlineno, code.co_linetable) for code in codes]


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


@cache
def _stand_in(base: Any, kind: str, fingerprint: str, *settings: str) -> type:
    def refuse(self: Any, *_: Any) -> Any:
        raise InputError(f"{kind} was read from a file, without its code")

    members: dict[str, Any] = {
        "__module__": "user_code",
        "__annotations__": dict.fromkeys(settings, Any),
    }
    members |= {"fingerprint": fingerprint, "resolve": refuse, "answer": refuse, "measure": refuse}
    return type(kind, (base,), members)


@cache
def _pickled_class(kind: type) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(kind)


@cache
def _unpickled_class(pickled: bytes) -> type:
    import cloudpickle

    kind = cloudpickle.loads(pickled)
    for function in kind._functions:  # cloudpickle forgets the file, which errors should name
        function.__code__ = in_file(function.__code__, function.file)
    return kind


def _unpickle(pickled: bytes, values: dict[str, Any]) -> Any:
    return _instance(_unpickled_class(pickled), values)
