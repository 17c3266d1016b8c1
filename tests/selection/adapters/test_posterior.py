import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import misspec
from misspec import InputError, Posterior
from misspec.selection.adapters import _posterior
from misspec.selection.adapters._chains import is_posterior_file, read_posteriors
from misspec.selection.adapters._recognise import adapt_all

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


def adapt(name, model):
    return adapt_all({name: model}, None)[0][name]


@pytest.fixture
def a():
    rng = np.random.default_rng(0)
    return -1 + rng.normal(0, 0.5, 120) + rng.normal(0, 0.05, (2, 200, 120))


def waic(models):
    return misspec.criteria(models, include="elpd_waic")


def labelled(values, **coordinates):
    return xr.DataArray(values, dims=["chain", "draw", *coordinates], coords=coordinates)


def normal_posterior(y, sigma, rng):
    means = rng.normal(y.mean(), sigma / np.sqrt(len(y)), (300, 1))
    law = stats.norm(means, sigma)
    return Posterior(law.logpdf(y), law.logpdf(rng.normal(means, sigma, (300, len(y)))))


def test_posteriors_go_straight_into_compare():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 1, 400)
    result = misspec.compare({sigma: normal_posterior(y, sigma, rng) for sigma in (1, 8)}, rng=0)
    assert (result.kept, result.rejected) == (["1"], ["8"])
    assert result.table.loc["1", "discrepancy"] < 0.1


def test_losses_carry_waic_s_correction_unless_held_out(a):
    flat = a.reshape(400, 120)
    predictive = special.logsumexp(flat, axis=0) - np.log(400)
    np.testing.assert_allclose(adapt("m", Posterior(a, a)).observed, flat.var(axis=0, ddof=1) - predictive)
    losses = adapt("m", Posterior(a, a - 1, held_out=True))
    np.testing.assert_allclose(losses.observed, -predictive)
    np.testing.assert_allclose(np.sort(losses.simulated), np.sort(1 - a, axis=None))


def test_unreliable_observations_are_named_once_for_all_models(a):
    a = a[..., :10].copy()
    a[..., 4] = -np.random.default_rng(0).exponential(3, (2, 200))
    places = "at 1 of 10 observations of 'a' (worst: observation 4); 1 of 10 observations of 'b'"
    doubts = [doubt for doubt in misspec.criteria({"a": a, "b": a}).warnings if places in doubt]
    assert [doubt[:4] for doubt in doubts] == ["WAIC", "PSIS"]
    assert adapt_all({"a": Posterior(a, a), "b": Posterior(a, a)}, None)[2] == doubts[:1]


def test_only_ruling_out_needs_replicated_data(a):
    result = misspec.compare({"a": Posterior(a), "b": Posterior(a - 0.1)})
    assert (result.best, result.behind, result.rejected) == ("a", ["b"], [])
    assert "log_lik_rep" in result.warnings[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_numbers_are_named(a, value):
    b = a - 0.1
    b[0, 5, 3] = b[1, 0, 90] = value
    with pytest.raises(InputError, match=f"'b': the log likelihood of observation 3 is {value} at draw 5; 2 of 48000"):
        waic({"a": a, "b": b})
    with pytest.raises(InputError, match="replicated log likelihood of observation 3"):
        adapt("b", Posterior(a, b))


@pytest.mark.parametrize(("draws", "count"), [(slice(None), 400), (0, 2)])
def test_an_impossible_observation_is_named(a, draws, count):
    b = a.copy()
    b[:, draws, 3] = -np.inf
    with pytest.raises(InputError, match=f"'b' gives observation 3 zero probability.* {count} of 400 draws"):
        waic({"a": a, "b": b})


def test_held_out_observations_may_be_impossible_under_some_draws():
    posterior = Posterior([[-np.inf, -1.0], [0.0, -1.0]], held_out=True)
    assert misspec.criteria({"m": posterior}).table.loc["m", "elpd_held_out"] == pytest.approx(np.log(0.5) - 1)


def test_a_constant_log_likelihood_is_its_own_elpd(a):
    a[:, :, 0] = -1
    whole, rest = (misspec.criteria({"a": draws[..., :12]}).table.loc["a"] for draws in (a, a[..., 1:12]))
    assert whole["elpd_loo"] - rest["elpd_loo"] == pytest.approx(-1, abs=1e-12)
    assert misspec.criteria({"a": np.full((50, 3), -1.0)}).table.loc["a", "elpd_loo"] == -3


def test_a_shared_shift_changes_no_difference(a):
    for shift in (0, -1000):
        result = misspec.criteria({"a": a + shift, "b": a - 0.1 + shift}, include=["elpd_waic", "elpd_loo"])
        np.testing.assert_allclose(result.differences, [[0, 0], [12, 12]], atol=1e-8)
        np.testing.assert_allclose(result.errors, 0, atol=1e-8)


def test_observations_must_match_but_draws_need_not(a):
    with pytest.raises(InputError, match="'a' has 120, 'b' has 119"):
        waic({"a": a, "b": a[..., :-1]})
    assert waic({"a": a, "b": a[:, :100] - 0.1}).differences.loc["b", "elpd_waic"] == pytest.approx(12, abs=0.2)


def test_labels_pair_the_observations(a):
    first = labelled(a, school=np.arange(120))
    second = (first - 0.1).isel(school=slice(None, None, -1)).transpose("school", "draw", "chain")
    frame = pd.DataFrame(a.reshape(400, 120) - 0.1).iloc[:, ::-1]
    np.testing.assert_allclose(waic({"a": first, "b": second, "c": frame}).errors, 0, atol=1e-9)
    verdict = misspec.compare({"a": Posterior(first, a), "b": Posterior(second, a)}, rng=0)
    assert verdict.table.loc["b", "difference_se"] < 1e-9
    with pytest.raises(InputError, match="labelled differently"):
        waic({"a": first, "b": labelled(a, school=np.arange(120) + 1)})


def test_a_transformed_outcome_needs_its_log_jacobian():
    y = np.array([1.0, 2, 4, 8])

    def best_normal(values, **options):
        pointwise = stats.norm(values.mean(), values.std()).logpdf(values)[None]
        return Posterior(pointwise, pointwise, outcomes=values, held_out=True, **options)

    with pytest.raises(InputError, match=r"different observed values.*log_jacobian"):
        misspec.criteria({"y": best_normal(y), "log y": best_normal(np.log(y))})
    models = {"y": best_normal(y), "log y": best_normal(np.log(y), log_jacobian=-np.log(y))}
    assert misspec.criteria(models).table["elpd_held_out"].round(2).to_dict() == {"y": -9.62, "log y": -8.81}
    with pytest.raises(InputError, match="replicated_log_jacobian"):
        adapt_all(models, None)
    losses = adapt("m", best_normal(np.log(y), log_jacobian=-np.log(y), replicated_log_jacobian=-np.log(y)[None]))
    np.testing.assert_allclose(losses.simulated, -stats.lognorm(np.log(y).std(), scale=np.sqrt(8)).logpdf(y))
    rescaled = adapt("m", best_normal(y / 10, log_jacobian=-np.log(10)))
    np.testing.assert_allclose(rescaled.simulated, adapt("m", models["y"]).observed)


def test_the_unit_of_observation_must_be_named(a):
    trials = a.reshape(2, 200, 40, 3)
    named = labelled(trials, trial=np.arange(40), value=list("xyz"))
    for values, unit in ((trials, 2), (named, "trial")):
        with pytest.raises(InputError, match=f"one observation is unclear. Set the option unit to {unit!r}"):
            Posterior(values)
        result = waic({"m": Posterior(values, unit=unit)})
        assert result.table.equals(waic({"m": trials.sum(axis=3)}).table)
        assert "40 observations" in str(result)
    assert waic({"m": Posterior(named, unit=["trial", "value"])}).table.equals(waic({"m": a}).table)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([np.ones(3)], {}, r"shape \(3,\)"),
        ([np.ones((0, 3))], {}, r"shape \(0, 3\)"),
        ([[["a"]]], {}, "real numbers"),
        ([np.ones((2, 3)), np.ones((2, 4))], {}, "3 observations, but replicated has 4"),
        ([np.ones((2, 3))], {"log_jacobian": [1, 2]}, "one for each of the 3"),
        ([np.ones((2, 3))], {"unit": "trial"}, "unit must be among"),
        ([xr.DataArray(np.ones((2, 3)))], {}, "needs chain and draw"),
    ],
)
def test_bad_layouts(arguments, options, message):
    with pytest.raises(InputError, match=message):
        Posterior(*arguments, **options)


def test_a_memory_map_is_read_in_blocks_whose_size_changes_nothing(tmp_path, monkeypatch):
    np.save(tmp_path / "draws.npy", np.random.default_rng(0).normal(-1, 0.1, (200, 10_000)).astype(np.float32))
    mapped = np.load(tmp_path / "draws.npy", mmap_mode="r")
    whole = adapt("m", Posterior(mapped, mapped))
    monkeypatch.setattr(_posterior, "BLOCK_VALUES", 10_000)
    tracemalloc.start()
    pieces = adapt("m", Posterior(mapped, mapped))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 3
    np.testing.assert_array_equal(pieces.observed, whole.observed)
    np.testing.assert_array_equal(pieces.simulated, whole.simulated)


@pytest.mark.parametrize("name", ["centered_eight", "non_centered_eight"])
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_loo_matches_arviz(shared, name):
    import arviz_stats

    path = shared / "data" / "arviz" / f"{name}.nc"
    with xr.open_datatree(path) as file:
        tree = file.load()
    expected = arviz_stats.loo(tree, pointwise=True)
    for source in (path, tree):
        row = misspec.criteria({name: source}).table.loc[name]
        found = row[["elpd_loo", "effective_parameters", "pareto_k"]].tolist()
        assert found == pytest.approx([expected.elpd, expected.p, float(expected.pareto_k.max())], abs=1e-9)


def test_arviz_variables(a, tmp_path):
    def save(**variables):
        dataset = xr.Dataset({key: labelled(values, i=np.arange(120)) for key, values in variables.items()})
        path = tmp_path / f"{'-'.join(variables)}.nc"
        xr.DataTree.from_dict({"log_likelihood": dataset}).to_netcdf(path, engine="h5netcdf")
        return path

    np.testing.assert_array_equal(Posterior.from_arviz(save(y=a, y_rep=a + 1)).replicated, a + 1)
    path = save(y=a, z=a - 1)
    with pytest.raises(InputError, match=r"holds 'y', 'z'. Name one with the option variable"):
        Posterior.from_arviz(path)
    np.testing.assert_array_equal(Posterior.from_arviz(path, replicated="y").log_likelihood, a - 1)
    with pytest.raises(InputError, match="no log_likelihood group"):
        Posterior.from_arviz(xr.DataTree.from_dict({"posterior": xr.Dataset()}))
    (tmp_path / "text.nc").write_text("not NetCDF")
    with pytest.raises(InputError, match="not a NetCDF-4 file"):
        Posterior.from_arviz(tmp_path / "text.nc")


def test_cmdstan_chains_are_grouped_and_lose_their_warm_up(shared):
    paths = sorted((shared / "data" / "cmdstan").glob("*.csv"))
    posteriors = read_posteriors(paths)
    assert all(map(is_posterior_file, paths))
    assert list(posteriors) == ["cmdstanpy_eight_schools_warmup", "eight_schools_output"]
    for posterior, files in zip(posteriors.values(), (paths[:4], paths[4:]), strict=True):
        expected = [pd.read_csv(file, comment="#").filter(like="log_lik").tail(100) for file in files]
        np.testing.assert_allclose(posterior.log_likelihood, expected, rtol=1e-12)


CHAIN = """# stan_version_major = 2
#     num_warmup = 3
#     save_warmup = true
#     thin = 2
lp__,log_lik.1.1,log_lik.2.1,log_lik.1.2,log_lik.2.2,log_lik_rep.1.1,log_lik_rep.2.1,log_lik_rep.1.2,log_lik_rep.2.2
0,9,9,9,9,9,9,9,9
0,9,9,9,9,9,9,9,9
# Adaptation terminated
0,-1,-2,-3,-4,-5,-6,-7,-8
"""


def test_cmdstan_matrices_thinning_and_faults(tmp_path):
    path = tmp_path / "chain.csv"
    path.write_text(CHAIN)
    losses = adapt("m", Posterior.from_cmdstan(path, unit=2))
    assert (losses.observed.tolist(), losses.simulated.tolist()) == ([4, 6], [12, 14])
    with pytest.raises(InputError, match=r"chain.csv: log_likelihood has the dimensions"):
        read_posteriors([path])
    with pytest.raises(InputError, match="no 'll', only log_lik, log_lik_rep"):
        Posterior.from_cmdstan(path, variable="ll")
    path.write_text(CHAIN + "0,-1,-2")
    with pytest.raises(InputError, match="line 10: 3 values where the header has 9"):
        Posterior.from_cmdstan(path)


@pytest.mark.parametrize("pattern", ["{}_{}", "{}-20240101120000_{}", "{}-202401011200-{}-a1b2c3", "{}/{}"])
def test_chains_are_known_by_the_names_that_each_interface_gives(tmp_path, pattern):
    paths = [tmp_path / f"{pattern.format(model, chain)}.csv" for model in ("pooled", "free") for chain in (1, 2)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text(CHAIN)
    found = {name.split("-")[0]: each.log_likelihood.shape[0] for name, each in read_posteriors(paths, unit=2).items()}
    assert found == {"pooled": 2, "free": 2}


def test_files_of_one_name_keep_their_folders(shared, tmp_path):
    paths = [tmp_path / run / "fit.nc" for run in ("run1", "run2")]
    for path in paths:
        path.parent.mkdir()
        shutil.copy(shared / "data" / "arviz" / "centered_eight.nc", path)
    assert list(read_posteriors(paths)) == ["run1/fit", "run2/fit"]
    with pytest.raises(InputError, match="given 2 times"):
        read_posteriors(paths[:1] * 2)
