"""What counts as an image, on disk and in memory."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._errors import InputError

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def image_batch(images: ArrayLike) -> NDArray[np.uint8]:
    """Return uint8 images of shape (N, H, W) or (N, H, W, 3), without copying or reading them."""
    try:
        batch = np.asanyarray(images)
    except ValueError:
        raise InputError("images must all have the same size.") from None
    if batch.dtype != np.uint8:
        raise InputError(
            f"images must be uint8 from 0 to 255, not {batch.dtype}. "
            "From values between 0 and 1, make them by (255 * images).round().astype('uint8')."
        )
    if batch.ndim < 3 or batch.shape[3:] not in ((), (3,)) or 0 in batch.shape[1:]:
        raise InputError(
            f"images must have the shape (N, H, W) or (N, H, W, 3), not {batch.shape}. "
            "Channels come last, and a single image needs image[None]."
        )
    return batch
