"""The models files of examples/textbook, beside fits made with R."""

import tomllib
from pathlib import Path

import pytest

from misspec.curves import fit_file

FILES = sorted((Path(__file__).parents[2] / "examples/textbook").glob("*.toml"))
# In nats, where it is not 0.01.
TOLERANCES = {}
# Models of the reference that a file does not state. boehm's is a set of values, and no fit.
ABSENT = {"boehm": {"nominal"}}
# Models that these data must tell from the best. Others may be contenders even where AIC is clear: see the manual.
BEATEN = {
    "biochemists": {"poisson", "zero_inflated_poisson_constant", "zero_inflated_poisson"},
    "boehm": {"equal_transport"},
    "clotting": {"gamma_log", "log_normal_log"},
    "epilepsy": {"poisson"},
    "gbsg2": {"exponential", "weibull", "log_logistic", "log_normal_no_predictors", "weibull_no_predictors"},
    "groundbeef": {"normal"},
    "influenza": {"sir_poisson"},
    "lakehuron": {"trend_independent", "trend_ar1"},
    "menarche": {"cloglog"},
    "orange": {"pooled", "random_half"},
    "pantheon": {"einstein_de_sitter", "empty"},
    "puromycin": {"all_shared", "own_K"},
    "quine": {"poisson"},
    "sleepstudy": {"pooled", "random_intercept"},
    "theoph": {"pooled", "random_absorption", "random_clearance"},
}
# Settings that keep the slowest problems quick. The search for periods has tests of its own.
QUICK = {
    "boehm": {"restarts": 0},
    "hd164922": {"restarts": 0, "folds": 2, "start": {"offset": 0, "jitter": 3, "P1": 1200, "P2": 75.7}},
    "influenza": {"restarts": 0},
}
# Our names for the reference's derived quantities.
DERIVED = {"ED10": "EC10", "ED50": "EC50", "age_at_50_percent": "median_age", "return_level_100": "level_100"}


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_fits_and_the_standing_agree_with_the_reference(path, shared):
    name, folder = path.stem, shared / "data/textbook"
    reference = tomllib.loads((folder / path.name).read_text(encoding="utf-8"))["models"]
    fits = fit_file(path, data=folder / f"{name}.csv", rng=0, **QUICK.get(name, {}))
    assert reference.keys() - fits.models.keys() == ABSENT.get(name, set())
    stated = {model: known for model, known in reference.items() if model in fits.models}
    for model in [model for model in stated if fits.models[model].curve.x_sigma]:
        # The reference's likelihood is that of x and y together, which no rival's can be set beside.
        assert fits.models[model].parameters == pytest.approx(stated.pop(model)["parameters"], abs=1e-5), model
    for model, known in stated.items():
        found = fits.models[model]
        assert found.converged, model
        assert found.n_parameters == known["k"], model
        assert found.log_likelihood == pytest.approx(known["log_likelihood"], abs=TOLERANCES.get(name, 0.01)), model
        for quantity, value in known.get("derived", {}).items():
            if (own := DERIVED.get(quantity, quantity)) in found.curve.derived:
                error = value.get("error", 0.01 * value["value"])
                assert found.derived[own]["value"] == pytest.approx(value["value"], abs=0.05 * error), quantity

    # The verdict on hd164922 searches for periods again in each simulated data set, which is too slow for a test.
    if len(stated) > 1 and name != "hd164922":
        aic = {model: 2 * (known["k"] - known["log_likelihood"]) for model, known in stated.items()}
        verdict = fits.compare(rng=0)
        assert min(aic, key=aic.get) in verdict.contenders
        assert verdict.best not in aic or aic[verdict.best] < min(aic.values()) + 10
        assert not BEATEN.get(name, set()) & set(verdict.contenders)
