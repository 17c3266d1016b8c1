"""Data sets for networks: named ones, arrays, folders of images and tables, in splits."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec.data.datasets._dataset import Dataset, Split
    from misspec.data.datasets._disk import chunks, gather
    from misspec.data.datasets._encoding import describe_inputs, encode_inputs, gap_doubts
    from misspec.data.datasets._features import image_features
    from misspec.data.datasets._load import load
    from misspec.data.datasets._named import canonical
    from misspec.data.datasets._pixels import image_batch

__all__ = [
    "Dataset",
    "Split",
    "canonical",
    "chunks",
    "describe_inputs",
    "encode_inputs",
    "gap_doubts",
    "gather",
    "image_batch",
    "image_features",
    "load",
]

__getattr__, __dir__ = lazy_members(
    __name__,
    _dataset=["Dataset", "Split"],
    _disk=["chunks", "gather"],
    _encoding=["describe_inputs", "encode_inputs", "gap_doubts"],
    _features=["image_features"],
    _load=["load"],
    _named=["canonical"],
    _pixels=["image_batch"],
)
