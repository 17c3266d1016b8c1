"""Rival curves fitted to one table, ready for the verdict."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import misspec.selection
from misspec._checks import Floats, Seed, integer, one_of
from misspec._errors import InputError, warn
from misspec._progress import printable, progress
from misspec.curves._curve import Curve
from misspec.curves._fit import Fit, fit_all_rows
from misspec.curves._held_out import SPLITS, Folds, HeldOut, hold_out, make_folds
from misspec.curves._noise import Poisson
from misspec.curves._replicate import Design, Replicator, Variation
from misspec.curves._rows import Table, about, as_frame, place
from misspec.data.tables import find_column, finite_column, label_column
from misspec.selection import MAX_MODELS, by_name, child_seed, draw_entropy

if TYPE_CHECKING:
    from misspec.selection import Calibration, Comparison, Criteria

MAX_FOLDS = 1_000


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
    """

    models: Mapping[str, Fit]
    held_out: Mapping[str, HeldOut]
    data: pd.DataFrame
    training: pd.DataFrame
    groups: NDArray[Any] | None
    x: str | None
    y: str
    warnings: tuple[str, ...]
    _scoring: str = field(kw_only=True)
    _design: Design = field(kw_only=True)
    _defaults: Defaults = field(kw_only=True, default=Defaults())

    @property
    def table(self) -> pd.DataFrame:
        """Each fitted ``value`` with its standard ``error``, by model and parameter."""
        rows = [
            (name, parameter, value, fitted.errors[parameter])
            for name, fitted in self.models.items()
            for parameter, value in fitted.parameters.items()
        ]
        return pd.DataFrame(rows, columns=["model", "parameter", "value", "error"]).set_index(["model", "parameter"])

    def compare(self, *, rng: Seed = None, **options: Any) -> "Comparison":
        """The verdict of `misspec.compare` on the held-out losses.

        ``options`` go to it, before the file's own. With ``c="auto"``, `calibrate` chooses c first.
        """
        return verdict(self, options, rng)[0]

    def calibrate(self, *, variation: Variation | None = None, rng: Seed = None, **options: Any) -> "Calibration":
        """Choose c by `misspec.calibrate`, on replications that take one of the fitted curves as the truth.

        ``variation`` and ``options`` come before the file's ``[calibration]`` table.
        """
        replicator = Replicator(by_name(self.models), self._design, variation or self._defaults.variation)
        shared = {key: value for key, value in self._defaults.compare.items() if key in ("threshold", "process")}
        options = shared | dict(self._defaults.calibrate) | options
        options["fingerprint"] = f"{replicator.fingerprint()}{options.get('fingerprint', '')}"
        return misspec.selection.calibrate({"replications": replicator}, rng=rng, **options)

    def criteria(self, *, rng: Seed = None, **options: Any) -> "Criteria":
        """The classical criteria of `misspec.criteria`, to which ``options`` go."""
        columns: dict[str, Floats] = {}
        for fitted in self.models.values():
            rows = fitted.curve._model.rows(self.training)
            columns |= {**rows.inputs, fitted.curve.y: rows.y}
        held_out = {name: np.asarray(model.loss(self.data)) for name, model in self.held_out.items()}
        return misspec.criteria(self.models, columns, held_out=held_out, rng=rng, **options)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec compare --json`` prints them under ``"fits"``."""
        return {
            name: {
                "formula": fitted.curve._model.mean.text,
                "noise": fitted.curve.noise,
                "parameters": dict(fitted.parameters),
                "errors": dict(fitted.errors),
                "converged": fitted.converged and bool(self.held_out[name].converged.all()),
            }
            for name, fitted in self.models.items()
        }

    def __str__(self) -> str:
        lines = [f"Fits to all {len(self.training):,} rows, with standard errors:"]
        width = min(24, max(map(len, self.models)))
        for name, fitted in self.models.items():
            # No-break spaces keep a value and its error on one line.
            values = str(fitted).replace(" = ", "\xa0=\xa0").replace(" ± ", "\xa0±\xa0") or "nothing to fit"
            line = f"{name:{width}}  {values}{'' if fitted.converged else ' (did not converge)'}"
            wrapped = textwrap.fill(line, 100, initial_indent="  ", subsequent_indent=" " * (width + 4))
            lines.append(wrapped.replace("\xa0", " "))
        return printable("\n".join([*lines, self._scoring]))

    __repr__ = __str__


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
    curves, table = _checked_models(models), as_frame(data).copy()
    scored = table if test is None else as_frame(test).copy()
    n_folds, split = integer(folds, "folds", minimum=2, maximum=MAX_FOLDS), one_of(split, "split", SPLITS)
    outcomes = {find_column(table, curve.y) for curve in curves.values()}
    if len(outcomes) > 1:
        raise InputError(
            f"Rival models must describe the same column, but y is {' and '.join(map(repr, sorted(outcomes)))}."
        )
    rows, inputs = {}, set[str]()
    for name, curve in curves.items():
        with about(f"Model {name!r}"):
            inputs.update(curve._model.columns(table).values())
            rows[name] = curve._model.rows(table)
            if test is not None:
                rows[name] = rows[name].followed_by(curve._model.rows(scored))

    # The models' names ignore units, so they alone would take a test table in mV for one in V.
    for column in sorted(inputs | outcomes, key=str):
        find_column(scored, column)

    if x is None:
        shaping = {find_column(table, n) for c in curves.values() for n in c._model.inputs if n in c._model.mean.names}
        x = max((c for c in table.columns if c in (shaping or inputs)), key=lambda c: table[c].nunique(), default=None)
    else:
        x = find_column(table, x)
    if groups is not None and not isinstance(groups, str):
        raise InputError(f"groups must be the name of a column, not a {type(groups).__name__}.")
    labels = None if groups is None else label_column(scored, groups)
    if test is None:
        along = x_values(table, x)
        plan = make_folds(along, labels, n_folds, split)
        manner = "interleaved folds" if split == "interleaved" else "blocks"
        whole = "" if groups is None else f" of whole {find_column(table, groups)} groups"
        scoring = f"Each row is scored by a fit that did not see it ({plan.fold.max() + 1} {manner}{whole})."
    else:
        along = np.concatenate([x_values(table, x), x_values(scored, x)])
        plan = Folds(np.repeat([-1, 0], [len(table), len(scored)]))
        scoring = f"These fits score the {len(scored):,} rows of {scored.attrs.get('source', 'the test table')}."

    entropy, fitted, held_out = draw_entropy(rng), {}, {}
    fewest = int(plan.training.sum(axis=1).min())
    with progress("Fitting", len(curves)) as advance:
        for name, curve in curves.items():
            with about(f"Model {name!r}"):
                model = curve._model
                if fewest < len(model.all_names):
                    raise InputError(
                        f"A fit sees only {fewest} of the {len(table)} rows, too few for {len(model.all_names)} "
                        f"parameters {model.all_names}. Add rows or folds, or simplify the model."
                    )
                fitted[name] = fit_all_rows(curve, table, restarts, np.random.default_rng(child_seed(entropy, name)))
                best = fitted[name]._vector()
                held_out[name] = hold_out(model, rows[name], plan, model.start if test is None else best, best)
                _check_scores(held_out[name], rows[name].y[plan.scored], scored)
            advance()
    # The reader has already warned of its own doubts.
    read = dict.fromkeys([*table.attrs.get("warnings", ()), *scored.attrs.get("warnings", ())])
    doubts = (*read, *warn(_doubts(fitted, held_out)))
    design = Design(rows, plan, along, labels)
    return Fits(fitted, held_out, scored, table, labels, x, outcomes.pop(), doubts, _scoring=scoring, _design=design)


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
    comparison = misspec.selection.compare(fits.held_out, fits.data, groups=fits.groups, rng=rng, **options)
    return replace(comparison, warnings=(*comparison.warnings, *warn(doubts))), calibration


def x_values(table: pd.DataFrame, x: str | None) -> Floats:
    return np.arange(1.0, len(table) + 1) if x is None else finite_column(table, x)


def _checked_models(models: Mapping[str, Curve]) -> dict[str, Curve]:
    if not isinstance(models, Mapping) or not 1 <= len(models) <= MAX_MODELS:
        raise InputError(f'Give from 1 to {MAX_MODELS:,} models as a dict by name, as in {{"line": Curve(...)}}.')
    for name, curve in models.items():
        if not isinstance(name, str) or not isinstance(curve, Curve):
            raise InputError(f"Model {name!r} is a {type(curve).__name__}. Expected a Curve, with text as its name.")
    return dict(models)


@np.errstate(all="ignore")
def _check_scores(held_out: HeldOut, y: Floats, table: pd.DataFrame) -> None:
    if fault := held_out.model.impossible(y, held_out.mean, held_out.sigma):
        raise InputError(
            f"Fitted without {place(table, fault[0])}, it cannot score that row: {fault[1]}. "
            "Set bounds that rule this out, or choose another formula or noise model."
        )


def _doubts(fitted: Mapping[str, Fit], held_out: Mapping[str, HeldOut]) -> Iterator[str]:
    for name, found in fitted.items():
        yield from (f"Model {name!r}: {doubt}" for doubt in found.warnings)
        converged = held_out[name].converged
        if found.converged and not converged.all():
            yield (
                f"Model {name!r}: {(~converged).sum()} of the {converged.size} fits that hold rows out did not "
                "converge, so it may look worse than it is. Try other starting values, or bounds."
            )
    counting = {name for name, found in fitted.items() if isinstance(found.curve._model.noise, Poisson)}
    for name in sorted(fitted.keys() - counting) if counting else ():
        scores = held_out[name]
        if np.min(scores.model.noise.width(scores.mean, scores.sigma)) < 0.5:
            yield (
                f"Model {name!r}: its noise is in places narrower than half a count, where its density is no match for "
                "a Poisson probability and flatters it. Give all models Poisson noise, or none."
            )
