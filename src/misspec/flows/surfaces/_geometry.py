"""Curvature of a manifold in Euclidean space at one point, from the first two derivatives of a chart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, finite_array
from misspec._errors import InputError

FIGURES = ("sectional", "sectional_min", "sectional_max", "scalar", "mean")
_SWEEPS = 200


@dataclass(frozen=True, eq=False)
class Geometry:
    """The geometry at one point of a d-dimensional manifold among D channels. A sphere has positive curvature.

    Attributes
    ----------
    metric
        G = JᵀJ, (d, d), with J the tangent vectors of the chart.
    second_form
        B, (D, d, d): the part of the chart's second derivatives that is normal to the manifold.
    """

    metric: Floats
    second_form: Floats

    @property
    def riemann(self) -> Floats:
        """R_ijkl = B_ik·B_jl − B_il·B_jk, (d, d, d, d)."""
        return _riemann(self.second_form)

    @property
    def scalar(self) -> float:
        """The scalar curvature G^ik G^jl R_ijkl, in 1 / (the data's unit)². Twice the sectional one for d = 2."""
        form = self._orthonormal_form()
        return float((np.trace(form, axis1=1, axis2=2) ** 2).sum() - (form**2).sum())

    @property
    def mean_vector(self) -> Floats:
        """H = G^ij B_ij / d, (D,): the direction in which the manifold bends on average."""
        return np.asarray(np.trace(self._orthonormal_form(), axis1=1, axis2=2) / len(self.metric))

    @property
    def mean(self) -> float:
        """The mean curvature |H|, in 1 / (the data's unit). It tells a cylinder from a plane."""
        return float(np.linalg.norm(self.mean_vector))

    def sectional(self, first: ArrayLike, second: ArrayLike) -> float:
        """The sectional curvature of the plane of two tangent vectors, each (d,) in the chart's coordinates."""
        s, t = (finite_array(vector, "A tangent vector", ndim=1) for vector in (first, second))
        if not len(s) == len(t) == len(self.metric):
            raise InputError(f"Tangent vectors need {len(self.metric)} entries here, not {len(s)} and {len(t)}.")
        lengths = (s @ self.metric @ s) * (t @ self.metric @ t)
        area = lengths - (s @ self.metric @ t) ** 2
        if area <= 1e-12 * lengths:
            raise InputError("The two tangent vectors are parallel, so they span no plane. Choose another pair.")
        form = self.second_form
        return float(((form @ s @ s) @ (form @ t @ t) - ((form @ s @ t) ** 2).sum()) / area)

    def sectional_range(self) -> tuple[float, float]:
        """The least and the greatest sectional curvature over all tangent planes; NaN for a curve, which has none.

        Exact for d ≤ 3. Above, these are the extremes of local searches from 3d starting directions.
        """
        if len(self.metric) < 2:
            return np.nan, np.nan
        tensor = _riemann(self._orthonormal_form())
        return -_greatest_sectional(-tensor), _greatest_sectional(tensor)

    def _orthonormal_form(self) -> Floats:
        basis = np.linalg.inv(np.linalg.cholesky(self.metric))
        return np.asarray(basis @ self.second_form @ basis.T)


def geometry_of_chart(tangents: Floats, second_derivatives: Floats) -> Geometry:
    """The geometry from a chart's derivatives: (D, d) and (D, d, d)."""
    if np.linalg.matrix_rank(tangents, rtol=1e-7) < tangents.shape[1]:
        raise InputError(
            "The tangent vectors are dependent at this point, so it has no curvature. Lower the dimension."
        )
    basis = np.linalg.qr(tangents)[0]
    along = np.tensordot(basis, np.tensordot(basis.T, second_derivatives, axes=1), axes=1)
    return Geometry(tangents.T @ tangents, second_derivatives - along)


def figures(geometry: Geometry) -> dict[str, float]:
    """The numbers that sum up a curvature, by their names in `FIGURES`."""
    d = len(geometry.metric)
    sectional, scalar = (geometry.scalar / (d * (d - 1)), geometry.scalar) if d > 1 else (np.nan, 0.0)
    return dict(zip(FIGURES, (sectional, *geometry.sectional_range(), scalar, geometry.mean), strict=True))


def _riemann(form: Floats) -> Floats:
    products = np.tensordot(form, form, axes=(0, 0)).transpose(0, 2, 1, 3)
    return np.asarray(products - products.swapaxes(2, 3))


def _greatest_sectional(tensor: Floats) -> float:
    """Alternate between the plane's two vectors: given one, the best other is a top eigenvector."""
    d = len(tensor)
    pairs = np.triu_indices(d, 1)
    # In up to three dimensions every eigenvector of the operator on pairs is a plane, so the first start is the answer.
    bivector = np.zeros((d, d))
    bivector[pairs] = np.linalg.eigh(tensor[pairs][:, *pairs])[1][:, -1]
    ricci_axes = np.linalg.eigh(np.einsum("ijil->jl", tensor))[1]
    vectors = np.hstack([np.linalg.svd(bivector - bivector.T)[0], ricci_axes, np.eye(d)]).T
    size = float(np.linalg.norm(tensor)) or 1.0
    values = np.full(len(vectors), -np.inf)
    for _ in range(_SWEEPS):
        outer = vectors[:, :, None] * vectors[:, None, :]
        # Subtracting along the vector itself keeps it from being chosen as its own partner.
        spectra, partners = np.linalg.eigh(np.tensordot(outer, tensor, axes=((1, 2), (0, 2))) - 2 * size * outer)
        gain, values, vectors = spectra[:, -1] - values, spectra[:, -1], partners[:, :, -1]
        if gain.max() < 1e-13 * size:
            break
    return float(values.max())
