"""Records that compiled code shares with Python, and tuples read from memory.

A record holds an array as a *header*: its address and its shape. An array made from a header has
no reference count, so passing a record around costs one pointer.
"""

import math
import operator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, overload_method, register_model

HEADER_WORDS = 4
_WORD = ir.IntType(64)


def fields(kind: Any, names: str, *shape: int) -> list[tuple[Any, ...]]:
    """Entries of a record's dtype that have one type and shape."""
    return [(name, kind, shape) for name in names.split()]


def header(array: np.ndarray) -> tuple[int, ...]:
    """What a record stores of a C-ordered array. The caller keeps the array alive."""
    return (array.ctypes.data, *array.shape, 0, 0)[:HEADER_WORDS]


def aligned(shape: tuple[int, ...], kind: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(np.dtype(kind).itemsize * math.prod(shape) + 64, np.uint8)
    return np.ndarray(shape, kind, raw, -raw.ctypes.data % 64)


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: Any, strides: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    size = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()


@intrinsic
def on_stack(_: Any, count: Any, dtype: Any) -> Any:
    """Like `np.empty`, for a small array that lasts until the routine returns."""
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        data = builder.alloca(element, arguments[0])
        data.align = 64
        strides = [_WORD(context.get_abi_sizeof(element))]
        return _array(context, builder, kind, data, [arguments[0]], strides)

    return kind(types.int64, dtype), generate


def _from_header(context: Any, builder: Any, kind: Any, words: Any, last: int = 0) -> Any:
    address, *shape = (builder.load(builder.gep(words, [_WORD(i)])) for i in range(kind.ndim + 1))
    shape[-1] = _WORD(last) if last else shape[-1]
    element = context.get_data_type(kind.dtype)
    strides = [_WORD(context.get_abi_sizeof(element))]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    data = builder.inttoptr(address, element.as_pointer())
    return _array(context, builder, kind, data, shape, strides)


def viewer(record: Any, field: str, kind: Any, last: int = 0) -> Any:
    """Make `view(record)`, the array whose header is in a field. Its `last` extent may be fixed."""

    @intrinsic
    def view(_: Any, holder: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            words = cgutils.get_record_member(builder, arguments[0], record.offset(field), _WORD)
            return _from_header(context, builder, kind, words, last)

        return kind(holder), generate

    return view


class Word(types.Type):
    """The type of a text setting. Comparing it with a string is decided at compile time."""

    def __init__(self, text: str) -> None:
        self.text = text
        super().__init__(f"Word({text!r})")


register_model(Word)(models.OpaqueModel)


def _comparison(compare: Any) -> None:
    @overload(compare, prefer_literal=True)
    def with_text(word, text):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(word, Word) and isinstance(text, types.StringLiteral):
            answer = compare(word.text, text.literal_value)
            return lambda word, text: answer


_comparison(operator.eq)
_comparison(operator.ne)


def pack(values: tuple[Any, ...]) -> np.ndarray:
    """Numbers and arrays as the words that `unpack` reads. Text and None take no room."""
    words = np.zeros((len(values), HEADER_WORDS), np.int64)
    for row, value in zip(words, values, strict=True):
        if isinstance(value, np.ndarray):
            row[:] = header(value)
        elif isinstance(value, int | float):
            row.view(float if isinstance(value, float) else np.int64)[0] = value
    return words


@intrinsic
def unpack(_: Any, address: Any, kind: Any) -> Any:
    """The tuple of type `kind` whose packed values are at `address`."""
    whole = kind.instance_type

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def read(place: int, member: Any) -> Any:
            words = builder.gep(start, [_WORD(HEADER_WORDS * place)])
            if isinstance(member, types.Array):
                return _from_header(context, builder, member, words)
            if isinstance(member, types.Number | types.Boolean):
                stored = context.get_data_type(member).as_pointer()
                return context.unpack_value(builder, member, builder.bitcast(words, stored))
            return context.get_dummy_value()

        start = builder.inttoptr(arguments[0], _WORD.as_pointer())
        return context.make_tuple(builder, whole, [read(*entry) for entry in enumerate(whole)])

    return whole(address, kind), generate


def _pointers(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """To `array[first + i, *rest]` for each i below `count`, where `index` is `first, *rest`."""
    first, *rest = index
    proxy = context.make_array(kind)(context, builder, array)
    return [
        cgutils.get_item_pointer(
            context, builder, kind, proxy, [builder.add(first, _WORD(i)), *rest]
        )
        for i in range(count)
    ]


@intrinsic(prefer_literal=True)
def entries(_: Any, count: Any, array: Any, index: Any) -> Any:
    """The tuple of `count` entries from `array[index]` on, along the first axis."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = types.Tuple([array.dtype] * count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = cgutils.unpack_tuple(builder, arguments[2])
        found = _pointers(context, builder, array, arguments[1], place, len(result))
        return context.make_tuple(builder, result, list(map(builder.load, found)))

    return result(count, array, index), generate


@intrinsic(prefer_literal=True)
def lines(_: Any, count: Any, writable: Any, array: Any, index: Any, length: Any) -> Any:
    """Like `entries`, but each is the start of an array of `length` along the second axis."""
    if not isinstance(count, types.IntegerLiteral) or not isinstance(writable, types.Literal):
        return None
    line = types.Array(array.dtype, 1, "A", readonly=not writable.literal_value)
    result = types.Tuple([line] * count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = cgutils.unpack_tuple(builder, arguments[3])
        found = _pointers(context, builder, array, arguments[2], place, len(result))
        strides = context.make_array(array)(context, builder, arguments[2]).strides
        step = [builder.extract_value(strides, 1)]
        made = [_array(context, builder, line, start, [arguments[4]], step) for start in found]
        return context.make_tuple(builder, result, made)

    return result(count, writable, array, index, types.int64), generate


@cache
def allow_method(name: str) -> None:
    """Let hooks call a part's own method of this name on `self`, which is a tuple of settings."""
    # Numba asks in the order of registration, and a field of this name must come first.
    import numba.core.typing.collections  # noqa: F401

    @overload_method(types.BaseNamedTuple, name, jit_options={"forceinline": True})
    def method(self, *arguments):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if function := getattr(self.instance_class, "methods", {}).get(name):
            return lambda self, *arguments: function(self, *arguments)
