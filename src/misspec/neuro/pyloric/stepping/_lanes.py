"""A numba type for a vector of doubles: its lanes hold one cell's whole state, or one value of several circuits.

numba leaves loops this short as scalar code. LLVM maps these vectors to whatever registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function, unpack_tuple

_LANE = ir.IntType(32)
_MANTISSA_BITS = 52
# Adding this rounds to a whole number k, and leaves the exponent field of 2**k in the lowest bits.
_ROUNDER = 2.0**_MANTISSA_BITS + 1023
# 2**r for |r| ≤ 1/2, to 6e-11, and log((1 + u)/(1 - u))/u as a series in u² for |u| < 0.18, to round-off.
_POWER_OF_TWO = np.polyfit(_nodes := np.polynomial.chebyshev.chebpts1(8) / 2, 2**_nodes, 7).tolist()
_ATANH = [2 / order for order in range(19, 0, -2)]

# Their arguments are numba types when compiling and values when running, which no annotation can say.
_numba: Any = extending
_intrinsic: Callable[[Callable[..., Any]], Any] = _numba.intrinsic


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(name=f"Lanes{width}")
        self.vector = ir.VectorType(ir.DoubleType(), width)


_numba.register_model(_Lanes)(lambda manager, kind: _numba.models.PrimitiveModel(manager, kind, kind.vector))


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(vector(None), value, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, vector.count)(None))


def access(width: int, stride: int) -> tuple[Any, Any, Any]:
    """``load(array, row)``, ``store(array, row, vector)`` and ``filled(value)`` for vectors of this ``width``.

    A row starts at ``row * stride`` in a contiguous array of doubles.
    """
    lanes = _Lanes(width)

    def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        start = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(stride))])
        return builder.bitcast(start, lanes.vector.as_pointer())

    def load(_: Any, array: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(address(context, builder, signature, arguments), align=8)

        return lanes(array, types.intp), emit

    def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            builder.store(arguments[2], address(context, builder, signature, arguments), align=8)

        return types.void(array, types.intp, lanes), emit

    def filled(_: Any, value: Any) -> Any:
        return lanes(types.float64), lambda context, builder, signature, given: _spread(builder, given[0], lanes.vector)

    return _intrinsic(load), _intrinsic(store), _intrinsic(filled)


@_intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """``vector[index]``."""
    return types.float64(vector, types.intp), lambda context, builder, signature, given: builder.extract_element(*given)


@_intrinsic
def with_lane(_: Any, vector: Any, value: Any, index: Any) -> Any:
    """A copy of ``vector`` that holds ``value`` at ``index``."""
    typed = vector(vector, types.float64, types.intp)
    return typed, lambda context, builder, signature, given: builder.insert_element(*given)


@_intrinsic
def doubled(_: Any, vector: Any) -> Any:
    """``vector`` twice in a row."""
    n = vector.vector.count
    mask = ir.VectorType(_LANE, 2 * n)([_LANE(k % n) for k in range(2 * n)])
    return _Lanes(2 * n)(vector), lambda context, builder, signature, given: builder.shuffle_vector(
        *given, *given, mask
    )


@_intrinsic
def transposed(_: Any, rows: Any) -> Any:
    """The columns of a square that is given as a tuple of its rows, whose number is a power of two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors, n = unpack_tuple(builder, arguments[0]), rows.count
        for span in (2**level for level in range(n.bit_length() - 1)):
            # Swap the blocks off the diagonal of each square of 2 · span.
            lower = [n + k - span if k & span else k for k in range(n)]
            masks = [ir.VectorType(_LANE, n)([_LANE(k + shift) for k in lower]) for shift in (0, span)]
            vectors = [
                builder.shuffle_vector(vectors[i & ~span], vectors[i | span], masks[bool(i & span)]) for i in range(n)
            ]
        return context.make_tuple(builder, rows, vectors)

    return rows(rows), emit


def scaled_exp(x: Any, factor: float) -> Any:
    """exp(factor · x). In a vector, the exponent must lie within ±700."""
    return np.exp(x * factor)


def if_at_most(left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``then`` where ``left <= right``, and ``otherwise`` elsewhere, as where either is NaN."""
    return np.where(left <= right, then, otherwise)


def logarithm(x: Any) -> Any:
    """The natural logarithm. In a vector it is NaN unless x is above 0."""
    return np.log(x)


def _multiply_add(builder: Any, *terms: Any) -> Any:
    vector = terms[0].type
    kind = ir.FunctionType(vector, [vector] * 3)
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{vector.count}f64"), terms)


def _polynomial(builder: Any, coefficients: list[float], x: Any) -> Any:
    total = x.type(coefficients[0])
    for coefficient in coefficients[1:]:
        total = _multiply_add(builder, total, x, x.type(coefficient))
    return total


def _emit_exp(builder: Any, x: Any, factor: Any) -> Any:
    vector, integers = x.type, ir.VectorType(ir.IntType(64), x.type.count)
    factor = builder.fmul(factor, vector(1 / math.log(2)))
    rounded = _multiply_add(builder, x, factor, vector(_ROUNDER))
    rest = _multiply_add(builder, x, factor, builder.fsub(vector(_ROUNDER), rounded))
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, integers), integers(_MANTISSA_BITS)), vector)
    return builder.fmul(_polynomial(builder, _POWER_OF_TWO, rest), power, flags=("contract",))


def _emit_logarithm(builder: Any, x: Any) -> Any:
    vector, integers = x.type, ir.VectorType(ir.IntType(64), x.type.count)
    # x = 2**k · m, with m from √½ to √2.
    field = builder.lshr(builder.bitcast(builder.fmul(x, vector(math.sqrt(2))), integers), integers(_MANTISSA_BITS))
    power = builder.bitcast(builder.shl(field, integers(_MANTISSA_BITS)), vector)
    marked = builder.or_(field, builder.bitcast(vector(2.0**_MANTISSA_BITS), integers))
    k = builder.fsub(builder.bitcast(marked, vector), vector(_ROUNDER))
    u = builder.fdiv(builder.fsub(x, power), builder.fadd(x, power))
    series = _polynomial(builder, _ATANH, builder.fmul(u, u))
    value = _multiply_add(builder, u, series, builder.fmul(k, vector(math.log(2))))
    return _emit_choice(builder, x, vector(0.0), vector(math.nan), value)


def _emit_choice(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<=", left, right), then, otherwise)


def _define(operation: Callable[..., Any], emit: Callable[..., Any], *signatures: tuple[Any, ...]) -> None:
    """Teach numba ``operation`` on vectors of one width, among which a number stands for itself in every lane."""

    def infer(*arguments: Any) -> Any:
        vectors = {kind for kind in arguments if isinstance(kind, _Lanes)}
        if len(vectors) != 1 or not all(isinstance(kind, _Lanes | types.Number) for kind in arguments):
            return None
        return vectors.pop()(*(kind if isinstance(kind, _Lanes) else types.float64 for kind in arguments))

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_spread(builder, value, signature.return_type.vector) for value in arguments))

    # numba reads the number of arguments from the function's signature.
    typers = {1: lambda a: infer(a), 2: lambda a, b: infer(a, b), 4: lambda a, b, c, d: infer(a, b, c, d)}
    _numba.type_callable(operation)(lambda context: typers[len(signatures[0])])
    for signature in signatures:
        _numba.lower_builtin(operation, *signature)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=("contract",))


_MIXED = ((_Lanes, _Lanes), (_Lanes, types.Float), (types.Float, _Lanes))
_define(operator.add, _arithmetic("fadd"), *_MIXED)
_define(operator.sub, _arithmetic("fsub"), *_MIXED)
_define(operator.mul, _arithmetic("fmul"), *_MIXED)
_define(operator.truediv, _arithmetic("fdiv"), *_MIXED)
_define(scaled_exp, _emit_exp, (_Lanes, types.Float))
_define(logarithm, _emit_logarithm, (_Lanes,))
_define(if_at_most, _emit_choice, (_Lanes, types.Any, types.Any, types.Any))
