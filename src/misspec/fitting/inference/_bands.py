"""Where the curve may lie, and where a new outcome may."""

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting._differences import Differences
from misspec.fitting._rows import Rows
from misspec.fitting.inference._quantities import Inference
from misspec.fitting.models import Independent
from misspec.fitting.scoring import forecast_of

_DRAWS = 2_000


@np.errstate(all="ignore")
def confidence_band(inference: Inference, rows: Rows, level: float) -> tuple[Floats, Floats]:
    """Pointwise, by the delta method: on the logarithm of a positive curve, or the log odds of a chance."""
    mean, errors, degrees = _curve(inference, rows)
    law, reach = inference.estimate.model.law, special.stdtrit(np.minimum(degrees, 1e12), (1 + level) / 2) * errors
    reach = np.array([[-1.0], [1.0]]) * reach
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
        fitted = model.likelihood(found.rows)
        scores = forecast_of(fitted, model.likelihood(rows), found.values[: len(fitted.names)])
        return scores.quantile(levels[0]), scores.quantile(levels[1])
    # A band must not change from call to call.
    rng = np.random.default_rng(0)
    drawn = model.simulate(rows, found.values, rng, (_DRAWS,))
    if not model.law.positive:
        drawn = drawn + np.nan_to_num(_curve(inference, rows)[1]) * rng.standard_normal((_DRAWS, 1))
    low, high = np.quantile(drawn, levels, axis=0, method="inverted_cdf")
    return low, high


def _curve(inference: Inference, rows: Rows) -> tuple[Floats, Floats, Floats]:
    """Its values, their errors, and the degrees of freedom of those."""
    found, model = inference.estimate, inference.estimate.model

    def curve(points: Floats) -> Floats:
        return np.broadcast_to(model.predictor(model.symbols(rows.inputs, points)), (len(points), rows.y.size))

    mean = curve(found.values[None])[0]
    finite = np.isfinite(mean)
    differences = Differences(
        lambda points: np.where(finite, curve(points), 0), model.lower, model.upper, model.precision
    )
    slopes = differences.at(found.values) if found.values.size else np.empty((0, mean.size))
    return mean, *inference.honest(inference.sandwich.errors(slopes))
