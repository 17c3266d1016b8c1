"""A fit in the verdict, the criteria, the check and the report."""

import numpy as np
import pytest

import misspec
from misspec import MisspecWarning
from misspec.neuro import population
from misspec.report.selection import comparison_page

pytestmark = pytest.mark.filterwarnings("ignore:(Whether|There are only|The burn-in)")


@pytest.fixture(scope="module")
def model(column):
    return population.MesoscopicModel(column, history=120)


@pytest.fixture(scope="module")
def whole(column):
    current = population.sine_input(6, [0.25, 0.1], frequency=2, rng=1)
    return population.MicroscopicNetwork(column, rng=0).simulate(current, burn_in=2, rng=2)


@pytest.fixture(scope="module")
def result(model, whole):
    return population.fit(model, whole, free="c", starts=1)


def test_the_criteria_count_a_fits_parameters_whatever_the_windows(model, whole, result):
    for data in (whole, whole.in_windows(0.2), [whole.in_windows(0.2)]):
        for fitted in (result, result.model):
            table = misspec.criteria({"fitted": fitted, "given": model}, data, n_parameters={"given": 0}).table
            assert table["aic"].to_dict() == pytest.approx({"fitted": 23_716, "given": 24_285}, abs=0.5)
            assert table.loc["fitted", "bic"] == pytest.approx(2 * np.log(4000) - 2 * result.log_likelihood)
    other = misspec.criteria({"fitted": result}, model.simulate(whole, rng=0))
    assert other.needs["aic"] == {"fitted": "the very data that the model was fitted to"}
    assert result.model.with_parameters({"c": 3}).n_parameters is None


def test_a_fit_enters_the_verdict_which_notices_its_own_data(model, whole, result):
    with pytest.warns(MisspecWarning, match="'fitted' is scored on rows that it was fitted to"):
        verdict = misspec.compare({"fitted": result, "given": model}, whole, groups=whole.groups(0.25), rng=0)
    assert (verdict.best, verdict.table.loc["fitted", "n_parameters"]) == ("fitted", 2)
    assert not result.has_seen(model.simulate(whole, rng=0))


def test_a_verdict_that_depends_on_the_windows_says_so(model):
    data = model.simulate(population.step_input(9, [0.5, 0.5], start=3, stop=6), burn_in=1, rng=5).in_windows(0.01)
    rivals = {"true": model, "wrong": model.with_parameters({"c[E]": 16})}
    with pytest.warns(MisspecWarning, match="Whether 'wrong' is ruled out depends on the width"):
        verdict = misspec.compare(rivals, data, groups=data.groups(0.5), rng=0)
    assert verdict.windows.rejected.loc[[0.01, 0.5], "wrong"].tolist() == [False, True]
    assert "The verdict changes among the widths tried, from 0.001 to 0.5 s." in str(verdict)
    assert "Does the verdict depend on the windows?" in [part.heading for part in comparison_page(verdict).sections]


def test_the_check_passes_a_true_model_and_finds_an_input_that_it_lacks(model):
    current = population.step_input(3, [0.3, 0], start=2)
    data = model.simulate(current, seen={"E": 110, "I": 0}, rng=0)
    assert not misspec.check(model, data, rng=0).findings
    unlabelled = population.Recording(data.counts, data.sizes)
    assert "time" in [finding.column for finding in misspec.check(model, unlabelled, rng=0).findings]


def test_a_fit_has_a_report(result, tmp_path):
    page = misspec.report.write(result, tmp_path / "fit.html").read_text("utf-8")
    for text in ("2 parameters fitted to 4 s of E and I", "AIC 23,71", "12.56", "The burn-in of 2 s"):
        assert text in page
