"""A numba type for one cell's whole state as a vector of doubles, with +, -, * and /.

numba leaves loops this short as scalar code. LLVM maps these vectors to whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

from misspec.neuro.pyloric._equations import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_LANE = ir.IntType(32)

# Their arguments are numba types when compiling and values when running, which no annotation can say.
_numba: Any = extending
_intrinsic: Callable[[Callable[..., Any]], Any] = _numba.intrinsic


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()
_numba.register_model(_Lanes)(lambda manager, kind: _numba.models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


@_intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """``array.reshape(-1, LANES)[row]`` of a contiguous array of doubles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """``array.reshape(-1, LANES)[row] = vector``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _lanes), emit


@_intrinsic
def filled(_: Any, value: Any) -> Any:
    """``value`` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _LANE(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_LANE, LANES)(None))

    return _lanes(types.float64), emit


@_intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """``vector[index]``."""
    return types.float64(_lanes, types.intp), lambda context, builder, signature, given: builder.extract_element(*given)


@_intrinsic
def with_lane(_: Any, vector: Any, value: Any, index: Any) -> Any:
    """A copy of ``vector`` that holds ``value`` at ``index``."""
    typed = _lanes(_lanes, types.float64, types.intp)
    return typed, lambda context, builder, signature, given: builder.insert_element(*given)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def infer(context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))

    _numba.type_callable(operation)(infer)
    _numba.lower_builtin(operation, _Lanes, _Lanes)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
