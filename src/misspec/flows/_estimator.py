"""The flow as a scikit-learn estimator."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from misspec._checks import Floats, Seed, finite_array, integer, positive
from misspec._errors import InputError, warn
from misspec.flows._channels import Channels, inspect_channels
from misspec.flows._curvature import Curvature, approximate, measure_curvature, signs_of_failure
from misspec.flows._fit import Design, Fitted, fit_starts
from misspec.flows._held_out import check_enough, hold_out
from misspec.flows._quadratic import Quadratic
from misspec.flows._reconstruction import Reconstruction, doubts_about_dimension, read_spectrum, tabulate
from misspec.flows._residuals import measure_errors
from misspec.flows._rival import Rival, shaped_like
from misspec.flows._start import principal_axes
from misspec.flows._train import Schedule
from misspec.selection import Candidate
from misspec.selection.adapters import from_estimator

_ORDERED = 8
_MOST_GEOMETRIC_DIMENSIONS = 32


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
        The estimated dimension, or None. `reconstruction` gives the evidence and any doubts.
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
        x = draft._checked(X, reset=True)
        if not 0 < positive(self.validation_fraction, "validation_fraction") < 1:
            raise InputError(f"validation_fraction must be below 1, not {self.validation_fraction!r}.")
        if not isinstance(self.dequantise, bool | np.bool_):
            raise InputError(f"dequantise must be True or False, not {self.dequantise!r}.")
        try:
            # A RandomState cannot spawn streams, so it only gives the seed.
            rng = np.random.default_rng(np.random.default_rng(self.random_state).integers(2**63))
        except (TypeError, ValueError):
            raise InputError(f"random_state must be a seed or a generator, not {self.random_state!r}.") from None
        held = hold_out(len(x), self.validation_fraction, groups, rng)
        if len(x) == 1:
            raise InputError("X: too few samples. It holds 1 sample; rows are samples and columns are channels.")
        channels, doubts = inspect_channels(x, draft._names, dequantise=self.dequantise)
        design = self._design(int(channels.used.sum()))
        doubts += check_enough(held, int(channels.used.sum()), design.n_states)

        rows, steps = x[np.ix_(~held, channels.used)], channels.steps[channels.used]
        principal = principal_axes(rows, steps)
        streams = rng.spawn(integer(self.n_starts, "n_starts"))
        fits = fit_starts(
            rows, channels.dequantise(x[held], to_fit=True), steps, principal, design, streams, self.n_jobs
        )
        if principal.n_empty:
            doubts.append(
                f"The training rows do not vary along {principal.n_empty} of {len(steps)} directions, as after a "
                "common reference or with a copied channel, so the likelihood is arbitrary. To compare models, drop as "
                "many of the dependent channels."
            )
        if not fits[0].converged:
            doubts.append(f"Training had not settled after max_epochs={self.max_epochs}. Raise it.")
        draft._adopt(channels, fits, principal.axes, np.flatnonzero(held), tuple(doubts))
        self.__dict__ = draft.__dict__
        warn(doubts)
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
        network, errors = self._best.network, self._best.errors
        if X is not None:
            errors = measure_errors(network, self._channels.dequantise(self._checked(X)), self._pca, self.n_ordered_)
        spectrum = read_spectrum(network, errors)
        doubts = warn(doubts_about_dimension(spectrum, self.n_ordered_))
        return Reconstruction(tabulate(errors, spectrum), spectrum.dimension, doubts)

    def quadratic(self, state: int = 0, *, dimension: int | None = None, width: float = 1.0) -> Quadratic:
        """A state's manifold as a quadratic map from ``dimension`` standard normal variables to the channels.

        ``dimension`` is by default the state's estimated one. The map is a least-squares fit over ``width`` times the
        state's standard deviations: 1 suits cumulants, and towards 0 it becomes the Taylor expansion at the centre.
        """
        state, dimension = self._patch(state, dimension)
        warn(signs_of_failure(self._best, state, dimension))
        fitted = approximate(self._best.network, state, dimension, positive(width, "width"))
        placed = np.eye(self.n_features_in_)[:, self._channels.used]
        offset = self._channels.widen(fitted.offset[None])[0]
        return Quadratic(offset, placed @ fitted.linear, np.tensordot(placed, fitted.quadratic, axes=1))

    def curvature(self, state: int = 0, *, dimension: int | None = None, width: float = 0.5) -> Curvature:
        """The curvature of `quadratic` at the state's centre, with its spread over starts and any sign of failure.

        A smaller ``width`` is more local and noisier; a larger one averages over the state and flattens a peak.
        """
        state, dimension = self._patch(state, dimension)
        return measure_curvature(self._fits, state, dimension, positive(width, "width"))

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
        flows = [copy.copy(self) for _ in self._fits]
        for flow, fit in zip(flows, self._fits, strict=True):
            flow.n_starts = 1
            flow._adopt(self._channels, [fit], self._pca, self.held_out_, self.warnings_)
        return flows

    @property
    def _best(self) -> Fitted:
        check_is_fitted(self)
        return self._fits[0]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _design(self, n_channels: int) -> Design:
        kept = 1 if self.n_components is None else integer(self.n_components, "n_components", maximum=n_channels)
        ordered = max(_ORDERED, kept) if self.n_ordered is None else integer(self.n_ordered, "n_ordered")
        schedule = Schedule(
            n_ordered=min(ordered, n_channels - 1),
            penalty=positive(self.penalty, "penalty", or_zero=True),
            learning_rate=positive(self.learning_rate, "learning_rate"),
            batch_size=integer(self.batch_size, "batch_size"),
            max_epochs=integer(self.max_epochs, "max_epochs", minimum=0),
        )
        sizes = {name: integer(getattr(self, name), name) for name in ("n_states", "n_blocks", "n_hidden")}
        return Design(**sizes, schedule=schedule)

    def _adopt(
        self, channels: Channels, fits: list[Fitted], pca: Floats, held_out: NDArray[np.intp], doubts: tuple[str, ...]
    ) -> None:
        """Set every fitted attribute, after fitting or loading."""
        self._channels, self._fits, self._pca = channels, fits, pca
        self.held_out_, self.warnings_, self.steps_ = held_out, doubts, channels.steps
        self.constant_channels_ = [self._names[i] for i in np.flatnonzero(~channels.used)]
        best = fits[0]
        self.weights_: Floats = best.network.mixture.log_weights.exp().numpy()
        self.means_, self.widths_ = best.network.latent_moments()
        self.n_components_: int = self.n_components or self.means_.shape[1]
        self.n_ordered_ = len(best.errors.flow) - 1
        self.history_, self.n_iter_, self.converged_ = best.history, len(best.history) - 1, best.converged
        self.dimension_ = read_spectrum(best.network, best.errors).dimension

    def _checked(self, X: Any, *, reset: bool = False) -> Floats:
        if not reset:
            check_is_fitted(self)
        if np.ma.is_masked(X):
            raise InputError("X: some values are masked. Remove those rows or fill them.")
        try:
            x: Floats = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        except ValueError as error:
            raise InputError(f"X: {error}") from None
        if reset:
            # scikit-learn keeps only names that are text, but units are as often numbered.
            labels = np.asarray(getattr(X, "columns", ()))
            labels = labels if labels.dtype.kind in "iu" else getattr(self, "feature_names_in_", np.arange(x.shape[1]))
            self._names: list[Any] = labels.tolist()
        bad = ~np.isfinite(x)
        if bad.any():
            row, column = np.unravel_index(bad.argmax(), x.shape)
            raise InputError(
                f"X: row {row}, channel {self._names[column]!r} is {x[row, column]}, and "
                f"{bad.any(axis=1).sum()} of {len(x)} rows hold NaN or infinity. Remove those rows or fill them."
            )
        return x

    def _latents(self, X: ArrayLike) -> Floats:
        x = self._checked(X)
        return self._best.network.encode(self._channels.select(x))

    def _state(self, state: object) -> int:
        return integer(state, "state", minimum=0, maximum=len(self.weights_) - 1)

    def _patch(self, state: int, dimension: int | None) -> tuple[int, int]:
        best, state = self._best, self._state(state)
        if dimension is None:
            spectrum = read_spectrum(best.network, best.errors, state)
            if spectrum.dimension is None or spectrum.dimension > self.n_ordered_:
                doubt = doubts_about_dimension(spectrum, self.n_ordered_)[0]
                raise InputError(f"State {state}: {doubt} To go on with this fit, pass `dimension`.")
            dimension = spectrum.dimension
        return state, integer(dimension, "dimension", maximum=min(self.n_ordered_, _MOST_GEOMETRIC_DIMENSIONS))
