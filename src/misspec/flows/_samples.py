"""The entrance for samples: a finite table of the channels that a flow was fitted to."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from misspec._checks import Floats
from misspec._errors import InputError


def read_samples(flow: Any, X: Any, *, reset: bool = False) -> Floats:
    """X as an array. With ``reset``, the flow takes the number and the names of its channels from it."""
    if not reset:
        check_is_fitted(flow)
    if np.ma.is_masked(X):
        raise InputError("X: some values are masked. Remove those rows or fill them.")
    try:
        x: Floats = validate_data(flow, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"X: {error}") from None
    if reset:
        # scikit-learn keeps only names that are text, but units are as often numbered.
        labels = np.asarray(getattr(X, "columns", ()))
        labels = labels if labels.dtype.kind in "iu" else getattr(flow, "feature_names_in_", np.arange(x.shape[1]))
        flow._names = labels.tolist()
    bad = ~np.isfinite(x)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), x.shape)
        raise InputError(
            f"X: row {row}, channel {flow._names[column]!r} is {x[row, column]}, and "
            f"{bad.any(axis=1).sum()} of {len(x)} rows hold NaN or infinity. Remove those rows or fill them."
        )
    return x
