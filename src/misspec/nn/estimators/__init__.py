"""Stochastic feed-forward networks as scikit-learn estimators."""

from misspec.nn.estimators._networks import StochasticClassifier, StochasticRegressor

__all__ = ["StochasticClassifier", "StochasticRegressor"]
