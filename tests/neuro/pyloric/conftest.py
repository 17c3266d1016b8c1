import numpy as np
import pytest


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: np.load(shared / "reference" / "pyloric" / f"{name}.npz")
