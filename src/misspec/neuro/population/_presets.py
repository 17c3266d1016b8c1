"""Networks from the literature."""

import numpy as np

from misspec._checks import Seed
from misspec.neuro.population._network import Network
from misspec.neuro.population.microscopic import MicroscopicNetwork


def two_populations() -> Network:
    """Layer 4 of a cortical column, E and I, as in René, Longtin and Macke (2020). Only E adapts."""
    return Network(
        {"E": 438, "I": 109},
        w=[[2.482, -4.964], [1.245, -4.964]],
        p=[[0.0497, 0.1350], [0.0794, 0.1597]],
        tau_s=[0.003, 0.006],
        j_theta=[1, 0],
        u_rest=[20, 19.5],
        resistance=[19, 11.964],
    )


def four_populations() -> Network:
    """Layers 2/3 and 4 of that column: L23e, L23i, L4e and L4i. Layer 2/3 borrows the resistances of layer 4."""
    w = np.tile([1.245, -4.964], (4, 2))
    w[2, 2] = 2.482
    return Network(
        {"L23e": 413, "L23i": 116, "L4e": 438, "L4i": 109},
        w=w,
        p=[
            [0.1009, 0.1689, 0.0437, 0.0818],
            [0.1346, 0.1371, 0.0316, 0.0515],
            [0.0077, 0.0059, 0.0497, 0.1350],
            [0.0691, 0.0029, 0.0794, 0.1597],
        ],
        tau_s=[0.003, 0.006] * 2,
        j_theta=[1, 0] * 2,
        u_rest=[18, 18, 25, 20],
        resistance=[19, 11.964] * 2,
    )


def oscillatory_populations() -> Network:
    """The E and I populations of NEST's example for Schwalger et al. (2017), meant for bins of 0.5 ms.

    Both have two components of adaptation. The resistance is 1, so the current is the drive in mV.
    """
    return Network(
        {"E": 800, "I": 200},
        w=[[0.3, -1.5]] * 2,
        p=0.2,
        tau_m=0.02,
        tau_s=[0.003, 0.006],
        delta_u=2.5,
        j_theta=np.ones((2, 2)),
        tau_theta=[[0.1, 1]] * 2,
        u_rest=24,
        t_ref=0.004,
    )


def heterogeneous_network(*, rng: Seed = None) -> MicroscopicNetwork:
    """`two_populations` with time constants that differ between neurons.

    The log10 of tau_m[E], tau_m[I] and tau_theta[E] is normal with means -1.6, -1.8 and -0.7, and a standard deviation
    of 0.5. ``rng`` draws them and the connections.
    """
    rng, network = np.random.default_rng(rng), two_populations()
    neurons = {
        f"{kind}[{population}]": 10 ** rng.normal(mean, 0.5, network.sizes[population])
        for kind, population, mean in [("tau_m", "E", -1.6), ("tau_m", "I", -1.8), ("tau_theta", "E", -0.7)]
    }
    return MicroscopicNetwork(network, neurons=neurons, rng=rng)
