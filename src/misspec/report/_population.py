"""The page of a fitted population model."""

import pandas as pd

from misspec.neuro.population import Fit, Recording
from misspec.plot.population import activity, estimates
from misspec.report._page import Block, Page, Picture, Section, Stage
from misspec.report.selection import check_page
from misspec.selection import check, listed

_MOST_TRIALS = 3
_POINTS = 250
_N_SIMULATIONS = 20


def fit_page(result: Fit) -> Page:
    best, trials, found = result.optima[0], result.recordings, check(result, rng=0)
    seconds = sum(data.duration - data.burn_in for data in trials)
    count = result.n_parameters
    settled = f"determine {'them all' if count > 1 else 'it'}"
    conclusion = (
        f"{count} parameter{'s' * (count > 1)} fitted to {seconds:g} s of {listed(list(trials[0].sizes))}. "
        f"The data {f'leave {listed(best.undetermined)} open' if best.undetermined else settled}."
    )
    deviance = -2 * result.log_likelihood
    figures = (
        f"The log likelihood is {result.log_likelihood:,.1f}, and the AIC {deviance + 2 * count:,.1f}. "
        f"The best optimum was reached from {best.n_starts} of {len(result.starts)} starts."
    )
    sections = [
        Section("The recording and the model", _pictures(result), Stage.DATA),
        *check_page(found).sections,
        Section("Fitted values", _values(result), Stage.PARAMETERS),
        Section("The search", _search(result), Stage.DETAILS),
        Section("Values that were held fixed", [_fixed(result)], Stage.DETAILS),
    ]
    return Page("Population model", conclusion, [figures, *result.notes, found.summary], result.warnings, sections)


def _pictures(result: Fit) -> list[Block]:
    blocks: list[Block] = []
    for number, data in enumerate(result.recordings[:_MOST_TRIALS]):
        trial = f"Trial {number}. " * (len(result.recordings) > 1)
        figure = activity(data, {"fitted": result}, width=_width(data), n_trials=_N_SIMULATIONS, rng=0)
        blocks.append(Picture(figure, f"{trial}The model runs on its own here, which the likelihood never asks of it."))
    if len(result.recordings) > _MOST_TRIALS:
        blocks.append(f"These are the first {_MOST_TRIALS} of {len(result.recordings)} trials.")
    return blocks


def _width(data: Recording) -> float:
    return data.dt * max(round((data.duration - data.burn_in) / data.dt / _POINTS), 1)


def _values(result: Fit) -> list[Block]:
    best = result.optima[0]
    table = best.table[["unit"]].assign(
        value=best.table["value"].map("{:.4g}".format),
        error=best.table["error"].map("{:.2g}".format),
    )
    if any(best.choice_errors.values()):
        table["of which from the choice of neurons"] = pd.Series(best.choice_errors).map("{:.2g}".format)
    table["determined"] = best.table["determined"].map({True: "yes", False: "no"})
    caption = "These are effective values of whole populations, and not those of any one neuron."
    return [table, Picture(estimates(result), caption)]


def _search(result: Fit) -> list[Block]:
    optima = pd.DataFrame(
        {
            title: {**optimum.parameters, "log posterior": optimum.log_posterior}
            for title, optimum in zip(result.models, result.optima, strict=True)
        }
    )
    return ["Each distinct optimum, best first, and where each start ended.", optima, result.starts]


def _fixed(result: Fit) -> pd.DataFrame:
    model = result.model
    values = {
        name: value for name, value in model.network.parameters.items() if name not in result.optima[0].parameters
    }
    values |= {f"neurons of {name}": size for name, size in model.network.sizes.items()}
    values |= {f"history of {name} (bins)": bins for name, bins in zip(model.network.sizes, model.history, strict=True)}
    return pd.DataFrame({"value (s, mV, Hz, Ω)": values | {"dt": model.dt}})
