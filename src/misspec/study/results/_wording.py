"""A study's results as the sentences and rounded tables that its printout and its report share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from misspec.study.results._advice import standing_sentence
from misspec.study.results._evaluation import SCORES, UNCERTAINTIES
from misspec.study.results._statistics import LEVEL, seeds_needed
from misspec.study.results._tables import StudyTables

_MAIN_SCORES = ("accuracy", "rmse", "nll", "confidence", "variance", "ece", "coverage")


def setting_name(setting: Mapping[str, Any]) -> str:
    return f"{setting['network']}, {setting['regularisation']}"


def text(study: StudyTables) -> str:
    blocks = [f"{study.title}: {study_headline(study)}"]
    for setting in study.evaluations:
        lines = [f"{setting}:", _plain(score_table(study, setting))]
        lines += [conclusion(study, setting)] if len(study.evaluations) > 1 else []
        lines += [verdict_sentence(study, setting), *test_sentences(study, setting)]
        for heading, table in [
            ("Accuracy (%) under attack, by ε:", attack_table(study, setting)),
            ("The 75 corrupted sets:", corruption_table(study, setting)),
            ("Out-of-distribution data:", ood_table(study, setting)),
        ]:
            lines += [] if table.empty else [heading, _plain(table)]
        blocks.append("\n".join(filter(None, lines + too_few_for_corruptions(study, setting))))
    return "\n\n".join(blocks)


def study_headline(study: StudyTables) -> str:
    if study.verdicts.empty:
        return f"{len(study.runs):,} run{' has' if len(study.runs) == 1 else 's have'} finished; there is no verdict."
    if len(study.recommendations) == 1:
        judged = study.recommendations["setting"].iloc[0]
        return f"For {judged}. " * (len(study.evaluations) > 1) + conclusion(study, judged)

    def counted(names: "pd.Series[str]") -> str:
        return ", ".join(f"{name} in {count}" for name, count in names.value_counts().items())

    standing = study.verdicts.groupby("standing")["objective"]
    words = {"best": "Best", "behind": "Behind", "rejected": "Ruled out"}
    found = [f"{word}: {counted(standing.get_group(key))}." for key, word in words.items() if key in standing.groups]
    advised = counted(study.recommendations["objective"])
    return f"Of {len(study.recommendations)} settings. {' '.join(found)} Recommended: {advised}."


def conclusion(study: StudyTables, setting: str) -> str:
    """The standing and the recommendation, if the setting has a verdict."""
    rows = _of(study.verdicts, setting)
    return "" if rows.empty else f"{standing_sentence(rows)} {_of(study.recommendations, setting)['text'].iloc[0]}"


def verdict_sentence(study: StudyTables, setting: str) -> str:
    rows = _of(study.verdicts, setting)
    if rows.empty:
        return "There is no verdict until two or more objectives have all finished one seed."
    seeds = int(rows["seeds"].iloc[0])
    of_seeds = f"of {seeds} seed{'s' * (seeds > 1)}"

    def counted(column: str) -> str:
        return ", ".join(
            f"{name} in {count}" for name, count in zip(rows["objective"], rows[column], strict=True) if count
        )

    words = {"best": "Lowest NLL", "behind": "Behind", "rejected": "Ruled out"}
    return " ".join(f"{word}: {counted(key)} {of_seeds}." for key, word in words.items() if rows[key].any())


def test_sentences(study: StudyTables, setting: str) -> list[str]:
    rows, test = _of(study.tests, setting), study._manifest["test"]
    if rows.empty:
        return []
    if rows["p_value"].isna().all():
        return [_too_few(rows["seeds"].max(), test, "two-sided")]
    found = rows[rows["p_value"] < LEVEL]
    sentences = []
    for score, higher in found.groupby("score", sort=False):
        pairs = [f"{row.objective} {'>' if row.difference > 0 else '<'} {row.against}" for row in higher.itertuples()]
        sentences.append(f"{SCORES[score][0].partition(' (')[0]}: {', '.join(pairs)}")
    return [f"Significant by the {test} test (p < {LEVEL}, uncorrected). {'; '.join(sentences) or 'No difference'}."]


def too_few_for_corruptions(study: StudyTables, setting: str) -> list[str]:
    rows, test = _of(study.corruptions, setting), study._manifest["test"]
    enough = len(rows) < 2 or rows["seeds"].iloc[0] >= seeds_needed(test, "greater")
    return [] if enough else [_too_few(rows["seeds"].iloc[0], test, "greater")]


def score_table(study: StudyTables, setting: str) -> pd.DataFrame:
    runs = _of(study.runs, setting).dropna(axis="columns", how="all")
    groups = runs.groupby("objective", sort=False)
    columns = {SCORES[key][0]: groups[key].agg(spread, *SCORES[key][1:]) for key in _MAIN_SCORES if key in runs}
    return pd.DataFrame({"Seeds": groups.size(), **columns}).join(cost_table(study, setting))


def cost_table(study: StudyTables, setting: str) -> pd.DataFrame:
    costs, names = _of(study.costs, setting), _of(study.runs, setting)["objective"].unique()
    if costs.empty:
        return pd.DataFrame(index=names)
    means = costs.groupby("objective")[["training", "prediction"]].mean().reindex(names)
    shown = means.map(
        lambda seconds: (
            "–" if pd.isna(seconds) else f"{seconds:{',.0f' if seconds >= 100 else '.2g' if seconds < 10 else '.1f'}}"
        )
    )
    return shown.rename(columns={"training": "Training (s)", "prediction": "Prediction (s)"})


def attack_table(study: StudyTables, setting: str) -> pd.DataFrame:
    rows = {}
    for objective, results in study.evaluations[setting].items():
        if attacks := [result.attack for result in results if result.attack]:
            accuracy = pd.DataFrame([attack["accuracy"] for attack in attacks], columns=attacks[0]["epsilons"])
            rows[objective] = {f"{epsilon:.3g}": spread(values, 100, ".1f") for epsilon, values in accuracy.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("objective")


def corruption_table(study: StudyTables, setting: str) -> pd.DataFrame:
    rows = _of(study.corruptions, setting).set_index("objective")
    if rows.empty:
        return rows
    columns = {
        f"Beats {name}": rows[f"beats_{name}"].map(lambda count: "–" if pd.isna(count) else f"{count:.0f}")
        for name in rows.index
        if rows[f"beats_{name}"].notna().any()
    }
    columns["Accuracy (%)"] = rows["accuracy"].map(lambda value: f"{100 * value:.2f}")
    for key in ("entropy", "mutual_information"):
        columns[f"AUROC, {UNCERTAINTIES[key]}"] = rows[f"{key}_auroc"].map("{:.4f}".format)
    return pd.DataFrame({"Seeds": rows["seeds"], **columns})


def ood_table(study: StudyTables, setting: str) -> pd.DataFrame:
    found = [
        {"objective": objective, "position": position} | row
        for objective, results in study.evaluations[setting].items()
        for result in results
        for position, row in enumerate(result.ood)
    ]
    if not found:
        return pd.DataFrame()
    groups = pd.DataFrame(found).groupby(["position", "data", "objective"], sort=False)
    columns = {heading: groups[key].agg(spread, 1, ".3f") for key, heading in detection_headings(found[0]).items()}
    return pd.DataFrame(columns).sort_index(level="position", sort_remaining=False).droplevel("position")


def detection_headings(row: Mapping[str, Any]) -> dict[str, str]:
    return {
        f"{key}_{figure}": f"{figure.upper()}, {name}"
        for key, name in UNCERTAINTIES.items()
        for figure in ("auroc", "fpr95")
        if f"{key}_{figure}" in row
    }


def spread(values: "pd.Series[float]", factor: float, form: str) -> str:
    """Mean ± standard deviation over the seeds; one seed has no deviation."""
    mean = f"{factor * values.mean():{form}}"
    return mean if len(values) == 1 else f"{mean} ± {factor * values.std():{form}}"


def _too_few(seeds: int, test: str, alternative: str) -> str:
    return (
        f"Too few seeds to test: with {seeds}, the {'one' if alternative == 'greater' else 'two'}-sided Wilcoxon "
        f"{test} test cannot reach p < {LEVEL}. It needs {seeds_needed(test, alternative)}."
    )


def _of(table: pd.DataFrame, setting: str) -> pd.DataFrame:
    return table[table["setting"] == setting]


def _plain(table: pd.DataFrame) -> str:
    return str(table.to_string(index_names=False))
