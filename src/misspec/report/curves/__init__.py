"""The page of fitted curves."""

from misspec.report.curves._fits import fits_page

__all__ = ["fits_page"]
