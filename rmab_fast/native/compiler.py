"""Numba's compiler, with three additions.

An `inline` function becomes unoptimised LLVM code, which is optimised once, inside its caller. A
loop over `lanes` is marked as having independent iterations, so LLVM turns it into SIMD code with
no checks for overlapping arrays. An error in a user's function carries the line that raised it.
"""

import inspect
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Return
from numba.core.ir_utils import get_definition, guard
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.extending import lower_builtin, type_callable

Function = TypeVar("Function", bound=Callable[..., Any])
_RAISED = ir.IntType(32)(1)  # the status that Numba returns for an exception; any higher will do


def _counts_references() -> bool:
    return ConfigStack().top().nrt


def inline(function: Function) -> Function:
    """Let compiled code call `function`, which stays a plain function for Python callers."""

    def typer(*arguments: Any) -> Any:
        return lowered(function, arguments, _counts_references()).signature.return_type

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = lowered(function, signature.args, context.enable_nrt)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, arguments)

    vars(typer)["pysig"] = inspect.signature(function)
    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(lower)
    vars(function)["inlined"] = True
    return function


@inline
def lanes(count: Any) -> range:
    """`range(count)`, for a loop whose iterations neither read nor write each other's memory.

    The index is unsigned, so indexing needs no test for a negative one.
    """
    return range(np.uint64(0), np.uint64(count))


@inline
def interleaved_lanes(count: int) -> range:
    """`lanes`, four vectors at a time, for a long chain of steps that each wait on the last."""
    return lanes(count)


_INTERLEAVE = {lanes: 1, interleaved_lanes: 4}


def line_status(function: Any, line: int) -> int:
    """The status that compiled code returns for an error on this line of a user's function."""
    return 2 + (zlib.crc32(f"{function.__code__.co_filename}:{line}".encode()) >> 2)


class _Distinct(ir.MDValue):
    def descr(self, text: list[str]) -> None:
        text.append("distinct ")
        super().descr(text)


class _Lowering(Lower):
    def init(self) -> None:
        super().init()
        self.fndesc.mangled_name = getattr(
            self.func_ir.func_id.func, "symbol", self.fndesc.mangled_name
        )

    def lower_function_body(self) -> Any:
        self._emitted: dict[int, list[ir.Block]] = {}
        entry = super().lower_function_body()
        for loop, interleave in self._lane_loops():
            self._mark_independent(loop, interleave)
        return entry

    def lower_block(self, block: Any) -> None:
        first, known = self.builder.block, len(self.function.blocks)
        super().lower_block(block)
        self._emitted[id(block)] = [first, *self.function.blocks[known:]]

    def lower_inst(self, statement: Any) -> None:
        first, known = self.builder.block, len(self.function.blocks)
        super().lower_inst(statement)
        function = self.func_ir.func_id.func
        if hasattr(function, "checked") and not isinstance(statement, Return):
            status = _RAISED.type(line_status(function, statement.loc.line))
            for block in first, *self.function.blocks[known:]:
                if isinstance(block.terminator, ir.Ret):
                    _return_instead(block, status)

    def _lane_loops(self) -> Iterator[tuple[Any, int]]:
        for loop in compute_cfg_from_blocks(self.blocks).loops().values():
            iterators = list(self.blocks[min(loop.entries)].find_exprs("getiter"))
            call: Any = iterators and guard(get_definition, self.func_ir, iterators[-1].value)
            if getattr(call, "op", None) == "call":
                callee = getattr(self.typeof(call.func.name), "typing_key", None)
                if callee in _INTERLEAVE:
                    yield loop, _INTERLEAVE[callee]

    def _mark_independent(self, loop: Any, interleave: int) -> None:
        """What Clang emits for `#pragma omp simd`."""
        module, header = self.module, self.blkmap[loop.header]
        accesses = _Distinct(module, [], str(len(module.metadata)))
        hints = [
            ir.MDValue(module, [ir.MetaDataString(module, name), value], str(len(module.metadata)))
            for name, value in [
                ("llvm.loop.parallel_accesses", accesses),
                ("llvm.loop.interleave.count", ir.IntType(32)(interleave)),
            ]
        ]
        identity = _Distinct(module, [], str(len(module.metadata)))
        identity.operands = (identity, *hints)
        for label in loop.body:
            for block in self._emitted[id(self.blocks[label])]:
                for instruction in block.instructions:
                    if isinstance(instruction, ir.LoadInstr | ir.StoreInstr | ir.CallInstr):
                        instruction.set_metadata("llvm.access.group", accesses)
                if any(target is header for target in block.terminator.operands):
                    block.terminator.set_metadata("llvm.loop", identity)


def _return_instead(block: ir.Block, status: Any) -> None:
    """Replace the status of an error, unless a function further in has already given its line."""
    builder = ir.IRBuilder(block)
    builder.position_before(block.terminator)
    (old,) = block.terminator.operands
    new = builder.select(builder.icmp_signed("==", old, _RAISED), status, old)
    block.terminator.replace_usage(old, new)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(typed_passes.NativeLowering):
    _name = "rmab_fast_lowering"
    lowering_class = _Lowering

    def run_pass(self, state: Any) -> bool:
        state.targetctx = state.targetctx.subtarget(enable_nrt=state.flags.nrt)
        return super().run_pass(state)


# Passes for parts of the language that our own code does without. They take a tenth of the time.
_FOR_USERS_ONLY = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
)


class Compiler(compiler.CompilerBase):
    """The `pipeline_class` for Numba's decorators."""

    def define_pipelines(self) -> list[Any]:
        # Without reference counts Numba would refuse to type a function that returns a view.
        self.state.targetctx = self.state.targetctx.subtarget(enable_nrt=True)
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        unused = () if hasattr(self.state.func_id.func, "checked") else _FOR_USERS_ONLY
        pipeline.passes = [
            (_LoweringPass if step is typed_passes.NativeLowering else step, text)
            for step, text in pipeline.passes
            if step not in unused
        ]
        pipeline.finalize()
        return [pipeline]


class _Unoptimised(JITCodeLibrary):
    """Code that is only ever linked into its callers, so it needs no machine code of its own."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(JITCodeLibrary):
    """A routine, with all that it inlines."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        """Our arrays have no reference counts. LLVM must see that before it tries to vectorise."""
        passes, builder = self._codegen._module_pass_manager()
        first = binding.ModulePassManager()
        first.add_always_inliner_pass()
        first.add_sroa_pass()
        first.add_simplify_cfg_pass()
        first.add_sroa_pass()
        first.add_instruction_combine_pass()
        first.add_refprune_pass()
        first.run(self._final_module, self._codegen._pass_builder(opt=0))
        passes.run(self._final_module, builder)


def compile_function(
    function: Any, arguments: Any, returns: Any, inlined: bool = False, counted: bool = False
) -> Any:
    """Numba's result for a function that only compiled code calls.

    References to arrays are `counted` only in users' code and under Numba's own functions. Our
    routines allocate nothing, and compile faster without the counts.
    """
    kind = _Unoptimised if inlined else _Whole
    library = kind(cpu_target.target_context.codegen(), function.__name__)
    library.enable_object_caching()
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt = counted or hasattr(function, "checked")
    flags.error_model = "numpy"  # Python's would put a branch before each division
    flags.forceinline, flags.boundscheck = inlined, hasattr(function, "checked")
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(
        *contexts, function, arguments, returns, flags, {}, library, Compiler
    )


@cache
def lowered(function: Any, arguments: tuple[Any, ...], counted: bool) -> Any:
    """An `inline` function, compiled for these argument types."""
    return compile_function(function, arguments, None, inlined=True, counted=counted)
