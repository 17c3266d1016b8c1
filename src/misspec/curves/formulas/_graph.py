"""Checked formulas as a graph of operations, in which equal parts are one node."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from misspec._errors import InputError
from misspec.curves.formulas._operations import FUNCTIONS, SYNONYMS
from misspec.curves.formulas._syntax import MAX_DEPTH, FormulaText, Word
from misspec.fitting import suggestion

MAX_OPERATIONS = 50_000

_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "power"}
_TESTS: dict[type, str] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_NAME = r"[^\W\d²³][^\W²³]*"
_HEAD = re.compile(rf"\s*({_NAME})\s*(?:\((\s*{_NAME}\s*(?:,\s*{_NAME}\s*)*)\))?\s*")
_INTEGRAL = "as in integral(exp(-u), u, 0, x)"


@dataclass(frozen=True, eq=False)
class Node:
    """An operation on ``arguments``, or a leaf with a ``value``: a "number", "label", "name" or "variable".

    ``order`` is above that of every argument. ``varies`` says that the node depends on a variable of integration.
    """

    operation: str
    arguments: tuple["Node", ...] = field(repr=False)
    value: Any
    order: int
    varies: bool


def below(nodes: Iterable[Node], stops: Iterable[Node] = ()) -> list[Node]:
    """``nodes`` and all that they depend on, in order, without passing through ``stops``."""
    found, waiting, ends = set(), list(nodes), set(stops)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(() if node in ends else node.arguments)
    return sorted(found, key=lambda node: node.order)


def defined_name(head: str) -> str:
    """The name that a key of ``let`` defines: E, for both "E" and "E(z)"."""
    return head.partition("(")[0].strip()


class _Definition(NamedTuple):
    head: str
    arguments: tuple[str, ...]
    source: FormulaText


class _Scope(NamedTuple):
    """The text being read, the names that stand for nodes there, and the definitions that led to it."""

    source: FormulaText
    bound: Mapping[str, Node]
    inside: tuple[str, ...] = ()


class Graph:
    """Formulas that share the definitions of ``let``. ``used`` holds those that they needed, as text by name."""

    def __init__(self, let: Mapping[str, Any] | None = None, *, levels: bool = False) -> None:
        self.used: dict[str, str] = {}
        self._levels, self._work = levels, 0
        self._nodes: dict[Any, Node] = {}
        self._expanded: dict[Any, Node] = {}
        self._definitions: dict[str, _Definition] = {}
        if let is not None and not isinstance(let, Mapping):
            raise InputError(f'let must map names to formulas, as in {{"r": "exp(lr)"}}, not {let!r}.')
        for head, text in (let or {}).items():
            self._define(head, text)

    def add(self, text: object, what: str, bound: Mapping[str, Node] | None = None) -> Node:
        """The node of a formula or a number, in which the names in ``bound`` stand for other nodes."""
        source = self._source(text, what)
        try:
            return self._read(source.tree, _Scope(source, bound or {}), 0)
        except RecursionError:
            source.refuse("the parts that let names nest too deeply. Simplify them, or pass a Python function.")

    def node(self, operation: str, *arguments: Node, value: Any = None) -> Node:
        key = operation, arguments, value
        if key not in self._nodes:
            varies = operation == "variable" or (operation != "integral" and any(part.varies for part in arguments))
            self._nodes[key] = Node(operation, arguments, value, len(self._nodes), varies)
        return self._nodes[key]

    def _source(self, text: object, what: str) -> FormulaText:
        if isinstance(text, bool) or not isinstance(text, str | int | float):
            raise InputError(f"{what} must be a formula as text, or a number, not {text!r}.")
        return FormulaText(str(text), what, levels=self._levels)

    def _define(self, head: str, text: object) -> None:
        if not isinstance(head, str) or not (parts := _HEAD.fullmatch(head)):
            raise InputError(f'let names {head!r}. Write a name such as "r", or one with arguments such as "E(z)".')
        name, arguments = parts[1], tuple(re.findall(_NAME, parts[2] or ""))
        if name in self._definitions or len(set(arguments)) < len(arguments):
            raise InputError(f"let: {head!r} repeats a name. Give each part and each argument its own.")
        self._definitions[name] = _Definition(head.strip(), arguments, self._source(text, f"let, {name!r} ="))

    def _read(self, tree: ast.expr, scope: _Scope, depth: int) -> Node:
        source = scope.source
        self._work += 1
        if depth > MAX_DEPTH:
            source.refuse_depth()
        if self._work > MAX_OPERATIONS:
            source.refuse(f"with let written out, there are more than {MAX_OPERATIONS:,} operations. Simplify it.")
        match tree:
            case ast.Name(id=slot):
                return self._leaf(source.words[slot], scope)
            case ast.Constant(value=int(power)):  # The 2 of ², or the 3 of ³.
                return self.node("number", value=float(power))
            case ast.UnaryOp(op=sign, operand=operand):
                inner = self._read(operand, scope, depth + 1)
                return self.node("negative", inner) if isinstance(sign, ast.USub) else inner
            case ast.BinOp(left=left, op=operator, right=right):
                sides = self._read(left, scope, depth + 1), self._read(right, scope, depth + 1)
                return self.node(_SIGNS[type(operator)], *sides)
            case ast.Compare(comparators=others) if len(others) <= 2:
                return self._comparison(tree, scope, depth + 1)
            case ast.Call(func=ast.Name(id=slot), args=arguments, keywords=[]) if source.words[slot].kind == "name":
                return self._call(source.words[slot].text, arguments, scope, depth + 1)
            case ast.Call(keywords=[]):
                source.refuse("a bracket follows a value. Write * to multiply.")
            case ast.Tuple(elts=[_, *_]):
                source.refuse("a comma stands outside a function. Write decimals with a point, as in 1.5.")
        return source.refuse("it may hold only numbers, names, arithmetic, comparisons and functions.")

    def _leaf(self, word: Word, scope: _Scope) -> Node:
        if word.kind == "number":
            return self.node("number", value=float(word.text.replace("−", "-").replace("_", "")))
        if word.kind == "label":
            scope.source.refuse(
                f"the label {word.text!r} is compared with no column. Write it as in sex == 'F'; "
                "a column's name goes between backticks, as in `Time (s)`."
            )
        if word.text in scope.bound:
            return scope.bound[word.text]
        if word.text not in self._definitions:
            return self.node("name", value=word.text)
        if (definition := self._definitions[word.text]).arguments:
            scope.source.refuse(f"let defines {definition.head}, so {word.text} needs its arguments.")
        return self._expand(word.text, {}, scope)

    def _expand(self, name: str, arguments: Mapping[str, Node], scope: _Scope) -> Node:
        head, _, source = self._definitions[name]
        if name in scope.inside:
            circle = " uses ".join([*scope.inside[scope.inside.index(name) :], name])
            source.refuse(f"it goes in a circle: {circle}. Give the new value a name of its own.")
        # A definition sees the variable of an integral around it, but not the arguments of the definition that uses it.
        hidden = self._definitions[scope.inside[-1]].arguments if scope.inside else ()
        bound = {key: node for key, node in scope.bound.items() if key not in hidden} | dict(arguments)
        key = name, tuple(bound.items())
        if key not in self._expanded:
            self._expanded[key] = self._read(source.tree, _Scope(source, bound, (*scope.inside, name)), 0)
            self.used[name] = f"{head} = {source.text}"
        return self._expanded[key]

    def _comparison(self, tree: ast.Compare, scope: _Scope, depth: int) -> Node:
        signs, parts = [_TESTS[type(test)] for test in tree.ops], [tree.left, *tree.comparators]
        words = [scope.source.words[part.id] if isinstance(part, ast.Name) else Word("", "") for part in parts]
        if "label" not in (kinds := [word.kind for word in words]):
            sides = [self._read(part, scope, depth) for part in parts]
            tests = [self.node(sign, *pair) for sign, *pair in zip(signs, sides, sides[1:], strict=False)]
            return tests[0] if len(tests) == 1 else self.node("*", *tests)
        label = kinds.index("label")
        if signs not in (["=="], ["!="]) or (column := self._read(parts[1 - label], scope, depth)).operation != "name":
            scope.source.refuse("a label can only equal or differ from a column, as in sex == 'F' or sex != 'F'.")
        return self.node(signs[0], column, self.node("label", value=words[label].text))

    def _call(self, name: str, trees: list[ast.expr], scope: _Scope, depth: int) -> Node:
        definition, source = self._definitions.get(name), scope.source
        function = SYNONYMS.get(name.lower(), name.lower())
        if definition is not None and definition.arguments:
            function, wanted = "", len(definition.arguments)
        elif function == "integral":
            return self._integral(trees, scope, depth)
        elif function in FUNCTIONS:
            wanted = FUNCTIONS[function][1]
        elif definition is not None:
            source.refuse(
                f'let defines {name} with no arguments. Write {name} alone, or define it as "{name}(u)" = ... '
                f"To multiply, write {name} * (...)."
            )
        else:
            source.refuse(
                f"there is no function {name!r}.{suggestion(name, [*FUNCTIONS, *SYNONYMS, 'integral'])} "
                f'To multiply, write {name} * (...); to define it, let = {{ "{name}(u)" = ... }}; '
                "put a column's name in backticks if it holds brackets, as in `Time (s)`."
            )
        if len(trees) != wanted:
            source.refuse(f"{name} takes {wanted} argument{'s' * (wanted > 1)}, not {len(trees)}.")
        arguments = []
        for tree in trees:
            arguments.append(self._read(tree, scope, depth))
        if function:
            return self.node(function, *arguments)
        return self._expand(name, dict(zip(self._definitions[name].arguments, arguments, strict=True)), scope)

    def _integral(self, trees: list[ast.expr], scope: _Scope, depth: int) -> Node:
        source = scope.source
        if len(trees) != 4 or not isinstance(trees[1], ast.Name) or source.words[trees[1].id].kind != "name":
            source.refuse(f"integral takes a formula, the name of its variable and two limits, {_INTEGRAL}.")
        variable = {source.words[trees[1].id].text: self.node("variable")}
        body = self._read(trees[0], scope._replace(bound={**scope.bound, **variable}), depth)
        at_limits = scope._replace(bound={"inf": self.node("number", value=float("inf")), **scope.bound})
        limits = [self._read(tree, at_limits, depth) for tree in trees[2:]]
        if any(node.varies for node in scope.bound.values()):
            source.refuse("one integral stands inside another. Write it with rates, or pass a Python function.")
        return self.node("integral", body, *limits)
