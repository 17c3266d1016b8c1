"""Fill the cache of DINOv2 features before the runs that share it start."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misspec import data
from misspec._jobs import run_jobs
from misspec.data.datasets import FEATURE_BLOCK, chunks
from misspec.study.running._threads import alone_on


def compute_features(source: Mapping[str, Any], backbone: str, threads: int, n_jobs: int | None) -> None:
    """One job for each block of the cache. Left to the runs, all workers would compute the same blocks side by side."""
    dataset = data.load(**source)
    splits = [split.inputs for split in (dataset.train, dataset.validation, dataset.test)]
    # Copies, since joblib sends a view of a mapped file by its name, and a large split's file has none.
    blocks = (np.array(block) for images in splits for _, block in chunks(images, FEATURE_BLOCK))
    total = sum(math.ceil(len(images) / FEATURE_BLOCK) for images in splits)
    work = partial(_store, backbone, threads)
    for _ in run_jobs(work, blocks, n_jobs=n_jobs, description="Image features", total=total):
        pass


def _store(backbone: str, threads: int, block: NDArray[np.uint8]) -> None:
    with alone_on(threads):
        data.image_features(block, model=backbone)
