"""A quadratic map of Gaussian variables: fitting one, its cumulants and its characteristic function."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import norm, qmc

from misspec._checks import Floats, finite_array, integer
from misspec._errors import InputError
from misspec.flows.surfaces._geometry import Geometry, geometry_of_chart

_HIGHEST_ORDER = 12
_MOST_ENTRIES = 2**25


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The map y_a(u) = b_a + Σ_i W_ai u_i + ½ Σ_ij Q_aij u_i u_j, from d standard normal variables to D channels.

    Call it on u of shape (..., d) to get y of shape (..., D).

    Attributes
    ----------
    offset, linear, quadratic
        b (D,), W (D, d) and Q (D, d, d), in the data's unit. Each Q_a is symmetric.
    """

    offset: Floats
    linear: Floats
    quadratic: Floats

    def __post_init__(self) -> None:
        b = finite_array(self.offset, "offset", ndim=1)
        w = finite_array(self.linear, "linear", ndim=2)
        q = finite_array(self.quadratic, "quadratic", ndim=3)
        if len(b) != len(w) or q.shape != (*w.shape, w.shape[1]):
            raise InputError(f"Expected shapes (D,), (D, d) and (D, d, d), not {b.shape}, {w.shape} and {q.shape}.")
        for name, array in {"offset": b, "linear": w, "quadratic": (q + q.swapaxes(1, 2)) / 2}.items():
            object.__setattr__(self, name, array)

    def __call__(self, u: ArrayLike) -> Floats:
        u = _vectors(u, "u", self.linear.shape[1])
        bend = np.tensordot(u[..., :, None] * u[..., None, :], self.quadratic, axes=((-2, -1), (1, 2)))
        return np.asarray(self.offset + u @ self.linear.T + bend / 2)

    def cumulants(self, order: int, *, directions: ArrayLike | None = None) -> Floats:
        """The joint cumulants of y, without the noise around the manifold: the mean, the covariance, and so on.

        Along one direction k, with Q_k = Σ_a k_a Q_a and v = Wᵀk, the first is k·b + ½ tr Q_k and the n-th is
        ½ (n−1)! tr(Q_kⁿ) + ½ n! vᵀ Q_kⁿ⁻² v. A Gaussian has none above the second.

        Parameters
        ----------
        order
            n, from 1 to 12.
        directions
            (m, D): take the cumulants of these m weighted sums of channels. By default, of the D channels.

        Returns
        -------
        A symmetric array with n axes of length m, in (the data's unit)ⁿ.
        """
        order = integer(order, "order", maximum=_HIGHEST_ORDER)
        k = np.eye(len(self.offset)) if directions is None else _vectors(directions, "directions", len(self.offset))
        k = k.reshape(-1, len(self.offset))
        w, q = k @ self.linear, np.tensordot(k, self.quadratic, axes=1)
        if order == 1:
            return np.asarray(k @ self.offset + np.trace(q, axis1=1, axis2=2) / 2)
        if len(k) ** (order - 1) * max(len(k), q[0].size) > _MOST_ENTRIES:
            raise InputError(
                f"Cumulants of order {order} among {len(k)} channels or directions are too many to hold. "
                "Choose a few with `directions`, such as numpy.eye(D)[[0, 1, 2]]."
            )
        loop, path = q, w
        for _ in range(order - 2):
            loop = np.einsum("...ij,ajk->...aik", loop, q, optimize=True)
            path = np.einsum("...j,ajk->...ak", path, q, optimize=True)
        loop = np.tensordot(loop, q, axes=((-2, -1), (1, 2)))
        return _symmetrised(math.factorial(order - 1) / 2 * (loop + order * path @ w.T))

    def characteristic(self, k: ArrayLike) -> NDArray[np.complex128]:
        """E exp(i k·y) = exp(i k·b) det(I − iQ_k)^(−1/2) exp(−½ vᵀ(I − iQ_k)⁻¹v), for k of shape (..., D)."""
        k = _vectors(k, "k", len(self.offset))
        values, vectors = np.linalg.eigh(np.tensordot(k, self.quadratic, axes=1))
        v = np.einsum("...i,...ij->...j", k @ self.linear, vectors)
        # One logarithm for each eigenvalue: the root of the whole determinant would leave the right branch.
        exponent = (np.log(1 - 1j * values) + v**2 / (1 - 1j * values)).sum(axis=-1)
        return np.asarray(np.exp(1j * (k @ self.offset) - exponent / 2))

    def geometry(self, u: ArrayLike | None = None) -> Geometry:
        """The metric and curvature at the point u, (d,); by default at u = 0."""
        d = self.linear.shape[1]
        point = np.zeros(d) if u is None else _vectors(finite_array(u, "u", ndim=1), "u", d)
        return geometry_of_chart(self.linear + self.quadratic @ point, self.quadratic)


def fit_quadratic(chart: Callable[[Floats], Floats], dimension: int, width: float) -> Quadratic:
    """The least-squares quadratic of ``chart`` under u ~ Normal(0, width² I), on a fixed, symmetric set of points."""
    power = max(11, math.ceil(math.log2(4 * dimension**2)))
    half = norm.ppf(qmc.Sobol(dimension, rng=0).random_base2(power))
    points = np.vstack([half, -half])
    terms = np.asarray(np.linalg.lstsq(_quadratic_terms(points), chart(width * points))[0].T, np.float64)
    upper = np.zeros((len(terms), dimension, dimension))
    upper[:, *np.triu_indices(dimension)] = terms[:, 1 + dimension :]
    return Quadratic(terms[:, 0], terms[:, 1 : 1 + dimension] / width, 2 * upper / width**2)


def unexplained_variance(inputs: Floats, targets: Floats) -> Floats:
    """The variance of each column of ``targets`` around its best quadratic in ``inputs``, corrected for the fit."""
    terms = _quadratic_terms(inputs)
    residuals = targets - terms @ np.linalg.lstsq(terms, targets)[0]
    return np.asarray((residuals**2).sum(axis=0) / (len(terms) - terms.shape[1]))


def _quadratic_terms(points: Floats) -> Floats:
    first, second = np.triu_indices(points.shape[1])
    return np.column_stack([np.ones(len(points)), points, points[:, first] * points[:, second]])


def _vectors(values: ArrayLike, name: str, length: int) -> Floats:
    array = finite_array(values, name)
    if array.shape[-1:] != (length,):
        raise InputError(f"{name}: the last axis must have {length} entries, but the shape is {array.shape}.")
    return array


def _symmetrised(tensor: Floats) -> Floats:
    """The mean over all orders of the axes, in n² / 2 swaps instead of n!."""
    for last in range(1, tensor.ndim):
        tensor = sum((tensor.swapaxes(axis, last) for axis in range(last)), start=tensor) / (last + 1)
    return tensor
