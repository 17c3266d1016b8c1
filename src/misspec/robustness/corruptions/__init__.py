"""The common corruptions of images, one file for each group of them."""

from misspec.robustness.corruptions._table import CORRUPTIONS, corrupt, corrupted_sets

__all__ = ["CORRUPTIONS", "corrupt", "corrupted_sets"]
