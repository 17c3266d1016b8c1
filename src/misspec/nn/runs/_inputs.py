"""Between the inputs that a user gives a run and those that its network reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec.nn.presets import Scaling
from misspec.nn.runs._recipe import Recipe


def prepared(x: Any, recipe: Recipe, shape: tuple[int, ...], scaling: Scaling | None) -> NDArray[Any]:
    """Images stay 8-bit, since a batch at a time is converted."""
    if scaling is not None:
        return scaling.standardised(x, "x").astype(np.float32)
    images = np.asarray(x)
    if images.dtype != np.uint8 or images.shape[1:] != shape:
        raise InputError(
            f"x is {images.dtype} of shape {images.shape}, but this run takes uint8 images of shape {('N', *shape)}. "
            "misspec.data.load(path, like=run.data['layout']) reads them in that form."
        )
    if recipe.architecture != "dinov2":
        return images
    from misspec.data.datasets import image_features

    return image_features(images, model=recipe.backbone)


def decoded(x: Any, inputs: list[dict[str, Any]] | None) -> Any:
    """A table's columns under their own names, with each category's indicators as its label."""
    columns, start = {}, 0
    for column in inputs or ():
        block = np.asarray(x)[:, start : (start := start + len(column["categories"] or [None]))]
        labels = np.array(column["categories"] or [""])[block.argmax(1)]
        columns[column["name"]] = (
            np.where(np.isnan(block[:, 0]), "(gap)", labels) if column["categories"] else block[:, 0]
        )
    return columns or x
