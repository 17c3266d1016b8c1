"""What a fit returns: its optima, and the way from them to the posterior."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from misspec._checks import Seed, integer
from misspec._errors import warn
from misspec._progress import printable
from misspec.neuro.population._climb import Summit
from misspec.neuro.population._mesoscopic import MesoscopicModel
from misspec.neuro.population._network import KINDS, locate
from misspec.neuro.population._objective import LogPosterior
from misspec.neuro.population._posterior import PosteriorSample, run_ensemble


@dataclass(frozen=True, eq=False)
class Optimum:
    """One local maximum of the posterior.

    Attributes
    ----------
    model
        The model at this optimum.
    parameters, errors
        Each free parameter and its Laplace standard error, in the parameter's own unit.
    covariance
        The Laplace covariance of the values: the inverse of Fisher's information plus the priors' precision.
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


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `fit`. It prints as a table.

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

    def sample_posterior(
        self, *, optimum: int = 0, n_steps: int = 500, n_walkers: int | None = None, rng: Seed = None
    ) -> PosteriorSample:
        """Sample the posterior round one optimum with emcee. Walkers seldom cross to another optimum.

        Every step costs each walker one pass over the data. There are four walkers for each parameter by default, and
        at least 16. The first third of the steps is dropped.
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
        return printable("\n".join([pd.DataFrame(columns).to_string(), *legend, *self.warnings]))
