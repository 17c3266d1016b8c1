"""The flow as a scikit-learn estimator."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from misspec._checks import Floats, Seed, finite_array, integer, positive
from misspec._errors import InputError, warn
from misspec.flows._cross_check import cross_check, survey_states
from misspec.flows._curvature import (
    Curvature,
    approximate,
    checked_dimension,
    dimensions_of,
    measure_curvature,
    signs_of_failure,
)
from misspec.flows._learning import Learnt, learn
from misspec.flows._reconstruction import Reconstruction, read_spectrum, reconstruct
from misspec.flows._rival import Rival, shaped_like
from misspec.flows._samples import read_samples
from misspec.flows.surfaces import Quadratic
from misspec.flows.training import TrainedStart, measure_errors
from misspec.selection import Candidate
from misspec.selection.adapters import from_estimator


class OrderedFlow(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A curved PCA with an exact likelihood: a volume-preserving flow whose leading dimensions carry the signal.

    It minimises −mean log p(x) / D + ``penalty`` × (R_1 + … + R_m) / m, where R_l is the mean squared error of a
    reconstruction from l latent dimensions, as a share of the variance within states. The latent density is a mixture
    of Gaussians, one for each state. Rows of X are samples; columns are channels, all in one unit.

    Parameters
    ----------
    n_components
        How many latent dimensions `transform` returns. By default all D, and then it is exactly invertible.
    n_states
        Components of the latent mixture.
    n_ordered
        m, the number of dimensions that the penalty orders: more than you expect the signal to fill. By default 8 or
        ``n_components``, whichever is more. At most D − 1 are ordered, which leaves the last no choice.
    penalty
        The weight of the reconstruction errors. At 0 only the likelihood is fitted.
    n_starts
        Independent fits. The one with the lowest held-out loss is used; the others give the curvature's spread.
    n_blocks, n_hidden
        Blocks of two couplings and a rotation, and each coupling's hidden units per state.
    learning_rate, batch_size, max_epochs
        Of Adam. Training ends sooner, when the held-out loss has stalled.
    validation_fraction
        The share of rows held out, in ten runs of neighbouring rows or in whole ``groups``.
    dequantise
        Whether to spread values on an even grid, such as spike counts, uniformly over their cells.
    n_jobs
        Starts fitted at once, through joblib; -1 for all cores.
    random_state
        A seed or generator.

    Attributes
    ----------
    dimension_
        The manifold's estimated dimension, or None: the lower of the next two. `reconstruction` gives the evidence.
    latent_dimension_, local_dimension_
        How many latent coordinates rebuild the samples, and the dimension of the samples' neighbourhoods; each may be
        None. A ring has 2 and 1, since a flow cannot cut it open. Choose ``n_components`` by the first.
    n_components_, n_ordered_
        The values of ``n_components`` and ``n_ordered`` that were used.
    weights_, means_, widths_
        The latent mixture: weights (K,), falling, and means and standard deviations (K, D).
    starts_
        Each start as a fitted flow of its own, best first.
    history_, n_iter_, converged_
        The held-out loss before training and after each epoch; the epochs run; whether the loss stalled in time.
    held_out_
        The positions of the held-out rows.
    constant_channels_
        The names, or else positions, of the channels set aside. D counts the others.
    steps_
        The step by which each channel is dequantised, or 0.
    warnings_
        The doubts that `fit` warned of.
    """

    _names: list[Any]

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_states: int = 1,
        n_ordered: int | None = None,
        penalty: float = 2.0,
        n_starts: int = 3,
        n_blocks: int = 3,
        n_hidden: int = 32,
        learning_rate: float = 0.01,
        batch_size: int = 256,
        max_epochs: int = 500,
        validation_fraction: float = 0.2,
        dequantise: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.n_states = n_states
        self.n_ordered = n_ordered
        self.penalty = penalty
        self.n_starts = n_starts
        self.n_blocks = n_blocks
        self.n_hidden = n_hidden
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.dequantise = dequantise
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, *, groups: ArrayLike | None = None) -> Self:
        """Fit to X, (n, channels). Rows with the same label in ``groups``, such as a trial, are held out together."""
        # All checks are made on a copy, so that a refused fit leaves an earlier one whole.
        draft = copy.copy(self)
        x = read_samples(draft, X, reset=True)
        draft._adopt(learn(x, draft._names, groups, self.get_params(deep=False)))
        self.__dict__ = draft.__dict__
        warn(self.warnings_)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The first ``n_components`` latent coordinates, in the data's unit. Counts are taken as they are."""
        return np.ascontiguousarray(self._latents(X)[:, : self.n_components_])

    def inverse_transform(self, Z: ArrayLike, *, states: ArrayLike | None = None) -> Floats:
        """Samples from any number of leading latent coordinates, (n, l).

        The missing coordinates become their expectation given the others; or, with ``states`` (one for all rows or
        one a row), the mean of that state. Constant channels get their values back.
        """
        network = self._best.network
        given = finite_array(Z, "Z", ndim=2, item="(row, dimension)")
        if given.shape[1] > self.means_.shape[1]:
            raise InputError(f"Z has {given.shape[1]} columns, but there are {self.means_.shape[1]} latent dimensions.")
        if states is None:
            latents = network.complete(given)
        else:
            labels = np.asarray(states)
            if labels.shape not in ((), (len(given),)):
                raise InputError(f"states must be one state or one for each of {len(given)} rows, not {labels.shape}.")
            for label in np.unique(labels).tolist():
                self._state(label)
            latents = self.means_[np.broadcast_to(labels, len(given))]
            latents[:, : given.shape[1]] = given
        return self._channels.widen(network.decode(latents))

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log density of each row, in nats, over the channels that vary. Counts are dequantised by fixed noise."""
        x = self._checked(X)
        return self._best.network.log_density(self._channels.dequantise(x))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`; higher is better."""
        return float(self.score_samples(X).mean())

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """The most probable state of each row."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each state for each row, (n, K)."""
        x = self._checked(X)
        return np.exp(self._best.network.log_posterior(self._channels.select(x)))

    def sample(self, n_samples: int = 1, *, state: int | None = None, rng: Seed = None) -> Floats:
        """Draw (n_samples, channels) from the density, or from one state. Draws are continuous, even for counts."""
        network, generator, n = self._best.network, np.random.default_rng(rng), integer(n_samples, "n_samples")
        states = generator.choice(len(self.weights_), n, p=self.weights_) if state is None else self._state(state)
        latents = self.means_[states] + self.widths_[states] * generator.standard_normal((n, self.means_.shape[1]))
        return self._channels.widen(network.decode(latents))

    def reconstruction(self, X: ArrayLike | None = None) -> Reconstruction:
        """The error against the number of dimensions beside PCA's, and the dimension: on X, or the held-out rows."""
        network, errors, surveys = self._best.network, self._best.errors, self._learnt.surveys
        if X is not None:
            rows = self._channels.dequantise(self._checked(X))
            errors = measure_errors(network, rows, self._learnt.pca, self.n_ordered_)
            surveys = surveys or survey_states(network, rows, curvature=False)
        result = reconstruct(network, errors, surveys)
        warn(result.warnings)
        return result

    def quadratic(self, state: int = 0, *, dimension: int | None = None, width: float = 1.0) -> Quadratic:
        """A state's manifold as a quadratic map from ``dimension`` standard normal variables to the channels.

        ``dimension`` is by default the state's latent one. The map is a least-squares fit over ``width`` times the
        state's standard deviations: 1 suits cumulants, and towards 0 it becomes the Taylor expansion at the centre.
        """
        best, state = self._best, self._state(state)
        both = dimensions_of(best, self._learnt.surveys, state)
        dimension = checked_dimension(best, state, dimension, both.latent)
        warn(signs_of_failure(best, state, dimension) + both.doubts())
        fitted = approximate(best.network, state, dimension, positive(width, "width"))
        placed = np.eye(self.n_features_in_)[:, self._channels.used]
        offset = self._channels.widen(fitted.offset[None])[0]
        return Quadratic(offset, placed @ fitted.linear, np.tensordot(placed, fitted.quadratic, axes=1))

    def curvature(self, state: int = 0, *, dimension: int | None = None, width: float | None = None) -> Curvature:
        """The curvature at a state's centre, with its error and any sign of failure.

        By default it is fitted to the samples there, over the widest window that a quadric describes. With a ``width``
        it is that of `quadratic`, as it is, at a width of 0.5, where the neighbourhoods do not show this dimension.
        """
        check_is_fitted(self)
        learnt, width = self._learnt, None if width is None else positive(width, "width")
        result = measure_curvature(learnt.fits, learnt.surveys, learnt.channels, self._state(state), dimension, width)
        warn(result.warnings)
        return result

    def loss(self, data: ArrayLike) -> Floats:
        """Minus `score_samples`, for `misspec.compare`."""
        return -self.score_samples(data)

    def simulate(self, data: ArrayLike, *, rng: Seed = None) -> Any:
        """As many new samples as ``data`` has rows, for `misspec.compare`."""
        return shaped_like(data, self.sample(len(self._checked(data)), rng=rng))

    def rival(self, estimator: Any, X: ArrayLike) -> Candidate:
        """Fit a copy of a scikit-learn PCA, FactorAnalysis or GaussianMixture to X, as a fair rival for `compare`.

        It is fitted and scored on this flow's channels and on the same dequantised values. A model that was fitted to
        the raw counts has a density on other data, which cannot be compared with the flow's.
        """
        x = self._checked(X)
        if isinstance(estimator, OrderedFlow | type) or not hasattr(estimator, "score_samples"):
            raise InputError(f"A rival is a PCA(n), FactorAnalysis(n) or GaussianMixture(n), not {estimator!r}.")
        density = from_estimator("rival", clone(estimator).fit(self._channels.dequantise(x, to_fit=True)))
        return Rival(density, self._channels, copy.copy(self)._checked)

    @property
    def starts_(self) -> list[Self]:
        check_is_fitted(self)
        flows = [copy.copy(self) for _ in self._learnt.fits]
        for flow, fit in zip(flows, self._learnt.fits, strict=True):
            flow.n_starts = 1
            flow._adopt(replace(self._learnt, fits=[fit]))
        return flows

    @property
    def _best(self) -> TrainedStart:
        check_is_fitted(self)
        return self._learnt.fits[0]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _adopt(self, learnt: Learnt) -> None:
        """Set every fitted attribute, after fitting or loading."""
        self._learnt, self._channels, best = learnt, learnt.channels, learnt.fits[0]
        self.held_out_, self.warnings_, self.steps_ = learnt.held_out, learnt.doubts, learnt.channels.steps
        self.constant_channels_ = [self._names[i] for i in np.flatnonzero(~learnt.channels.used)]
        self.weights_: Floats = best.network.mixture.log_weights.exp().numpy()
        self.means_, self.widths_ = best.network.latent_moments()
        self.n_components_: int = self.n_components or self.means_.shape[1]
        self.n_ordered_ = len(best.errors.flow) - 1
        self.history_, self.n_iter_, self.converged_ = best.history, len(best.history) - 1, best.converged
        both = cross_check(read_spectrum(best.network, best.errors).dimension, learnt.surveys)
        self.dimension_, self.latent_dimension_, self.local_dimension_ = both.settled, both.latent, both.local

    def _checked(self, X: Any) -> Floats:
        return read_samples(self, X)

    def _latents(self, X: ArrayLike) -> Floats:
        x = self._checked(X)
        return self._best.network.encode(self._channels.select(x))

    def _state(self, state: object) -> int:
        return integer(state, "state", minimum=0, maximum=len(self.weights_) - 1)
