"""The times at which rates jump, as when an infusion starts. An integrator could step over a short one unawares."""

from collections.abc import Sequence

import numpy as np

from misspec._checks import Floats
from misspec.curves.formulas import Graph, Node, Program

_GRID = 2_048
_MOST = 4_000


class Switches:
    """Finds where any of ``nodes``, which depend on ``time`` and on ``settings`` alone, changes its branch."""

    def __init__(self, graph: Graph, time: Node, settings: Sequence[Node], nodes: Sequence[Node]) -> None:
        branches = (_branch(graph, node) for node in nodes if node is not time and not node.varies)
        self._branches = [Program([time, *settings], [branch]) for branch in branches if branch is not None]

    def spans(self, settings: Floats, end: float) -> list[tuple[float, float]]:
        """The first and last time of each span in which the rates of all copies, one a row, are smooth."""
        if not self._branches:
            return [(0.0, end)]
        columns = [column[:1] if (column == column[0]).all() else column for column in settings.T]
        grid, before, after = np.linspace(0, end, _GRID + 1), [end], [0.0]
        # Inner operations come first: the wrap of t % 24 joins the grid, where it reveals the pulse t % 24 < 0.01.
        for program in self._branches:
            branch = np.atleast_2d(program(grid, *(column[:, None] for column in columns))[0])
            copy, place = (part[:_MOST] for part in np.nonzero(np.abs(np.diff(branch)) > 0))
            own = [column[copy] if len(column) == len(branch) > 1 else column[0] for column in columns]
            low, high, first = grid[place], grid[place + 1], branch[copy, place]
            for _ in range(53 if place.size else 0):
                middle = (low + high) / 2
                same = program(middle, *own)[0] == first
                low, high = np.where(same, middle, low), np.where(same, high, middle)
            grid = np.unique(np.concatenate([grid, low, high]))
            before.extend(low)
            after.extend(high)
        spans = zip(sorted(after), sorted(before), strict=True)
        return [(first, last) for first, last in spans if last - first > 1e-14 * end]


def _branch(graph: Graph, node: Node) -> Node | None:
    """A node that is constant while ``node`` is smooth."""
    match node.operation:
        case "<" | "<=" | ">" | ">=" | "floor" | "ceil" | "sign":
            return node
        case "%":
            return graph.node("floor", graph.node("/", *node.arguments))
        case "abs":
            return graph.node("sign", *node.arguments)
        case "maximum" | "minimum":
            return graph.node("<", *node.arguments)
    return None
