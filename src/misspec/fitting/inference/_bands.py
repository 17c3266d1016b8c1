"""Where the curve may lie, and where a new outcome may."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting._differences import Differences
from misspec.fitting._rows import Rows
from misspec.fitting.inference._quantities import Inference
from misspec.fitting.inference._sandwich import StandardErrors
from misspec.fitting.models import Estimate, Independent
from misspec.fitting.optimiser import Likelihood
from misspec.fitting.scoring import Predictive, forecast_of

_DRAWS = 2_000


@np.errstate(all="ignore")
def confidence_band(inference: Inference, rows: Rows, level: float) -> tuple[Floats, Floats]:
    """Pointwise, by the delta method: on the logarithm of a positive curve, or the log odds of a chance."""
    mean, errors = _curve(inference, rows)
    law, reach = inference.estimate.model.law, np.array([[-1.0], [1.0]]) * _reach(inference, errors, level)
    if any(argument.name == "trials" for argument in law.arguments):
        ends = special.expit(special.logit(mean) + np.where(reach == 0, 0, reach / mean / (1 - mean)))
    else:
        ends = mean * np.exp(np.where(reach == 0, 0, reach / mean)) if law.positive else mean + reach
    return ends[0], ends[1]


@np.errstate(all="ignore")
def prediction_band(inference: Inference, rows: Rows, level: float) -> tuple[Floats, Floats]:
    """With the uncertainty of the fit, as a held-out row is scored. Dependent rows are simulated, for a new group."""
    found, levels = inference.estimate, ((1 - level) / 2, (1 + level) / 2)
    model = found.model
    if type(model.dependence) is Independent and np.isfinite(np.diag(found.covariance)).any():
        forecasts = list(_forecasts(found, rows))
        low = np.min([scores.quantile(levels[0]) for scores in forecasts], axis=0)
        high = np.max([scores.quantile(levels[1]) for scores in forecasts], axis=0)
        if model.law.symmetric and (inference.misfit or 1) > 1:
            # A new outcome is no surer than the curve, so the sandwich's extra doubt counts here too.
            errors = _curve(inference, rows)[1]
            extra = _reach(inference, errors, level) ** 2 - (_t(inference.sandwich.degrees, level) * errors.own) ** 2
            centre, half = (high + low) / 2, np.sqrt(((high - low) / 2) ** 2 + np.fmax(extra, 0))
            return centre - half, centre + half
        return low, high
    # A band must not change from call to call.
    rng = np.random.default_rng(0)
    drawn = model.simulate(rows, found.values, rng, (_DRAWS,))
    if not model.law.positive:
        doubt = inference.honest(_curve(inference, rows)[1])[0]
        drawn = drawn + np.nan_to_num(doubt) * rng.standard_normal((_DRAWS, 1))
    low, high = np.quantile(drawn, levels, axis=0, method="inverted_cdf")
    return low, high


def _forecasts(found: Estimate, rows: Rows) -> Iterator[Predictive]:
    """One for the fit, and one for each end of the stretch on which a step may lie.

    A new row on such a stretch is on one side of the step or the other, and no vaguer than that.
    """
    fitted, new = (found.model.likelihood(part) for part in (found.rows, rows))
    values, places = found.values[: len(fitted.names)], np.arange(len(fitted.names))
    steps = np.isin(places, list(found.spans))
    ends = [np.where(places == index, end, values) for index, span in found.spans.items() for end in span]

    def held(likelihood: Likelihood, point: Floats) -> Likelihood:
        return replace(likelihood, arguments=lambda points: likelihood.arguments(np.where(steps, point, points)))

    for point in (values, *ends):
        yield forecast_of(held(fitted, values), held(new, point), values)


def _reach(inference: Inference, errors: StandardErrors, level: float) -> Floats:
    """Half the width of the curve's band."""
    if (inference.misfit or 1) > 1:
        # The two errors have unlike degrees of freedom, so choosing by size would tear the band where they cross.
        own = _t(inference.sandwich.degrees, level) * errors.own
        return np.asarray(np.fmax(own, _t(errors.degrees, level) * errors.robust))
    chosen, degrees = inference.honest(errors)
    return _t(degrees, level) * chosen


def _t(degrees: Floats | float, level: float) -> Floats:
    return np.asarray(special.stdtrit(np.minimum(degrees, 1e12), (1 + level) / 2))


def _curve(inference: Inference, rows: Rows) -> tuple[Floats, StandardErrors]:
    found, model = inference.estimate, inference.estimate.model

    def curve(points: Floats) -> Floats:
        return np.broadcast_to(model.predictor(model.symbols(rows.inputs, points)), (len(points), rows.y.size))

    mean = curve(found.values[None])[0]
    finite = np.isfinite(mean)
    differences = Differences(
        lambda points: np.where(finite, curve(points), 0), model.lower, model.upper, model.precision
    )
    slopes = differences.at(found.values) if found.values.size else np.empty((0, mean.size))
    return mean, inference.sandwich.errors(slopes)
