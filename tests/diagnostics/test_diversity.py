import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import integrate, stats
from scipy.spatial.distance import cdist
from sklearn import metrics

from misspec import InputError
from misspec.diagnostics import detection, disagreement, jensen_gap, weights


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.floats(-1, 1)),
    st.sampled_from([1e-4, 0.1, 1, 30, 2000]),
    st.floats(-1e4, 50),
)
def test_the_bounds_enclose_the_gap(pattern, scale, level):
    result = jensen_gap(level + scale * pattern, p=[1.5, 2, 10, 1000])
    rounding = 1e-14 * scale
    assert (result.lower <= result.gap + rounding).all()
    assert (result.gap <= result.upper + rounding).all()
    assert (np.diff(list(result.spread_lower.values()), axis=0) >= -rounding).all()


@pytest.mark.parametrize("logs", [[-0.0202, 0.0], [-900, -903, -905.5], [2, 3, 0.5, 1], [-1, -1 - 1e-6]])
def test_gap_and_bounds_match_high_precision_arithmetic(logs):
    with mpmath.workdps(60):
        x = np.array([mpmath.exp(value) for value in logs])
        variance, deviation = ((x - x.mean()) ** 2).mean(), abs(x - x.mean()).mean()
        expected = [
            mpmath.log(x.mean()) - mpmath.fsum(logs) / len(logs),
            variance / (2 * x.max() ** 2),
            variance / (2 * x.min() ** 2),
            deviation / (2 * x.min()),
            mpmath.log(x.mean() / (x**0.5).mean() ** 2),
        ]
    got = jensen_gap(np.array(logs)[:, None])
    found = np.concatenate([got.gap, got.variance_lower, got.variance_upper, got.deviation_upper, got.spread_lower[2]])
    np.testing.assert_allclose(found, np.array(expected, dtype=float), rtol=1e-8)


def test_one_draw_has_no_gap():
    result = jensen_gap([[-3.0, -2000.0]])
    assert result.gap.tolist() == result.lower.tolist() == result.upper.tolist() == [0, 0]


def test_disagreement_is_the_hamming_distance():
    logits = np.random.default_rng(0).normal(size=(4, 50, 3))
    classes = logits.argmax(axis=-1)
    np.testing.assert_allclose(disagreement(logits), cdist(classes, classes, "hamming"))
    np.testing.assert_array_equal(disagreement(classes), disagreement(logits))


def test_weight_kl_matches_its_integral():
    mean, std = np.array([0.5, -1.0, 0.52]), np.array([2.0, 0.1, 1.9])
    result = weights(mean, std, prior_mean=0.5, prior_std=2)
    prior = stats.norm(0.5, 2)
    for kl, q in zip(result.kl, map(stats.norm, mean, std), strict=True):
        grid = np.linspace(*q.interval(1 - 1e-14), 2001)
        integral = integrate.trapezoid(q.pdf(grid) * (q.logpdf(grid) - prior.logpdf(grid)), grid)
        assert kl == pytest.approx(integral, abs=1e-9)
    assert result.collapsed == pytest.approx(2 / 3)
    assert result.variance == pytest.approx([4, 0.01, 3.61])


@pytest.mark.parametrize("levels", [1, 3, 10, 10**6])
@pytest.mark.parametrize("count", [1, 20, 61, 100])
def test_detection_matches_scikit_learn_with_ties(levels, count):
    rng = np.random.default_rng(levels)
    familiar, unfamiliar = rng.integers(levels, size=70), rng.integers(levels, size=count) + levels // 3
    truth, scores = np.repeat([0, 1], [70, count]), np.concatenate([familiar, unfamiliar])
    fpr, tpr, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    result = detection(familiar, unfamiliar)
    assert result.auroc == pytest.approx(metrics.roc_auc_score(truth, scores), abs=1e-12)
    assert result.fpr95 == pytest.approx(fpr[np.argmax(tpr >= 0.95)], abs=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jensen_gap([[0.0, -np.inf]]), r"\(0, 1\) is -inf"),
        (lambda: jensen_gap([[0.0]], p=[1]), "above 1"),
        (lambda: jensen_gap(np.zeros((0, 3))), "at least one draw"),
        (lambda: disagreement([[0.3, 0.7]]), "whole class numbers"),
        (lambda: weights([0, 0], [1, 0]), "std must be above 0"),
        (lambda: weights([[0], [0]], [1, 1]), r"std has shape \(2,\)"),
        (lambda: detection([], [1]), "at least one of each"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
