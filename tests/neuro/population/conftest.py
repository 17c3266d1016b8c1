import numpy as np
import pytest

from misspec.neuro import population


@pytest.fixture(scope="session")
def column():
    return population.two_populations()


@pytest.fixture(scope="session")
def oscillatory():
    return population.oscillatory_populations()


@pytest.fixture(scope="session")
def irregular():
    """Three populations in which no two values agree, so that a swapped index shows."""
    rng = np.random.default_rng(0)
    return population.Network(
        {"a": 300, "b": 70, "c": 150},
        w=rng.normal(0, 1, (3, 3)),
        p=rng.uniform(0.05, 0.2, (3, 3)),
        tau_m=[0.008, 0.012, 0.005],
        tau_s=[0.002, 0.004, 0.007],
        c=[10, 6, 14],
        delta_u=[5, 3, 4],
        j_theta=[[0.3, 0.1], [0.05, 0.2], [0.15, 0.02]],
        tau_theta=[[0.2, 0.03], [0.1, 0.02], [0.3, 0.05]],
        u_rest=[20, 18, 22],
        u_th=[15, 14, 16],
        u_r=[2, -1, 5],
        resistance=[19, 12, 7],
        t_ref=[0.002, 0.001, 0.004],
        delay=[0.001, 0.003, 0.002],
    )


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: dict(np.load(shared / "reference" / "population" / f"{name}.npz"))


@pytest.fixture(scope="session")
def agrees_with_nest():
    """Assert that (trial, 10 ms window, population) activities have NEST's mean and variance, from 0.5 s on."""

    def check(trials, mean, variance, n_nest):
        trials, mean, variance = trials[:, 50:], mean[50:], variance[50:]
        own = trials.var(axis=0, ddof=1)
        z = (trials.mean(axis=0) - mean) / np.sqrt(own / len(trials) + variance / n_nest)
        np.testing.assert_allclose(np.sqrt(np.mean(z**2, axis=0)), 1, atol=0.15)
        # Windows are nearly independent, so each ratio has 350 terms. Allow four of its standard errors.
        error = np.sqrt((2 / len(trials) + 2 / n_nest) * np.sum(variance**2, axis=0)) / variance.sum(axis=0)
        assert (np.abs(own.sum(axis=0) / variance.sum(axis=0) - 1) < 4 * error).all()

    return check
