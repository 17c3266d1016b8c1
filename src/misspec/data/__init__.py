"""Reading tables and data sets."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec.data._dataset import Dataset, Split
    from misspec.data._features import image_features
    from misspec.data._load import load
    from misspec.data._table import read_table

__all__ = ["Dataset", "Split", "image_features", "load", "read_table"]

__getattr__, __dir__ = lazy_members(
    __name__, _dataset=["Dataset", "Split"], _features=["image_features"], _load=["load"], _table=["read_table"]
)
