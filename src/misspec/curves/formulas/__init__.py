"""Text and Python functions as expressions of named values.

`_syntax` reads the text, `_graph` checks it and joins it with the parts that ``let`` names, and `_program` runs it.
"""

from misspec.curves.formulas._formula import Expression, Formula, Function
from misspec.curves.formulas._graph import Graph, Node, below, defined_name
from misspec.curves.formulas._program import Program
from misspec.curves.formulas._syntax import symbol_of

__all__ = ["Expression", "Formula", "Function", "Graph", "Node", "Program", "below", "defined_name", "symbol_of"]
