"""A candidate that predicts a distribution for each row."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.selection._outcomes import Outcomes
from misspec.selection.adapters.regressions._sample import Sample


class RowWise(ABC):
    """``outcome`` is the column that it predicts in a table, and ``discrete`` whether it gives probabilities."""

    outcome: str | None = None
    discrete = False

    @abstractmethod
    def law(self, sample: Sample) -> Any:
        """A frozen SciPy distribution with parameters for each row, or something with its methods."""

    def sample(self, data: Any) -> Sample:
        return Sample.of(data, self.outcome)

    def loss(self, data: Any) -> Floats:
        sample = self.sample(data)
        return self._losses(self.law(sample), sample.numbers)

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        sample = self.sample(data)
        return sample.with_outcomes(self.law(sample).rvs(size=len(sample), random_state=rng)).as_given()

    def _simulated_losses(self, data: Any, repeats: int, rng: np.random.Generator) -> Floats:
        """The losses of ``repeats`` simulations of every row, from one prediction."""
        sample = self.sample(data)
        law = self.law(sample)
        return self._losses(law, law.rvs(size=(repeats, len(sample)), random_state=rng)).ravel()

    def outcomes_of(self, data: Any) -> Outcomes:
        sample = self.sample(data)
        options = {"name": sample.name or self.outcome or "y", "columns": sample.columns(), **self._to_check(sample)}
        return Outcomes.from_distribution(sample.numbers, self.law(sample), discrete=self.discrete, **options)

    def _to_check(self, sample: Sample) -> dict[str, Any]:
        """Further attributes of its `Outcomes`."""
        return {}

    @np.errstate(divide="ignore")
    def _losses(self, law: Any, y: Floats) -> Floats:
        return -np.asarray(law.logpmf(y) if self.discrete else law.logpdf(y), dtype=np.float64)
