"""The reports of a training run and of its predictions."""

from collections.abc import Mapping

import pandas as pd

from misspec.nn.runs import Predictions, Run, described
from misspec.plot.networks import history
from misspec.report._page import Page, Picture, Section

_LEAST_CERTAIN = 20
_MEANINGS = {
    "accuracy": "The fraction whose most probable class is right.",
    "nll": "Negative log likelihood of the mixture of draws, in nats per example; lower is better.",
    "confidence": "The mean probability of the predicted class; it should be near the accuracy.",
    "ece": "Expected calibration error, in 15 bins.",
    "brier": "Squared distance of the probabilities from the truth.",
    "variance": "Variance over draws of the class probability that varies most.",
    "entropy": "All of the uncertainty, in nats.",
    "mutual_information": "The part of the entropy that comes from the weights.",
    "rmse": "Root mean square error, in the target's units.",
    "coverage": "The fraction of targets inside their intervals.",
}


def run_page(run: Run) -> Page:
    summary = str(run).splitlines()
    caption = "The gap between E ln p and ln E p grows with the diversity of the draws."
    if run.classes is None:
        caption += " These likelihoods are those of the standardised target."
    sections = [*_scores("Test scores", run.scores), Section("Training", [Picture(history(run), caption)])]
    if run.search:
        tried = pd.DataFrame({"validation NLL": run.search}).rename(index="{:g}".format).rename_axis("λ")
        sections.append(Section("The choice of λ", ["A network was trained at each λ, and the best was kept.", tried]))
    architecture = run.recipe.architecture
    unused = {"backbone": architecture != "dinov2", "hidden": architecture == "resnet20", "noise": bool(run.classes)}
    unused |= {"dropout": run.recipe.objective != "dropout", "members": run.recipe.objective != "ensemble"}
    settings = {name: "default" if value is None else value for name, value in run.recipe if not unused.get(name)}
    settings |= {"kl_weight": run.kl_weight, "epochs": len(run.history)}
    sections.append(Section("Settings", [pd.Series(settings, name="value").rename_axis("setting").to_frame()]))
    conclusion, supporting = (summary[-1], summary[:-1]) if run.scores else ("Trained, with no test split.", summary)
    return Page(f"Training on {run.data['name']}", conclusion, supporting, run.warnings, sections)


def predictions_page(predictions: Predictions) -> Page:
    table = predictions.table.set_index("id")
    table = table[[name for name in table if predictions.run.classes is None or not name.startswith("p_")]]
    doubt = next(name for name in table if name.endswith("epistemic"))
    scores = f": {described(predictions.scores, predictions.level)}" if predictions.scores else ""
    conclusion = f"{len(table):,} predictions{scores}."
    explanation = (
        "The draws disagree most about these examples. Epistemic uncertainty comes from the weights, and more data "
        "would lessen it; aleatoric uncertainty is the noise that would remain."
    )
    sections = [
        *_scores("Scores", predictions.scores),
        Section("Least certain", [explanation, table.nlargest(_LEAST_CERTAIN, doubt)]),
    ]
    summary = str(predictions.run).splitlines()[:1]
    return Page(f"Predictions for {predictions.source}", conclusion, summary, predictions.warnings, sections)


def _scores(heading: str, scores: Mapping[str, float]) -> list[Section]:
    table = pd.DataFrame({"value": scores, "meaning": {name: _MEANINGS[name] for name in scores}})
    return [Section(heading, [table.rename_axis("score")])] if scores else []
