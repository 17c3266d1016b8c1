"""All that a formula can do."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

_PLAIN = "exp expm1 log log1p log2 log10 sqrt cbrt abs sign sin cos tan sinh cosh tanh floor ceil"
_INVERSES = "sin cos tan sinh cosh tanh"
_SPECIAL = "erf erfc expit logit ndtr gamma gammaln j0 j1"
# Name: the function and the number of its arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _PLAIN.split()},
    **{f"arc{name}": (getattr(np, f"arc{name}"), 1) for name in _INVERSES.split()},
    **{name: (getattr(special, name), 1) for name in _SPECIAL.split()},
    **{name: (getattr(np, name), 2) for name in ("arctan2", "hypot", "maximum", "minimum", "power")},
    "where": (np.where, 3),
}
SYNONYMS = {"ln": "log", "max": "maximum", "min": "minimum"} | {f"a{name}": f"arc{name}" for name in _INVERSES.split()}


def _as_number(test: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    # NumPy cannot subtract or negate Booleans.
    return np.asarray(test(left, right), dtype=np.float64)


COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": np.divide,
    "%": np.mod,
    "negative": operator.neg,
    **{sign: partial(_as_number, getattr(operator, name)) for sign, name in COMPARISONS.items()},
}
