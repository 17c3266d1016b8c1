import importlib
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import misspec

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module


def published_stream(*keys):
    """The generator behind the published data."""
    numbers = [int.from_bytes(key.encode(), "little") for key in keys]
    return np.random.default_rng([231868418911922305076391806541830040449, *numbers])


@pytest.mark.parametrize("row", range(36))
def test_the_published_probabilities_come_back(example, shared, row):
    blackbody = example("blackbody")
    case = pd.read_csv(shared / "reference" / "emd" / "published-criteria-table.csv").iloc[row]
    detector = blackbody.Detector((case.lambda_min_um, case.lambda_max_um), case.s, case.B0)
    data = detector.record(int(case.L), published_stream("UV", "Criterion comparison"))
    grid = blackbody.Spectrum(np.linspace(*detector.window, 4096), None)
    losses = {}
    for name, model in blackbody.candidates(data, scored_at=detector.temperature).items():
        simulated = model.simulate(grid, rng=published_stream("uv", "synth_ppf", name))
        losses[name] = misspec.Losses(model.loss(data), model.loss(simulated))
    result = misspec.compare(losses, c=0.5, process="published", rng=0)
    assert result.probability.loc["Planck", "Rayleigh-Jeans"] == pytest.approx(case.Bemd, abs=0.04)


@pytest.mark.parametrize("law", ["Planck", "Rayleigh-Jeans"])
@pytest.mark.parametrize("window", [(15, 30), (300, 700)])
def test_the_direct_fit_matches_a_general_optimiser(example, law, window):
    blackbody = example("blackbody")
    data = blackbody.Detector(window, bias=5e-5).record(256, np.random.default_rng(0))

    def objective(logs):
        sigma, temperature = 2.0**logs
        mean_loss = blackbody.Model(blackbody.LAWS[law], temperature, sigma).loss(data).mean()
        return mean_loss + sigma ** (-1 / 128) + (logs[1] - np.log2(4000)) ** 2 / 288

    best = optimize.minimize(objective, np.log2([1e-4, 4000]), method="Nelder-Mead", tol=1e-7)
    model = blackbody.fit(blackbody.LAWS[law], data)
    assert objective(np.log2([model.sigma, model.temperature])) == pytest.approx(best.fun, abs=1e-4)


def test_the_epistemic_distributions_travel_to_workers_and_calibrate(example):
    distributions = pickle.loads(pickle.dumps(example("blackbody").EPISTEMIC_DISTRIBUTIONS))
    result = misspec.calibrate(distributions, c=[0.5], n_experiments=16, n_paths=64, rng=0)
    assert not result.failures


def test_the_classical_criteria_grow_while_emd_levels_off(example, tmp_path):
    picture = tmp_path / "size.png"
    odds = example("criteria_vs_size").main(["--sizes", "512", "8192", "--repeats", "1", "--out", str(picture)])
    classical = odds.drop(columns="EMD")
    assert (classical.loc[8192] > 8 * classical.loc[512]).all()
    assert classical.loc[8192].min() > 100
    assert odds["EMD"].between(0, 1.5).all()
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_least_squares_understates_its_error(example):
    errors, verdict = example("noise_model_cost").main(["--size", "256", "--repeats", "40"])
    ratio = errors["true error (K)"] / errors["claimed error (K)"]
    assert ratio["least squares"] > 1.5 > ratio["Poisson"] > 1 / 1.5
    assert verdict.kept[0] == "Poisson"
