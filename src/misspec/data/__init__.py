"""Reading tables and data sets."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec.data.datasets import Dataset, Split, image_features, load
    from misspec.data.tables import read_table

__all__ = ["Dataset", "Split", "image_features", "load", "read_table"]

__getattr__, __dir__ = lazy_members(
    __name__, datasets=["Dataset", "Split", "image_features", "load"], tables=["read_table"]
)
