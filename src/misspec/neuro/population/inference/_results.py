"""What a fit returns: its optima, and the way from them to the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, integer
from misspec._errors import warn
from misspec._progress import printable
from misspec.neuro.population._network import KINDS, locate
from misspec.neuro.population.inference._climb import Summit
from misspec.neuro.population.inference._objective import LogPosterior
from misspec.neuro.population.inference._posterior import PosteriorSample, run_ensemble
from misspec.neuro.population.mesoscopic import MesoscopicModel, binomial_outcomes
from misspec.neuro.population.recordings import Recording, labels_seen
from misspec.selection import Outcomes

_WIDEST_FACTOR = 1000


@dataclass(frozen=True, eq=False)
class Optimum:
    """One local maximum of the posterior.

    Attributes
    ----------
    model
        The model at this optimum.
    parameters, errors
        Each free parameter and its standard error, in the parameter's own unit.
    covariance
        Of the values. It is Laplace's, the inverse of Fisher's information plus the priors' precision, plus that of
        ``choice_errors``.
    choice_errors
        The part of each error, in quadrature, that is due to which neurons happened to be seen. A longer record of the
        same neurons does not shrink it. It is 0 if all were seen.
    undetermined
        Parameters that the data alone leave open by more than a factor e, or by 3 mV for a weight and 5 mV for a
        potential. Their values and errors owe much to the priors.
    log_likelihood, log_posterior
        In nats. The posterior is unnormalised, and is a density of the logarithms of positive parameters.
    n_starts
        How many starts ended here.
    converged
        Whether a further full step promised less than 0.005 nats.
    """

    model: MesoscopicModel = field(repr=False)
    parameters: dict[str, float]
    errors: dict[str, float]
    covariance: pd.DataFrame = field(repr=False)
    undetermined: tuple[str, ...]
    log_likelihood: float
    log_posterior: float
    n_starts: int
    converged: bool
    choice_errors: dict[str, float] = field(default_factory=dict, repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """By parameter: ``kind``, ``unit``, ``value``, ``error``, ``determined``, and the limits ``low`` and ``high``.

        The limits are two errors each way. For a positive parameter they are symmetric in its logarithm, and end at a
        factor of 1,000.
        """
        rows = {}
        for name, value in self.parameters.items():
            kind, error = locate(self.model.network, name)[0], self.errors[name]
            low, high = value - 2 * error, value + 2 * error
            if KINDS[kind].low == 0:
                factor = np.exp(min(2 * error / value, np.log(_WIDEST_FACTOR)))
                low, high = value / factor, min(value * factor, KINDS[kind].high)
            rows[name] = kind, KINDS[kind].unit, value, error, name not in self.undetermined, low, high
        columns = ["kind", "unit", "value", "error", "determined", "low", "high"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("parameter")


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `fit`. It prints as a table.

    It stands for its best model in `misspec.compare`, `misspec.criteria` and `misspec.check`, and has a report.

    Attributes
    ----------
    optima
        All distinct optima, best first.
    starts
        A row for each start: ``optimum`` (its index in ``optima``, or missing if it stopped short of any),
        ``log_posterior``, ``converged``, and ``n_passes`` over the data.
    warnings
        Doubts about the best optimum.
    """

    optima: tuple[Optimum, ...]
    starts: pd.DataFrame
    warnings: tuple[str, ...]
    _posterior: LogPosterior
    _summits: tuple[Summit, ...]

    @property
    def model(self) -> MesoscopicModel:
        """The model at the best optimum."""
        return self.optima[0].model

    @property
    def models(self) -> dict[str, MesoscopicModel]:
        """The model at each optimum, by name, as `misspec.compare` takes them."""
        return {f"optimum {index}": optimum.model for index, optimum in enumerate(self.optima)}

    @property
    def recordings(self) -> tuple[Recording, ...]:
        """The trials that were fitted."""
        return tuple(self._posterior.recordings)

    @property
    def n_parameters(self) -> int:
        """How many values were fitted."""
        return len(self.optima[0].parameters)

    @property
    def log_likelihood(self) -> float:
        """At the best optimum, in nats: the sum over all scored bins, whatever the windows."""
        return self.optima[0].log_likelihood

    @property
    def unconverged(self) -> bool:
        """Whether the best start stopped short of an optimum."""
        return not self.optima[0].converged

    @property
    def notes(self) -> tuple[str, ...]:
        """Which neurons were seen, if not all, and what the errors then allow for."""
        if not self._posterior.partial:
            return ()
        shares = []
        for name, size in self.model.network.sizes.items():
            fewest, *_, most = sorted(2 * [data.sizes[name] for data in self.recordings])
            shares.append(f"{fewest}{f' to {most}' * (most > fewest)} of {size} in {name}")
        if all(labels_seen(data, 0) is not None for data in self.recordings):
            scope = "The errors allow for how much the seen neurons differ from each other."
        else:
            scope = (
                "The errors allow for differences between neurons in their wiring, but in nothing else. To measure the "
                "others, give each spike's neuron: Recording.from_spikes(..., neurons=)."
            )
        return f"Neurons seen: {', '.join(shares)}.", scope

    def loss(self, data: Recording | Sequence[Recording]) -> Floats:
        """That of the best model."""
        return self.model.loss(data)

    def simulate(self, data: Any, **options: Any) -> Any:
        """As `MesoscopicModel.simulate`, from the best model."""
        return self.model.simulate(data, **options)

    def _simulated_losses(self, data: Recording | Sequence[Recording], n_sets: int, rng: Seed = None) -> Floats:
        """Those of the best model."""
        return self.model._simulated_losses(data, n_sets, rng)

    def has_seen(self, data: Recording | Sequence[Recording]) -> bool:
        """Whether any of these counts were fitted."""
        return self.model.has_seen(data)

    def _maximises(self, data: Recording | Sequence[Recording]) -> bool:
        """Whether just these recordings were fitted, as AIC demands."""
        return self.model._maximises(data)

    def outcomes_of(self, data: Recording | Sequence[Recording] | None = None) -> list[Outcomes]:
        """For `misspec.check`. On the fitted recordings, which are the default, it allows for the fit."""
        if data is not None and not self._maximises(data):
            return self.model.outcomes_of(data)
        point, names = self._summits[0].point, self._posterior.free.names
        slopes = [{names[index]: slope for index, slope in own.items()} for own in self._posterior.slopes(point)]
        return binomial_outcomes(self.recordings, point.probability, slopes)

    def sample_posterior(
        self, *, optimum: int = 0, n_steps: int = 500, n_walkers: int | None = None, rng: Seed = None
    ) -> PosteriorSample:
        """Sample the posterior round one optimum with emcee. Walkers seldom cross to another optimum.

        Every step costs each walker one pass over the data. There are four walkers for each parameter by default, and
        at least 16. The first third of the steps is dropped. The draws leave out `Optimum.choice_errors`.
        """
        summit = self._summits[integer(optimum, "optimum", minimum=0, maximum=len(self.optima) - 1)]
        sample = run_ensemble(self._posterior, summit, n_steps, n_walkers, np.random.default_rng(rng))
        warn(sample.warnings)
        return sample

    def __repr__(self) -> str:
        columns = {}
        for title, optimum in zip(self.models, self.optima, strict=True):
            cells = {}
            for name, value in optimum.parameters.items():
                unit = KINDS[locate(optimum.model.network, name)[0]].unit
                mark = " ?" if name in optimum.undetermined else ""
                cells[f"{name} ({unit})".removesuffix(" ()")] = f"{value:.4g} ± {optimum.errors[name]:.2g}{mark}"
            cells["log posterior"] = f"{optimum.log_posterior:.1f}"
            cells["starts"] = f"{optimum.n_starts} of {len(self.starts)}"
            columns[title] = cells
        legend = ["? marks what the data do not determine."] * any(optimum.undetermined for optimum in self.optima)
        return printable("\n".join([pd.DataFrame(columns).to_string(), *legend, *self.notes, *self.warnings]))
