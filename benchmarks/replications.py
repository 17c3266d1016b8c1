"""Real experiments that were repeated: each replication's held-out losses, fits and verdict."""

import os
import pickle
import tomllib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import misspec
from misspec import curves

FOLDER = Path(os.environ.get("MISSPEC_SHARED", Path(__file__).parents[2] / "shared")) / "data" / "replications"
CLASSIFIERS = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "spline-logistic": lambda: make_pipeline(SplineTransformer(), LogisticRegression(max_iter=1000)),
    "naive-bayes": GaussianNB,
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=50, max_depth=3, random_state=0),
}


@dataclass(frozen=True)
class Experiment:
    """One replication. ``losses`` has a column for each model that could score every row.

    ``fits`` holds each model's log likelihood, parameters and rows, where it has them.
    """

    losses: pd.DataFrame
    fits: dict[str, tuple[float, int, int]]
    verdict: misspec.Comparison


def run_studies(cache: Path | None) -> dict[str, list[Experiment]]:
    studies = {}
    for path in sorted(FOLDER.glob("*.toml")):
        saved = cache and cache / f"{path.stem}.pickle"
        if saved and saved.exists():
            studies[path.stem] = pickle.loads(saved.read_bytes())
            continue
        study = tomllib.loads(path.read_text(encoding="utf-8"))
        run = {"curve": _curves, "distribution": _distributions, "classifier": _classifiers}[study["kind"]]
        table = pd.read_csv(path.with_suffix(".csv"))
        with warnings.catch_warnings(action="ignore"):
            studies[path.stem] = [
                run(study["models"], rows.drop(columns="replication").reset_index(drop=True))
                for _, rows in table.groupby("replication", sort=False)
            ]
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(pickle.dumps(studies[path.stem]))
    return studies


def _curves(models: dict, table: pd.DataFrame) -> Experiment:
    fits = curves.fit({name: curves.Curve(y="y", **model) for name, model in models.items()}, table, restarts=4, rng=0)
    losses = {name: np.asarray(model.loss(fits.data)) for name, model in fits.held_out.items()}
    facts = {name: (-fit.loss(table).sum(), len(fit.parameters), len(table)) for name, fit in fits.models.items()}
    return _experiment(losses, facts, fits.compare(rng=0))


def _distributions(models: list[str], table: pd.DataFrame) -> Experiment:
    training, test = table["y"].to_numpy(float)[0::2], table["y"].to_numpy(float)[1::2]
    fitted, facts = {}, {}
    for name in models:
        law = getattr(stats, name)
        fixed = {"floc": 0} if law.a == 0 else {}
        values = law.fit(training, **fixed)
        fitted[name] = law(*values)
        facts[name] = (fitted[name].logpdf(training).sum(), len(values) - len(fixed), len(training))
    losses = {name: -law.logpdf(test) for name, law in fitted.items()}
    return _experiment(losses, facts, misspec.compare(fitted, test, rng=0))


def _classifiers(models: list[str], table: pd.DataFrame) -> Experiment:
    x, y = table.drop(columns="y").to_numpy(float), table["y"].to_numpy()
    fitted = {name: CLASSIFIERS[name]().fit(x[0::2], y[0::2]) for name in models}
    x, y = x[1::2], y[1::2]
    chances = {name: model.predict_proba(x)[np.arange(len(y)), y] for name, model in fitted.items()}
    losses = {name: -np.log(np.maximum(chance, np.finfo(float).eps)) for name, chance in chances.items()}
    return _experiment(losses, {}, misspec.compare(fitted, (x, y), rng=0))


def _experiment(losses: dict, facts: dict, verdict: misspec.Comparison) -> Experiment:
    table = pd.DataFrame(losses)
    return Experiment(table.loc[:, np.isfinite(table).all()], facts, verdict)
