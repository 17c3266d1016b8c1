"""The traces that training rows leave in a scikit-learn estimator. Most keep none that could prove the rows new."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec.selection._overlap import shares_rows

# Counts in fewer leaves than this could agree by chance.
_FEWEST_LEAVES = 4


def fitted_to(model: Any, inputs: Any, labels: NDArray[Any]) -> bool | None:
    """True if the classifier shows that it was fitted to these rows, False if that it was not, and otherwise None."""
    model = getattr(model, "best_estimator_", model)
    for _, step in getattr(model, "steps", [])[:-1]:
        if step is None or step == "passthrough" or not hasattr(step, "transform"):
            continue
        if _has_moments(step, inputs):
            return True
        inputs = step.transform(inputs)
    model = model.steps[-1][1] if hasattr(model, "steps") else model
    rows = np.asarray(inputs)
    if rows.ndim != 2 or rows.dtype.kind not in "fiub":
        return None
    if hasattr(model, "kneighbors") and isinstance(getattr(model, "_fit_X", None), np.ndarray):
        return _among(model._fit_X, rows)
    if np.shape(getattr(model, "support_vectors_", ()))[1:] == rows.shape[1:]:
        return _among(rows, model.support_vectors_) or None
    return _has_counts(model, rows) or _has_class_means(model, rows, labels) or _is_optimal(model, rows, labels) or None


def same_figures(first: ArrayLike, second: ArrayLike) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=1e-6, atol=0)


def _among(known: NDArray[Any], rows: NDArray[Any]) -> bool:
    order = np.argsort([-len(np.unique(column)) for column in known.T])
    return shares_rows(list(known.T[order]), list(rows.T[order]))


def _has_moments(step: Any, inputs: Any) -> bool:
    """A scaler holds the variances of its rows."""
    if getattr(step, "var_", None) is None or np.ndim(inputs) != 2 or hasattr(inputs, "toarray"):
        return False
    rows = np.asarray(inputs, dtype=np.float64)
    # A design that is repeated, or standardised already, has the same moments with new outcomes.
    measured = len(np.unique(rows)) > len(rows) and not np.allclose(step.var_, 1, rtol=0.1)
    return measured and same_figures(step.var_, rows.var(axis=0))


def _has_counts(model: Any, rows: NDArray[Any]) -> bool:
    """A tree holds the number of its rows in each leaf. A forest's first tree counts those that were drawn for it."""
    tree, drawn = model, np.arange(len(rows))
    if hasattr(model, "estimators_") and not hasattr(model, "estimators_features_"):
        tree = model.estimators_[0]
        tree = tree[0] if isinstance(tree, np.ndarray) else tree
        drawn = np.unique(model.estimators_samples_[0]) if getattr(model, "bootstrap", False) else drawn
    if not hasattr(tree, "tree_") or drawn.max() >= len(rows) or tree.tree_.n_features != rows.shape[1]:
        return False
    leaves = tree.tree_.children_left < 0
    reached = tree.tree_.apply(np.ascontiguousarray(rows[drawn], dtype=np.float32))
    counts = np.bincount(reached, minlength=len(leaves))
    return bool(leaves.sum() >= _FEWEST_LEAVES and np.array_equal(counts[leaves], tree.tree_.n_node_samples[leaves]))


def _has_class_means(model: Any, rows: NDArray[Any], labels: NDArray[Any]) -> bool:
    """Naive Bayes and discriminant analysis hold the mean of each class."""
    means = getattr(model, "theta_", getattr(model, "means_", None))
    if means is None or not hasattr(model, "classes_") or not np.isin(model.classes_, labels).all():
        return False
    return same_figures(means, [rows[labels == label].mean(axis=0) for label in model.classes_])


def _is_optimal(model: Any, rows: NDArray[Any], labels: NDArray[Any]) -> bool:
    """On its own rows, the gradient of a logistic regression's objective is zero. On others it is as large as noise."""
    # scikit-learn 1.10 replaces C by its inverse, alpha, and leaves a word in its place.
    penalty = 1 / model.C if isinstance(getattr(model, "C", None), Real) else getattr(model, "alpha", None)
    if not (hasattr(model, "coef_") and isinstance(penalty, Real) and hasattr(model, "classes_") and len(rows) > 1):
        return False
    scores = rows @ model.coef_.T + model.intercept_
    scores = np.column_stack([np.zeros(len(rows)), scores]) if len(model.coef_) == 1 else scores
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    residuals = (chances - (labels[:, None] == model.classes_))[:, -len(model.coef_) :]
    design = np.column_stack([rows, np.ones(len(rows))])
    gradient = residuals.T @ design + np.column_stack([model.coef_ * penalty, np.zeros(len(model.coef_))])
    noise = np.sqrt((residuals**2).T @ design**2)
    # Two figures or more must be this small together, which chance does in about one test set of 2,000.
    return bool(np.all(np.abs(gradient) <= 0.025 * noise))
