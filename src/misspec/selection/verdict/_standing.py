"""Where each model stands: best, contender, behind, rejected or not judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.selection.verdict._confidence import lags
from misspec.selection.verdict._rule import PairedTests
from misspec.selection.verdict._scoring import Scored
from misspec.selection.verdict._signflip import sign_flip_p

# The likelihood ratio gets this share of the level. The rest covers the errors that the signs add to its own.
_RATIO_SHARE = 0.7


@dataclass(frozen=True)
class Ratio:
    """The test of a rival's higher likelihood on all rows; ``p_value`` allows for all the rivals."""

    rival: str
    p_value: float


@dataclass(frozen=True, eq=False)
class Fitted:
    """What whoever fitted the models knows beyond their losses.

    Attributes
    ----------
    failures
        Why each model that is missing could not be fitted.
    n_experiments
        How many tables were cross-validated to give the losses; 0 if they belong to separate test rows.
    ratio
        Given a model, the rivals ahead of it, a level and a seed: the likelihood ratio that puts it behind, or None.
    notes
        Sentences to print under the verdict.
    aic
        Of each model's fit to all rows.
    undetermined
        Each model's parameters that the data do not determine.
    """

    failures: Mapping[str, str] = field(default_factory=dict)
    n_experiments: int = 0
    ratio: Callable[[str, Sequence[str], float, int], Ratio | None] | None = None
    notes: tuple[str, ...] = ()
    aic: Mapping[str, float] = field(default_factory=dict)
    undetermined: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Standing:
    """``rival`` is the model that it rests on. ``follows`` marks a rejection for trailing a rejected rival."""

    kind: str
    rival: int
    p_value: float = np.nan
    ratio: Ratio | None = None
    follows: bool = False


def standings(
    scored: Scored, tests: PairedTests, probability: Floats, threshold: float, fitted: Fitted, entropy: int
) -> list[Standing]:
    level, best = 1 - threshold, int(tests.order[0])
    lag = lags(scored, tests, level, _least_errors(scored, fitted))
    beats, rejected = tests.beats(probability, threshold), tests.rejected(probability, threshold)
    trails_rejected = tests.significant(threshold) & rejected[:, None]

    def stand(model: int) -> Standing:
        excess, name = tests.difference[model], scored.names[model]
        if model == best:
            return Standing("best", best)
        found = None
        if rejected[model]:
            follows = not beats[:, model].any()
            rival = int(np.where((trails_rejected if follows else beats)[:, model], excess, -np.inf).argmax())
            found = Standing("rejected", rival, tests.p_value[model, rival], follows=follows)
        elif lag.p_value[model] < level:
            found = Standing("behind", int(lag.rival[model]), lag.p_value[model])
        failed = scored.unconverged.get(name)
        if found and (failed is None or _lags_without(scored, model, found.rival, failed, level)):
            return found
        ahead = [scored.names[rival] for rival in tests.order if excess[rival] > 0]
        if fitted.ratio and ahead and (ratio := fitted.ratio(name, ahead, _RATIO_SHARE * level, entropy)):
            return Standing("behind", scored.names.index(ratio.rival), ratio.p_value, ratio)
        return Standing("not judged" if found else "contender", best)

    return [stand(model) for model in range(len(scored.names))]


def _least_errors(scored: Scored, fitted: Fitted) -> Floats | None:
    """The luck of the fits, which the rows' scatter does not show.

    Where an extra parameter happens to come out near zero, every held-out row favours the smaller model a little, and
    together by about a nat. That is no evidence: each such parameter adds about 1 to the variance of the total.
    """
    if not fitted.n_experiments:
        return None
    counts, n = scored.n_parameters, scored.n_observations / fitted.n_experiments
    # With few rows a parameter costs more, as in the corrected AIC.
    cost = n / np.fmax(n - counts - 1, 1)
    extra = np.fmax(np.abs(counts[:, None] - counts), 1)
    return np.asarray(np.sqrt(fitted.n_experiments * extra) * np.outer(cost, cost))


def _lags_without(scored: Scored, model: int, rival: int, failed: NDArray[np.bool_], level: float) -> bool:
    """Whether the model still lags if it does no worse than the rival wherever its fit failed."""
    excess = scored.observed[model] - scored.observed[rival]
    units = scored.by_unit(np.where(failed, np.minimum(excess, 0), excess))
    return bool(units.sum() > 0 and sign_flip_p(units) < level / (len(scored.names) - 1))
