"""Arithmetic on `WIDTH` doubles at once, for use inside compiled functions.

Numba calls the C library's exponential one value at a time, and will not keep an array in registers.
These operations emit LLVM's portable vector instructions, which it maps to whatever the processor has.
Nothing here checks bounds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 32
"""Eight AVX2 registers: enough independent work to hide the latency of a multiply-add."""

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)

# (2^f - 1) / f on [-1/2, 1/2]. Leaving the constant term out of the fit makes 2^0 exactly 1.
_EXP2_SERIES = (
    np.polynomial.Chebyshev.interpolate(lambda f: np.expm1(f * math.log(2)) / f, 9, domain=[-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef
)


class LanesType(types.Type):
    """Numba's name for a vector of `WIDTH` doubles."""


_LANES = LanesType("Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _constant(value: float) -> Any:
    return ir.Constant(_DOUBLES, [float(value)] * WIDTH)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    index = ir.IntType(32)
    first = builder.insert_element(_constant(0), value, index(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, WIDTH), [0] * WIDTH))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{WIDTH}f64")
    return builder.call(function, [a, b, c])


def _exp2(builder: Any, power: Any) -> Any:
    # At this floor the exponent's bits are all zero, so the result is exactly 0. NaN goes there too.
    floor = _constant(-1023)
    power = builder.select(builder.fcmp_ordered(">", power, floor), power, floor)
    # Adding 1.5 * 2^52 rounds to a whole number, and leaves it in the low bits.
    rounder = _constant(1.5 * 2**52 + 1023)
    rounded = builder.fadd(power, rounder)
    fraction = builder.fsub(power, builder.fsub(rounded, rounder))
    whole = builder.shl(builder.bitcast(rounded, _INTEGERS), ir.Constant(_INTEGERS, [52] * WIDTH))
    series = _constant(_EXP2_SERIES[-1])
    for coefficient in [*_EXP2_SERIES[-2::-1], 1]:
        series = _multiply_add(builder, series, fraction, _constant(coefficient))
    return builder.fmul(series, builder.bitcast(whole, _DOUBLES))


def _elementwise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Type an operation whose operands are lanes, or doubles that stand for every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value) for value in values))

    return _LANES(*(kind if kind == _LANES else types.float64 for kind in operands)), generate


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = builder.mul(values[1], values[1].type(WIDTH))
    return builder.bitcast(builder.gep(start, [offset]), _DOUBLES.as_pointer())


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Read a row of a C-ordered float64 array with `WIDTH` columns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write a row of a C-ordered float64 array with `WIDTH` columns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _LANES), generate


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start loading the `WIDTH` values from `place` on into the cache. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, values[0]).data
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, WIDTH + 1, 8):
            address = builder.gep(start, [builder.add(values[1], values[1].type(offset))])
            builder.call(function, [builder.bitcast(address, byte), flag(1), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    """Return a + b."""
    return _elementwise(lambda builder, a, b: builder.fadd(a, b), a, b)


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    """Return a * b."""
    return _elementwise(lambda builder, a, b: builder.fmul(a, b), a, b)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c."""
    return _elementwise(_multiply_add, a, b, c)


@intrinsic
def exp2(typing: Any, power: Any) -> Any:
    """Return 2^power for powers below 1023, with a relative error under 1e-14."""
    return _elementwise(_exp2, power)
