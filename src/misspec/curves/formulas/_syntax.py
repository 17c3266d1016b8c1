"""The text of a formula, read into a tree of placeholders so that `lambda` or `Time (s)` can be a name."""

import ast
import re
from itertools import accumulate
from typing import NamedTuple, NoReturn

from misspec._errors import InputError

MAX_LENGTH = 5_000
MAX_DEPTH = 100

# What word processors and other languages write.
_SPELLINGS = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "²": "**2", "³": "**3"}
_TOKEN = re.compile(
    r"""\s+
    | (?P<number> (?:[0-9]+(?:_[0-9]+)*\.?[0-9]* | \.[0-9]+) (?:[eE][-+−]?[0-9]+)? )
    | `(?P<quoted> [^`]+ )`
    | (?P<label> '[^']*' | "[^"]*" | ‘[^’]*’ | “[^”]*” )
    | (?: (?:np|numpy|math)\. )? (?P<name> [^\W\d²³] [^\W²³]* ) (?: \[ (?P<level> [^\[\]]+ ) \] )?
    | (?P<sign> \*\* | [<>=!]= | [-+*/%(),<>^−–×·⋅÷²³] )
    | (?P<other> . )""",
    re.VERBOSE | re.DOTALL,
)
_REMEDIES = {
    "=": "Write only the right-hand side, and == to compare",
    "~": "Write only the right-hand side",
    ".": "Attributes are not allowed; put a column's name in backticks if it holds a dot, as in `a.b`",
    **dict.fromkeys("[]{}", "Use round brackets; put a column's name in backticks if it holds others"),
    **dict.fromkeys("'\"‘’“”", "Put a label between two quotes, as in sex == 'F'"),
    "`": "Put a column's name between two backticks, as in `Time (s)`",
    "&": "Multiply conditions, as in (x > 1) * (sex == 'F')",
    "|": "Write max of two conditions, as in max(x > 1, sex == 'F')",
}


def symbol_of(name: str) -> str:
    """A name without its level: Vm, for both "Vm" and "Vm[treated]"."""
    return name.partition("[")[0] if name.endswith("]") else name


class Word(NamedTuple):
    """``kind`` is "number", "name" or "label"."""

    kind: str
    text: str


class FormulaText:
    """One formula. Each name in ``tree`` is a key of ``words``. With ``levels``, ``Vm[treated]`` is one name."""

    def __init__(self, text: str, what: str, *, levels: bool = False) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"{what} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
        self.text = " ".join(text.split())
        self.words: dict[str, Word] = {}
        self._what, self._levels = what, levels
        self.tree = self._parsed()

    def refuse(self, problem: str) -> NoReturn:
        shown = self.text if len(self.text) <= 120 else f"{self.text[:117]}..."
        raise InputError(f"{self._what} {shown!r}: {problem}") from None

    def refuse_depth(self) -> NoReturn:
        self.refuse(
            f"it nests or chains more than {MAX_DEPTH} operations. Name its parts with let, or pass a Python function."
        )

    def _parsed(self) -> ast.expr:
        pieces: list[str] = []
        operand = None
        for token in _TOKEN.finditer(self.text):
            if token["other"]:
                self._refuse_sign(token["other"])
            elif sign := token["sign"]:
                pieces.append(_SPELLINGS.get(sign, sign))
                operand = sign if sign == ")" else None
            elif token.lastgroup is not None:
                word = self._word(token)
                if operand is not None:
                    self.refuse(
                        f"nothing joins {operand!r} and {word.text!r}. Write * to multiply, "
                        "or put a column's name in backticks if it holds spaces, as in `Time (s)`."
                    )
                pieces.append(f"v{len(pieces)}")
                self.words[pieces[-1]], operand = word, word.text
        if not pieces:
            self.refuse("it is empty.")
        if (opened := pieces.count("(")) != (closed := pieces.count(")")):
            self.refuse(f"it opens {opened} brackets and closes {closed}.")
        if max(accumulate((piece == "(") - (piece == ")") for piece in pieces)) > MAX_DEPTH:
            self.refuse_depth()
        try:
            return ast.parse(" ".join(pieces), mode="eval").body
        except SyntaxError:
            self.refuse("an operator lacks a value on one side, or a bracket is misplaced.")
        except (RecursionError, MemoryError):
            self.refuse_depth()

    def _word(self, token: re.Match[str]) -> Word:
        if token["number"]:
            return Word("number", token["number"])
        if token["label"]:
            return Word("label", token["label"][1:-1])
        if token["level"] is None:
            return Word("name", token["name"] or token["quoted"])
        if not self._levels:
            self._refuse_sign("[")
        level = token["level"].strip(" '\"")
        return Word("name", f"{token['name']}[{level}]")

    def _refuse_sign(self, sign: str) -> NoReturn:
        self.refuse(f"{sign!r} cannot stand in a formula. {_REMEDIES.get(sign, 'Remove it')}.")
