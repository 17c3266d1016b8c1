"""The settings that make rows depend on each other: random, correlation, covariance and x_sigma."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, finite_array, positive
from misspec._errors import InputError
from misspec.curves._settings import Settings
from misspec.curves.building._noise import Reader
from misspec.data.tables import find_column, read_square
from misspec.fitting import Independent, Limit, Model, Predictor, about, read_labels, suggestion
from misspec.fitting.correlated import InputErrors, KnownCovariance, Series, TotalSigma
from misspec.fitting.subjects import Subjects, outermost
from misspec.laws import LAWS, Law

# What each setting needs of the law; random takes any.
_NEEDS = {"correlation": "normal_residuals", "covariance": "least_squares", "x_sigma": "least_squares"}


def dependence_of(
    curve: Settings, law: Law, used: Collection[str], expression: Reader, table: pd.DataFrame | None
) -> Independent:
    """``used`` holds the names in the model's formulas."""
    if not isinstance(curve.x_sigma, Mapping):
        raise InputError(f"x_sigma must map inputs to their errors, as in {{'x': 'sx'}}, not {curve.x_sigma!r}.")
    if not isinstance(curve.random_correlated, bool):
        raise InputError(f"random_correlated must be true or false, not {curve.random_correlated!r}.")
    present = {
        "random": bool(curve.random),
        "correlation": curve.correlation is not None,
        "covariance": curve.covariance is not None,
        "x_sigma": bool(curve.x_sigma),
    }
    given = [setting for setting in present if present[setting]]
    if len(given) > 1 and given != ["random", "correlation"]:
        raise InputError(f"{given[0]} cannot be combined with {given[-1]}. Give each a model of its own.")
    for setting in _NEEDS.keys() & given:
        if not getattr(law, _NEEDS[setting]):
            suitable = [name for name, entry in LAWS.items() if getattr(entry, _NEEDS[setting])]
            raise InputError(
                f"{setting} cannot be combined with {law.name} noise, only with {' or '.join(suitable)} noise."
                + (" For rows that share a subject, use random." if setting == "correlation" else "")
            )
    order = _order(curve.correlation)
    prefix = "noise_" if any(parameter.name in used for parameter in Series(order).parameters) else ""
    if curve.random:
        return _subjects(curve, used, order, prefix, table)
    if curve.covariance is not None:
        with about("covariance"):
            return KnownCovariance(_matrix(curve.covariance, definite=curve.sigma is None))
    if curve.x_sigma:
        return InputErrors({name: _input_error(name, error, expression) for name, error in curve.x_sigma.items()})
    return Series(order, prefix=prefix) if order else Independent()


def completed(model: Model, curve: Settings) -> Model:
    """Check what needs the model's parameters, and give a known covariance its place as the law's sigma."""
    moving = {"mean", *model.symbol_of}
    for name, stated in model.arguments.items():
        fixed = stated.flag if isinstance(stated, Limit) else stated if name == "trials" else None
        for symbol in moving.intersection(getattr(fixed, "names", ())):
            setting = stated.setting if isinstance(stated, Limit) else name
            raise InputError(
                f"{setting} is part of the data, so it cannot use {symbol!r}. Write it with columns alone."
            )
    if isinstance(model.dependence, InputErrors):
        for name in curve.x_sigma.keys() - (set(model.predictor.names) & set(model.inputs)):
            raise InputError(
                f"x_sigma names {name!r}, which is no input of the formula.{suggestion(name, model.inputs)}"
            )
        if model.varying != ("mean",) or moving.intersection(model.dependence.columns):
            raise InputError(
                "x_sigma cannot be combined with a fitted width: give sigma and x_sigma as numbers or columns. To fit "
                "extra scatter, leave x_sigma out and state the effective variance, as in "
                'sigma = "sqrt(s^2 + (b * sx)^2)".'
            )
    if isinstance(model.dependence, KnownCovariance):
        return replace(model, arguments={"sigma": TotalSigma(model.arguments.get("sigma"))})
    return model


def _order(correlation: object) -> int:
    if correlation is None:
        return 0
    written = re.fullmatch(r"ar ?\(?([1-9])\)?", str(correlation).lower())
    if written is None:
        raise InputError(f'correlation must be "ar1", or a higher order up to "ar9", not {correlation!r}.')
    return int(written[1])


def _subjects(curve: Settings, used: Collection[str], order: int, prefix: str, table: pd.DataFrame | None) -> Subjects:
    effects: dict[tuple[str, str], None] = {}
    for symbol, given in curve.random.items():
        columns: Any = given if isinstance(given, list | tuple) and given else [given]
        if not all(isinstance(column, str) for column in columns):
            raise InputError(f"random, {symbol!r} must be the name of a column, as in 'subject', not {given!r}.")
        if symbol not in used:
            advice = ' For the width of the noise, write sigma = "exp(s)" and name s.' if "sigma" in symbol else ""
            raise InputError(
                f"random names {symbol!r}, which no formula of the model uses.{advice or suggestion(symbol, used)}"
            )
        effects |= dict.fromkeys((symbol, column) for column in columns)
    names = list(dict.fromkeys(column for _, column in effects))
    groups = names[0]
    if table is not None:
        with about("random"):
            labels = {name: read_labels(table, find_column(table, name)) for name in names}
            groups = outermost(labels)
            if np.unique(labels[groups]).size < 2:
                raise InputError(f"all rows have the same {groups}, so nothing tells how subjects differ.")
    series = Series(order, groups, prefix) if order else None
    subjects = Subjects(tuple(effects), groups, series, correlated=curve.random_correlated)
    for name in {parameter.name for parameter in subjects.parameters}.intersection(used):
        raise InputError(f"random needs the name {name!r} for a parameter of its own. Rename yours.")
    return subjects


def _input_error(name: str, given: object, expression: Reader) -> Predictor:
    what = f"x_sigma, {name!r}"
    return expression(given if isinstance(given, str) or callable(given) else repr(positive(given, what)), what)


def _matrix(given: Any, *, definite: bool) -> Floats:
    """With an extra sigma on its diagonal, a matrix need not be ``definite`` by itself."""
    if isinstance(given, str | os.PathLike):
        given = read_square(given)
    matrix = finite_array(given, "the matrix", ndim=2)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"the matrix has {matrix.shape[0]:,} rows and {matrix.shape[1]:,} columns, but must be square."
        )
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = 1.0
    unit = matrix / scale / scale[:, None]
    for row, column in np.argwhere(np.abs(unit - unit.T) > 1e-4)[:1]:
        raise InputError(
            f"the matrix must be symmetric, but row {row + 1}, column {column + 1} is {matrix[row, column]:g} and its "
            f"mirror image is {matrix[column, row]:g}."
        )
    # The rounding of a printed matrix can push an eigenvalue of 0 a little below it.
    if np.linalg.eigvalsh(unit)[0] < (1e-12 if definite else -1e-2):
        advice = " If it holds only the shared part of the errors, give each row's own as sigma." if definite else ""
        raise InputError(f"the matrix is not positive definite, so some sum of the errors has no variance.{advice}")
    return np.asarray((matrix + matrix.T) / 2)
