"""One contract for every family of models: a fit, a verdict, criteria, a check and a report."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import misspec
from misspec.curves import Curve, Variation, fit
from misspec.fitting import Replicator
from misspec.laws import LAWS
from misspec.selection.adapters import adapt_all

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
RNG = np.random.default_rng(0)
X, SUBJECT = np.tile(np.linspace(0.5, 4, 6), 8), np.repeat(np.arange(8), 6)
MEAN = 30 * np.exp(-0.5 * X)
TABLE = pd.DataFrame({"x": X, "subject": SUBJECT, "side": np.where(SUBJECT % 2, "left", "right"), "n": 40})
TABLE["y"] = MEAN * RNG.gamma(100, 0.01, X.size) * np.exp(RNG.normal(0, 0.1, 8))[SUBJECT]
TABLE["count"] = np.minimum(RNG.poisson(MEAN * RNG.gamma(10, 0.1, X.size)), 40)
TABLE["sparse"] = TABLE["count"] * (RNG.random(X.size) > 0.2)
TABLE["capped"] = np.minimum(TABLE["y"], 20)
DECAY = Curve("a * exp(-k * x)", y="y", start={"a": 25, "k": 0.4}, derived={"half_life": "log(2) / k"})
BY_LAW = {name: {"noise": name, "y": "count" if law.discrete else "y"} for name, law in LAWS.items()}
BY_LAW["binomial"] |= {"formula": "a / 40 * exp(-k * x)", "trials": "n"}
FITTED_HERE = BY_LAW | {
    "function": {"formula": lambda x, a, k: a * np.exp(-k * x)},
    "equations": {"formula": "u", "time": "x", "rates": {"u": "-k * u"}, "initial": {"u": "a"}},
    "conditions": {"per": {"a": "side"}},
    "zeros": {"y": "sparse", "noise": "poisson", "zeros": "fitted"},
    "censored": {"y": "capped", "censored": "capped >= 20"},
    "random": {"random": {"a": "subject"}},
    "ar1": {"correlation": "ar1"},
    "covariance": {"covariance": 1 + np.eye(X.size)},
    "x_sigma": {"x_sigma": {"x": 0.05}, "sigma": 1},
}


def assert_contract(folder, models, data, verdict, criteria, *more):
    for model in models.values():
        losses = np.asarray(model.loss(data))
        first, again, other = (
            np.asarray(model.loss(model.simulate(data, rng=np.random.default_rng(seed)))) for seed in (1, 1, 2)
        )
        assert np.isfinite([losses, first]).all()
        assert (first == again).all()
        assert (first != other).any()
    assert verdict.best == "good"
    assert verdict.table.loc["good", "risk"] == pytest.approx(np.mean(np.asarray(models["good"].loss(data))))
    assert criteria.table["elpd_held_out"].idxmax() == "good"
    page = misspec.report.write(verdict, folder / "report.html", criteria, *more).read_text(encoding="utf-8")
    assert "good" in page
    assert ("half_life" in page) == bool(more)


@pytest.mark.parametrize("family", FITTED_HERE)
def test_a_model_of_the_engine(family, tmp_path):
    good = DECAY.replace(**FITTED_HERE[family])
    flat = good.replace(start={"a": 10}, constants={"k": 0}, derived={})
    fits = fit({"good": good, "flat": flat}, TABLE, folds=4, restarts=0, rng=0)
    found = fits.models["good"]
    assert found.converged
    assert found.log_likelihood == pytest.approx(-found.loss(TABLE).sum())
    assert found.refit(TABLE, rng=0).log_likelihood == pytest.approx(found.log_likelihood, abs=1e-3)
    low, high = found.intervals["k"]
    assert 0 < low < found.parameters["k"] < high
    assert found.derived["half_life"]["interval"] == pytest.approx(np.log(2) / np.array([high, low]), rel=0.02)
    assert 0 < found.robust_errors["k"] < 10 * found.errors["k"]
    low, high = found.band(TABLE)
    assert ((low < found.predict(TABLE)) & (found.predict(TABLE) < high)).all()

    criteria = fits.criteria(include=["aic", "elpd_held_out"], rng=0)
    assert criteria.table.loc["good", "aic"] == pytest.approx(
        2 * found.n_parameters - 2 * found.log_likelihood, abs=0.01
    )
    assert_contract(tmp_path, fits.held_out, fits.data, fits.compare(n_paths=256, rng=0), criteria, fits)
    assert fits.check("flat", rng=0).findings
    one = Replicator(fits.held_out, fits._design, Variation(truths=["good"]))(np.random.default_rng(0))
    assert np.isfinite(one.candidates["good"].loss(one.data)).all()


def distributions():
    return {"good": stats.norm(MEAN, 2), "flat": stats.norm(MEAN.mean(), 8)}, TABLE["y"].to_numpy()


def least_squares():
    from lmfit.models import ConstantModel, ExponentialModel

    y, new_y = np.random.default_rng(1).normal(MEAN, 1, (2, X.size))
    fits = {"good": ExponentialModel().fit(y, x=X, amplitude=20, decay=1), "flat": ConstantModel().fit(y, x=X, c=1)}
    return fits, (X, new_y)


def classifiers():
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression

    data = X[:, None], TABLE["y"].to_numpy() > 10
    return {"good": LogisticRegression().fit(*data), "flat": DummyClassifier().fit(*data)}, data


def networks():
    from misspec.nn import StochasticRegressor

    data, options = (X[:, None], TABLE["y"].to_numpy()), {"hidden": (8,), "kl_weight": 0.1, "random_state": 0}
    return {name: StochasticRegressor(epochs=n, **options).fit(*data) for name, n in (("good", 150), ("flat", 1))}, data


def flows():
    from sklearn.decomposition import PCA

    from misspec.flows import OrderedFlow

    data = np.random.default_rng(1).normal(size=(400, 4)) * [3, 2, 1, 0.1]
    flow = OrderedFlow(max_epochs=2, n_starts=1, random_state=0).fit(data)
    return {"good": flow, "flat": flow.rival(PCA(1), data)}, data


def circuits():
    from misspec.neuro import pyloric

    cells = {"good": pyloric.Circuit({"cell": "AB/PD 3"}), "flat": pyloric.Circuit({"cell": "LP 2"})}
    data = pyloric.simulate(cells["good"], 4000, discard=2000, sample_interval=2).record("cell", scale=3.0, rng=0)
    return {name: pyloric.CircuitModel(cell, "cell").fit(data) for name, cell in cells.items()}, data


def populations():
    from misspec.neuro import population

    good = population.MesoscopicModel(population.two_populations())
    data = good.simulate(population.step_input(1, [0.5, 0.5], start=0.4, stop=0.8), rng=0)
    return {
        "good": good,
        "flat": good.with_parameters({"c": 3.0}),
    }, data


def population_fits():
    from misspec.neuro import population

    truth = population.MesoscopicModel(population.two_populations().with_parameters({"j_theta": 0}), history=50)
    data = truth.simulate(population.step_input(1, [0.5, 0.5], start=0.4, stop=0.8), seen={"E": 110, "I": 27}, rng=0)
    starts = {"good": truth, "flat": truth.with_parameters({"resistance": 0})}
    return {name: population.fit(model, data, free="c", starts=1) for name, model in starts.items()}, data


FITTED_ELSEWHERE = [distributions, least_squares, classifiers, networks, flows, circuits, populations, population_fits]


@pytest.mark.parametrize("family", FITTED_ELSEWHERE, ids=lambda family: family.__name__)
def test_a_model_with_a_fit_of_its_own(family, tmp_path):
    given, data = family()
    models = adapt_all(given, data)[0]
    criteria = misspec.criteria(held_out={name: model.loss(data) for name, model in models.items()})
    assert_contract(tmp_path, models, data, misspec.compare(given, data, n_paths=256, rng=0), criteria)
