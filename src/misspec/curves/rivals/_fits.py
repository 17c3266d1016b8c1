"""Rival curves fitted to one table, ready for the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

import misspec.selection
from misspec._checks import Seed, positive
from misspec._errors import InputError, MisspecWarning, warn
from misspec._progress import printable
from misspec.curves._curve import Curve
from misspec.curves.remedies import advised_outcomes
from misspec.curves.rivals._average import Average, average
from misspec.curves.rivals._fingerprint import fingerprint
from misspec.curves.rivals._improvement import Improvement, improve
from misspec.curves.rivals._lineup import Lineup
from misspec.curves.rivals._printing import alone, plain_values, several
from misspec.fitting import (
    Replicator,
    Table,
    Variation,
    about,
    judge,
    suggestion,
)
from misspec.fitting.planning import Plan, plan
from misspec.selection import MAX_MODELS, by_name

if TYPE_CHECKING:
    from misspec.selection import Calibration, Check, Comparison, Criteria
    from misspec.selection.checks import Columns

_OF_CALIBRATION = ("n_experiments", "n_jobs", "checkpoint", "fingerprint", "variation")


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Lineup):
    """The fits of rival curves to one table. Print it for the fitted values; `compare` gives the verdict.

    Attributes
    ----------
    models
        By name, the `Fit` to all rows of ``training``.
    held_out
        By name, a `misspec.Candidate` that scores each row of ``data`` by a fit that did not see it.
    data
        The rows that are scored: the test table if there is one, or else ``training``.
    training
        The rows that are fitted.
    groups
        The labels of the rows of ``data`` that depend on each other, or None.
    x, y
        The column along which rows are interleaved and drawn (None for the row number), and the measured column.
    warnings
        Doubts about the table and the fits.
    failures
        By name, why a model could not be fitted or scored. It is not among ``models``, and is not judged.
    improvement
        After `improve`: the remedies that were tried, the names of those ``entered``, and their ``toml``.
    """

    improvement: Improvement | None = field(kw_only=True, default=None)

    @property
    def table(self) -> pd.DataFrame:
        """By model and parameter: the ``value``, its ``error`` if the model is right, and its ``robust_error``."""
        rows = [
            (name, *row)
            for name, fitted in self.models.items()
            for row in zip(
                fitted.parameters,
                fitted.parameters.values(),
                fitted.errors.values(),
                fitted.robust_errors.values(),
                strict=True,
            )
        ]
        return pd.DataFrame(rows, columns=["model", "parameter", "value", "error", "robust_error"]).set_index(
            ["model", "parameter"]
        )

    def compare(self, *, rng: Seed = None, **options: Any) -> "Comparison":
        """The verdict of `misspec.compare` on the held-out losses.

        ``replications`` may name a column; the verdict then fits each of its replications on its own.
        ``options`` go to it, before the file's own. With ``c="auto"``, `calibrate` chooses c first, and takes
        ``n_experiments``, ``n_jobs``, ``checkpoint``, ``fingerprint`` and ``variation`` from among them.
        """
        calibrating = {key: options.pop(key) for key in _OF_CALIBRATION if key in options}
        return verdict(self, options, rng, **calibrating)[0]

    def check(self, name: str | None = None, *, columns: "Columns" = None, rng: Seed = None) -> "Check":
        """How a model is wrong, by `misspec.check`; by default the one with the lowest held-out loss."""
        name = self._chosen(name)
        fitted = self.models[name]
        with about(f"Model {name!r}"):
            outcomes = advised_outcomes(fitted.curve, fitted._estimate, self.data, self._design.groups)
            result = replace(misspec.selection.check(outcomes, columns=columns, rng=rng), model=name)
        if not fitted.converged:
            return replace(result, notes=("The fit did not converge, which may be all that is wrong.", *result.notes))
        return result

    def improve(self, name: str | None = None, *, rng: Seed = None) -> "Fits":
        """These fits, and as further rivals the remedies that help a model; by default the best. No row is dropped."""
        fits, improvement = improve(self, name, rng)
        return replace(fits, improvement=improvement)

    def calibrate(self, *, variation: Variation | None = None, rng: Seed = None, **options: Any) -> "Calibration":
        """Choose c by `misspec.calibrate`, on replications that take one of the fitted curves as the truth.

        ``variation`` and ``options`` come before the file's ``[calibration]`` table.
        """
        variation = variation or self._defaults.variation
        replicator = Replicator(by_name(self.held_out), self._design, variation)
        shared = {key: value for key, value in self._defaults.compare.items() if key in ("threshold", "process")}
        options = shared | dict(self._defaults.calibrate) | options
        options["fingerprint"] = f"{fingerprint(self.models, self._design, variation)}{options.get('fingerprint', '')}"
        return misspec.selection.calibrate({"replications": replicator}, rng=rng, **options)

    def criteria(self, *, rng: Seed = None, **options: Any) -> "Criteria":
        """The classical criteria of `misspec.criteria`, to which ``options`` go."""
        from misspec.selection.criteria import criteria

        columns: dict[str, Any] = {}
        for fitted in self.models.values():
            columns |= fitted._estimate.model.plain_columns(self.training)
        held_out = {name: np.asarray(model.loss(self.data)) for name, model in self.held_out.items()}
        return criteria(self.models, columns, held_out=held_out, rng=rng, **options)

    def plan(
        self,
        ranges: Mapping[str, Any] | None = None,
        *,
        models: Sequence[str] | None = None,
        power: float = 0.8,
        rng: Seed = None,
    ) -> Plan:
        """Where to measure next, and how many rows it should take to tell the contenders apart.

        Parameters
        ----------
        ranges
            For each input: ``(low, high)``, one value, or a list of the only values or labels allowed (a set, if they
            are two numbers). An input that is left out keeps to what the data hold.
        models
            The first is set against each of the others. By default, the contenders of `compare`, which takes ``rng``.
        power
            The chance with which the verdict on the old and new rows should put a wrong model behind.
        """
        if not 0.5 <= positive(power, "power") < 1:
            raise InputError(f"power must be at least 0.5 and below 1, not {power!r}.")
        if len(self.models) < 2:
            raise InputError("A plan tells rival models apart, and there is only one. Add a rival.")
        if models is None:
            # The verdict's doubts, such as that rows are few, are the very reason to plan.
            with catch_warnings(action="ignore", category=MisspecWarning):
                models = judge(self, self._design, self._refit, rng=rng, **self._rule()).contenders
        elif isinstance(models, str) or len(set(models)) < 2:
            raise InputError(f"models must be a list of two names or more, not {models!r}.")
        for name in set(models) - self.models.keys():
            raise InputError(f"models names {name!r}, which has no fit.{suggestion(str(name), self.models)}")
        level = (1 - self._defaults.compare.get("threshold", 0.95)) / (len(self.models) - 1)
        contenders = {name: self.models[name]._estimate for name in models}
        return plan(contenders, self._design, {} if ranges is None else ranges, power, level)

    def average(self, quantities: Sequence[str] | None = None, *, rng: Seed = None) -> Average:
        """Predictions and derived quantities over the models, weighted by stacking their held-out densities.

        ``quantities`` names parameters or derived quantities that mean the same in each model; by default, all that
        any model derives.
        """
        losses = np.column_stack([self.held_out[name].loss(self.data) for name in self.models])
        return average(self.models, losses, self.groups, quantities, np.random.default_rng(rng))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec compare --json`` prints them under ``"fits"``."""
        return {name: plain_values(fitted, self.held_out[name]) for name, fitted in self.models.items()}

    def __str__(self) -> str:
        if len(self.models) == 1:
            lines = [*alone(*next(iter(self.models.items())), len(self.training))]
        else:
            lines = [*several(self.models, len(self.training))]
        return printable("\n".join([*lines, *self._design.readings, self._design.scoring]))

    __repr__ = __str__

    def _rule(self) -> dict[str, Any]:
        """The file's settings of the verdict, short of a calibration."""
        return {key: value for key, value in self._defaults.compare.items() if value != "auto"}


def fit(
    models: Mapping[str, Curve],
    data: Table,
    *,
    folds: int = 10,
    split: str = "interleaved",
    test: Table | None = None,
    groups: str | None = None,
    x: str | None = None,
    restarts: int = 16,
    rng: Seed = None,
) -> Fits:
    """Fit rival curves to one table, and score every row by a fit that did not see it.

    Parameters
    ----------
    models
        By name. All describe the same measured column.
    data
        A DataFrame, or a dict of columns.
    folds
        The number of parts that are held out in turn; at most one for each row or group.
    split
        ``"interleaved"`` deals the rows out in turn along ``x``, which tests interpolation. ``"blocks"`` holds out
        runs of the table's rows, which tests prediction across a gap.
    test
        Rows to score in place of folds, by the fits to all of ``data``.
    groups
        The column that labels rows which depend on each other. A group is held out whole, and counts as one
        observation in the verdict's test.
    x
        The column along which rows are interleaved and drawn. By default, the input with the most distinct values.
    restarts
        As in `Curve.fit`.
    """
    options = {"folds": folds, "split": split, "groups": groups, "x": x, "restarts": restarts}
    fits = Fits._fitted(_checked_models(models), data, test, rng, **options)
    # The reader has already warned of its own doubts.
    warn(doubt for doubt in fits.warnings if doubt not in fits._design.warnings)
    return fits


def verdict(
    fits: Fits, options: Mapping[str, Any], rng: Seed, **calibration_options: Any
) -> tuple["Comparison", "Calibration | None"]:
    """The comparison, and the calibration behind it if c is ``"auto"``."""
    options, calibration, doubts = dict(fits._defaults.compare) | dict(options), None, []
    if isinstance(options.get("c"), str) and options["c"] == "auto":
        shared = {key: options[key] for key in ("threshold", "process") if key in options}
        calibration = fits.calibrate(rng=rng, **shared, **calibration_options)
        options["c"] = calibration.c
        if calibration.c is None:
            options["c"] = float(max(calibration.table.index.get_level_values("c")))
            doubts.append(
                f"No c passed the calibration, so the verdict uses the largest that was tried, {options['c']:g}. "
                "Its probabilities may be overconfident."
            )
    elif calibration_options:
        raise InputError(f'{next(iter(calibration_options))} concerns the calibration of c. Add c="auto", or drop it.')
    comparison = judge(fits, fits._design, fits._refit, rng=rng, **options)
    return replace(comparison, warnings=(*comparison.warnings, *warn(doubts))), calibration


def _checked_models(models: Mapping[str, Curve]) -> dict[str, Curve]:
    if not isinstance(models, Mapping) or not 1 <= len(models) <= MAX_MODELS:
        raise InputError(f'Give from 1 to {MAX_MODELS:,} models as a dict by name, as in {{"line": Curve(...)}}.')
    for name, curve in models.items():
        if not isinstance(name, str) or not isinstance(curve, Curve):
            raise InputError(f"Model {name!r} is a {type(curve).__name__}. Expected a Curve, with text as its name.")
    return dict(models)
