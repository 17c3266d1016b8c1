"""Rival curves fitted to one table, ready for the verdict."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import misspec.selection
from misspec._checks import Seed, positive
from misspec._errors import InputError, MisspecWarning, warn
from misspec._progress import printable, progress
from misspec.curves._average import Average, average
from misspec.curves._build import build
from misspec.curves._curve import Curve
from misspec.curves._fingerprint import fingerprint
from misspec.curves._fit import Fit
from misspec.curves._printing import alone, several
from misspec.curves.named import written_out
from misspec.curves.remedies import Improvement, check_model, improve
from misspec.data.tables import stack_replicates
from misspec.fitting import (
    Design,
    FitError,
    HeldOut,
    Model,
    Replicator,
    Table,
    Variation,
    about,
    as_frame,
    design_for,
    judge,
    rivalry_doubts,
    suggestion,
)
from misspec.fitting.planning import Plan, plan
from misspec.selection import MAX_MODELS, by_name, child_seed, draw_entropy

if TYPE_CHECKING:
    from misspec.selection import Calibration, Check, Comparison, Criteria
    from misspec.selection.checks import Columns

_OF_CALIBRATION = ("n_experiments", "n_jobs", "checkpoint", "fingerprint", "variation")


@dataclass(frozen=True)
class Defaults:
    """What a problem's file says about its verdict and its calibration."""

    compare: Mapping[str, Any] = field(default_factory=dict)
    calibrate: Mapping[str, Any] = field(default_factory=dict)
    variation: Variation = field(default_factory=Variation)


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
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

    models: Mapping[str, Fit]
    held_out: Mapping[str, HeldOut]
    data: pd.DataFrame
    training: pd.DataFrame
    groups: NDArray[Any] | None
    x: str | None
    y: str
    warnings: tuple[str, ...]
    failures: Mapping[str, str] = field(default_factory=dict)

    improvement: Improvement | None = field(kw_only=True, default=None)
    _design: Design = field(kw_only=True)
    _defaults: Defaults = field(kw_only=True, default=Defaults())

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
        return check_model(self, name, columns, rng)

    def improve(self, name: str | None = None, *, rng: Seed = None) -> "Fits":
        """These fits, and as further rivals the remedies that help a model; by default the best. No row is dropped."""
        return improve(self, name, rng)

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
        columns: dict[str, Any] = {}
        for fitted in self.models.values():
            columns |= fitted._estimate.model.plain_columns(self.training)
        held_out = {name: np.asarray(model.loss(self.data)) for name, model in self.held_out.items()}
        return misspec.criteria(self.models, columns, held_out=held_out, rng=rng, **options)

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
        return {
            name: {
                "formula": fitted._estimate.model.predictor.text,
                "noise": fitted._estimate.model.law.name,
                "parameters": dict(fitted.parameters),
                "errors": dict(fitted.errors),
                "converged": fitted.converged and bool(self.held_out[name].scores.converged.all()),
                "log_likelihood": fitted.log_likelihood,
                "n_parameters": fitted.n_parameters,
                "times": {
                    a.column: {"unit": a.unit, "origin": a.origin} for a in fitted._estimate.model.times.values()
                },
                "robust_errors": dict(fitted.robust_errors),
                "intervals": dict(fitted.intervals),
                "derived": dict(fitted.derived),
            }
            for name, fitted in self.models.items()
        }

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

    def _with_models(self, curves: Mapping[str, Curve], rng: Seed, *, like: str | None = None) -> Self:
        """These fits and those of ``curves``, on the same folds. With ``like``, they start from that model's values."""
        warm = None if like is None else self.models[like].parameters
        return self._with_built(curves, _built(curves, self.training), rng, warm)

    def _with_built(
        self, curves: Mapping[str, Curve], built: Mapping[str, Model], rng: Seed, warm: Mapping[str, float] | None
    ) -> Self:
        design, entropy = self._design, draw_entropy(rng)
        models, held_out, failures = dict(self.models), dict(self.held_out), dict(self.failures)
        with progress("Fitting", len(curves)) as advance:
            for name, curve in curves.items():
                with about(f"Model {name!r}"):
                    model, child = built[name], np.random.default_rng(child_seed(entropy, name))
                    try:
                        held_out[name] = design.fit_and_score(model, child, warm)
                        models[name] = Fit(written_out(curve, self.training), held_out[name].estimate)
                    except FitError as error:
                        failures[name] = str(error)
                advance()
        if not models:
            raise InputError(" ".join(f"Model {name!r}: {reason}" for name, reason in list(failures.items())[:3]))
        unjudged = (
            f"Model {name!r} is not judged: {reason[0].lower()}{reason[1:]}" for name, reason in failures.items()
        )
        doubts = dict.fromkeys([*self.warnings, *unjudged, *rivalry_doubts(held_out)])
        return replace(self, models=models, held_out=held_out, failures=failures, warnings=tuple(doubts))

    def _only(self, names: Collection[str]) -> Self:
        others = tuple(f"Model {name!r}" for name in [*self.models, *self.failures] if name not in names)
        return replace(
            self,
            models={name: self.models[name] for name in names},
            held_out={name: self.held_out[name] for name in names},
            failures={},
            warnings=tuple(doubt for doubt in self.warnings if not doubt.startswith(others)),
        )

    def _regrouped(self, groups: str | None, rng: Seed) -> "Fits":
        """The same curves, with whole groups of this column held out."""
        curves, design = {name: fitted.curve for name, fitted in self.models.items()}, self._design
        test, options = self.data if design.folds is None else None, {**design.options, "groups": groups}
        return replace(_fit_quietly(curves, self.training, test, rng, **options), _defaults=self._defaults)

    def _joined(self, other: "Fits") -> Self:
        """With the models of ``other``, which has the same folds."""
        models, held_out = {**self.models, **other.models}, {**self.held_out, **other.held_out}
        warnings = tuple(dict.fromkeys([*self.warnings, *other.warnings]))
        return replace(self, models=models, held_out=held_out, warnings=warnings)

    def _refit(self, data: Table, rng: Seed) -> "Fits":
        """The same curves and settings on another table, with no test table. Doubts are kept, and not raised."""
        curves = {name: fitted.curve for name, fitted in self.models.items()}
        return replace(_fit_quietly(curves, data, None, rng, **self._design.options), _defaults=self._defaults)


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
    fits = _fit_quietly(_checked_models(models), data, test, rng, **options)
    # The reader has already warned of its own doubts.
    warn(doubt for doubt in fits.warnings if doubt not in fits._design.warnings)
    return fits


def _fit_quietly(curves: Mapping[str, Curve], data: Table, test: Table | None, rng: Seed, **options: Any) -> Fits:
    first = next(iter(curves.values())).y
    table, y = stack_replicates(as_frame(data), first)
    if y is not first:
        if any(curve.y != first for curve in curves.values()):
            raise InputError("Rival models must describe the same columns. Give all of them the same y.")
        curves = {name: curve.replace(y=y) for name, curve in curves.items()}
        test = None if test is None else stack_replicates(as_frame(test), first)[0]
    models = _built(curves, table)
    design = design_for(models, table.copy(), None if test is None else as_frame(test).copy(), **options)
    doubts = (*design.warnings, *design.column_doubts)
    empty = Fits({}, {}, design.scored, design.training, design.labels, design.x, design.y, doubts, _design=design)
    # Where dates have become numbers, the models must be built for those.
    return empty._with_models(curves, rng) if design.times else empty._with_built(curves, models, rng, None)


def _built(curves: Mapping[str, Curve], table: pd.DataFrame) -> dict[str, Model]:
    models = {}
    for name, curve in curves.items():
        with about(f"Model {name!r}"):
            models[name] = build(curve, table)
    return models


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
