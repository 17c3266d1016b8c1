"""Flows on known manifolds: dimension, curvature and states.

Name parts to run only those: `samples`, which trains no flow, `flows`, `one_state` and `two_states`.
"""

import sys
import warnings

import numpy as np
import torch
from harness import figure
from scipy.stats import ortho_group
from sklearn.datasets import make_s_curve, make_swiss_roll

from misspec import MisspecWarning
from misspec.flows import OrderedFlow
from misspec.flows.local import survey

SURFACES = {"bowl": (0.5, 0.5), "saddle": (0.5, -0.5), "cylinder": (0.5, 0.0)}
SEEDS = range(5)
TOLERANCE = 0.05


def manifolds(n: int, seed: int) -> dict[str, tuple[np.ndarray, int]]:
    """Samples without noise, and their dimension."""
    a, b = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, n))
    ring = np.c_[np.cos(a), np.sin(a)]
    return {
        "ring": (ring, 1),
        "helix": (np.c_[np.cos(3 * a), np.sin(3 * a), a / 3], 1),
        "S-curve": (make_s_curve(n, random_state=seed)[0], 2),
        "Swiss roll": (make_swiss_roll(n, random_state=seed)[0] / 7, 2),
        "tube": (np.c_[ring, b / 2], 2),
        "torus": (np.c_[(2 + 0.7 * np.cos(b))[:, None] * ring, 0.7 * np.sin(b)], 2),
        "flat torus": (np.c_[ring, np.cos(b), np.sin(b)], 2),
        "sphere": (round_surfaces(n, seed)["sphere"][0], 2),
    }


def round_surfaces(n: int, seed: int) -> dict[str, tuple[np.ndarray, float, float]]:
    """Samples at radius 1, and their sectional and mean curvature."""
    turn, rise = np.random.default_rng(seed).uniform([[-1], [0]], 1, (2, n))
    found = {}
    for name, degrees in {"cap of 60°": 60, "hemisphere": 90, "sphere": 180}.items():
        z = 1 - rise * (1 - np.cos(np.radians(degrees)))
        found[name] = np.c_[np.sqrt(1 - z**2)[:, None] * np.c_[np.cos(np.pi * turn), np.sin(np.pi * turn)], z], 1.0, 1.0
    for name, angle in {"half cylinder": np.pi / 2, "cylinder": np.pi}.items():
        found[name] = np.c_[np.sin(angle * turn), np.cos(angle * turn), np.pi * rise], 0.0, 0.5
    return found


def embedded(points: np.ndarray, seed: int, channels: int = 10, noise: float = 0.02) -> np.ndarray:
    rng = np.random.default_rng([seed, 1])
    axes = ortho_group.rvs(channels, random_state=rng)[: points.shape[1]]
    return points @ axes + rng.normal(0, noise, (len(points), channels))


def samples() -> None:
    print("Eight manifolds and three seeds: how many of 24 have the right local dimension")
    for n, channels, noise in [(3000, 10, 0.02), (3000, 10, 0.1), (500, 10, 0.02), (3000, 50, 0.05)]:
        right = sum(
            survey(embedded(points, seed, channels, noise)).dimension == dimension
            for seed in range(3)
            for points, dimension in manifolds(n, seed).values()
        )
        figure(f"{n:,} samples in {channels} channels, noise {noise}", right, at_least=24)
    print("The worst error of sectional or mean curvature, over radii 0.3, 1 and 10 and two seeds (3,000 samples)")
    for name in round_surfaces(1, 0):
        errors = []
        for seed in range(2):
            points, sectional, mean = round_surfaces(3000, seed)[name]
            for radius in (0.3, 1, 10):
                x = embedded(radius * points, seed)
                found = survey(x, x.mean(axis=0)).curvature.figures
                errors += [found["sectional"] * radius**2 - sectional, found["mean"] * radius / mean - 1]
        figure(name, 100 * np.abs(errors).max(), "%", at_most=5)


def flows() -> None:
    print("Flows with one start, on 3,000 samples in 10 channels with noise of 0.02")
    warnings.simplefilter("ignore", MisspecWarning)
    for name in ("ring", "S-curve", "flat torus"):
        points, dimension = manifolds(3000, 0)[name]
        flow = OrderedFlow(n_starts=1, random_state=0).fit(embedded(points, 0))
        what = f"{name}: dimension {flow.dimension_}, with {flow.latent_dimension_} latent; its error"
        figure(what, abs(flow.dimension_ - dimension), at_most=0)
    flow = OrderedFlow(n_starts=1, random_state=0).fit(embedded(round_surfaces(3000, 0)["hemisphere"][0], 0))
    figure("hemisphere: error of the sectional curvature", 100 * abs(flow.curvature().sectional - 1), "%", at_most=5)
    figure("the same at width=0.5", 100 * abs(flow.curvature(width=0.5).sectional - 1), "%")


def surface(name: str, n: int, channels: int, rng: np.random.Generator) -> np.ndarray:
    """(u, v, (k₁u² + k₂v²)/2) with u and v of sd 1 and 0.7, turned at random, with noise of sd 0.03."""
    plane = rng.normal(0, [1.0, 0.7], (n, 2))
    points = np.column_stack([plane, plane**2 @ SURFACES[name] / 2])
    return points @ ortho_group.rvs(channels, random_state=rng)[:3] + rng.normal(0, 0.03, (n, channels))


def recovered(flow: OrderedFlow, state: int, name: str) -> bool:
    k1, k2 = SURFACES[name]
    found = flow.curvature(state, width=0.5)
    print(
        f"    {name:<9} dimension {found.dimension}  sectional {found.sectional:+.3f}"
        f"  mean {found.mean:.3f}  error / floor {found.error / found.noise_floor:.2f}"
        f"  warnings {len(found.warnings)}",
        flush=True,
    )
    errors = [found.sectional - k1 * k2, found.mean - abs(k1 + k2) / 2]
    return flow.dimension_ == found.dimension == 2 and np.abs(errors).max() <= TOLERANCE


def one_state() -> None:
    print("Seeds of 5 with dimension 2, and the flow's own curvatures within 0.05 (5,000 samples, one start)")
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
    for part in (samples, flows, one_state, two_states):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
