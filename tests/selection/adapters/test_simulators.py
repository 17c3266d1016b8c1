import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import misspec
from misspec import InputError, MisspecWarning, Simulator

TIGHT = stats.multivariate_normal(np.zeros(5), 0.99 + 0.01 * np.eye(5))
UNITS = np.array([1e-9, 1, 1e12])


def independent(*laws):
    def draw(rng, n):
        return np.column_stack([law.rvs(n, random_state=rng) for law in laws])

    def log_density(x):
        logs = [law.logpmf if hasattr(law.dist, "pmf") else law.logpdf for law in laws]
        return sum(log(column) for log, column in zip(logs, x.T, strict=True))

    return draw, log_density


def modes(rng, n):
    return rng.normal(size=(n, 3)) + rng.choice([0, 30, 1000], (n, 1), p=[0.6, 0.3, 0.1]) * [1, 0, -1]


def log_modes(x):
    terms = [
        np.log(p) + stats.norm.logpdf(x - m * np.array([1, 0, -1])).sum(axis=1)
        for m, p in [(0, 0.6), (30, 0.3), (1000, 0.1)]
    ]
    return np.logaddexp.reduce(terms)


def banana(rng, n):
    x = rng.normal(size=n)
    return np.c_[x, x**2 + rng.normal(0, 0.5, n)]


def counted(rng, n):
    rate = rng.gamma(10, 2, n)
    return np.c_[rate, rng.poisson(rate)]


LAWS = {
    "correlated": (lambda rng, n: TIGHT.rvs(n, random_state=rng), TIGHT.logpdf),
    "skewed": independent(stats.lognorm(1), stats.expon(), stats.gamma(3), stats.uniform()),
    "heavy tails": independent(stats.t(2), stats.t(3)),
    "units": independent(*(stats.norm(1e3 * unit, unit) for unit in UNITS)),
    "counts": independent(stats.poisson(0.7), stats.poisson(30), stats.bernoulli(0.2)),
    "a constant count": independent(stats.randint(7, 8), stats.norm()),
    "modes": (modes, log_modes),
    "curved": (banana, lambda x: stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2, 0.5)),
    "a count and its rate": (
        counted,
        lambda x: stats.gamma.logpdf(x[:, 0], 10, scale=2) + stats.poisson.logpmf(x[:, 1], x[:, 0]),
    ),
}


@pytest.mark.parametrize("law", LAWS)
def test_the_density_is_within_a_tenth_of_a_nat_and_its_own_losses_are_out_of_sample(law):
    draw, log_density = LAWS[law]
    model, data = Simulator(partial(draw, n=500), n_rows=3000), draw(np.random.default_rng(1), 2000)
    losses = model.loss(data)
    assert -0.01 < np.mean(losses + log_density(data)) < 0.1
    assert stats.ks_2samp(losses, model._simulated_losses(data, 1, None)).pvalue > 0.001


def test_own_losses_are_no_lower_than_new_rows_however_few_the_simulations():
    rng = np.random.default_rng(0)
    gaps = []
    for _ in range(30):
        model, data = Simulator(rng.normal(size=(60, 6))), rng.normal(size=(200, 6))
        gaps.append(model.loss(data).mean() - model._simulated_losses(data, 1, None).mean())
    assert abs(np.mean(gaps)) < 3 * stats.sem(gaps) < 0.5


def test_the_chances_of_counts_sum_to_one():
    def run(rng):
        return rng.poisson(2, (900, 1)) + rng.poisson(1, (900, 2))

    lattice = np.mgrid[-10:30, -10:30].reshape(2, -1).T
    assert_allclose(np.exp(-Simulator(run, n_rows=900).loss(lattice)).sum(), 1, atol=2e-3)


def normal(shift=0.0, spread=1.0, n=100):
    def run(rng):
        a = rng.normal(shift, spread, n)
        return pd.DataFrame({"a": a, "b": 1000 * (a + rng.normal(size=n))})

    return run


DATA = normal(n=150)(np.random.default_rng(5))


def test_the_verdict_on_a_true_a_wrong_a_far_and_an_empty_simulator():
    runs = {
        "true": normal(),
        "wrong": normal(0.7),
        "far": normal(50),
        "farther": normal(500),
        "empty": lambda rng: None,
    }
    with pytest.warns(MisspecWarning):
        result = misspec.compare({name: Simulator(run, n_rows=1500) for name, run in runs.items()}, DATA, rng=0)
    assert list(result.table.index) == list(runs)
    assert result.contenders == ["true"]
    assert "empty" in result.rejected
    assert_allclose(result.table.difference["wrong"], 0.7**2 / 2, atol=0.12)
    assert "Models 'far' and 'farther': most rows lie beyond the simulations" in "".join(result.warnings)
    assert "Model 'empty': there were no rows in 1,000 simulations" in "".join(result.warnings)


def test_too_few_simulations_are_in_the_result_with_a_number_that_suffices():
    def warnings(n_rows):
        return list(Simulator(normal(n=10), n_rows=n_rows)._warnings_on(DATA))

    with pytest.warns(MisspecWarning):
        result = misspec.compare({"few": Simulator(normal(n=1), n_rows=2), "many": Simulator(normal())}, DATA, rng=0)
    assert result.warnings[0].startswith("Model 'few': 2 simulated rows are too few to score 150 rows of 2 features")
    assert "at least 600" in warnings(200)[0]
    assert not warnings(600)


def test_features_are_paired_by_name_in_any_form():
    rows = normal(n=600)(np.random.default_rng(0))
    expected = Simulator(rows).loss(DATA)
    one_by_one = iter(rows.to_dict("records"))
    for form in (rows[["b", "a"]].assign(note="text"), rows.to_dict("list"), rows.to_dict("records")):
        assert_allclose(Simulator(form).loss(DATA), expected)
    assert_allclose(Simulator(rows.to_numpy(), features=["a", "b"]).loss(DATA.assign(day=1)), expected)
    assert_allclose(Simulator(rows).loss(DATA[["b", "a"]]), expected, atol=1e-3)
    assert_allclose(Simulator(lambda rng: next(one_by_one), n_rows=600).loss(DATA).mean(), expected.mean(), atol=0.05)
    assert_array_equal(Simulator(rows).loss(DATA[::-1]).index, DATA.index[::-1])
    assert_array_equal(pickle.loads(pickle.dumps(Simulator(rows))).loss(DATA), expected)


def test_a_feature_that_was_not_measured_is_integrated_out():
    data = DATA.assign(b=DATA.b.where(DATA.index % 2 == 0).astype("Float64"))
    losses = Simulator(normal()).loss(data)
    assert_allclose(losses[1::2], -stats.norm.logpdf(DATA.a[1::2]), atol=0.15)


def test_a_feature_that_did_not_occur_has_its_chance():
    def run(rng):
        return {"a": rng.normal(size=200), "b": np.where(rng.random(200) < 0.25, np.nan, rng.normal(size=200))}

    data = pd.DataFrame(run(np.random.default_rng(0)))
    exact = -stats.norm.logpdf(data.a) - np.where(data.b.isna(), np.log(0.25), np.log(0.75) + stats.norm.logpdf(data.b))
    model = Simulator(run, missing="absent")
    assert np.abs(model.loss(data) - exact).mean() < 0.06
    assert not misspec.check(model, data, simulations=100, rng=0).findings
    never = Simulator(lambda rng: run(rng) | {"b": np.full(200, np.nan)}, n_rows=1000)
    assert (never.loss(data) - exact)[data.b.notna()].min() > 5


@pytest.mark.parametrize(
    "extra", [lambda a: np.full(len(a), 0.3), lambda a: 3 * a + 1], ids=["constant", "determined by another"]
)
def test_a_feature_that_adds_nothing_favours_no_rival(extra):
    def loss(spread, data):
        a = np.random.default_rng(0).normal(0, spread, 1500)
        return Simulator({"a": a, "c": extra(a)}).loss(data).mean()

    data = pd.DataFrame({"a": DATA.a, "c": extra(DATA.a)})
    assert_allclose(loss(3, data) - loss(1, data), loss(3, data[["a"]]) - loss(1, data[["a"]]), atol=0.02)


def test_rounded_data_do_not_favour_the_simulator_that_rounds():
    def draw(seed, n):
        return np.random.default_rng(seed).normal(0, 0.3, n)

    data = draw(0, 500).round(1)
    rounded, smooth = (Simulator(rows).loss(data).mean() for rows in (draw(1, 3000).round(1), draw(1, 3000)))
    assert_allclose([rounded, smooth], -stats.norm.logpdf(data, 0, 0.3).mean(), atol=0.02)


def test_simulations_that_never_vary_or_are_mostly_empty_are_doubted():
    fixed = Simulator(lambda rng: {"a": 0.5, "b": rng.normal()} if rng.random() < 0.2 else {}, n_rows=600)
    said = " ".join(fixed._warnings_on(DATA))
    assert "'a' never varies" in said
    assert "simulations gave no rows" in said
    assert np.isfinite(fixed.loss(DATA)).all()


def test_check_and_criteria():
    true, narrow = Simulator(normal()), Simulator(normal(spread=0.5))
    assert not misspec.check(true, DATA, simulations=100, rng=0).findings
    assert misspec.check(narrow, DATA, simulations=100, rng=0).findings[0].text.startswith("For a:")
    table = misspec.criteria({"true": true, "narrow": narrow}, DATA, n_parameters={"true": 1, "narrow": 1}).table
    exact = stats.norm.logpdf(DATA.a).sum() + stats.norm.logpdf(DATA.b, 1000 * DATA.a, 1000).sum()
    assert_allclose(table.aic["true"], 2 - 2 * exact, atol=3)
    assert table.aic["narrow"] > table.aic["true"] + 50


@pytest.mark.parametrize(
    ("run", "data", "message"),
    [
        (DATA[["a"]], DATA, "Model 'bad': The simulations have no 'b', only 'a'"),
        (DATA.to_numpy(), DATA, "Name the array's columns"),
        (lambda rng: rng.normal(size=2), DATA, "a flat one holds many rows"),
        (lambda rng: {"a": [1, 2], "b": [1]}, DATA, r"shapes \(1,\), \(2,\)"),
        (DATA.assign(b="high"), DATA, "'b' must hold real numbers"),
        (DATA, DATA.assign(a=np.inf), "'a' is infinite in row 0"),
        (DATA, DATA[:0], "no rows to score"),
        (DATA, None, "no rows to score"),
    ],
)
def test_bad_input_is_named(run, data, message):
    with pytest.raises(InputError, match=message):
        misspec.compare({"bad": Simulator(run, n_rows=50), "good": Simulator(DATA)}, data)
