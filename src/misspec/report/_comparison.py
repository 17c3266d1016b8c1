"""The page of a verdict."""

import pandas as pd

from misspec.plot._comparison import draw_sensitivity, probabilities, quantiles, risks, standing
from misspec.report._page import Page, Picture, Section
from misspec.selection.verdict import Comparison, Sensitivity, Summary, describe_ranges, percent, scan

_RISK_COLUMNS = {
    "risk": "mean loss",
    "risk_mean": "risk: mean",
    "risk_low": "2.5%",
    "risk_high": "97.5%",
    "discrepancy": "discrepancy",
}
_MOST_COLUMNS = 10


def page(result: Comparison) -> Page:
    words = Summary(result)
    sections = [
        Section(
            "Which is better on these data?",
            [
                Picture(
                    standing(result), "The standing comes from a test over all models together, not from the bars."
                ),
                words.table,
                *words.legend,
                words.settings,
            ],
        )
    ]
    if result.table["risk"].count() > 1:
        sections.append(_forecast(result, words))
    if len(result.risks) > 1:
        sensitivity = scan(result._evidence, list(result.reasons), None)
        sections += _criterion(result, sensitivity)
    return Page("Comparison of models", words.headline, [*words.advice, *words.reasons], result.warnings, sections)


def _forecast(result: Comparison, words: Summary) -> Section:
    names = list(result.table["risk"].dropna().index)
    chances = result.forecast.loc[names, names[:_MOST_COLUMNS]].map(percent)
    for name in chances.columns:
        chances.loc[name, name] = "–"
    blocks = [
        "The chance that the row's model has a lower mean loss than the column's in a new experiment of this size. It "
        "allows for how much leads vary between real repeats of an experiment, which is more than sampling error.",
        chances,
    ]
    if result.replications is not None:
        blocks += [*words.replication_lines, "Nats behind the winner of each replication:", words.replication_table]
    return Section("Would it win again?", blocks)


def _criterion(result: Comparison, sensitivity: Sensitivity) -> list[Section]:
    ranges = pd.DataFrame({"verdict": {name: describe_ranges(sensitivity, name) for name in result.risks}})
    return [
        Section(
            "Can a model be ruled out for good?",
            [
                "A model's risk is its expected loss. The further its own simulations lie from the data, the less "
                "sure the EMD criterion is of that risk.",
                Picture(risks(result), "The distribution of each model's risk."),
                result.table.loc[list(result.risks), list(_RISK_COLUMNS)].rename(columns=_RISK_COLUMNS),
                f"A model is ruled out when the criterion's figure for a rival is above {result.threshold:g}, and the "
                "rival's lower mean loss also passes a paired test against sampling error. So is a model that clearly "
                "trails one that is ruled out. The figure compares two risk distributions, and is no frequency.",
                Picture(
                    probabilities(result),
                    f"Monte Carlo standard errors are at most {result.probability_error.max(axis=None):.1g}.",
                ),
            ],
        ),
        Section(
            "Does the verdict depend on c?",
            [
                "c sets how much uncertainty a model's misfit stands for. A rejection that holds over a wide range "
                "needs no calibration.",
                ranges.rename_axis("model"),
                *sensitivity.warnings,
                Picture(
                    draw_sensitivity(result, sensitivity), "Only models that trail by more than sampling error appear."
                ),
            ],
        ),
        Section(
            "How well each model predicts its own losses",
            [
                Picture(
                    quantiles(result),
                    "Losses in rising order. For a true model the two lines agree; the gap between them is the "
                    "discrepancy. The area under each grey path is one draw of the risk.",
                )
            ],
        ),
    ]
