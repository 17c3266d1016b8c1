"""The page of a verdict."""

import pandas as pd

from misspec.plot.selection import draw_sensitivity, probabilities, quantiles, risks, standing
from misspec.report._page import Block, Bullets, Page, Picture, Section, Stage
from misspec.selection import listed
from misspec.selection.verdict import (
    Comparison,
    Sensitivity,
    VerdictWords,
    WindowSensitivity,
    describe_ranges,
    percent,
    scan,
)

_RISK_COLUMNS = {
    "risk": "mean loss",
    "risk_mean": "risk: mean",
    "risk_low": "2.5%",
    "risk_high": "97.5%",
    "discrepancy": "discrepancy",
}
_MOST_COLUMNS, _MOST_REASONS = 5, 6


def comparison_page(result: Comparison) -> Page:
    words = VerdictWords(result)
    caption = "The standing comes from a test over all models together, not from the bars."
    first, rest = words.reasons[:_MOST_REASONS], words.reasons[_MOST_REASONS:]
    blocks: list[Block] = [Picture(standing(result), caption), Bullets(first), words.table, *words.legend]
    sections = [Section("Which is better on these data?", blocks, Stage.STANDING)]
    if result.table["risk"].count() > 1:
        sections.append(_forecast(result, words))
    if rest:
        sections.append(Section(f"The reasons for the other {len(rest)} models", [Bullets(rest)], Stage.DETAILS))
    if len(result.risks) > 1:
        sections += _criterion(result, scan(result._evidence, list(result.reasons), None))
    if result.windows is not None:
        sections.append(_windows(result.windows, words))
    return Page("Comparison of models", words.headline, [_answer(result), *words.advice], result.warnings, sections)


def _answer(result: Comparison) -> str:
    best, others = result.best, result.contenders[1:]
    rivals = result.forecast.loc[best].drop(best).dropna()
    if rivals.empty:
        return f"Only {best} could be judged."
    if others:
        return f"The lowest loss is that of {best}, but these data cannot tell it from {listed(others, most=4)}."
    return (
        f"Of these models, use {best}: it predicts clearly best, and its chance of beating its closest rival, "
        f"{rivals.idxmin()}, in a repeat of the experiment is {percent(rivals.min())}."
    )


def _forecast(result: Comparison, words: VerdictWords) -> Section:
    names = list(result.table["risk"].dropna().index)
    chances = result.forecast.loc[names[:_MOST_COLUMNS], names[:_MOST_COLUMNS]].map(percent)
    for name in chances.columns:
        chances.loc[name, name] = "–"
    blocks: list[Block] = [
        "The chance that the row's model has a lower mean loss than the column's in a new experiment of this size. It "
        "allows for how much leads vary between real repeats of an experiment, which is more than sampling error.",
        chances,
    ]
    if len(names) > _MOST_COLUMNS:
        blocks.append(f"These are the best {_MOST_COLUMNS}. The table above sets every model against the best.")
    if result.replications is not None:
        blocks += [
            Bullets(words.replication_lines),
            "Nats behind the winner of each replication:",
            words.replication_table,
        ]
    return Section("Would it win again?", blocks, Stage.STANDING)


def _windows(found: WindowSensitivity, words: VerdictWords) -> Section:
    figures = found.probability.dropna(axis=1, how="all").map("{:.3f}".format)
    table = figures.mask(found.rejected[figures.columns], figures + ", ruled out").rename_axis("width (s)")
    blocks: list[Block] = [Bullets(words.window_lines)]
    if len(table.columns):
        blocks += ["The criterion's figure against each model that trails by more than sampling error:", table]
    return Section("Does the verdict depend on the windows?", blocks, Stage.DETAILS if found.holds else Stage.STANDING)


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
            Stage.DETAILS,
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
            Stage.DETAILS,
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
            Stage.DETAILS,
        ),
    ]
