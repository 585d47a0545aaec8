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
def square_root(_: Any, x: Any) -> Any:
    """LLVM's own. Numba calls libm's, which under a condition stops a loop from vectorising."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        root = builder.module.declare_intrinsic("llvm.sqrt", [arguments[0].type])
        return builder.call(root, arguments)

    return x(x), generate


@intrinsic
def horner(_: Any, polynomial: Any, x: Any) -> Any:
    """A polynomial's value, from a tuple of its coefficients with the highest power first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, *rest = cgutils.unpack_tuple(builder, arguments[0])
        for coefficient in rest:
            value = builder.fma(value, arguments[1], coefficient)
        return value

    return polynomial.dtype(polynomial, polynomial.dtype), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, as a blend of two values.

    From the usual spelling LLVM makes masked loads and stores, which on AMD processors tripled
    the cost of finding the highest score. It does not look through a `freeze`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blend = builder.select(*arguments)
        frozen = ir.Instruction(builder.block, blend.type, "freeze", [blend])
        builder._insert(frozen)
        return frozen

    kind = types.unliteral(chosen)
    return kind(types.boolean, kind, kind), generate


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
