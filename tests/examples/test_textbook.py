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
BEATEN = {}
# Our names for the reference's derived quantities.
DERIVED = {"ED10": "EC10", "ED50": "EC50"}


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_fits_and_the_standing_agree_with_the_reference(path, shared):
    name, folder = path.stem, shared / "data/textbook"
    reference = tomllib.loads((folder / path.name).read_text(encoding="utf-8"))["models"]
    fits = fit_file(path, data=folder / f"{name}.csv", rng=0)
    assert reference.keys() - fits.models.keys() == ABSENT.get(name, set())
    stated = {model: known for model, known in reference.items() if model in fits.models}
    for model, known in stated.items():
        found = fits.models[model]
        assert found.converged, model
        assert found.n_parameters == known["k"], model
        assert found.log_likelihood == pytest.approx(known["log_likelihood"], abs=TOLERANCES.get(name, 0.01)), model
        for quantity, value in known.get("derived", {}).items():
            if (own := DERIVED.get(quantity, quantity)) in found.curve.derived:
                assert found.derived[own]["value"] == pytest.approx(value["value"], abs=0.05 * value["error"]), quantity

    if len(stated) > 1:
        aic = {model: 2 * (known["k"] - known["log_likelihood"]) for model, known in stated.items()}
        verdict = fits.compare(rng=0)
        assert min(aic, key=aic.get) in verdict.contenders
        assert verdict.best not in aic or aic[verdict.best] < min(aic.values()) + 10
        assert not BEATEN.get(name, set()) & set(verdict.contenders)
