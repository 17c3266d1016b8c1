import numpy as np
import pandas as pd
import pytest
from scipy import stats

from misspec import InputError, MisspecWarning
from misspec.curves import Curve, Variation, fit
from misspec.curves.rivals._fingerprint import fingerprint as digest
from misspec.fitting import Replicator

X = np.linspace(1, 10, 40)
TABLE = pd.DataFrame({"x": X, "y": 2 * X + np.random.default_rng(0).standard_normal(40), "day": np.arange(40) // 5})
MODELS = {"line": Curve("a * x", y="y", start={"a": 1}, sigma=1), "flat": Curve("b", y="y", start={"b": 0}, sigma=1)}
STILL = {"truths": ["line"], "parameters": 0, "noise_level": (1, 1), "noise_families": ["gaussian"], "bias": 0}


@pytest.fixture(scope="module")
def fits():
    return fit(MODELS, TABLE, folds=4, rng=0)


def replications(fits, count, **changes):
    replicator = Replicator(fits.held_out, fits._design, Variation(**STILL | changes))
    return [replicator(np.random.default_rng(seed)) for seed in range(count)]


def departures(fits, count, **changes):
    truth = fits.models["line"].predict(fits.data)
    return np.array([one.reference - truth for one in replications(fits, count, **changes)])


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("gaussian", stats.norm()),
        ("student-t", stats.t(5, scale=0.6**0.5)),
        ("skewed", stats.gamma(4, -2, 0.5)),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
    ],
)
def test_noise_has_the_shape_and_level_asked_for(fits, family, law):
    assert law.stats() == pytest.approx((0, 1))
    scatter = departures(fits, 1, noise_families=[family], noise_level=(3, 3))
    assert stats.kstest(scatter.ravel() / 3, law.cdf).pvalue > 1e-3


def test_parameters_vary_by_their_standard_errors(fits):
    slopes = departures(fits, 80, parameters=3).mean(axis=1) @ X / (X @ X)
    assert stats.kstest(slopes / (3 * fits.models["line"].errors["a"]), "norm").pvalue > 1e-3


def test_the_size_of_the_bias_is_uniform(fits):
    sizes = np.sqrt((departures(fits, 60, bias=20).mean(axis=1) ** 2).mean(axis=1))
    assert stats.kstest(sizes / 20, "uniform").pvalue > 1e-3


def test_each_model_is_the_truth_in_turn_and_comes_first_in_turn(fits):
    drawn = replications(fits, 40, truths=None)
    better = [min(one.candidates, key=lambda name: one.candidates[name].loss(one.reference).mean()) for one in drawn]
    assert 10 <= better.count("line") <= 30
    assert 10 <= [next(iter(one.candidates)) for one in drawn].count("line") <= 30


def test_a_replication_is_fitted_and_scored_as_real_data_would_be(fits):
    (one,) = replications(fits, 1, bias=5)
    again = fit(MODELS, TABLE.assign(y=one.data), folds=4, rng=0)
    for name, candidate in one.candidates.items():
        np.testing.assert_allclose(candidate.loss(one.data), again.held_out[name].loss(again.data), rtol=0.02)


def test_groups_share_their_noise_as_much_as_in_the_data():
    grouped = fit(MODELS, TABLE.assign(y=TABLE["y"] + np.repeat([3, -3] * 4, 5)), groups="day", rng=0)
    correlation = np.corrcoef(departures(grouped, 1)[0].T)
    assert correlation[0, 1:5].mean() == pytest.approx(0.9, abs=0.08)
    assert abs(correlation[0, 5:].mean()) < 0.1


def test_only_the_rows_of_a_test_table_are_scored():
    (one,) = replications(fit(MODELS, TABLE[::2], test=TABLE[1:20:2], groups="day", rng=0), 1)
    assert one.data.shape == one.groups.shape == one.reference.shape[1:] == (10,)


@pytest.mark.filterwarnings("ignore:The density of")
def test_every_noise_model_can_score_every_truth():
    noises = ("gaussian", "student-t", "poisson", "log-normal")
    models = {noise: Curve("a * x", y="y", start={"a": 1}, noise=noise) for noise in noises}
    counts = TABLE.assign(y=1 + np.random.default_rng(1).poisson(3 * X))
    replicator = Replicator((fits := fit(models, counts, rng=0)).held_out, fits._design, Variation())
    for seed in range(12):
        one = replicator(np.random.default_rng(seed))
        assert all(np.isfinite(model.loss(one.reference)).all() for model in one.candidates.values())


def test_the_fingerprint_follows_the_problem_and_not_the_seed():
    def fingerprint(models=MODELS, table=TABLE, variation=None, **options):
        fits = fit(models, table, **{"rng": 0} | options)
        return digest(fits.models, fits._design, variation or Variation())

    assert fingerprint(rng=1) == fingerprint(dict(reversed(MODELS.items()))) == fingerprint()
    others = [
        fingerprint(table=TABLE.assign(y=TABLE["y"] + 1e-9)),
        fingerprint(MODELS | {"flat": Curve("b", y="y", start={"b": 0}, sigma=2)}),
        fingerprint(MODELS | {"flat": Curve(lambda b, x: b / x, y="y", start={"b": 0})}),
        fingerprint(MODELS | {"flat": Curve(lambda b, x: b * x, y="y", start={"b": 0})}),
        fingerprint(variation=Variation(bias=2)),
        fingerprint(split="blocks"),
    ]
    assert len({fingerprint(), *others}) == 7


def test_a_checkpoint_also_follows_the_caller_s_own_fingerprint(fits, tmp_path):
    options = {"c": [1], "n_experiments": 1, "checkpoint": tmp_path}
    fits.calibrate(fingerprint="v1", **options)
    with pytest.raises(InputError, match="other models or data"):
        fits.calibrate(fingerprint="v2", **options)


def test_one_model_is_refused_before_any_experiment():
    with pytest.raises(InputError, match=r"^A comparison takes from 2"):
        fit({"line": MODELS["line"]}, TABLE, restarts=0).calibrate()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truths": ["lien"]}, "Did you mean 'line'"),
        ({"truths": "line"}, "must be a list"),
        ({"noise_level": (2, 1)}, "a low and a high"),
        ({"noise_families": ["pink"]}, "noise_families must be one of"),
        ({"bias": -1}, "bias must be"),
    ],
)
def test_refusals(fits, changes, message):
    with pytest.raises(InputError, match=message):
        replications(fits, 1, **changes)


def test_a_batch_of_replications_gives_what_each_gives_alone():
    models = {"power": Curve("a * x^b", y="y", start={"a": 1, "b": 1}), "line": MODELS["line"]}
    rivals = fit(models, TABLE, folds=4, rng=0)
    replicator = Replicator(rivals.held_out, rivals._design, Variation())
    assert replicator.batch_size > 1
    for seed, batched in enumerate(replicator.many([np.random.default_rng(seed) for seed in range(5)])):
        alone = replicator(np.random.default_rng(seed))
        assert list(batched.candidates) == list(alone.candidates)
        np.testing.assert_array_equal(batched.reference, alone.reference)
        for name, candidate in alone.candidates.items():
            # A refit stops within a hundredth of a standard error.
            np.testing.assert_allclose(batched.candidates[name].loss(alone.data), candidate.loss(alone.data), rtol=0.01)


def test_extending_a_calibration_within_a_batch_changes_nothing(fits, tmp_path):
    options = {"c": [0.5], "n_paths": 64, "rng": 0}
    fits.calibrate(n_experiments=3, checkpoint=tmp_path, **options)
    assert len(list(tmp_path.glob("*/*.json"))) == 3
    extended = fits.calibrate(n_experiments=18, checkpoint=tmp_path, **options)
    pd.testing.assert_frame_equal(extended.curves, fits.calibrate(n_experiments=18, **options).curves, check_exact=True)


def test_one_failure_in_a_batch_costs_one_experiment(fits, monkeypatch):
    outcomes = Replicator._outcomes
    first = []

    def fails_on_one_seed(self, rng):
        first.append(rng.random())
        if first[-1] == first[0]:
            raise ArithmeticError("unlucky")
        return outcomes(self, rng)

    monkeypatch.setattr(Replicator, "_outcomes", fails_on_one_seed)
    with pytest.warns(MisspecWarning):
        result = fits.calibrate(n_experiments=4, c=[0.5], n_paths=64, rng=0)
    assert [(failure.index, failure.message) for failure in result.failures] == [(0, "ArithmeticError: unlucky")]
