"""Errors in the inputs: fitted by orthogonal distance, and scored by the effective variance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.fitting._rows import Rows
from misspec.fitting.models import DependentRows, Model, Predictor
from misspec.fitting.optimiser import Arguments, Likelihood
from misspec.fitting.scoring import Folds, Predictive

# In errors of the input.
_SPACING = 1e-3


class InputErrors(DependentRows):
    """``sigmas`` gives the known Gaussian error of some inputs; that of the outcome is known too.

    The fit moves each row to the nearest point of the curve, in units of its errors. That likelihood has a parameter
    for each row, so it cannot be set beside a rival's. Losses are those of y alone, whose variance grows by the squared
    slope of the curve times the variance of the input.
    """

    def __init__(self, sigmas: Mapping[str, Predictor]) -> None:
        self._sigmas = sigmas
        self.labels = tuple(name for sigma in sigmas.values() for name in getattr(sigma, "labels", ()))
        self.columns = tuple(name for sigma in sigmas.values() for name in sigma.names if name not in self.labels)
        self.text = ", ".join(f"errors in {name} of {sigma.text}" for name, sigma in sigmas.items())

    def check(self, model: Model, rows: Rows) -> None:
        for name, sigma in self._sigmas.items():
            errors = np.broadcast_to(sigma({**model.constants, **rows.inputs}), rows.y.shape)
            for row in np.flatnonzero(~((errors >= 0) & np.isfinite(errors)))[:1]:
                raise InputError(
                    f"x_sigma: the error of {name!r} is {errors[row]:g} where {name} is {rows.inputs[name][row]:g}. "
                    "It must be a finite number from 0 up."
                )

    def arguments(self, model: Model, rows: Rows, values: Floats) -> Arguments:
        """The curve at the measured inputs, and the effective deviation."""
        symbols = model.symbols(rows.inputs, values)
        at = model.evaluate(symbols)
        slopes = self._slopes(model, symbols, [0.0] * len(self._sigmas), at["mean"])
        return at | {"sigma": np.sqrt(at["sigma"] ** 2 + sum(slope**2 for slope in slopes))}

    def problem(self, model: Model, rows: Rows) -> Likelihood:
        def arguments(points: Floats) -> Arguments:
            symbols = model.symbols(rows.inputs, points)
            at = model.evaluate(symbols)
            return at | {"mean": rows.y - at["sigma"] * self._distances(model, symbols, rows.y, at)}

        return replace(model.likelihood(rows), arguments=arguments, subset=None, precision=1e-13)

    def hold_out(
        self, model: Model, rows: Rows, folds: Folds | None, values: Floats, *, test: Rows | None, tolerance: float
    ) -> Predictive:
        return self.forecasts(model, rows, folds, values, test, tolerance)

    def _curve(self, model: Model, symbols: Mapping[str, Any], shifts: list[Any]) -> Floats:
        """The curve with each input moved by so many of its errors."""
        errors = zip(self._sigmas.items(), shifts, strict=True)
        return model.predictor({**symbols, **{x: symbols[x] + shift * sigma(symbols) for (x, sigma), shift in errors}})

    def _slopes(self, model: Model, symbols: Mapping[str, Any], shifts: list[Any], here: Floats) -> list[Floats]:
        """The change of the curve for one error of each input; one-sided at the end of the curve's range."""
        slopes = []
        for index in range(len(shifts)):
            ahead, behind = (
                self._curve(model, symbols, [shift + step * (i == index) for i, shift in enumerate(shifts)])
                for step in (_SPACING, -_SPACING)
            )
            one_sided = np.where(np.isfinite(ahead), ahead - here, here - behind)
            slopes.append(np.where(np.isfinite(ahead - behind), (ahead - behind) / 2, one_sided) / _SPACING)
        return slopes

    def _distances(self, model: Model, symbols: Mapping[str, Any], y: Floats, at: Arguments) -> Floats:
        """Each row's signed distance from the curve, in its errors, by Gauss-Newton steps on the inputs."""
        sigma, here = at["sigma"], at["mean"]
        shifts: list[Any] = [np.zeros(())] * len(self._sigmas)
        squares, share = ((y - here) / sigma) ** 2, np.ones(())
        for _ in range(60):
            slopes = self._slopes(model, symbols, shifts, here)
            variance = sigma**2 + sum(slope**2 for slope in slopes)
            miss = y - here + sum(slope * shift for slope, shift in zip(slopes, shifts, strict=True))
            promise = squares - miss**2 / variance
            if not (share * promise > 1e-14 * (1 + squares)).any():
                break
            trials = [
                shift + share * (slope * miss / variance - shift) for slope, shift in zip(slopes, shifts, strict=True)
            ]
            there = self._curve(model, symbols, trials)
            found = ((y - there) / sigma) ** 2 + sum(trial**2 for trial in trials)
            better, good = found <= squares, squares - found >= 0.3 * share * promise
            shifts = [np.where(better, trial, shift) for trial, shift in zip(trials, shifts, strict=True)]
            here, squares = np.where(better, there, here), np.where(better, found, squares)
            share = np.where(good, np.minimum(1.5 * share, 1), share / np.where(better, 2, 4))
        # The tangent's distance keeps more digits where the row lies on the curve.
        return np.where(promise < 1e-9, miss / np.sqrt(variance), np.sign(miss) * np.sqrt(squares))
