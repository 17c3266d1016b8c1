"""`check`: read a candidate's outcomes, test them, and put the findings in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, integer
from misspec._errors import InputError, warn
from misspec.selection._candidate import Losses
from misspec.selection._outcomes import Outcomes
from misspec.selection._words import listed
from misspec.selection.adapters import Posterior, from_library, recognise
from misspec.selection.checks._causes import LEVEL, find_causes
from misspec.selection.checks._dependence import own_standard
from misspec.selection.checks._draws import FEWEST_DRAWS, Simulated, posterior_outcomes, simulated_outcomes
from misspec.selection.checks._finding import RESIDUAL, Finding, View, band, thinned
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._result import Check
from misspec.selection.checks._scene import Scene, scene_of
from misspec.selection.checks._unseen import unseen
from misspec.selection.checks.faults import all_tests, quantiles_view

Columns: TypeAlias = Sequence[str] | Mapping[str, Any] | pd.DataFrame | None


def check(model: Any, data: Any = None, *, columns: Columns = None, simulations: int = 500, rng: Seed = None) -> Check:
    """Say how a model is wrong: in its shape, spread, tails, outliers, dispersion, zeros, autocorrelation or groups.

    Parameters
    ----------
    model
        Anything that `compare` takes, if its outcomes can be read; or `Outcomes`.
    data
        As for `compare`. Unless the model is a curve or an lmfit result, these should be rows that it has not seen.
        For a `Posterior`, a table of what is known about its observations.
    columns
        A table of further columns along which to look, one row an observation; or the names of those to look along.
    simulations
        How many data sets a model simulates if it offers no distribution function; fewer beyond 40 million values.
    """
    simulations = integer(simulations, "simulations", minimum=FEWEST_DRAWS, maximum=100_000)
    rng = np.random.default_rng(rng)
    if isinstance(model, Mapping) or isinstance(getattr(model, "held_out", None), Mapping):
        raise InputError("check takes one model. For one of several fitted curves, call fits.check(name).")
    if hasattr(model, "simulator_for"):
        model, data = model.simulator_for(data)
    if not (isinstance(model, Outcomes) or hasattr(model, "outcomes_of")):
        model = recognise(type(model).__name__, from_library(type(model).__name__, model, data, rng))
    outputs = _read(model, data, simulations, rng)
    with np.errstate(all="ignore"):
        result = _examine(outputs, columns, rng)
    if data is not None and not outputs[0].outcomes.slopes and hasattr(model, "has_seen") and model.has_seen(data):
        doubt = (
            "The model was fitted to these rows, so it may look better than it is. Check it on rows it has not seen."
        )
        return replace(result, warnings=warn([doubt]))
    return result


def _read(candidate: Any, data: Any, simulations: int, rng: np.random.Generator) -> list[Simulated]:
    if isinstance(candidate, Outcomes):
        return [Simulated(candidate)]
    if isinstance(candidate, Losses):
        raise InputError("Losses hold no outcomes, so they cannot be checked. Pass the model itself, with its data.")
    if isinstance(candidate, Posterior):
        return [Simulated(posterior_outcomes(candidate, data))]
    found = candidate.outcomes_of(data) if hasattr(candidate, "outcomes_of") else None
    if found is not None:
        return [Simulated(each) for each in ([found] if isinstance(found, Outcomes) else found)]
    if data is None:
        raise InputError("This model needs data to be checked on: call check(model, data).")
    return simulated_outcomes(candidate, data, simulations, rng)


def _examine(outputs: list[Simulated], columns: Columns, rng: np.random.Generator) -> Check:
    """Several outputs share the chance of a false finding."""
    findings, residuals, examined, notes, level = [], list[Floats](), [], [], LEVEL / len(outputs)
    for output in outputs:
        outcomes, chosen = _with_columns(output.outcomes, columns)
        if len(outcomes.y) < 2:
            raise InputError(f"A check needs at least 2 rows, not {len(outcomes.y)}.")
        state, scene = Residuals.of(outcomes, rng), scene_of(outcomes, chosen)
        tests = all_tests(state, scene)
        found = find_causes(state, scene, tests, lambda _, p: p * len(outputs))
        if found and output.draws is not None and (adjust := own_standard(outcomes, output.draws, scene, rng)):
            found = find_causes(state, scene, tests, lambda kind, p: adjust(kind, p) * len(outputs))
            notes.append("The model's rows depend on each other, so the tests were judged against its own simulations.")
        findings += [_advised(each, outcomes, named=len(outputs) > 1) for each in found]
        if not residuals:
            along = bool(scene.numeric or scene.mean)
            missed, overview = unseen(state, tests, level, ordered=scene.ordered, along=along), _overview(state, scene)
        # A width that was fitted to these rows is too small by their degrees of freedom.
        residuals.append(state.held_out * np.sqrt(max(state.df, 1) / state.n if outcomes.width_rows == 0 else 1))
        examined += [axis.name for axis in (*scene.numeric, *scene.grouped)]
        notes += scene.notes
    if len(outputs) > 1:
        findings.sort(key=lambda finding: (finding.echo, -finding.gain))
    values = residuals[0] if len(outputs) == 1 else np.column_stack(residuals)
    return Check(
        tuple(findings), values, tuple(dict.fromkeys(examined)), missed, tuple(dict.fromkeys(notes)), _overview=overview
    )


def _with_columns(outcomes: Outcomes, columns: Columns) -> tuple[Outcomes, list[str] | None]:
    """The outcomes with any further columns, and the names of those to examine if they were chosen."""
    own = outcomes.columns
    known = [] if own is None else [str(name) for name in own.columns]
    if columns is None:
        return outcomes, None
    if not isinstance(columns, Mapping | pd.DataFrame):
        names = [columns] if isinstance(columns, str) else columns
        if not (isinstance(names, list | tuple | pd.Index) and all(isinstance(name, str) for name in names)):
            raise InputError('columns must be a list of names, or a table, as in {"age": ages}.')
        for name in set(names) - set(known):
            raise InputError(
                f"columns names {name!r}, but the model comes with {listed(known, most=20) if known else 'no columns'}."
            )
        return outcomes, list(names)
    for name, column in columns.items():
        if np.shape(column) != outcomes.y.shape:
            raise InputError(f"The column {name!r} has shape {np.shape(column)}, for {len(outcomes.y):,} outcomes.")
    further = pd.DataFrame(dict(columns.items())).rename(columns=str)
    if own is not None:
        if own.index.is_unique and further.index.is_unique and own.index.isin(further.index).all():
            further = further.loc[own.index]
        elif (
            isinstance(columns, pd.DataFrame)
            and not any(isinstance(each.index, pd.RangeIndex) for each in (own, further))
            and not own.index.equals(further.index)
        ):
            raise InputError(
                "The data and the columns label their rows differently. To pair them by position, pass arrays."
            )
        further = own.assign(**{name: further[name].array for name in further.columns if name not in known})
    return replace(outcomes, columns=further, inputs=known if outcomes.inputs is None else outcomes.inputs), None


def _advised(finding: Finding, outcomes: Outcomes, *, named: bool) -> Finding:
    remedy = outcomes.advise(finding) if outcomes.advise else None
    text = f"For {outcomes.name}: {finding.text}" if named else finding.text
    return replace(finding, text=text, remedy=remedy or finding.remedy)


def _overview(residuals: Residuals, scene: Scene) -> tuple[View, ...]:
    """The pictures of a model with no finding."""
    name, x = ("row", np.arange(1.0, residuals.n + 1)) if scene.mean is None else ("mean", scene.mean.numbers)
    return View(name, RESIDUAL, thinned(x, residuals.held_out), band(x)), quantiles_view(residuals)
