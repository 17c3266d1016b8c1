"""The course of training."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from misspec._errors import InputError
from misspec.plot._style import line, new_figure

if TYPE_CHECKING:
    from misspec.nn import Run

_DATA_TERMS = {"e_ln": "E ln p, training", "ln_e": "ln E p, training", "validation_ln_e": "ln E p, validation"}


def history(training: "Run | pd.DataFrame") -> Figure:
    """The loss, the KL and both data terms by epoch, of a run or of what `misspec.nn.fit` returned.

    The distance between E ln p and ln E p is the Jensen gap, which grows with the diversity of the draws.
    """
    table = getattr(training, "history", training)
    if not isinstance(table, pd.DataFrame) or not {"loss", "kl", "e_ln", "ln_e"} <= set(table):
        raise InputError(f"history draws a Run or what misspec.nn.fit returned, not this {type(training).__name__}.")
    if "validation_nll" in table:
        table = table.assign(validation_ln_e=-table["validation_nll"])
    figure, grid = new_figure(1, 3, size=(10.0, 3.2))
    loss, kl, terms = grid[0]
    marker = "o" if len(table) < 4 else None
    for axes, column, name in ((loss, "loss", "Loss (nats per example)"), (kl, "kl", "KL to the prior (nats)")):
        axes.plot(table.index, table[column], marker=marker, **line(0))
        axes.set_ylabel(name)
        if 0 < 10 * table[column].min() < table[column].max():
            axes.set_yscale("log")
    for index, (column, name) in enumerate(_DATA_TERMS.items()):
        if column in table:
            terms.plot(table.index, table[column], label=name, marker=marker, **line(index))
    terms.set_ylabel("Log likelihood (nats per example)")
    terms.legend(frameon=False)
    for axes in grid.flat:
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return figure
