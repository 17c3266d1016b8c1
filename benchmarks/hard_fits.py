"""Generated least-squares problems of the kinds on which optimisers stall, each with a rough start."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

FUNCTIONS = {name: getattr(np, name) for name in ("sin", "cos", "exp", "floor", "ceil", "sign", "where", "abs", "pi")}


@dataclass
class Problem:
    kind: str
    formula: str
    truth: dict
    start: dict
    x: np.ndarray
    y: np.ndarray

    def curve(self, x, *values):
        return eval(self.formula, FUNCTIONS | {"x": x} | dict(zip(self.truth, values, strict=True)))


def _between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _axis(rng, origins=(0.0,)):
    """60 to 400 values in any unit, evenly spaced or not; and their first value and range."""
    n, span = int(rng.integers(60, 400)), _between(rng, 1e-2, 1e4)
    origin = span * rng.choice(origins)
    return origin + span * (np.linspace(0, 1, n) if rng.random() < 0.5 else np.sort(rng.random(n))), origin, span


def periodic(rng):
    x, _, span = _axis(rng)
    a, period, phase = _between(rng, 0.1, 100), span / _between(rng, 3, len(x) / 4), rng.uniform(-3, 3)
    c, second = a * rng.normal(), span / _between(rng, 3, len(x) / 4)
    forms = [
        ("A * sin(w * x + phi) + c", {"A": a, "w": 2 * np.pi / period, "phi": phase, "c": c}),
        ("A * cos(2 * pi * (x - t0) / P) + c", {"A": a, "t0": period * phase / 7, "P": period, "c": c}),
        ("A * sin(2 * pi * f * x) + B * cos(2 * pi * f * x)", {"A": a, "B": c, "f": 1 / period}),
        (
            "A * exp(-x / tau) * cos(w * x + phi) + c",
            {"A": 2 * a, "tau": span / 2, "w": 2 * np.pi / period, "phi": phase, "c": c},
        ),
        (
            "A * sin(2 * pi * x / P + phi) + B * sin(2 * pi * x / Q + psi)",
            {"A": a, "P": period, "phi": phase, "B": a / 2, "Q": second, "psi": -phase},
        ),
    ]
    return *forms[rng.integers(len(forms))], x, a * rng.uniform(0.05, 0.4)


def steps(rng):
    x, origin, span = _axis(rng, (0, 0, 20, -0.5))
    b, x0 = _between(rng, 0.1, 100) * rng.choice([-1, 1]), origin + span * rng.uniform(0.15, 0.85)
    a, width = b * rng.normal(), span / rng.uniform(3, 12)
    early, late = origin + span * rng.uniform(0.15, 0.4), origin + span * rng.uniform(0.6, 0.85)
    forms = [
        ("a + b * (x > x0)", {"a": a, "b": b, "x0": x0}),
        ("where(x < x0, a, b)", {"a": a, "b": a + b, "x0": x0}),
        ("a + b * sign(x - x0)", {"a": a, "b": b, "x0": x0}),
        ("a + b * (x > x0) + c * (x > x1)", {"a": a, "b": b, "x0": early, "c": -0.7 * b, "x1": late}),
        ("a + b * where(x > x0, x - x0, 0)", {"a": a, "b": 4 * b / span, "x0": x0}),
        ("a + b * abs(x - x0)", {"a": a, "b": 4 * b / span, "x0": x0}),
    ]
    if origin == 0:
        forms += [(f"a + h * {name}(x / w)", {"a": a, "h": b, "w": width}) for name in ("floor", "ceil")] * 2
    return *forms[rng.integers(len(forms))], x, abs(b) * rng.uniform(0.05, 0.25)


def peaks(rng):
    x, origin, span = _axis(rng, (0, 1.5, 30, -0.5))
    a, width = _between(rng, 0.1, 1e3) * rng.choice([-1, 1]), span / len(x) * _between(rng, 1.5, 6)
    mu, c = origin + span * rng.uniform(0.1, 0.9), abs(a) * rng.uniform(0, 3)
    left, right = origin + span * rng.uniform(0.1, 0.4), origin + span * rng.uniform(0.6, 0.9)
    forms = [
        ("A * exp(-(x - mu)**2 / (2 * s**2)) + c", {"A": a, "mu": mu, "s": width, "c": c}),
        ("A / (1 + ((x - mu) / g)**2) + c + d * x", {"A": a, "mu": mu, "g": width, "c": c, "d": a / span / 3}),
        ("c * (1 - d * exp(-(x - mu)**2 / v))", {"c": abs(a) * 2, "d": 0.5, "mu": mu, "v": 2 * width**2}),
        (
            "A * exp(-((x - m1) / s1)**2) + B * exp(-((x - m2) / s2)**2) + c",
            {"A": a, "m1": left, "s1": width, "B": 0.6 * a, "m2": right, "s2": 1.5 * width, "c": c},
        ),
    ]
    return *forms[rng.integers(len(forms))], x, abs(a) * rng.uniform(0.02, 0.1)


def far_inputs(rng):
    n, a = int(rng.integers(25, 200)), _between(rng, 0.1, 100)
    origin, span = [(1990, 30), (2_460_000, 300), (1.72e9, 86_400)][rng.integers(3)]
    x, middle = origin + span * np.sort(rng.random(n)), origin + span * rng.uniform(0.3, 0.7)
    bend, rate = 4 * a / span**2, rng.uniform(0.05, 0.25)
    forms = [
        ("a + b * x + c * x**2", {"a": bend * middle**2, "b": -2 * bend * middle, "c": bend}),
        ("K / (1 + exp(-r * (x - x0)))", {"K": a, "r": rng.uniform(8, 30) / span, "x0": middle}),
        ("A * sin(2 * pi * x / P + phi) + c", {"A": a, "P": span / rng.uniform(2, n / 6), "phi": 1.0, "c": a}),
    ]
    if origin == 1990:
        forms += [
            ("a * exp(b * x)", {"a": a * np.exp(-rate * 2020), "b": rate}),
            ("a * exp(-x / tau) + c", {"a": a * np.exp(rate * 1990), "tau": 1 / rate, "c": a / 3}),
        ] * 2
    return *forms[rng.integers(len(forms))], x, a * rng.uniform(0.01, 0.1)


def partly_determined(rng):
    unit, a = _between(rng, 1e-6, 1e3), _between(rng, 1, 100)
    x = np.repeat(unit * np.r_[0, 3.0 ** np.arange(9)], 3)
    forms = [
        (
            "low + (top - low) / (1 + (x / ec50)**h)",
            {"low": a / 20, "top": a, "ec50": unit * 3 ** (rng.integers(2, 7) + 0.5), "h": 15.0},
        ),
        ("a * b * x / (K + x) + c", {"a": a, "b": 1.0, "K": unit * _between(rng, 10, 1e3), "c": a / 5}),
        ("A * exp(b - x / tau) + c", {"A": a, "b": 0.0, "tau": unit * _between(rng, 10, 1e3), "c": a / 5}),
        ("A * exp(-x / tau) + c", {"A": a, "tau": unit / 30, "c": a / 5}),
    ]
    return *forms[rng.integers(len(forms))], x, a * rng.uniform(0.01, 0.05)


KINDS: dict[str, Callable] = {
    "periods": periodic,
    "steps": steps,
    "peaks": peaks,
    "far inputs": far_inputs,
    "undetermined": partly_determined,
}


def problems(each: int, seed: int = 0) -> Iterator[Problem]:
    """A third start with every parameter at 1. The others are off by a factor of up to 3, or 30."""
    for number, (kind, make) in enumerate(KINDS.items()):
        for index in range(each):
            rng = np.random.default_rng([seed, number, index])
            formula, truth, x, sigma = make(rng)
            factor = (None, 3, 30)[index % 3]
            start = {name: v * _between(rng, 1 / factor, factor) if factor else 1.0 for name, v in truth.items()}
            problem = Problem(kind, formula, truth, start, x, x)
            with np.errstate(all="ignore"):
                problem.y = problem.curve(x, *truth.values()) + rng.normal(0, sigma, len(x))
            yield problem
