"""Formulas and Python functions as predictors."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.curves.formulas._graph import Graph, Node, below
from misspec.curves.formulas._integral import PRECISION
from misspec.curves.formulas._program import Program


class Expression:
    """What a predictor made of ``nodes`` reads.

    Attributes
    ----------
    names
        Its variables, in the order of their first use.
    labels, comparisons
        The names that it reads as text, and each pair of such a name and a label.
    parts
        The definitions of ``let`` that it needs, as text by name.
    precision
        The relative error of its values.
    """

    def __init__(self, graph: Graph, nodes: Sequence[Node]) -> None:
        every = below(nodes)
        self.names: tuple[str, ...] = tuple(node.value for node in every if node.operation == "name")
        tests = [node for node in every if node.arguments and node.arguments[-1].operation == "label"]
        self.comparisons: tuple[tuple[str, str], ...] = tuple(
            (node.arguments[0].value, node.arguments[1].value) for node in tests
        )
        self.labels = tuple(dict.fromkeys(name for name, _ in self.comparisons))
        self.parts = dict(graph.used)
        self.precision = PRECISION if any(node.operation == "integral" for node in every) else np.finfo(float).eps
        for node in {*nodes, *(part for user in set(every) - set(tests) for part in user.arguments)}:
            if node.operation == "name" and node.value in self.labels:
                raise InputError(
                    f"{node.value!r} is used both as a number and as a label. "
                    f"If it holds numbers, compare it without quotes, as in {node.value} == 1."
                )


class Formula(Expression):
    """Arithmetic on named arrays, with the parts that ``let`` names. With ``levels``, ``Vm[treated]`` is one name."""

    def __init__(self, text: str, what: str, let: Mapping[str, Any] | None = None, *, levels: bool = False) -> None:
        graph = Graph(let, levels=levels)
        node = graph.add(text, what)
        super().__init__(graph, [node])
        self.text = "; ".join([" ".join(str(text).split()), *self.parts.values()])
        self._program = Program([graph.node("name", value=name) for name in self.names], [node])

    def __call__(self, values: Mapping[str, Any]) -> Floats:
        """The value at ``values``, which broadcast: float64, or text for ``labels``."""
        return np.asarray(self._program(*[values[name] for name in self.names])[0])


class Function:
    """A Python function whose arguments are named as a formula's variables are."""

    row_wise = None

    def __init__(self, function: Callable[..., Any], what: str, declared: Collection[str]) -> None:
        try:
            arguments = inspect.signature(function).parameters.values()
        except ValueError:
            raise InputError(f"{what}: the arguments of {function!r} have no names. Wrap it in a function.") from None
        if any(argument.kind is argument.POSITIONAL_ONLY for argument in arguments):
            raise InputError(f"{what}: {function!r} takes arguments by position only. Wrap it in a function.")
        self.names = tuple(
            argument.name
            for argument in arguments
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
            and (argument.default is argument.empty or argument.name in declared)
        )
        self.text = f"{getattr(function, '__name__', type(function).__name__)}({', '.join(self.names)})"
        self._function = function
        self._what = what

    def __call__(self, values: Mapping[str, Any]) -> Floats:
        """As a formula does; but the function sees one set of parameters at a time, each a scalar."""
        used = {name: values[name] for name in self.names}
        batches = {name: value for name, value in used.items() if np.ndim(value) == 2}
        # The math module raises where NumPy gives infinity or NaN. A ValueError is excused only among the trial
        # values of a search, so that a fault in the function still shows at the starting values.
        if not batches:
            return self._once(used, impossible=(ArithmeticError,))
        results = []
        for members in zip(*batches.values(), strict=True):
            one = {
                name: member[0] if member.size == 1 else member for name, member in zip(batches, members, strict=True)
            }
            results.append(self._once(used | one, impossible=(ArithmeticError, ValueError, IndexError, MemoryError)))
        return np.reshape(results, (len(results), -1))

    def _once(self, arguments: Mapping[str, Any], *, impossible: tuple[type[Exception], ...]) -> Floats:
        n_rows = max((np.size(value) for value in arguments.values()), default=1)
        try:
            result = np.asarray(self._function(**arguments))
        except impossible:
            return np.full(n_rows, np.nan)
        if result.dtype.kind not in "fiub" or result.shape not in ((), (1,), (n_rows,)):
            raise InputError(
                f"{self._what} {self.text} returned {result.dtype} of shape {result.shape}, "
                f"where one real number for each of {n_rows:,} rows was expected."
            )
        return np.broadcast_to(result.astype(np.float64, copy=False), n_rows)
