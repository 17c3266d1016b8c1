import pytest

from misspec.curves import fit_file


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@pytest.mark.parametrize("case", ["sine", "step-on-a-row", "step", "floor", "unix-time", "years", "peak", "cliff"])
def test_a_curve_that_is_hard_to_fit_still_wins_on_held_out_rows(shared, case):
    fits = fit_file(shared / f"cases/reports/{case}.toml", rng=0)
    assert fits.compare(rng=0).contenders == [next(iter(fits.models))]
