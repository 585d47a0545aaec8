"""The few machine operations that Numba does not spell."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def reinterpret(_: Any, value: Any, kind: Any) -> Any:
    """The bits of `value`, read as the scalar type `kind` of the same width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return kind.instance_type(value, kind), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding. Unlike `fastmath`, it gives the same bits on every machine."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return a(a, a, a), generate


@intrinsic
def count_bits(_: Any, value: Any) -> Any:
    """The number of ones in an integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@intrinsic
def fetch_and_add(_: Any, counter: Any, amount: Any) -> Any:
    """Atomically add to `counter[0]`, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, arguments[1], "monotonic")

    return types.int64(counter, types.int64), generate


@intrinsic
def address_of(_: Any, routine: Any) -> Any:
    """A routine's address, found when the caller is loaded, so that the caller can be cached."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [])
        function = cgutils.get_or_insert_function(builder.module, kind, routine.symbol)
        return builder.ptrtoint(function, ir.IntType(64))

    return types.int64(routine), generate


def caller(signature: Any) -> Any:
    """Make `call(address, *arguments)` for routines of one signature."""

    @intrinsic
    def call(_: Any, address: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[1])
            result = context.get_value_type(signature.return_type)
            kind = ir.FunctionType(result, [value.type for value in values])
            return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

        packed = types.StarArgTuple.from_types(signature.args)
        return signature.return_type(types.int64, packed), generate

    return call


def viewer(record: Any, field: str, item: Any, dimensions: int) -> Any:
    """Make `view(record)`: the C array whose address and shape a field of `record` holds.

    Such a view has no reference count, so passing the record around costs one pointer.
    """
    kind = types.Array(item, dimensions, "C")

    @intrinsic
    def view(_: Any, holder: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word = ir.IntType(64)
            header = [
                builder.load(
                    cgutils.get_record_member(
                        builder, arguments[0], record.offset(field) + 8 * position, word
                    )
                )
                for position in range(dimensions + 1)
            ]
            element = context.get_data_type(item)
            strides = [word(context.get_abi_sizeof(element))]
            for extent in header[:1:-1]:
                strides.insert(0, builder.mul(strides[0], extent))
            array = context.make_array(kind)(context, builder)
            data = builder.inttoptr(header[0], element.as_pointer())
            context.populate_array(
                array,
                data=data,
                shape=header[1:],
                strides=strides,
                itemsize=strides[-1],
                meminfo=None,
            )
            return array._getvalue()

        return kind(holder), generate

    return view
