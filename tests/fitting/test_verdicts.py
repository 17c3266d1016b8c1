from pathlib import Path

import pytest

from misspec.curves import fit_file


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@pytest.mark.parametrize("case", ["sine", "step-on-a-row", "step", "floor", "unix-time", "years", "peak", "cliff"])
def test_a_curve_that_is_hard_to_fit_still_wins_on_held_out_rows(shared, case):
    fits = fit_file(shared / f"cases/reports/{case}.toml", rng=0)
    assert fits.compare(rng=0).contenders == [next(iter(fits.models))]


def test_a_contender_far_behind_by_aic_is_told_so(shared, cli):
    models = Path(__file__).parents[2] / "examples/textbook/pearson_york.toml"
    result = cli("compare", models, "--data", shared / "data/textbook/pearson_york.csv", "--json").json
    aic = {name: 2 * (found["n_parameters"] - found["log_likelihood"]) for name, found in result["fits"].items()}
    gap = aic["x_taken_as_exact"] - aic[result["best"]]
    assert "x_taken_as_exact" in result["contenders"]
    assert f"AIC puts it {gap:.0f} units behind" in result["models"]["x_taken_as_exact"]["reason"]
