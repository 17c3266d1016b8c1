"""The page of a study: first what compares its settings, then one section for each."""

import pandas as pd

from misspec.plot import networks as plots
from misspec.report._page import Page, Picture, Section
from misspec.report.networks import _evaluation as captions
from misspec.study.results import (
    ALTERNATIVES,
    SCORES,
    Study,
    attack_table,
    conclusion,
    corruption_table,
    cost_table,
    ood_table,
    score_table,
    setting_name,
    spread,
    study_headline,
    test_sentences,
    too_few_for_corruptions,
    verdict_sentence,
)

Blocks = list[str | pd.DataFrame | Picture]


def study_page(study: Study) -> Page:
    sections = []
    if study.evaluations:
        sections = [_verdicts(study), _scores(study), _regularisation(study), _corruptions(study)]
        sections += [_setting(study, setting) for setting in study.evaluations]
    sentence = conclusion if len(study.recommendations) > 1 else verdict_sentence
    summary = [f"{setting}. {sentence(study, setting)}" for setting in study.evaluations]
    kept = [section for section in sections if section.blocks]
    return Page(f"Study: {study.title}", study_headline(study), summary, study.warnings, kept)


def _scores(study: Study) -> Section:
    blocks: Blocks = [
        "Test scores, as mean ± standard deviation over the seeds. vi trains on the mean log likelihood of several "
        "draws (the ELBO), ml on the log of their mean likelihood, and the baseline on one draw, where the two agree."
        + " The others have no posterior, and keep their best epoch on the validation data."
        * bool(study.runs["objective"].isin(ALTERNATIVES).any())
    ]
    for setting in study.evaluations:
        blocks += [score_table(study, setting).rename_axis(setting), *test_sentences(study, setting)]
    return Section("Scores", blocks)


def _verdicts(study: Study) -> Section:
    if study.verdicts.empty:
        return Section("", [])
    blocks: Blocks = []
    for setting, verdicts in study.verdicts.groupby("setting", sort=False):
        rows = verdicts.sort_values("nll", kind="stable").set_index("objective")
        columns = {
            "Standing": rows["standing"].replace({"rejected": "ruled out"}),
            "NLL (nats)": rows["nll"].map("{:.3f}".format),
            "Seeds": rows["seeds"],
            "Lowest NLL in": rows["best"],
            "Behind in": rows["behind"],
            "Ruled out in": rows["rejected"],
        }
        blocks.append(pd.DataFrame(columns).join(cost_table(study, setting)).rename_axis(setting))
    explanation = (
        "For each seed, the networks are compared by their test losses. One is behind when a paired test finds it "
        f"worse on these data. It is ruled out when, with c = {study._manifest['c']:g}, it would also lose in a "
        "replication with somewhat different data. The standing is that of more than half of the seeds. Training "
        "includes any search for λ, and prediction is of the whole test split."
    )
    return Section("Standing and cost", [*blocks, explanation])


def _regularisation(study: Study) -> Section:
    """Each network that was trained with several λ or priors gets one table."""
    networks: dict[str, dict[str, pd.Series[str]]] = {}
    for setting in study._manifest["settings"]:
        name = setting_name(setting)
        if name in study.evaluations:
            scores = score_table(study, name)
            shown = [SCORES[key][0] for key in ("accuracy", "variance", "rmse") if SCORES[key][0] in scores]
            networks.setdefault(setting["network"], {})[setting["regularisation"]] = scores[shown].stack()
    tables = [
        pd.DataFrame(columns).swaplevel().sort_index(level=0, sort_remaining=False).rename_axis([network, None])
        for network, columns in networks.items()
        if len(columns) > 1
    ]
    return Section("The weight of the KL, and the prior", tables)


def _corruptions(study: Study) -> Section:
    blocks: Blocks = []
    for setting in study.evaluations:
        if not (table := corruption_table(study, setting)).empty:
            blocks += [table.rename_axis(setting), *too_few_for_corruptions(study, setting)]
    explanation = (
        "Means over the seeds and the 75 corrupted test sets. With enough seeds, “Beats” counts the sets on which the "
        "row's entropy detects the corruption significantly better than the column's (one-sided Wilcoxon "
        f"{study._manifest['test']} test, p < 0.05). Nothing corrects for the 75 tests: about 4 may pass by chance."
    )
    return Section("Detecting corrupted images", [explanation, *blocks] if blocks else [])


def _setting(study: Study, setting: str) -> Section:
    results = study.evaluations[setting]
    every = [result for runs in results.values() for result in runs]
    blocks: Blocks = [_recipe(study, setting)]
    varied = {name: runs for name, runs in results.items() if name not in ("plain", "temperature")}
    if varied and "disagreement" in every[0].diversity:
        blocks.append(Picture(plots.variance(varied), captions.VARIANCE))
        blocks.append(Picture(plots.disagreement(varied), f"{captions.DISAGREEMENT} The first seed."))
    if any(result.weights for result in every):
        blocks.append(Picture(plots.weights(results), captions.WEIGHTS))
    blocks.append(_diversity(study, setting))
    if any(result.attack for result in every):
        blocks.append(Picture(plots.attacks(results), captions.ATTACK))
        blocks.append(attack_table(study, setting).rename_axis("Accuracy (%) by ε"))
    if any(result.corruptions for result in every):
        blocks.append(Picture(plots.corruptions(results), captions.CORRUPTIONS))
    if any(result.ood for result in every):
        blocks += [captions.DETECTION, ood_table(study, setting)]
    training = "On the training data. The baseline trains with one draw, so its ln E and E ln are the same."
    blocks.append(Picture(plots.objectives(study.histories[setting]), training))
    tests = study.tests[study.tests["setting"] == setting]
    if len(tests) and tests["p_value"].notna().any():
        blocks += ["Mean differences between the objectives, with two-sided Wilcoxon p-values:", _tests(tests)]
    return Section(setting, blocks)


def _recipe(study: Study, setting: str) -> str:
    recipe = next(entry["recipe"] for entry in study._manifest["settings"] if setting_name(entry) == setting)
    by_objective = study.evaluations[setting].values()
    first = next(iter(by_objective))[0]
    probed = [first.attack] if first.attack else first.corruptions
    epochs = len(next(iter(study.histories[setting].values()))[0])
    return (
        f"{epochs} epochs with a {recipe['schedule']} schedule, a {recipe['posterior']} posterior, the "
        f"{recipe['estimator']} estimator and {recipe['samples']} draws a step (the baseline has one). Tested on "
        f"{first.n_examples:,} examples with {first.samples} draws."
        + (f" Attacks and corruptions use {probed[0]['n_examples']:,} of them." if probed else "")
        + " Bands are one standard deviation over the seeds." * any(len(runs) > 1 for runs in by_objective)
    )


def _diversity(study: Study, setting: str) -> pd.DataFrame:
    runs = study.runs[study.runs["setting"] == setting].dropna(axis="columns", how="all")
    groups = runs.groupby("objective", sort=False)
    shown = {
        "jensen_gap": ("Jensen gap (nats)", 1, ".3f"),
        "disagreement": ("Disagreement (%)", 100, ".1f"),
        "kl": ("KL (nats)", 1, ",.0f"),
        "collapsed": ("Collapsed weights (%)", 100, ".1f"),
    }
    columns = {title: groups[key].agg(spread, *form) for key, (title, *form) in shown.items() if key in runs}
    weights = groups["kl_weight"].agg(lambda values: ", ".join(f"{value:g}" for value in sorted(set(values))))
    table = pd.DataFrame({"λ": weights, **columns})
    of_posteriors = [title for title in ("λ", "KL (nats)", "Collapsed weights (%)") if title in table]
    table.loc[table.index.isin(ALTERNATIVES), of_posteriors] = "–"
    return table


def _tests(tests: pd.DataFrame) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for row in tests.dropna().itertuples():
        heading, factor, _ = SCORES[row.score]
        text = f"{factor * row.difference:+.2g} (p = {row.p_value:.2g})"
        cells.setdefault(heading, {})[f"{row.objective} − {row.against}"] = text
    return pd.DataFrame(cells)
