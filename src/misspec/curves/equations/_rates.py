"""The right-hand side of many copies of one system, compiled by numba where that is installed."""

import importlib.util
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.curves.equations._switches import Switches
from misspec.curves.formulas import Graph, Node, Program, below

# The head of the work array; the copies' settings follow it. The integrator's time counts from ORIGIN.
CALLS, ALLOWED, ALLOWED_PER_TIME, FASTEST, ORIGIN, LAST, HEAD = range(7)

# Only these templates and numbered names enter the generated code: nothing that a user wrote does.
_MATH = "exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh erf erfc gamma"
_NUMPY = "abs cbrt sign floor ceil arcsin arccos arctan arcsinh arccosh arctanh"
_TEMPLATES = {
    **{sign: f"{{}} {sign} {{}}" for sign in "+-*/%"},
    **{sign: f"1.0 if {{}} {sign} {{}} else 0.0" for sign in ("<", "<=", ">", ">=", "==", "!=")},
    **{name: f"math.{name}({{}})" for name in _MATH.split()},
    **{name: f"np.{name}({{}})" for name in _NUMPY.split()},
    **{name: f"np.{name}({{}}, {{}})" for name in ("arctan2", "hypot", "maximum", "minimum")},
    "power": "{} ** {}",
    "negative": "-{}",
    "where": "{1} if {0} != 0.0 else {2}",
    "expit": "1.0 / (1.0 + math.exp(-{}))",
    "gammaln": "math.lgamma({})",
}
_KERNEL = f"""
def kernel(elapsed, y, work, out):
    work[{CALLS}] += 1.0
    t = min(work[{ORIGIN}] + elapsed, work[{LAST}])
    total = 0.0
    for copy in range(y.size // {{n}}):
        i, j = {{n}} * copy, {HEAD} + {{n_settings}} * copy
        {{body}}
    if not total < work[{FASTEST}] or work[{CALLS}] > work[{ALLOWED}] + work[{ALLOWED_PER_TIME}] * elapsed:
        raise FloatingPointError
    return out
"""


class Rates:
    """``changes`` of ``states``, split into the ``settings``, which are constant along a solution, and the rest."""

    def __init__(self, graph: Graph, time: Node, states: Sequence[Node], changes: Sequence[Node]) -> None:
        self.n = len(states)
        changes = _with_safe_roots(graph, time, states, changes)
        nodes = below(changes, [time])
        of_state, of_time = _dependants(nodes, states), _dependants(nodes, [time])
        moving = [node for node in nodes if node in of_state or node in of_time or node.varies]
        arguments = [part for node in moving if node is not time for part in node.arguments]
        still = dict.fromkeys(part for part in [*arguments, *changes] if part not in moving)
        self.settings = [node for node in still if node.operation not in ("number", "label")]
        self.uses_time = bool(of_time)
        self.switches = Switches(graph, time, self.settings, [node for node in moving if node in of_time - of_state])
        self._program = Program([time, *states, *self.settings], changes)
        self._source = _source(time, states, self.settings, changes)

    def kernel(self) -> Callable[[float, Floats, Floats, Floats], Floats]:
        """Fills its last argument; raises FloatingPointError if a rate is NaN or too fast, or the calls are used up."""
        return _compiled(self._source) if self._source and _has_numba() else self._interpreted

    def at(self, t: float, y: Floats, settings: Floats, out: Floats) -> Floats:
        """The rates, with one row for each copy."""
        for column, rate in enumerate(self._program(np.float64(t), *y.T, *settings.T)):
            out[:, column] = rate
        return out

    def _interpreted(self, elapsed: float, y: Floats, work: Floats, out: Floats) -> Floats:
        work[CALLS] += 1
        copies = y.size // self.n
        t = min(work[ORIGIN] + elapsed, work[LAST])
        if copies == 1:
            out[:] = self._program(t, *y, *work[HEAD:])
        else:
            self.at(t, y.reshape(copies, -1), work[HEAD:].reshape(copies, -1), out.reshape(copies, -1))
        if not np.abs(out).sum() < work[FASTEST] or work[CALLS] > work[ALLOWED] + work[ALLOWED_PER_TIME] * elapsed:
            raise FloatingPointError
        return out


def _dependants(nodes: Sequence[Node], roots: Sequence[Node]) -> set[Node]:
    found = set(roots) & set(nodes)
    for node in nodes:
        if found.intersection(node.arguments):
            found.add(node)
    return found


def _with_safe_roots(graph: Graph, time: Node, states: Sequence[Node], changes: Sequence[Node]) -> list[Node]:
    """An integrator steps a little below 0 where a state runs out, and a root of that must be 0, not NaN."""
    nodes = below(changes, [time])
    of_state, new = _dependants(nodes, states), {node: node for node in nodes}
    zero, one = (graph.node("number", value=value) for value in (0.0, 1.0))
    for node in nodes:
        if node in of_state and node.arguments:
            first, *others = (new[part] for part in node.arguments)
            if node.operation == "sqrt":
                first = graph.node("maximum", first, zero)
            elif node.operation == "power" and node.arguments[0] in of_state and not _is_whole(others[0]):
                first = graph.node("where", graph.node("%", others[0], one), graph.node("maximum", first, zero), first)
            new[node] = graph.node(node.operation, first, *others)
    return [new[node] for node in changes]


def _is_whole(node: Node) -> bool:
    return node.operation == "number" and node.value.is_integer()


def _source(time: Node, states: Sequence[Node], settings: Sequence[Node], changes: Sequence[Node]) -> str | None:
    """The kernel as Python, or None if it needs a function that numba lacks."""
    code = {time: "t"} | {node: f"y[i + {place}]" for place, node in enumerate(states)}
    code |= {node: f"work[j + {place}]" for place, node in enumerate(settings)}
    lines: list[str] = []
    for node in below(changes, code):
        if node in code:
            value = code[node]
        elif node.operation == "number":
            value = repr(node.value) if math.isfinite(node.value) else "math.inf"
        elif node.operation in _TEMPLATES:
            value = _TEMPLATES[node.operation].format(*(code[part] for part in node.arguments))
        else:
            return None
        code[node] = f"v{len(lines)}"
        lines.append(f"{code[node]} = {value}")
    lines += [f"out[i + {place}] = {code[node]}; total += abs({code[node]})" for place, node in enumerate(changes)]
    return _KERNEL.format(n=len(states), n_settings=len(settings), body="\n        ".join(lines))


@lru_cache
def _has_numba() -> bool:
    return importlib.util.find_spec("numba") is not None


@lru_cache(maxsize=256)
def _compiled(source: str) -> Any:
    import numba

    namespace: dict[str, Any] = {"math": math, "np": np}
    exec(source, namespace)
    return numba.njit("f8[::1](f8, f8[::1], f8[::1], f8[::1])", error_model="numpy")(namespace["kernel"])
