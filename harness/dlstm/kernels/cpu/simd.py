"""Two Numba types: `Vector`, one SIMD register of float32, and `Pointer`, an address with C's arithmetic.

Vectors take + - * / with each other and with scalars. LLVM maps them onto the processor's own instructions.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dlstm.kernels.cpu.compiler import LANES

# For annotations: these values exist in compiled code only.
Vector: TypeAlias = Any
Pointer: TypeAlias = Any

ALIGNMENT = 16  # floats in a cache line
VECTOR_IR = ir.VectorType(ir.FloatType(), LANES)
ZERO_IR = ir.Constant(VECTOR_IR, None)
FUSED = ("contract",)  # allows fused multiply-add; NaN and inf still propagate
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class _VectorType(types.Type):
    """Numba's type for a `Vector`."""


class _PointerType(types.CPointer):
    """Numba's type for a `Pointer`."""


VECTOR = _VectorType("Vector")
POINTER = _PointerType(types.float32)
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, VECTOR_IR))
register_model(_PointerType)(models.PointerModel)


def emit_broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Write the IR for a vector with `scalar` in every lane."""
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_I32, LANES), None))


def emit_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Write the IR that loads a vector from any float's address."""
    return builder.load(builder.bitcast(address, VECTOR_IR.as_pointer()), align=4)


def emit_store(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    """Write the IR that stores a vector at any float's address."""
    builder.store(value, builder.bitcast(address, VECTOR_IR.as_pointer()), align=4)


def _emit_call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value, **flags: Any) -> ir.Value:
    """Write the IR that calls one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **flags)


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Write the IR that starts loading a line into the second-level cache. Any address is safe."""
    line = builder.bitcast(address, ir.IntType(8).as_pointer())
    _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _I32(0), _I32(2), _I32(1))


def _emit_mask(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """Write the IR for a mask of the first `count` lanes."""
    lanes = ir.Constant(ir.VectorType(_I32, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, emit_broadcast(builder, builder.trunc(count, _I32)))


def _operation(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM IR, a function that compiled code can call."""

    def define(emit: Callable[..., Any]) -> Any:
        def stub() -> None:
            raise TypeError(f"{emit.__name__} runs in compiled code only")

        type_callable(stub)(lambda _: _typer(result(*arguments), len(arguments)))
        lower_builtin(stub, *arguments)(lambda context, builder, signature, args: emit(builder, *args))
        return stub

    return define


def _typer(signature: Any, arity: int) -> Callable[..., Any]:
    """A function of `arity` argument types that gives `signature`."""
    # Numba reads the arity from the typer's own parameters.
    typers: dict[int, Callable[..., Any]] = {
        1: lambda a: signature,
        2: lambda a, b: signature,
        3: lambda a, b, c: signature,
    }
    return typers[arity]


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """The address of a contiguous float32 array."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return context.make_array(array)(context, builder, args[0]).data

    return POINTER(array), emit


@_operation(POINTER, POINTER)
def aligned(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The next address that starts a cache line."""
    line = 4 * ALIGNMENT
    rounded = builder.and_(builder.add(builder.ptrtoint(address, _I64), _I64(line - 1)), _I64(-line))
    return builder.inttoptr(rounded, address.type)


@_operation(VECTOR, POINTER)
def load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The vector at `address`."""
    return emit_load(builder, address)


@_operation(types.void, POINTER, VECTOR)
def store(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    """Store a vector at `address`."""
    emit_store(builder, address, value)


@_operation(VECTOR, POINTER, types.intp)
def load_part(builder: ir.IRBuilder, address: ir.Value, count: ir.Value) -> ir.Value:
    """The first `count` floats and then zeros. It touches no memory past them."""
    address = builder.bitcast(address, VECTOR_IR.as_pointer())
    name = f"llvm.masked.load.v{LANES}f32.p0"
    return _emit_call(builder, name, VECTOR_IR, address, _I32(4), _emit_mask(builder, count), ZERO_IR)


@_operation(types.void, POINTER, VECTOR, types.intp)
def store_part(builder: ir.IRBuilder, address: ir.Value, value: ir.Value, count: ir.Value) -> None:
    """Store the first `count` lanes. It touches no memory past them."""
    address = builder.bitcast(address, VECTOR_IR.as_pointer())
    name = f"llvm.masked.store.v{LANES}f32.p0"
    _emit_call(builder, name, ir.VoidType(), value, address, _I32(4), _emit_mask(builder, count))


@_operation(VECTOR, types.float32)
def splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """A vector with `scalar` in every lane."""
    return emit_broadcast(builder, scalar)


@_operation(types.float32, VECTOR)
def total(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The sum of the lanes."""
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return _emit_call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), value, fastmath=("reassoc",))


@_operation(VECTOR, VECTOR, types.float32)
def clip(builder: ir.IRBuilder, value: ir.Value, limit: ir.Value) -> ir.Value:
    """Each lane limited to [-limit, limit]. NaN stays NaN."""
    high = emit_broadcast(builder, limit)
    low = builder.fneg(high)
    value = builder.select(builder.fcmp_ordered(">", value, high), high, value)
    return builder.select(builder.fcmp_ordered("<", value, low), low, value)


def _define_arithmetic(python_operator: Callable[..., Any], instruction: str) -> None:
    """Make an operator work on two vectors, or on a vector and a number, by one LLVM instruction."""

    @type_callable(python_operator)
    def _(context: Any) -> Any:
        return lambda a, b: VECTOR if VECTOR in (a, b) else None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        a, b = (
            value if kind == VECTOR else emit_broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(args, signature.args, strict=True)
        )
        return getattr(builder, instruction)(a, b, flags=FUSED)

    for pair in (VECTOR, VECTOR), (VECTOR, types.Number), (types.Number, VECTOR):
        lower_builtin(python_operator, *pair)(emit)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@type_callable(operator.add)
def _type_pointer_sum(context: Any) -> Any:
    """Make `pointer + count` a pointer that lies `count` floats further on."""
    return lambda a, b: POINTER(POINTER, types.intp) if a == POINTER and isinstance(b, types.Integer) else None


lower_builtin(operator.add, POINTER, types.intp)(lambda context, builder, _, args: builder.gep(args[0], args[1:]))
