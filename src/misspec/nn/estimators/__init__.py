"""Stochastic feed-forward networks as scikit-learn estimators."""

from misspec.nn.estimators._classifier_and_regressor import StochasticClassifier, StochasticRegressor

__all__ = ["StochasticClassifier", "StochasticRegressor"]
