"""Sets of named models, as rivals for one table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from misspec._errors import InputError, warn
from misspec.curves._curve import Curve
from misspec.curves.named import MODELS, UnsuitedError, members, written_out
from misspec.data.tables import finite_column, stack_replicates
from misspec.fitting import Table, about, as_frame


def named_models(
    names: str | Sequence[str], data: Table, *, y: str | Sequence[str], **settings: Any
) -> dict[str, Curve]:
    """Named models with starting values from ``data``, ready for `fit`. ``misspec models`` lists them.

    Parameters
    ----------
    names
        A set such as ``"growth"``, a model such as ``"logistic"``, or several of either. A model that cannot describe
        these data, such as a log-normal distribution of negative values, is left out with a warning.
    y, settings
        As for `Curve`: ``x`` names the input, and the others apply to every model.
    """
    table, measured = stack_replicates(as_frame(data), y)
    curves, doubts = suited({name: Curve(name, y=measured, **settings) for name in members(names)}, table)
    warn(doubts)
    return {name: curve.replace(y=y) for name, curve in curves.items()}


def suited(curves: Mapping[str, Curve], table: pd.DataFrame) -> tuple[dict[str, Curve], list[str]]:
    """The named ``curves`` that can describe the table, written out, and why any others cannot."""
    kept, reasons = {}, []
    distributions = [name for name in curves if MODELS[name].noise is not None]
    # Probabilities of counts and densities are not on one scale, so a set holds one kind.
    if len({MODELS[name].counts for name in distributions}) > 1:
        y = finite_column(table, str(curves[distributions[0]].y))
        whole = bool(((y >= 0) & (y == np.round(y))).all())
        counts = whole and (y.min() == 0 or np.median(y) < 20)
        curves = {name: curves[name] for name in curves if name not in distributions or MODELS[name].counts == counts}
        if whole:
            taken, other = ("counts", "normal,gamma") if counts else ("measurements", "poisson,negative-binomial")
            reasons.append(f"The whole numbers are taken as {taken}. If they are not, try {other} and the like.")
    unsuited = []
    for name, curve in curves.items():
        with about(f"Model {name!r}"):
            try:
                kept[str(name)] = written_out(curve, table)
            except UnsuitedError as error:
                unsuited.append(str(error))
    if not kept:
        raise InputError(unsuited[0])
    return kept, [*reasons, *(f"Left out: {reason}" for reason in unsuited)]
