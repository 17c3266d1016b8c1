"""Gaussian errors that are correlated between rows, and errors in the inputs."""

from misspec.fitting.correlated._known import KnownCovariance, TotalSigma
from misspec.fitting.correlated._orthogonal import InputErrors
from misspec.fitting.correlated._series import Series

__all__ = ["InputErrors", "KnownCovariance", "Series", "TotalSigma"]
