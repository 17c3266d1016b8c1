import warnings

import numpy as np
import pytest
from scipy.stats import ortho_group

from misspec import MisspecWarning
from misspec.flows import OrderedFlow


@pytest.fixture(scope="session")
def quadric():
    """Noisy samples of (u, v, (k₁u² + k₂v²)/2), turned at random. At the centre, K = k₁k₂ and |H| = |k₁ + k₂|/2."""

    def draw(k1, k2, *, n=5000, channels=6, seed=0):
        rng = np.random.default_rng(seed)
        axes = ortho_group.rvs(channels, random_state=rng)[:3]
        plane = rng.normal(0, [1.0, 0.7], (n, 2))
        return np.column_stack([plane, plane**2 @ [k1, k2] / 2]) @ axes + rng.normal(0, 0.03, (n, channels))

    return draw


@pytest.fixture(scope="session")
def brief():
    """Fit for a few epochs, without the warning that they were too few."""

    def fit(x, *, groups=None, **options):
        flow = OrderedFlow(**{"max_epochs": 2, "n_starts": 1, "random_state": 0} | options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MisspecWarning)
            return flow.fit(x, groups=groups)

    return fit


@pytest.fixture(scope="session")
def bowl(quadric):
    """A finished fit, and new samples of its surface."""
    x = quadric(0.5, 0.5, n=6000)
    return OrderedFlow(n_starts=1, random_state=0).fit(x[:5000]), x[5000:]


@pytest.fixture(scope="session")
def rough(quadric, brief):
    """Two states and two starts, far from the identity, with more channels than the core holds; and its data."""
    x = np.vstack([quadric(0.5, 0.5, n=300, channels=20), quadric(0.5, -0.5, n=200, channels=20, seed=1) + 2])
    return brief(x, n_states=2, n_starts=2, max_epochs=8), x
