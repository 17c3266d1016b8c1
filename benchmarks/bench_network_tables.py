"""The estimators and `misspec train` on ordinary tables, with all defaults, beside scikit-learn's HistGradientBoosting.

Usage: bench_network_tables.py [NAME ...]. The tables are read from data/tables/ in $MISSPEC_SHARED. Each method gets
the same four fifths of the rows, of which ours hold some out for validation, and is scored on the other fifth.
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import figure
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import misspec
from misspec.nn import StochasticClassifier, StochasticRegressor, train

FOLDER = Path(os.environ.get("MISSPEC_SHARED", Path(__file__).parents[2] / "shared")) / "data" / "tables"
TARGETS = {"weather": "humid", "diamonds": "price", "credit": "Status"}


def measure(name: str) -> None:
    dataset, table = (
        misspec.data.load(FOLDER / f"{name}.csv", target=TARGETS[name]),
        pd.read_csv(FOLDER / f"{name}.csv"),
    )
    target, test, classes = table.pop(TARGETS[name]), table.index.isin(dataset.test.ids), dataset.classes is not None
    y = dataset.test.targets
    coded = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))

    def error(predicted: np.ndarray) -> float:
        return -np.log(predicted[np.arange(len(y)), y]).mean() if classes else np.sqrt(np.mean((predicted - y) ** 2))

    peer = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(random_state=0)
    peer.fit(coded[~test], target[~test])
    reference = error((peer.predict_proba if classes else peer.predict)(coded.loc[dataset.test.ids]))
    print(f"{name}: {len(table):,} rows")
    figure(f"HistGradientBoosting's {'log loss' if classes else 'RMSE'}", reference)

    def show(method: str, started: float, prediction: object, sets: np.ndarray | None) -> None:
        figure(f"{method}, in CPU time", time.process_time() - started, "s")
        ratio = error(prediction.probabilities if classes else prediction.mean) / reference
        inside = sets[np.arange(len(y)), y] if classes else (prediction.lower <= y) & (y <= prediction.upper)
        figure("  its error over the peer's", ratio, "×", at_most=1.05)
        figure(f"  inside its 95% {'sets' if classes else 'intervals'}", 100 * inside.mean(), "%", at_least=93)
        figure("  the same", 100 * inside.mean(), "%", at_most=97)

    # On diamonds the noise grows with the price, where the objectives differ most.
    for options in [{}, {"objective": "vi"}] if name == "diamonds" else [{}]:
        started, rows = time.process_time(), table.loc[dataset.test.ids]
        estimator = (StochasticClassifier if classes else StochasticRegressor)(random_state=0, **options)
        estimator.fit(table[~test], target[~test])
        sets = estimator.predict_set(rows) if classes else None
        method = f"the estimator ({estimator.objective}, λ = {estimator.kl_weight_:g})"
        show(method, started, estimator.predict_distribution(rows), sets)

    started, rows = time.process_time(), dataset.test.inputs
    with tempfile.TemporaryDirectory() as folder:
        run = train(dataset, folder)
    sets = run.predict_set(rows, rng=0) if classes else None
    show(f"misspec train (λ = {run.kl_weight:g})", started, run.predict(rows, rng=0), sets)


def other_splits() -> None:
    """A few costly stones make much of the squared error, so one split says little."""
    table = pd.read_csv(FOLDER / "diamonds.csv")
    target = table.pop("price")
    coded = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    for seed in range(4):
        fitted, test = train_test_split(table.index, test_size=0.2, random_state=seed)
        ours, peer = (
            root_mean_squared_error(target[test], model.fit(X.loc[fitted], target[fitted]).predict(X.loc[test]))
            for model, X in (
                (StochasticRegressor(random_state=0), table),
                (HistGradientBoostingRegressor(random_state=0), coded),
            )
        )
        figure(f"the estimator's error over the peer's, on split {seed}", ours / peer, "×", at_most=1.05)


if __name__ == "__main__":
    if not FOLDER.is_dir():
        print(f"Skipped: {FOLDER} is absent.")
        sys.exit()
    warnings.simplefilter("ignore", misspec.MisspecWarning)
    for each in sys.argv[1:] or TARGETS:
        measure(each)
        if each == "diamonds":
            other_splits()
