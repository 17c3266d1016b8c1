"""What was done, as a paragraph for a paper, and the settings that repeat it."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

import pandas as pd

from misspec.curves import Fits
from misspec.report._page import Bullets, Section, Stage, Verbatim
from misspec.selection import Check, Comparison, c_text, listed
from misspec.selection.verdict import VerdictWords

_LIBRARIES = {"NumPy": "numpy", "SciPy": "scipy", "pandas": "pandas"}
_REFERENCES = {
    "Dunn and Smyth 1996": "Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of "
    "Computational and Graphical Statistics 5, 236–244.",
    "Hansen et al. 2011": "Hansen, P. R., Lunde, A. and Nason, J. M. (2011). The model confidence set. Econometrica "
    "79, 453–497.",
    "René and Longtin 2025": "René, A. and Longtin, A. (2025). Selecting fitted models under epistemic uncertainty "
    "using a stochastic process on quantile functions. Nature Communications. doi:10.1038/s41467-025-64658-7",
    "Vuong 1989": "Vuong, Q. H. (1989). Likelihood ratio tests for model selection and non-nested hypotheses. "
    "Econometrica 57, 307–333.",
}


def methods(verdict: Comparison | None, fits: Fits | None, check: Check | None) -> Section:
    sentences = [*(_fitting(fits, verdict) if fits else ()), *(_judging(verdict, fits) if verdict else ())]
    if check is not None:
        subject = "The model" if check.model is None else f"The model {check.model}"
        sentences.append(f"{subject} was checked for misfit with quantile residuals (Dunn and Smyth 1996).")
    libraries = [f"{title} {version(name)}" for title, name in _LIBRARIES.items()]
    sentences.append(
        f"The analysis used misspec {version('misspec')}, with Python {platform.python_version()}, {listed(libraries)}."
    )
    text = " ".join(sentences)
    cited = [reference for key, reference in _REFERENCES.items() if key in text]
    return Section("Methods, to paste into a paper", [Verbatim(text), Bullets(cited)], Stage.METHODS)


def _fitting(fits: Fits, verdict: Comparison | None) -> Iterator[str]:
    design, names = fits._design, [*fits.models, *fits.failures]
    subject = f"the model {names[0]}" if len(names) == 1 else f"{len(names)} models ({listed(names)})"
    yield f"We fitted {subject} to {len(fits.training):,} observations of {fits.y} by maximum likelihood."
    if fits.improvement and fits.improvement.entered:
        yield (
            f"Of these, {listed(fits.improvement.entered)} came from remedies for the misfit of "
            f"{fits.improvement.model}, chosen on the same data."
        )
    robust = [name for name, fit in fits.models.items() if fit._inference.remark]
    scaled = f", scaled by sandwich errors for {listed(robust)}" if robust else ""
    yield f"Intervals are 95% profile-likelihood intervals{scaled}."
    if design.folds is None:
        manner = f"on {len(fits.data):,} separate test observations"
    elif verdict and verdict._n_experiments > 1:
        manner = f"under cross-validation within each of {verdict._n_experiments} replications, fitted separately"
    else:
        blocks = ", in contiguous blocks" * (design.options["split"] == "blocks")
        whole = f", holding out whole {design.groups} groups" if design.groups else ""
        manner = f"under {design.folds.fold.max() + 1}-fold cross-validation{blocks}{whole}"
    yield f"Predictions were scored by their log loss {manner}, allowing for the uncertainty of each fit."


def _judging(verdict: Comparison, fits: Fits | None) -> Iterator[str]:
    if fits is None:
        yield f"We compared {len(verdict.table)} models by their mean loss on {verdict.n_observations:,} observations."
    units = "" if verdict.n_groups is None else f" on {verdict.n_groups:,} independent groups"
    yield (
        f"Models that predicted worse than the best were identified at the {100 * (1 - verdict.threshold):.3g}% level, "
        "over all models together, by a model confidence set (Hansen et al. 2011) built on paired sign-flip "
        f"tests{units}."
    )
    if verdict._n_experiments == 1:
        yield (
            "Where those did not decide, likelihood ratio tests were used: against simulations or the F distribution "
            "for nested models, and against the ratio's own scatter for others (Vuong 1989)."
        )
    if len(verdict.risks) > 1:
        yield (
            "A model was ruled out if its lag also passed the EMD criterion (René and Longtin 2025; "
            f"{verdict.process} process, c = {c_text(verdict.c)}, threshold {verdict.threshold:g})."
        )
    pooled = "" if verdict.replications is None else f", pooled over {len(verdict.replications.winner)} replications"
    yield f"The chance of winning a repeat of the experiment is misspec's forecast from the paired differences{pooled}."
    unjudged = list(verdict.table.index[verdict.table["standing"] == "not judged"])
    if unjudged:
        yield f"No verdict could be given on {listed(unjudged)}, for want of a usable fit."


def settings(verdict: Comparison | None, fits: Fits | None) -> Section:
    values: dict[str, object] = {}
    if fits is not None:
        values |= {"data": fits.training.attrs.get("source"), "y": fits.y} | dict(fits._design.options)
    if verdict is not None and verdict.risks:
        values |= {
            "c": c_text(verdict.c),
            "process": verdict.process,
            "n_paths": len(next(iter(verdict.risks.values()))),
        }
    if verdict is not None:
        values["threshold"] = verdict.threshold
    table = pd.DataFrame({"value": {key: str(value) for key, value in values.items() if value is not None}})
    lines = [*([fits._design.scoring] if fits else []), *([VerdictWords(verdict).settings] if verdict else [])]
    return Section("Settings", [*lines, table.rename_axis("setting")], Stage.DETAILS)
