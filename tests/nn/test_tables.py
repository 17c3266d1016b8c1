"""Ordinary tables: text, gaps, new categories, early stopping, and conformal intervals and sets."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes

from misspec import InputError, MisspecWarning, data
from misspec.nn import Recipe, Run, StochasticClassifier, StochasticRegressor, stochastic, train
from misspec.nn.presets import Conformal, build, converged, ramps_for

QUICK = {"hidden": (16,), "kl_weight": 0.1, "batch_size": 512, "learning_rate": 0.05, "samples": 2, "test_samples": 20}


def survey(rows, seed=0):
    """The outcome depends on a category, on a number, and on whether that number is missing. Its noise is skewed."""
    rng = np.random.default_rng(seed)
    soil, dose, gap = rng.choice(["clay", "sand"], rows), rng.normal(size=rows), rng.random(rows) < 0.2
    y = 3 * (soil == "sand") + np.where(gap, 5, dose) + 0.3 * rng.exponential(size=rows)
    return pd.DataFrame({"soil": soil, "dose": np.where(gap, np.nan, dose), "age": rng.random(rows)}), y


def test_a_regressor_takes_text_gaps_and_new_categories_and_its_intervals_cover():
    (X, y), (X_new, y_new) = survey(2500), survey(2000, 1)
    model = StochasticRegressor(epochs=25, early_stopping=True, random_state=0, **QUICK).fit(X, y)
    assert model.n_gaps_ == X["dose"].isna().sum()
    assert list(model.feature_names_in_) == list(X)
    assert np.std(model.predict(X_new) - y_new) < 0.4
    for level in (0.5, 0.9):
        found = model.predict_distribution(X_new, level=level)
        covered = ((found.lower <= y_new) & (y_new <= found.upper)).mean()
        assert covered == pytest.approx(level, abs=3 * np.sqrt(level * (1 - level) * (1 / 500 + 1 / 2000)))
    odd = pd.DataFrame({"soil": ["clay", "peat", "sand"], "dose": 0.0, "age": [0.5, 0.5, None]})
    with pytest.warns(MisspecWarning) as caught:
        clay, peat, sand = model.predict(odd)
    assert clay < peat < sand
    assert ["1 of 3 rows" in str(caught[0].message), "1 in 'age'" in str(caught[1].message)] == [True, True]
    with pytest.raises(InputError, match="feature names"):
        model.predict(odd.drop(columns="age"))


def test_a_classifiers_sets_cover_and_need_held_out_rows():
    (X, y), (X_new, y_new) = survey(1500), survey(2000, 1)
    X, X_new = X[["age", "dose"]], X_new[["age", "dose"]]
    model = StochasticClassifier(epochs=10, patience=3, random_state=0, **QUICK).fit(X, y > 2)
    sets = model.predict_set(X_new, level=0.9)
    assert sets[np.arange(2000), (y_new > 2).astype(int)].mean() == pytest.approx(0.9, abs=0.055)
    assert 1 < sets.sum(axis=1).mean() < 1.8
    with pytest.raises(InputError, match=r"needs 19 validation rows.*early_stopping=True"):
        StochasticClassifier(epochs=1, **QUICK).fit(X, y > 2).predict_set(X_new)


@pytest.mark.parametrize(("rows", "level", "exact"), [(19, 0.95, 19 / 20), (30, 0.9, 28 / 31), (9, 0.5, 5 / 10)])
def test_the_conformal_threshold_has_its_exact_coverage(rows, level, exact):
    """The k-th of n uniform scores has the mean k / (n + 1)."""
    assert 1 - Conformal(np.arange(1, rows + 1) / (rows + 1)).tail(level, True) == pytest.approx(exact)


def test_ramps_interpolate_between_quantiles_and_are_left_out_of_small_tables():
    x = np.column_stack([np.arange(2001.0), np.arange(2001) % 2])
    assert not ramps_for(x[:1500], None)
    description = {"architecture": "mlp", "input_shape": (2,), "hidden": (), "outputs": 1, "ramps": ramps_for(x, 4)}
    encoded = build(description, 0)[0](torch.tensor([[-9.0, 0], [750, 1], [9000, 0]]))
    torch.testing.assert_close(encoded[1:, 2:] - encoded[0, 2:], torch.tensor([[2.0, 1, 0, 0], [2, 2, 2, 2]]))


@pytest.mark.filterwarnings("ignore:.*the inputs have:misspec.MisspecWarning")
def test_the_commands_train_and_predict_through_gaps_and_new_categories(cli, tmp_path):
    X, y = survey(1000)
    X.assign(y=np.where(y > 2, "high", "low")).to_csv(tmp_path / "t.csv", index=False)
    options = [
        "--hidden",
        8,
        "--kl-weight",
        0.1,
        "--epochs",
        10,
        "--learning-rate",
        0.1,
        "--validation",
        0.3,
        "--bins",
        3,
        "--target",
        "y",
    ]
    trained = cli("train", tmp_path / "t.csv", "--out", tmp_path / "r", *options, "--class-weights", "balanced")
    assert f"{X['dose'].isna().sum()} gaps" in trained.err
    (tmp_path / "new.csv").write_text("soil,dose,age\nclay,0,0.5\nclay,,0.5\npeat,3,0.5\n")
    predicted = cli("predict", tmp_path / "r", tmp_path / "new.csv")
    rows = pd.read_csv(io.StringIO(predicted.out))
    assert rows["prediction"].tolist() == rows["set"].tolist() == ["low", "high", "high"]
    assert ["1 gap " in predicted.err, "'peat'" in predicted.err] == [True, True]


def test_by_default_a_run_stops_early_and_keeps_its_best_epoch(tmp_path):
    load_diabetes(as_frame=True).frame.to_csv(tmp_path / "d.csv", index=False)
    dataset = data.load(tmp_path / "d.csv", target="target")
    train(dataset, tmp_path / "r", Recipe(kl_weight=0.01, hidden=(32,), samples=2))
    run = Run.load(tmp_path / "r")
    assert run.kept_epoch == run.history["validation_nll"].idxmin() < len(run.history) < 334
    assert run.model.kl().item() == pytest.approx(run.history.loc[run.kept_epoch, "kl"])
    assert f"epoch {run.kept_epoch} was the best" in str(run)


def test_a_network_that_is_still_learning_trains_longer_unless_its_epochs_are_given(monkeypatch):
    monkeypatch.setattr("misspec.nn.estimators._base._FEWEST_STEPS", 1)
    (X, y), (X_new, y_new) = survey(500), survey(500, 1)
    slow = QUICK | {"learning_rate": 0.02, "early_stopping": True, "random_state": 0}
    left_open, given = StochasticRegressor(**slow).fit(X, y), StochasticRegressor(epochs=20, **slow).fit(X, y)
    assert (len(left_open.history_), len(given.history_)) == (60, 20)
    assert left_open.score(X_new, y_new) > given.score(X_new, y_new)


@pytest.mark.parametrize(("wildest", "kept"), [(0.1, "longer"), (30.0, "first")])
def test_a_longer_run_is_not_kept_for_its_likelihood_if_a_wild_draw_ruins_its_mean(wildest, kept):
    likelihood = stochastic(torch.nn.Linear(1, 1), likelihood="gaussian").likelihood

    def run(name, nll, draws):
        model = SimpleNamespace(likelihood=likelihood, outputs=torch.tensor(draws).view(-1, 1, 1))
        return SimpleNamespace(name=name, model=model, history=pd.DataFrame({"validation_nll": {1: 9, 2: nll}}))

    first, longer = run("first", 1.0, [0.5] * 10), run("longer", 0.5, [0.1] * 9 + [wildest])
    assert converged(first, 2, lambda _: longer, lambda model: [(model.outputs, torch.zeros(1, 1))]).name == kept


def test_a_run_that_is_still_learning_trains_longer_too(monkeypatch, tmp_path):
    monkeypatch.setattr("misspec.nn.runs._preparation._FEWEST_STEPS", 1)
    X, y = survey(500)
    X.fillna(0).assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    dataset = data.load(tmp_path / "t.csv", target="y")
    left_open = train(dataset, tmp_path / "open", Recipe(**QUICK | {"learning_rate": 0.005}))
    given = train(dataset, tmp_path / "given", Recipe(**QUICK | {"learning_rate": 0.005}, epochs=20))
    assert (len(left_open.history), len(given.history)) == (60, 20)
    assert left_open.scores["nll"] < given.scores["nll"]
    assert not (tmp_path / "open" / "checkpoints").exists()
