"""The page of one examined network."""

import pandas as pd

from misspec.plot import networks as plots
from misspec.report._page import Page, Picture, Section
from misspec.study.results import SCORES, Evaluation, detection_headings, findings, headline

VARIANCE = "The higher the variance, the more the drawn networks differ in their probabilities."
DISAGREEMENT = "Ten networks, each drawn once for all test examples: how often two predict different classes."
WEIGHTS = "A weight whose KL is under 0.01 nats has collapsed to the prior. The end bins hold all that lies beyond."
ATTACK = "Each gradient is averaged over 10 fresh draws, and the attacked images are scored by further draws."
CORRUPTIONS = "Above, means over the five severities; below, over the 15 kinds."
DETECTION = (
    "AUROC is the probability that an unfamiliar example gets more uncertainty than a test example; under 0.5, the "
    "network is surer of the unfamiliar one. FPR95 is the share of test examples that are flagged when 95% of the "
    "unfamiliar ones are."
)

_BOUNDS = {
    "variance_lower": "Lower bound: variance",
    **{f"spread_lower_{p}": f"Lower bound: compressed spread, p = {p}" for p in (2, 5, 10)},
    "gap": "The Jensen gap, ln E[p] − E[ln p]",
    "deviation_upper": "Upper bound: absolute deviation",
    "variance_upper": "Upper bound: variance",
}


def evaluation_page(result: Evaluation) -> Page:
    sections = [_scores(result), _diversity(result), *([_weights(result)] if result.weights else [])]
    if result.attack:
        accuracy = {"Accuracy (%)": [f"{100 * value:.1f}" for value in result.attack["accuracy"]]}
        table = pd.DataFrame(accuracy, index=[f"{epsilon:.3g}" for epsilon in result.attack["epsilons"]])
        sections.append(Section("Under attack", [Picture(plots.attacks(result), ATTACK), table.T.rename_axis("ε")]))
    if result.corruptions:
        sections.append(_corruptions(result))
    if result.ood:
        headings = detection_headings(result.ood[0])
        table = pd.DataFrame(result.ood).set_index("data")[[*headings]].map("{:.3f}".format).rename(columns=headings)
        sections.append(Section("Out-of-distribution data", [DETECTION, table]))
    return Page(f"Evaluation of {result.run}", headline(result), findings(result), result.warnings, sections)


def _scores(result: Evaluation) -> Section:
    shown = {
        heading: f"{factor * result.scores[key]:{form}}"
        for key, (heading, factor, form) in SCORES.items()
        if key in result.scores
    }
    table = pd.DataFrame({"Mean over the examples": shown}).rename_axis("Score")
    return Section("Scores", [f"Each prediction is the mixture of {result.samples} draws.", table])


def _diversity(result: Evaluation) -> Section:
    gap = result.diversity["jensen_gap"]
    blocks: list[str | pd.DataFrame | Picture] = [
        "The Jensen gap is what separates the ml objective from vi. It is zero only where all draws give the target "
        "the same likelihood. Its upper bounds divide by the least likelihood drawn, so they are often far too large.",
        pd.DataFrame({"Nats an example": {name: f"{gap[key]:.3g}" for key, name in _BOUNDS.items()}}),
    ]
    if "disagreement" in result.diversity:
        blocks += [Picture(plots.variance(result), VARIANCE), Picture(plots.disagreement(result), DISAGREEMENT)]
    return Section("Diversity of the draws", blocks)


def _weights(result: Evaluation) -> Section:
    rows = {
        name: {
            "Weights": f"{row['count']:,}",
            "KL (nats)": f"{row['kl']:,.1f}",
            "Mean variance": f"{row['variance']:.3g}",
            "Collapsed (%)": f"{100 * row['collapsed']:.1f}",
        }
        for name, row in result.weights["tensors"].items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("Tensor")
    return Section("Weights", [Picture(plots.weights(result), WEIGHTS), table])


def _corruptions(result: Evaluation) -> Section:
    rows = pd.DataFrame(result.corruptions)
    rows["cell"] = [f"{row.accuracy:.1%} / {row.entropy_auroc:.2f}" for row in rows.itertuples()]
    table = rows.pivot(index="corruption", columns="severity", values="cell").loc[rows["corruption"].unique()]
    return Section(
        "Corrupted images",
        [
            DETECTION.partition(" FPR95")[0],
            Picture(plots.corruptions(result), CORRUPTIONS),
            "Accuracy / AUROC of the entropy, by severity:",
            table,
        ],
    )
