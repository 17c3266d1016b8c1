"""The stochastic process on quantile functions behind the EMD criterion, on plain arrays."""

from misspec.emd._api import Moments, Paths, risk_moments, sample_paths, sample_risk

__all__ = ["Moments", "Paths", "risk_moments", "sample_paths", "sample_risk"]
