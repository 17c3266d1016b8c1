import numpy as np
import pytest
import torch
from torch import nn


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def mlp():
    def build(inputs=4, outputs=3):
        with torch.random.fork_rng([]):
            torch.manual_seed(1)
            return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))

    return build


@pytest.fixture
def blobs():
    """Three classes around the first three of four axes."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=90)
    return rng.normal(size=(90, 4)) + 3 * np.eye(4)[y], y
