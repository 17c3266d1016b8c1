"""Formulas and Python functions as expressions of named values.

A formula is checked against a short list of what it may hold, and then run by asteval. Every number in it is a
float64, so that ``9**9**9`` overflows at once instead of building an integer of 370 million digits.
"""

import ast
import difflib
import inspect
import re
import threading
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from typing import Any, NoReturn

import numpy as np
from asteval import Interpreter
from scipy import special

from misspec._checks import Floats
from misspec._errors import InputError

MAX_LENGTH = 5_000
MAX_DEPTH = 100

_PLAIN = "exp expm1 log log1p log2 log10 sqrt cbrt abs sign sin cos tan sinh cosh tanh floor ceil"
_INVERSES = "sin cos tan sinh cosh tanh"
# Name: the function and the number of its arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _PLAIN.split()},
    **{prefix + name: (getattr(np, f"arc{name}"), 1) for name in _INVERSES.split() for prefix in ("a", "arc")},
    **{name: (getattr(special, name), 1) for name in ("erf", "erfc", "expit", "gamma", "gammaln", "j0", "j1")},
    **{name: (getattr(np, name), 2) for name in ("arctan2", "hypot", "maximum", "minimum", "power")},
    "ln": (np.log, 1),
    "max": (np.maximum, 2),
    "min": (np.minimum, 2),
    "where": (np.where, 3),
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
# What word processors and other languages write.
_SPELLINGS = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "²": "**2", "³": "**3"}
_TOKEN = re.compile(
    r"""\s+
    | (?P<number> (?:[0-9]+(?:_[0-9]+)*\.?[0-9]* | \.[0-9]+) (?:[eE][-+−]?[0-9]+)? )
    | `(?P<quoted> [^`]+ )`
    | (?: (?:np|numpy|math)\. )? (?P<name> [^\W\d²³] [^\W²³]* )
    | (?P<sign> \*\* | [<>=!]= | [-+*/%(),<>^−–×·⋅÷²³] )
    | (?P<other> . )""",
    re.VERBOSE | re.DOTALL,
)
_REMEDIES = {
    "=": "Write only the right-hand side",
    "~": "Write only the right-hand side",
    ".": "Attributes are not allowed; put a column's name in backticks if it holds a dot, as in `a.b`",
    **dict.fromkeys("[]{}", "Use round brackets; put a column's name in backticks if it holds others"),
    **dict.fromkeys("'\"`", "Put a column's name between two backticks, as in `Time (s)`"),
}
_per_thread = threading.local()


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest of ``known``, if one is near."""
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""


class Formula:
    """Arithmetic on named arrays. ``names`` are its variables, in the order of their first use."""

    def __init__(self, text: str, what: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"{what} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
        self.text = " ".join(text.split())
        self._what = what
        # Words and numbers become placeholders, so that `lambda` or `Time (s)` can be a name.
        self._words: dict[str, str] = {}
        self._fixed: dict[str, Any] = {}
        self._variables: dict[str, str] = {}
        self._tree = self._checked(self._parsed(), depth=0)
        self.names = tuple(dict.fromkeys(self._variables.values()))

    def __call__(self, values: Mapping[str, Any]) -> Floats:
        """The value at float64 ``values``, which broadcast. The caller silences NumPy's warnings."""
        if not hasattr(_per_thread, "interpreter"):
            _per_thread.interpreter = Interpreter(symtable={}, minimal=True)
        interpreter = _per_thread.interpreter
        interpreter.symtable = self._fixed | {slot: values[name] for slot, name in self._variables.items()}
        interpreter.expr = "formula"
        try:
            return np.asarray(interpreter.run(self._tree))
        except Exception as error:
            # A checked formula cannot fail, but asteval wraps even Ctrl-C in an error of its own.
            del _per_thread.interpreter
            cause: BaseException = error
            while cause.__context__ is not None and not isinstance(cause, KeyboardInterrupt | MemoryError):
                cause = cause.__context__
            raise cause from None

    def _refuse(self, problem: str) -> NoReturn:
        shown = self.text if len(self.text) <= 120 else f"{self.text[:117]}..."
        raise InputError(f"{self._what} {shown!r}: {problem}")

    def _parsed(self) -> ast.expr:
        pieces: list[str] = []
        operand = None
        for token in _TOKEN.finditer(self.text):
            kind, word = token.lastgroup, token[token.lastgroup or 0]
            if kind == "other":
                self._refuse(f"{word!r} cannot stand in a formula. {_REMEDIES.get(word, 'Remove it')}.")
            elif kind == "sign":
                pieces.append(_SPELLINGS.get(word, word))
                operand = word if word == ")" else None
            elif kind is not None:
                if operand is not None:
                    self._refuse(
                        f"nothing joins {operand!r} and {word!r}. Write * to multiply, "
                        "or put a column's name in backticks if it holds spaces, as in `Time (s)`."
                    )
                slot = f"v{len(pieces)}"
                if kind == "number":
                    self._fixed[slot] = np.float64(word.replace("−", "-").replace("_", ""))
                self._words[slot] = operand = word
                pieces.append(slot)
        if not pieces:
            self._refuse("it is empty.")
        if (opened := pieces.count("(")) != (closed := pieces.count(")")):
            self._refuse(f"it opens {opened} brackets and closes {closed}.")
        if np.cumsum([(piece == "(") - (piece == ")") for piece in pieces]).max() > MAX_DEPTH:
            self._refuse_depth()
        try:
            return ast.parse(" ".join(pieces), mode="eval").body
        except SyntaxError:
            self._refuse("an operator lacks a value on one side, or a bracket is misplaced.")
        except (RecursionError, MemoryError):
            self._refuse_depth()

    def _refuse_depth(self) -> NoReturn:
        self._refuse(f"it nests or chains more than {MAX_DEPTH} operations. Simplify it, or pass a Python function.")

    def _checked(self, node: ast.expr, depth: int) -> ast.expr:
        if depth > MAX_DEPTH:
            self._refuse_depth()

        def inner(child: ast.expr) -> ast.expr:
            return self._checked(child, depth + 1)

        match node:
            case ast.Name(id=slot):
                if slot not in self._fixed:
                    self._variables[slot] = self._words[slot]
                return node
            case ast.Constant():  # The 2 of ², or the 3 of ³.
                return self._constant(np.float64(ast.literal_eval(node)))
            case ast.UnaryOp(op=sign, operand=operand):
                return ast.UnaryOp(sign, inner(operand))
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                # asteval's own power raises an error at large exponents, where a fit needs infinity.
                return self._call(np.power, [inner(left), inner(right)])
            case ast.BinOp(left=left, op=operator, right=right):
                return ast.BinOp(inner(left), operator, inner(right))
            case ast.Compare(left=left, ops=operators, comparators=others) if len(others) <= 2:
                tests = tuple(_COMPARISONS[type(operator)] for operator in operators)
                return self._call(_Comparison(tests), [inner(side) for side in (left, *others)])
            case ast.Call(func=ast.Name(id=slot), args=arguments, keywords=[]) if slot not in self._fixed:
                return self._call(self._function(self._words[slot], len(arguments)), list(map(inner, arguments)))
            case ast.Call(keywords=[]):
                self._refuse("a bracket follows a value. Write * to multiply.")
            case ast.Tuple(elts=[_, *_]):
                self._refuse("a comma stands outside a function. Write decimals with a point, as in 1.5.")
        return self._refuse("it may hold only numbers, names, arithmetic, comparisons and functions.")

    def _function(self, name: str, n_arguments: int) -> Callable[..., Any]:
        if name.lower() not in FUNCTIONS:
            self._refuse(
                f"there is no function {name!r}.{suggestion(name, FUNCTIONS)} To multiply, write {name} * (...); "
                "put a column's name in backticks if it holds brackets, as in `Time (s)`."
            )
        function, wanted = FUNCTIONS[name.lower()]
        if n_arguments != wanted:
            self._refuse(f"{name} takes {wanted} argument{'s' * (wanted > 1)}, not {n_arguments}.")
        return function

    def _constant(self, value: object) -> ast.expr:
        slot = f"c{len(self._fixed)}"
        self._fixed[slot] = value
        return ast.Name(slot, ast.Load())

    def _call(self, function: Callable[..., Any], arguments: list[ast.expr]) -> ast.expr:
        return ast.Call(self._constant(function), arguments, [])


class _Comparison:
    """``a < b`` or ``a < b < c`` as 0 or 1, since NumPy cannot subtract or negate Booleans."""

    def __init__(self, tests: tuple[np.ufunc, ...]) -> None:
        self._tests = tests

    def __call__(self, *sides: Floats) -> Floats:
        results = (test(*pair) for test, *pair in zip(self._tests, sides, sides[1:], strict=False))
        return np.asarray(reduce(np.logical_and, results), dtype=np.float64)


class Function:
    """A Python function whose arguments are named as a formula's variables are."""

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
            results.append(self._once(used | one, impossible=(ArithmeticError, ValueError)))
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
