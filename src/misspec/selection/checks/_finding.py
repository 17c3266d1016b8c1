"""One way in which a model is wrong, and the picture that shows it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats

RESIDUAL = "residual, in widths of the noise"
_MOST_POINTS = 3000


@dataclass(frozen=True, eq=False)
class View:
    """What to draw: ``points``, the lines that the model expects and that were found, and points to mark.

    Each is a pair (x, y). A line's y may have several columns. ``ticks`` name the positions 0, 1, ... along x,
    and ``errors`` belong to shares that were found.
    """

    x_label: str
    y_label: str
    points: tuple[NDArray[Any], Floats] | None = None
    expected: tuple[NDArray[Any], Floats] | None = None
    found: tuple[NDArray[Any], Floats] | None = None
    marked: tuple[NDArray[Any], Floats] | None = None
    errors: Floats | None = None
    ticks: Sequence[str] = ()
    logarithmic: bool = False
    title: str | None = None


@dataclass(frozen=True, eq=False)
class Finding:
    """One way in which the data depart from a model. Print it for its sentence and remedy.

    Attributes
    ----------
    kind
        ``"shape"``, ``"spread"``, ``"tails"``, ``"outlier"``, ``"dispersion"``, ``"zeros"``, ``"autocorrelation"`` or
        ``"groups"``.
    column
        The column along which it shows, ``"mean"`` for the model's own prediction, or None.
    p_value
        The chance that a true model gets a finding this strong, in any of the tests.
    text
        What is wrong, where, and by how much.
    remedy
        What to try.
    gain
        About how much the remedy would add to the log likelihood, in nats, less a charge for its parameters.
    echo
        Whether most of it goes away once the findings before it are allowed for.
    """

    kind: str
    column: str | None
    p_value: float
    text: str
    remedy: str
    gain: float
    echo: bool
    _view: View = field(kw_only=True, repr=False)
    # The figures behind the text, from which a family of models words its own remedy.
    _facts: Mapping[str, Any] = field(kw_only=True, repr=False)

    def __str__(self) -> str:
        return f"{self.text} {self.remedy}"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        return {key: getattr(self, key) for key in ("kind", "column", "p_value", "text", "remedy", "gain", "echo")}


def thinned(x: NDArray[Any], y: Floats) -> tuple[NDArray[Any], Floats]:
    """As many points as a picture can show."""
    kept = np.arange(len(y))
    if len(y) > _MOST_POINTS:
        # Not every so many rows, which could fall in step with the design.
        kept = np.random.default_rng(0).choice(len(y), _MOST_POINTS, replace=False)
    return x[kept], y[kept]


def band(x: NDArray[Any]) -> tuple[NDArray[Any], Floats]:
    """The lines between which 95% of a true model's residuals lie, and their middle."""
    return np.array([x.min(), x.max()]), np.tile([-1.96, 0.0, 1.96], (2, 1))


def rounded(value: float, digits: int = 2) -> str:
    """A size for a sentence: 0.21, 13, 1,200 or 3.4e+09."""
    short = float(f"{value:.{digits}g}")
    return f"{short:,.0f}" if 10 ** (digits - 1) <= abs(short) < 1e7 else f"{short:.{digits}g}"


def resolved(value: float, span: float) -> float:
    """A position, rounded to about a hundredth of the range in which it lies."""
    return round(float(value), 2 - math.floor(math.log10(span))) + 0.0 if 0 < span < math.inf else float(value)
