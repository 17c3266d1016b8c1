"""Dimension and curvature from the samples' neighbourhoods alone, with no flow."""

from misspec.flows.local._survey import SampleCurvature, Survey, survey

__all__ = ["SampleCurvature", "Survey", "survey"]
