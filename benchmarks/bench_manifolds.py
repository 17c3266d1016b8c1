"""Flows on known manifolds: dimension, curvature and states, over five seeds."""

import numpy as np
import torch
from harness import figure
from scipy.stats import ortho_group

from misspec.flows import OrderedFlow

SURFACES = {"bowl": (0.5, 0.5), "saddle": (0.5, -0.5), "cylinder": (0.5, 0.0)}
SEEDS = range(5)
TOLERANCE = 0.05


def surface(name: str, n: int, channels: int, rng: np.random.Generator) -> np.ndarray:
    """(u, v, (k₁u² + k₂v²)/2) with u and v of sd 1 and 0.7, turned at random, with noise of sd 0.03."""
    plane = rng.normal(0, [1.0, 0.7], (n, 2))
    points = np.column_stack([plane, plane**2 @ SURFACES[name] / 2])
    return points @ ortho_group.rvs(channels, random_state=rng)[:3] + rng.normal(0, 0.03, (n, channels))


def recovered(flow: OrderedFlow, state: int, name: str) -> bool:
    k1, k2 = SURFACES[name]
    found = flow.curvature(state)
    print(
        f"    {name:<9} dimension {found.dimension}  sectional {found.sectional:+.3f}"
        f"  mean {found.mean:.3f}  error / floor {found.error / found.noise_floor:.2f}"
        f"  warnings {len(found.warnings)}",
        flush=True,
    )
    errors = [found.sectional - k1 * k2, found.mean - abs(k1 + k2) / 2]
    return flow.dimension_ == found.dimension == 2 and np.abs(errors).max() <= TOLERANCE


def one_state() -> None:
    print("Seeds of 5 with dimension 2, and sectional and mean curvature within 0.05 (5,000 samples, one start)")
    for channels in (6, 50):
        for name in SURFACES:
            flows = (
                OrderedFlow(n_starts=1, random_state=seed).fit(
                    surface(name, 5000, channels, np.random.default_rng(seed))
                )
                for seed in SEEDS
            )
            figure(f"{name} in {channels} channels", sum(recovered(flow, 0, name) for flow in flows), at_least=4)


def two_states() -> None:
    passed = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        offset = 8 * ortho_group.rvs(6, random_state=rng)[0]
        x = np.vstack([surface("bowl", 2500, 6, rng), surface("saddle", 2500, 6, rng) + offset])
        flow = OrderedFlow(n_states=2, n_starts=1, random_state=seed).fit(x)
        states = flow.predict(x)
        bowl = int(np.median(states[:2500]))
        right = np.mean((states == bowl) == (np.arange(5000) < 2500))
        print(f"    {right:.2%} of the samples are in the right state")
        passed += all([right >= 0.999, recovered(flow, bowl, "bowl"), recovered(flow, 1 - bowl, "saddle")])
    figure("a bowl and a saddle, 8 apart and turned separately, in 6 channels", passed, at_least=4)


if __name__ == "__main__":
    torch.set_num_threads(1)
    one_state()
    two_states()
