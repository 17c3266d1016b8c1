"""The look that all plots share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from misspec._progress import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart; its yellow is too faint for lines.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6b6b6b"
_DASHES = ("-", "--", ":", "-.")


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (7.0, 4.0), **options: Any
) -> tuple[Figure, NDArray[Any]]:
    """A figure that pyplot does not hold, and its (rows, columns) array of axes. ``options`` go to ``subplots``."""
    figure = Figure(figsize=size, layout="constrained")
    grid = np.asarray(figure.subplots(rows, columns, squeeze=False, **options))
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=COLOURS)
    return figure, grid


def line(index: int) -> dict[str, Any]:
    """The colour and dashes of the ``index``-th series."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}


def label(name: object, *, longest: int = 40) -> str:
    """A user's name as plain text: Matplotlib reads ``$`` as mathematics and hides legend entries that start with _."""
    text = printable(str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
