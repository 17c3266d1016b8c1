"""A candidate that takes its data in another form than its rivals do."""

from typing import Any

import numpy as np

from misspec.selection.adapters.regressions._sample import Sample

PAIR, TABLE, OUTCOMES = "pair", "table", "outcomes"


class InOwnForm:
    """``model`` takes the ``form`` of data; ``outcome`` names the column that it predicts in a table."""

    def __init__(self, model: Any, form: str, outcome: str | None) -> None:
        self.model, self.form, self.outcome = model, form, outcome
        self.discrete = getattr(model, "discrete", None)
        self.n_parameters = getattr(model, "n_parameters", None)
        self.unconverged = not getattr(model, "converged", True)

    def seen_as(self, data: Any) -> Any:
        sample = Sample.of(data, self.outcome)
        if self.form == PAIR:
            return sample.pair(getattr(self.model, "model", self.model))
        return sample.table(self.outcome or "y") if self.form == TABLE else sample.y

    def loss(self, data: Any) -> Any:
        return np.asarray(self.model.loss(self.seen_as(data)))

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        drawn = self.model.simulate(self.seen_as(data), rng=rng)
        return Sample.of(data, self.outcome).with_outcomes(Sample.of(drawn, self.outcome or "y").y).as_given()

    def _simulated_losses(self, data: Any, repeats: int, rng: np.random.Generator) -> Any:
        # The model's own form keeps all that it draws, such as which rows are censored.
        seen = self.seen_as(data)
        return np.concatenate([np.asarray(self.model.loss(self.model.simulate(seen, rng=rng))) for _ in range(repeats)])

    def has_seen(self, data: Any) -> bool | None:
        return self.model.has_seen(self.seen_as(data)) if hasattr(self.model, "has_seen") else False

    def outcomes_of(self, data: Any) -> Any:
        return self.model.outcomes_of(self.seen_as(data)) if hasattr(self.model, "outcomes_of") else None
