"""What all models of dependent rows share: they start from the fit that takes the rows as independent."""

from dataclasses import replace
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.fitting._rows import Rows
from misspec.fitting.models._model import Independent, Model
from misspec.fitting.optimiser import Arguments, BestFit, Likelihood, Problem, optimise
from misspec.fitting.scoring import Folds, Predictive, Uncertainty, forecast_of


class DependentRows(Independent):
    """A subclass gives its `problem`, and the `starts` of its own ``parameters``."""

    def starts(self, model: Model, rows: Rows, values: dict[str, float]) -> dict[str, Any]:
        """Starts for its own parameters, and better ones for others, given the ``values`` of all but its own."""
        return {}

    def innovations(self, model: Model, rows: Rows, values: Floats) -> tuple[Floats, Floats]:
        """The normal scores of P(Y < y) and P(Y ≤ y), given the earlier rows. Under the model they are independent."""
        residuals = model.law.residual(rows.y, self.arguments(model, rows, values))
        return residuals, residuals

    def optimise(
        self, model: Model, rows: Rows, *, restarts: int, rng: np.random.Generator, warm: Floats | None
    ) -> tuple[Problem, BestFit]:
        """The search for the curve is left to the independent rows, where it is cheap."""
        if warm is not None:
            problem, found = self._descend(model, rows, dict(zip(model.names, warm.tolist(), strict=True)), rng)
            if found.converged:
                return problem, found
        pooled = self.without(model)
        simpler = pooled.problem(rows)
        rough = optimise(simpler, restarts=restarts, rng=rng)
        if not np.isfinite(rough.total):
            return self._descend(model, rows, {}, rng)
        problem, found = self._descend(model, rows, self._named(pooled, simpler, rough.values), rng)
        if found.converged and np.isfinite(np.diag(found.covariance)[~model.of_law]).all():
            return problem, found._replace(restarted=rough.restarted)
        # Pooled rows can lead far astray, as when subjects peak at different times.
        tried = [(problem, found)]
        if np.isfinite(simpler.start).all():
            tried.append(self._descend(model, rows, self._named(pooled, simpler, simpler.start), rng))
        if restarts and not any(found.converged for _, found in tried):
            tried.append((problem, optimise(problem, restarts=min(restarts, 4), rng=rng)))
        return min(tried, key=lambda pair: pair[1].total + 0.01 * (not pair[1].converged))

    def forecasts(
        self, model: Model, rows: Rows, folds: Folds | None, values: Floats, test: Rows | None, tolerance: float
    ) -> Predictive:
        """Each held-out row at its `arguments`, with the uncertainty of the fit that did not see its fold."""
        scored = test or rows
        fold = np.zeros(scored.y.size, dtype=int) if folds is None else folds.fold
        parts = []
        for index in range(fold.max() + 1):
            training = rows if folds is None else rows.take(fold != index)
            found = self.problem(model, training).descend(values[None], tolerance=tolerance, max_steps=200)
            seen, held = self.likelihood(model, training), self.likelihood(model, scored, fold == index)
            parts.append(forecast_of(seen, held, found.values[0], bool(found.converged[0])))
        order = np.argsort(np.argsort(fold, kind="stable"))
        at = {name: np.concatenate([part.at[name] for part in parts])[order] for name in parts[0].at}
        uncertainty = Uncertainty(*np.hstack([part.uncertainty for part in parts])[:, order])
        fits, converged = np.vstack([part.values for part in parts]), np.hstack([part.converged for part in parts])
        return Predictive(model.law, at, fits, converged, uncertainty)

    def likelihood(self, model: Model, rows: Rows, chosen: Any = slice(None)) -> Likelihood:
        """That of the ``chosen`` rows at their `arguments`."""

        def arguments(points: Floats) -> Arguments:
            at = self.arguments(model, rows, points)
            return {name: np.broadcast_to(value, (len(points), rows.y.size))[:, chosen] for name, value in at.items()}

        return replace(
            model.likelihood(rows.take(chosen)),
            arguments=arguments,
            parameters=model.parameters,
            varying=("mean", "sigma"),
            scale_bounds=None,
            subset=None,
        )

    def without(self, model: Model) -> Model:
        """The same model for independent rows."""
        own = {parameter.name for parameter in self.parameters}
        kept = tuple(parameter for parameter in model.parameters if parameter.name not in own)
        return replace(model, parameters=kept, dependence=Independent())

    def _descend(
        self, model: Model, rows: Rows, values: dict[str, float], rng: np.random.Generator
    ) -> tuple[Problem, BestFit]:
        known = dict(zip(model.names, model._some_start().tolist(), strict=True)) | values
        stated = {given.name for given in model.parameters if np.isfinite(given.start)}
        own = {given.name for given in self.parameters}
        if not own <= values.keys():
            known |= {
                name: value for name, value in self.starts(model, rows, known).items() if name not in own & stated
            }
        started = [
            replace(given, start=float(np.clip(known[given.name], given.lower, given.upper)))
            for given in model.parameters
        ]
        problem = self.problem(replace(model, parameters=tuple(started)), rows)
        return problem, optimise(problem, restarts=0, rng=rng)

    @staticmethod
    def _named(model: Model, problem: Problem, values: Floats) -> dict[str, float]:
        return dict(zip(model.names, problem.complete(values[None])[0].tolist(), strict=True))
