"""Nodes as a list of NumPy calls.

Every number is a float64, so that ``9**9**9`` overflows at once instead of building an integer of 370 million digits.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from misspec.curves.formulas._graph import Node, below
from misspec.curves.formulas._integral import integrate
from misspec.curves.formulas._operations import FUNCTIONS, OPERATORS


class Program:
    """Maps the values of ``inputs`` to those of ``outputs``. The caller silences NumPy's warnings."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        # The inputs come last in the list of values, where a call appends them.
        places = {node: position - len(inputs) for position, node in enumerate(inputs)}
        self._values: list[Any] = []
        calls = {}
        for node in below(outputs, inputs):
            if node in places or node.varies != any(output.varies for output in outputs):
                continue
            if node.operation in ("number", "label"):
                places[node] = len(self._values)
                self._values.append(np.float64(node.value) if node.operation == "number" else node.value)
            else:
                calls[node] = _call(node)
        last_user = {argument: node for node, (_, arguments) in calls.items() for argument in arguments}
        self._steps: list[tuple[int, Callable[..., Any], list[int]]] = []
        # A result replaces one that is needed no more, so that a long formula holds few arrays at a time.
        free: list[int] = []
        for node, (function, arguments) in calls.items():
            done = [part for part in dict.fromkeys(arguments) if part in calls and last_user[part] is node]
            free += [places[part] for part in done if part not in outputs]
            if not free:
                free.append(len(self._values))
                self._values.append(None)
            places[node] = free.pop()
            self._steps.append((places[node], function, [places[part] for part in arguments]))
        self._outputs = [places[node] for node in outputs]

    def __call__(self, *inputs: Any) -> list[Any]:
        values = [*self._values, *inputs]
        for place, function, arguments in self._steps:
            if len(arguments) == 2:
                values[place] = function(values[arguments[0]], values[arguments[1]])
            else:
                values[place] = function(*[values[argument] for argument in arguments])
        return [values[place] for place in self._outputs]


def _call(node: Node) -> tuple[Callable[..., Any], Sequence[Node]]:
    if node.operation != "integral":
        return OPERATORS.get(node.operation) or FUNCTIONS[node.operation][0], node.arguments
    body, *limits = node.arguments
    varying = [part for part in below([body]) if part.varies]
    if not varying:
        return _rectangle, node.arguments
    # What does not depend on the variable is computed once, outside.
    fixed = list(dict.fromkeys(part for user in varying for part in user.arguments if not part.varies))
    return partial(integrate, Program([varying[0], *fixed], [body])), [*limits, *fixed]


def _rectangle(height: Any, low: Any, high: Any) -> Any:
    return height * (high - low)
