"""What a careful reader should know before trusting a verdict."""

from collections.abc import Iterator, Mapping

import numpy as np

from misspec._checks import Floats
from misspec.emd._process import saturates
from misspec.selection._words import listed
from misspec.selection.verdict._rule import PairedTests, root_mean_square
from misspec.selection.verdict._scoring import Scored
from misspec.selection.verdict._signflip import sign_flip_p

_FEW_UNITS = 16
_MOST_DOMINANT = 10
_MANY_KEPT = 10
# Log losses in nats spread by about 1. Outside these limits nearly every share is fixed, or all-or-nothing.
_LEAST_SPREAD, _MOST_SPREAD = 0.01, 30.0


def doubts_about(
    scored: Scored,
    tests: PairedTests,
    rivals: Mapping[int, int],
    probability: Floats,
    error: Floats,
    *,
    c: float,
    threshold: float,
) -> Iterator[str]:
    """``rivals`` gives, for each model but the best, the one that its reason names."""
    yield from scored.doubts
    yield from _few_units(scored, threshold)
    off_scale = list(_scale(scored)) if c > 0 else []
    yield from off_scale
    for model, rival in rivals.items():
        yield from _dominated(scored, model, rival)

    significant = tests.significant(threshold)
    surely_rejected = (significant & (probability - 2 * error > threshold)).any(axis=0)
    maybe_rejected = (significant & (probability + 2 * error > threshold)).any(axis=0)
    if unsure := [repr(scored.names[model]) for model in np.flatnonzero(maybe_rejected & ~surely_rejected)]:
        yield (
            f"The verdict on {listed(unsure)} is within Monte Carlo error of the threshold, and could change with the "
            "seed. Draw more paths."
        )
    kept = ~tests.beats(probability, threshold).any(axis=0)
    for model in np.flatnonzero(kept & significant.any(axis=0)).tolist():
        if not off_scale and saturates(scored.grids[model], c):
            yield (
                f"Model {scored.names[model]!r} is kept only because its losses lie so far from its own predictions "
                "that its risk could be almost anything. That is no support for it: check its noise level."
            )
    if kept.sum() >= _MANY_KEPT:
        yield (
            f"{kept.sum()} models cannot be ruled out. Among so many, the lowest mean loss is partly chance and "
            "flatters the model that has it; do not select on it alone."
        )


def _few_units(scored: Scored, threshold: float) -> Iterator[str]:
    n_models, unit = len(scored.names), "observations" if scored.groups is None else "groups"
    n_pairs = n_models * (n_models - 1) // 2
    needed = int(np.log2(n_pairs / (1 - threshold))) + 2
    if scored.n_units < needed:
        yield f"With only {scored.n_units} {unit} no model can be rejected, however bad: that takes at least {needed}."
    elif scored.n_units < _FEW_UNITS:
        yield f"There are only {scored.n_units} {unit}, so few of them decide each difference."


def _scale(scored: Scored) -> Iterator[str]:
    def spread(nodes: Floats) -> float:
        return root_mean_square(nodes - nodes.mean())

    # A poor model has huge observed losses in any unit; only the simulated ones show that the unit itself is large.
    simulated = [spread(grid.simulated) for grid in scored.grids]
    widest = max(*simulated, *(spread(grid.observed) for grid in scored.grids))
    narrowest = min((value for value in simulated if value > 0), default=0)
    if 0 < widest < _LEAST_SPREAD or narrowest > _MOST_SPREAD:
        yield (
            f"The losses spread by about {widest if widest < _LEAST_SPREAD else narrowest:.2g}, and at that scale c "
            "is meaningless: it has units, and suits losses that spread by about 1. Use the negative log likelihood "
            "of one observation, in nats, or rescale the losses and calibrate c."
        )


def _dominated(scored: Scored, model: int, rival: int) -> Iterator[str]:
    """Warn if a few outlying units make most of the rival's lead, and the others alone do not show it."""
    excess = scored.differences(model, rival)
    excess /= max(excess.max(), -excess.min())
    most = min(max(len(excess) // 20, 1), _MOST_DOMINANT)
    largest = np.argpartition(excess, -most)[-most:]
    largest = largest[np.argsort(-excess[largest])]
    top = excess[largest]
    dominant = (top > 0) & (top.cumsum() > excess.sum() / 2) & ((top**2).cumsum() > 0.8 * (excess @ excess))
    if not dominant.any():
        return
    few = largest[: dominant.argmax() + 1]
    excess[few] = 0
    if excess.sum() > 0 and sign_flip_p(excess) < 0.05:
        return
    unit = "observation" if scored.groups is None else "group"
    places = few if scored.groups is None else np.array([np.argmax(scored.groups == group) for group in few])
    shown = listed([repr(label) for label in (places if scored.labels is None else scored.labels[places]).tolist()])
    where = "at" if scored.groups is None else "starting at"
    kind = "position" if scored.labels is None else scored.labels.name or "label"
    yield (
        f"The lead of {scored.names[rival]!r} over {scored.names[model]!r} rests on {len(few)} {unit}"
        f"{'s' * (len(few) > 1)} of {len(excess):,} ({where} {kind} {shown}). Check for outliers there."
    )
