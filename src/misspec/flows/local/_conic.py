"""The surface h − c h² / 2 = p(x), for a polynomial p, fitted by orthogonal distances.

Its sections are parabolas at c = 0. Where c is the greatest principal curvature they are circles, and the surface is
exact for all of a sphere or a cylinder. So c carries what a quadratic leaves out, and a wide window adds no bias.
"""

import math
from dataclasses import dataclass

import numpy as np

from misspec._checks import Floats
from misspec.flows.local._polynomials import differentiation, monomials

# A section counts as an arc of a circle unless another conic is better by three standard errors.
_NOT_CIRCULAR = 9.0
_MOST_STEPS = 8
_SETTLED = 0.05


@dataclass(frozen=True, eq=False)
class Conic:
    """A fitted surface, with each sample's signed ``distances`` from it and the x of its nearest points, ``feet``."""

    polynomial: Floats
    c: float
    circular: bool
    distances: Floats
    feet: Floats

    @property
    def steepness(self) -> float:
        """The derivative of h − c h² / 2 on the surface at x = 0."""
        return math.sqrt(max(1 - 2 * self.c * self.polynomial[0], 0.01))

    @property
    def height(self) -> Floats:
        """Coefficients of h(x) near x = 0, right to the second order where the slope is small."""
        return np.append(2 * self.polynomial[0] / (1 + self.steepness), self.polynomial[1:] / self.steepness)


def fit_conic(x: Floats, h: Floats, degree: int, guess: float, *, circular: bool | None = None) -> Conic:
    """Fit from a ``guess`` of c. Unless ``circular`` says whether the sections are circles, the samples decide."""
    start = np.asarray(np.linalg.lstsq(monomials(x, degree), h - guess * h**2 / 2)[0], dtype=np.float64)
    if circular is False:
        return _descend(x, h, degree, start, guess, circular=False)
    circle = _descend(x, h, degree, start, guess, circular=True)
    if circular:
        return circle
    free = _descend(x, h, degree, start, guess, circular=False)
    cost, least = (float(conic.distances @ conic.distances) for conic in (circle, free))
    return free if len(h) * (cost - least) > _NOT_CIRCULAR * least else circle


def _descend(x: Floats, h: Floats, degree: int, polynomial: Floats, c: float, *, circular: bool) -> Conic:
    """Gauss-Newton steps, for as long as they help. Slopes are taken at the feet, which are free of the noise."""
    terms, derive = monomials(x, degree), differentiation(x.shape[1], degree)
    hessians = derive[:, 0] @ derive
    best, least = None, math.inf
    for _ in range(_MOST_STEPS):
        curvatures, directions = np.linalg.eigh(hessians @ polynomial)
        greatest = int(np.abs(curvatures).argmax())
        reach = 2 * abs(curvatures[greatest])
        c = float(curvatures[greatest] if circular else np.clip(c, -reach, reach))
        gradients = np.column_stack([-terms @ (derive @ polynomial).T, 1 - c * h])
        lengths = np.maximum(np.linalg.norm(gradients, axis=1), 0.1)
        distances = (h - c * h**2 / 2 - terms @ polynomial) / lengths
        feet = np.column_stack([x, h]) - gradients * (distances / lengths)[:, None]
        cost = float(distances @ distances)
        fall = least - cost
        if fall > 0:
            best, least = Conic(polynomial, c, circular, distances, feet[:, :-1]), cost
        if not fall > _SETTLED * cost / len(h):
            break
        design, by_c = monomials(feet[:, :-1], degree), feet[:, -1:] ** 2 / 2
        if circular:
            design += by_c * (directions[:, greatest] @ np.tensordot(directions[:, greatest], hessians, axes=1))
        else:
            design = np.hstack([design, by_c])
        step = np.linalg.lstsq(design / lengths[:, None], distances)[0]
        polynomial, c = polynomial + step[: len(polynomial)], c + step[-1]
    assert best is not None
    return best
